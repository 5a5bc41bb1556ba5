#include "ops/nn/layer_terms.h"

#include "ops/nn/family.h"
#include "ops/nn/layer_rules.h"
#include "ops/registry.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

class CheckedIntegers final : public PlainOp {
 public:
  explicit CheckedIntegers(OpReader& reader)
      : PlainOp(reader.spec()),
        what_(reader.require<std::string>("what")),
        least_(reader.require<int64_t>("least")),
        most_(reader.require<int64_t>("most")) {}

  std::vector<DType> output_types(InputTypes /*inputs*/) const override { return {DType::Int64}; }
  std::vector<Shape> output_shapes(Operands inputs) const override { return {inputs[0].shape}; }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    convert_elements(inputs[0], outputs[0]);
    for (const int64_t value : outputs[0].values<int64_t>()) {
      if (value < least_ || value > most_) {
        fail(ErrorKind::BadShape, "{} is {}, but must be from {} to {}", what_, value, least_,
             most_);
      }
    }
  }

 private:
  std::string what_;
  int64_t least_;
  int64_t most_;
};

}  // namespace

void add_layer_term_ops(OpList& list) {
  list.add<CheckedIntegers>("CheckedIntegers", {}, kInternalDomain);
}

namespace nn {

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

Term permuted(Trace& trace, Term x, const std::vector<int64_t>& order) {
  return std::is_sorted(order.begin(), order.end()) ? x : trace.transpose(x, order);
}

Term affine(Trace& trace, Term x, Term weights, Term bias) {
  return plus_bias(trace, trace.apply("MatMul", {x, weights}), bias);
}

Term plus_bias(Trace& trace, Term x, Term bias) {
  if (!bias) {
    return x;
  }
  require_least_rank("what the bias is added to", trace.shape(x), 1);
  const Shape vector = {trace.shape(x).back()};
  // ONNX Runtime's fusions leave a bias the leading axes of size one that it had.
  const size_t rank = std::clamp<size_t>(trace[bias].rank(), 1, trace[x].rank());
  require_shape("the bias", trace.shape(bias), with_rank(vector, rank));
  return plus(trace, x, bias);
}

Term transposed_matrices(Trace& trace, Term x) {
  std::vector<int64_t> order = counting(0, trace[x].rank());
  std::swap(order[order.size() - 2], order.back());
  return trace.transpose(x, order);
}

Term concat(Trace& trace, const Terms& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : trace.apply("Concat", parts, {{"axis", axis}});
}

Term part(Trace& trace, Term x, int64_t axis, int64_t index, int64_t size) {
  const bool is_whole = trace.shape(x)[resolve_axis(axis, trace[x].rank())] == size;
  return is_whole ? x : trace.slice(x, axis, index * size, (index + 1) * size);
}

Term padded(Trace& trace, Term x, size_t axis, int64_t before, int64_t after, double fill) {
  const auto index = static_cast<int64_t>(axis);
  if (before < 0 || after < 0) {
    const int64_t end = trace.shape(x)[axis] + std::min<int64_t>(after, 0);
    x = trace.slice(x, index, std::max<int64_t>(-before, 0), end);
  }
  if (before <= 0 && after <= 0) {
    return x;
  }
  const Term pads = trace.integers({std::max<int64_t>(before, 0), std::max<int64_t>(after, 0)});
  return trace.apply("Pad", {x, pads, trace.scalar(fill, x), trace.integers({index})});
}

Term checked_integers(Trace& trace, std::string_view what, Term x, int64_t least, int64_t most) {
  return trace.apply("CheckedIntegers", {x},
                     {{"what", std::string(what)}, {"least", least}, {"most", most}});
}

Term zeros(Trace& trace, const Shape& shape, Term like) {
  // As an operator's result, it is held to the trace's limits before the memory is taken.
  return trace.apply("Expand", {trace.scalar(0, like), trace.integers(shape)});
}

Term root_mean_square(Trace& trace, Term x, int64_t axis, float epsilon) {
  const size_t rank = trace[x].rank();
  const Term axes = trace.integers(counting(resolve_axis(axis, rank), rank));
  const Term mean_square = trace.apply("ReduceMean", {trace.apply("Mul", {x, x}), axes});
  return trace.apply("Sqrt", {plus(trace, mean_square, trace.scalar(epsilon, x))});
}

}  // namespace nn
}  // namespace plumb
