#include "helpers/small_decoder.h"

#include <cmath>

#include "helpers/graph_builder.h"
#include "ops/evaluate.h"

namespace plumb::testing {
namespace {

/// Whether each of the newest tokens may see each of all.
ValueId causal_mask(GraphBuilder& net, ValueId past, ValueId present) {
  const auto number = [&](int64_t value) { return net.constant(Tensor::scalar(value)); };
  const auto length = [&](ValueId x) {
    return net.op("Gather", {net.op("Shape", {x}), number(2)});
  };
  const ValueId rows = net.op("Range", {length(past), length(present), number(1)});
  return net.op("GreaterOrEqual", {net.op("Unsqueeze", {rows, net.integers({1})}),
                                   net.op("Range", {number(0), length(present), number(1)})});
}

}  // namespace

Graph SmallDecoder::graph() const {
  GraphBuilder net(17);
  const int64_t width = heads * head_size;
  const auto swapped = [&](ValueId x, const Shape& axes) {
    return net.op("Transpose", {x}, {{"perm", axes}});
  };
  const auto project = [&](ValueId x, int64_t columns) {
    return net.op("MatMul",
                  {x, net.weights({width, columns}, 1 / std::sqrt(static_cast<float>(width)))});
  };
  const ValueId x = net.op("Gather", {net.weights({kVocabulary, width}),
                                      net.input("input_ids", {-1, -1}, DType::Int64)});
  const auto by_heads = [&] {
    return swapped(net.op("Reshape", {project(x, width), net.integers({0, 0, heads, head_size})}),
                   {0, 2, 1, 3});
  };
  const ValueId past_keys = net.input("past_keys", {-1, heads, -1, head_size});
  const ValueId past_values = net.input("past_values", {-1, heads, -1, head_size});
  const ValueId keys = net.op("Concat", {past_keys, by_heads()}, {{"axis", int64_t{2}}});
  const ValueId values = net.op("Concat", {past_values, by_heads()}, {{"axis", int64_t{2}}});
  const ValueId scores = net.op("MatMul", {by_heads(), swapped(keys, {0, 1, 3, 2})});
  const ValueId seen =
      net.op("Where", {causal_mask(net, past_keys, keys), scores, net.scalar(-INFINITY)});
  const ValueId mixed =
      swapped(net.op("MatMul", {net.op("Softmax", {seen}), values}), {0, 2, 1, 3});
  const ValueId sum = net.op("Add", {x, net.op("Reshape", {mixed, net.integers({0, 0, width})})});
  return net.finish({project(sum, kVocabulary), keys, values});
}

std::vector<float> SmallDecoder::logits_after(const std::vector<int64_t>& tokens) const {
  const Tensor empty(DType::Float32, {1, heads, 0, head_size});
  const Tensor logits =
      interpret(graph(), {Tensor::of({1, std::ssize(tokens)}, tokens), empty, empty}).front();
  const std::span last = logits.values<float>().last(kVocabulary);
  return {last.begin(), last.end()};
}

}  // namespace plumb::testing
