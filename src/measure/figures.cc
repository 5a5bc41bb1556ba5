#include "measure/figures.h"

namespace plumb {

Range range_of(const Tensor& tensor) {
  Range range;
  if (tensor) {
    range.add(tensor.converted(DType::Float32).values<float>());
  }
  return range;
}

double db_between(std::span<const float> expected, std::span<const float> actual) {
  Discrepancy discrepancy;
  discrepancy.add(expected, actual);
  return discrepancy.sqnr_db();
}

}  // namespace plumb
