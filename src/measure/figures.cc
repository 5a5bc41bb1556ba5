#include "measure/figures.h"

namespace plumb {

Range range_of(const Tensor& tensor) {
  Range range;
  if (tensor) {
    range.add(tensor.converted(DType::Float32).values<float>());
  }
  return range;
}

bool is_finite_throughout(const Tensor& tensor) {
  const Range range = is_float(tensor.dtype()) ? range_of(tensor) : Range();
  return range.nans() == 0 && range.infinities() == 0;
}

double db_between(std::span<const float> expected, std::span<const float> actual) {
  Discrepancy discrepancy;
  discrepancy.add(expected, actual);
  return discrepancy.sqnr_db();
}

}  // namespace plumb
