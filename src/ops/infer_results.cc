#include "ops/infer_results.h"

#include <algorithm>
#include <limits>

#include "ops/evaluate.h"
#include "ops/registry.h"
#include "ops/trace.h"

namespace plumb {
namespace {

constexpr int64_t kMostComputedElements = 1024;

bool is_small(const Operand& operand) {
  return element_count(operand.shape) <= kMostComputedElements;
}

std::vector<Operand> plain_results(const PlainOp& op, const std::vector<Operand>& inputs,
                                   int64_t& macs) {
  std::vector<DType> input_types;
  input_types.reserve(inputs.size());
  for (const Operand& input : inputs) {
    input_types.push_back(input.dtype);
  }
  const std::vector<DType> types = checked_output_types(op, input_types);
  std::vector<Shape> shapes = op.output_shapes(inputs);
  std::vector<Operand> results;
  bool are_small = true;
  for (size_t i = 0; i < types.size(); ++i) {
    results.push_back({types[i], std::move(shapes.at(i))});
    are_small = is_small(results.back()) && are_small;
  }
  macs = op.macs(inputs);
  const bool are_known = op.traits().role == Role::ReadsShape ||
                         std::all_of(inputs.begin(), inputs.end(), is_small_and_known);
  if (are_small && are_known) {
    evaluate_known(op, inputs, results);
  }
  return results;
}

std::vector<Operand> composite_results(const OpPtr& op, std::vector<Operand> inputs, int64_t& macs,
                                       const Limits& limits) {
  const InputSet needed = op->traits().shape_inputs;
  const bool computes = std::all_of(inputs.begin(), inputs.end(), is_small_and_known);
  Trace trace(limits);
  Terms terms;
  for (Operand& input : inputs) {
    if (!computes && !needed.contains(terms.size())) {
      input.value = {};
    }
    terms.push_back(input ? trace.add(std::move(input)) : Term{});
  }
  std::vector<Operand> results;
  for (const Term result : trace.apply(op, terms)) {
    results.push_back(trace[result]);
  }
  for (const Trace::Step& step : trace.steps()) {
    macs = saturating_sum(macs, trace.macs(step));
  }
  return results;
}

}  // namespace

std::vector<Operand> infer_results(const OpPtr& op, std::vector<Operand> inputs, int64_t* macs,
                                   const Limits& limits) {
  const InputSet needed = op->traits().shape_inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] && needed.contains(i) && !inputs[i].value) {
      return {};
    }
  }
  int64_t unwanted = 0;
  int64_t& count = macs != nullptr ? *macs : unwanted;
  if (const auto* plain = dynamic_cast<const PlainOp*>(op.get())) {
    return plain_results(*plain, inputs, count);
  }
  if (dynamic_cast<const CompositeOp*>(op.get()) != nullptr) {
    return composite_results(op, std::move(inputs), count, limits);
  }
  return {};
}

bool is_small_and_known(const Operand& operand) {
  if (!operand || !operand.value) {
    return !operand;
  }
  // An empty tensor's other sizes still drive loops and tables.
  Shape sizes = operand.shape;
  std::erase(sizes, 0);
  return element_count(sizes) <= kMostComputedElements;
}

int64_t saturating_sum(int64_t a, int64_t b) {
  return a + std::min(b, std::numeric_limits<int64_t>::max() - a);
}

}  // namespace plumb
