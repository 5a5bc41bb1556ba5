#include "ops/math/summary.h"

#include <algorithm>
#include <cmath>

#include "kernels/parallel.h"
#include "ops/math/family.h"
#include "ops/nn/layer_rules.h"
#include "ops/registry.h"

namespace plumb {
namespace {

/// The squares are in units of the largest magnitude, where they neither overflow nor vanish.
enum SummaryField : int64_t { kLeast, kMost, kSmallest, kSquares, kNaNs, kInfinities, kFields };

double unit_of(float least, float most) {
  return least <= most ? std::max(std::abs(least), std::abs(most)) : 0;
}

class Summarize final : public PlainOp {
 public:
  explicit Summarize(OpReader& reader) : PlainOp(reader.spec()) {}

  std::vector<DType> output_types(InputTypes inputs) const override {
    nn::shared_float_type(inputs, {0});
    return {DType::Float32};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    return {{divide_up(element_count(inputs[0].shape), kSummarizedAtOnce), kFields}};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    const Tensor floats = inputs[0].converted(DType::Float32);
    float* row = outputs[0].mutable_values<float>().data();
    for (int64_t first = 0; first < floats.size(); first += kSummarizedAtOnce, row += kFields) {
      const auto count = static_cast<size_t>(std::min(kSummarizedAtOnce, floats.size() - first));
      const ValueSummary part = summarize(floats.values<float>().data() + first, count);
      const double unit = unit_of(part.min, part.max);
      row[kLeast] = part.min;
      row[kMost] = part.max;
      row[kSmallest] = part.smallest_magnitude;
      row[kSquares] = unit > 0 ? static_cast<float>(part.sum_of_squares / (unit * unit)) : 0;
      row[kNaNs] = static_cast<float>(part.nans);
      row[kInfinities] = static_cast<float>(part.infinities);
    }
  }
};

}  // namespace

ValueSummary merged_summary(const Tensor& rows) {
  ValueSummary whole;
  for (int64_t first = 0; first < rows.size(); first += kFields) {
    const float* row = rows.values<float>().data() + first;
    const double unit = unit_of(row[kLeast], row[kMost]);
    whole.merge({row[kLeast], row[kMost], row[kSmallest], row[kSquares] * unit * unit,
                 std::llround(row[kNaNs]), std::llround(row[kInfinities])});
  }
  return whole;
}

void add_summary_ops(OpList& list) {
  list.add<Summarize>(kSummarize, {}, kInternalDomain);
}

}  // namespace plumb
