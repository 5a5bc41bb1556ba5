#include "align/skipped_transposes.h"

#include <numeric>

namespace plumb {

SkippedTransposes::SkippedTransposes(const Graph& graph, const TensorValues& values,
                                     const OpRunner& runner) {
  for (const Node& node : graph.nodes()) {
    const Role role = node.op->traits().role;
    const bool inherits = std::any_of(node.inputs.begin(), node.inputs.end(),
                                      [&](ValueId id) { return orders_.contains(id); });
    const bool moves = role == Role::Rearranges || role == Role::Joins;
    if (moves && (inherits || node.op->is("Transpose")) &&
        values[node.outputs.front()].dtype() == DType::Float32) {
      follow(node, values, runner);
    }
  }
}

/// Numbers the elements of the node's inputs, and sees where the numbers go with and without.
void SkippedTransposes::follow(const Node& node, const TensorValues& values,
                               const OpRunner& runner) {
  const size_t moved = node.op->traits().role == Role::Joins ? node.inputs.size() : 1;
  Tensors right;
  Tensors unpermuted;
  int32_t first = 0;
  for (const ValueId id : node.inputs) {
    right.push_back(id == kNone ? Tensor() : values[id]);
    unpermuted.push_back(right.back());
    if (right.size() > moved) {
      continue;
    }
    std::vector<int32_t> numbers(static_cast<size_t>(values[id].size()));
    std::iota(numbers.begin(), numbers.end(), first);
    right.back() = Tensor::of(values[id].shape(), numbers);
    if (const auto order = orders_.find(id); order != orders_.end()) {
      std::transform(order->second.begin(), order->second.end(), numbers.begin(),
                     [&](int32_t position) { return first + position; });
    }
    unpermuted.back() = Tensor::of(values[id].shape(), numbers);
    first += static_cast<int32_t>(numbers.size());
  }
  const Tensor wanted = runner.run(node.op, right).front();
  const Tensor found =
      node.op->is("Transpose") ? unpermuted.front() : runner.run(node.op, unpermuted).front();

  std::vector<int32_t> position_of(static_cast<size_t>(first));
  int32_t position = 0;
  for (const int32_t number : wanted.values<int32_t>()) {
    position_of[static_cast<size_t>(number)] = position++;
  }
  std::vector<int32_t>& order = orders_[node.outputs.front()];
  for (const int32_t number : found.values<int32_t>()) {
    order.push_back(position_of[static_cast<size_t>(number)]);
  }
}

Tensor SkippedTransposes::untransposed(ValueId id, const Tensor& values) const {
  const auto order = orders_.find(id);
  if (order == orders_.end() || std::ssize(order->second) != values.size()) {
    return {};
  }
  Tensor result = Tensor::uninitialized(DType::Float32, values.shape());
  const std::span<const float> from = values.values<float>();
  std::transform(order->second.begin(), order->second.end(), result.mutable_values<float>().begin(),
                 [&](int32_t position) { return from[static_cast<size_t>(position)]; });
  return result;
}

Tensor SkippedTransposes::transposed(ValueId id, const Tensor& unpermuted) const {
  Tensor result = Tensor::uninitialized(DType::Float32, unpermuted.shape());
  const std::span<float> to = result.mutable_values<float>();
  const float* next = unpermuted.values<float>().data();
  for (const int32_t position : orders_.at(id)) {
    to[static_cast<size_t>(position)] = *next++;
  }
  return result;
}

}  // namespace plumb
