#include "formats/draft/formulas.h"

#include <cmath>
#include <numbers>

#include "ops/nn/layer_rules.h"

namespace plumb {

ValueId with_scalar(Draft& draft, std::string_view type, ValueId x, double operand) {
  return draft.apply(type, {x, draft.scalar(operand, x)});
}

ValueId gelu(Draft& draft, ValueId x, bool uses_tanh) {
  ValueId gate = kNone;
  if (uses_tanh) {
    constexpr double kCubicWeight = 0.044715;
    const double slope = std::sqrt(2 / std::numbers::pi);
    const ValueId bend =
        with_scalar(draft, "Mul", draft.apply("Mul", {x, x}), slope * kCubicWeight);
    gate = draft.apply("Tanh", {draft.apply("Mul", {x, with_scalar(draft, "Add", bend, slope)})});
  } else {
    gate = draft.apply("Erf", {with_scalar(draft, "Div", x, std::numbers::sqrt2)});
  }
  return draft.apply("Mul",
                     {with_scalar(draft, "Mul", x, 0.5), with_scalar(draft, "Add", gate, 1)});
}

ValueId transposed_matrices(Draft& draft, ValueId x) {
  const size_t rank = draft[x].shape.value_or(Shape()).size();
  if (rank < 2) {
    return draft.apply("Einsum", {x}, {{"equation", std::string("...ij->...ji")}});
  }
  std::vector<int64_t> order = nn::counting(0, rank);
  std::swap(order[rank - 1], order[rank - 2]);
  return draft.transpose(x, order);
}

}  // namespace plumb
