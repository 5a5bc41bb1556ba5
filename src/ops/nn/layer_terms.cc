#include "ops/nn/layer_terms.h"

#include "ops/nn/layer_rules.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::nn {

Term scaled(Trace& trace, Term x, double factor) {
  return factor == 1 ? x : trace.apply("Mul", {x, trace.scalar(factor, x)});
}

Term plus(Trace& trace, Term x, Term addend) {
  return addend ? trace.apply("Add", {x, addend}) : x;
}

Term per_channel(Trace& trace, std::string_view what, Term vector, Term like) {
  if (!vector) {
    return {};
  }
  const Shape& target = trace.shape(like);
  const int64_t channels = target.size() > 1 ? target[1] : 1;
  if (trace.shape(vector) != Shape{channels}) {
    fail(ErrorKind::BadShape, "the data has {}, but {} has shape {}", counted(channels, "channel"),
         what, to_string(trace.shape(vector)));
  }
  Shape shape = {channels};
  shape.resize(std::max<size_t>(target.size(), 2) - 1, 1);
  return trace.reshape(trace.cast(vector, trace.dtype(like)), shape);
}

Term transposed_matrices(Trace& trace, Term x) {
  std::vector<int64_t> order = counting(0, trace[x].rank());
  std::swap(order[order.size() - 2], order.back());
  return trace.transpose(x, order);
}

Term concat(Trace& trace, const Terms& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : trace.apply("Concat", parts, {{"axis", axis}});
}

Term zeros(Trace& trace, const Shape& shape, Term like) {
  return trace.constant(Tensor(trace.dtype(like), shape));
}

Term over_root_mean_square(Trace& trace, Term x, int64_t axis, float epsilon) {
  const size_t rank = trace[x].rank();
  const Term axes = trace.integers(counting(resolve_axis(axis, rank), rank));
  const Term mean_square = trace.apply("ReduceMean", {trace.apply("Mul", {x, x}), axes});
  const Term root = trace.apply("Sqrt", {plus(trace, mean_square, trace.scalar(epsilon, x))});
  return trace.apply("Div", {x, root});
}

}  // namespace plumb::nn
