#include "ops/evaluate.h"

#include <limits>

#include "ops/registry.h"
#include "ops/trace.h"
#include "support/error.h"

namespace plumb {
namespace {

class Interpreter final : public BodyRunner {
 public:
  using BodyRunner::BodyRunner;

  Tensors run(const Graph& graph, const Tensors& inputs) override;
};

Tensors run_dynamic(const DynamicOp& op, const Tensors& inputs, BodyRunner& runner) {
  std::vector<DType> input_types;
  Tensors carried;
  for (const Tensor& input : inputs) {
    input_types.push_back(input.dtype());
    carried.push_back(op.traits().reads_bits ? input : input.converted(carrier_of(input.dtype())));
  }
  const std::vector<DType> types = checked_output_types(op, input_types);
  Tensors outputs = op.run(carried, runner);
  outputs.resize(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    outputs[i] = outputs[i].converted(types[i]);
  }
  return outputs;
}

Tensors fold(const OpPtr& op, const Tensors& inputs, const Limits& limits) {
  Trace trace(limits);
  Terms terms;
  for (const Tensor& input : inputs) {
    terms.push_back(input ? trace.constant(input) : Term{});
  }
  Tensors outputs;
  for (const Term output : trace.apply(op, terms)) {
    outputs.push_back(trace[output].value);
  }
  return outputs;
}

}  // namespace

void evaluate_known(const PlainOp& op, Operands inputs, std::vector<Operand>& results) {
  const Traits traits = op.traits();
  const auto working_type = [&](DType type) { return traits.reads_bits ? type : carrier_of(type); };
  Tensors arguments;
  for (const Operand& input : inputs) {
    if (traits.role == Role::ReadsShape) {
      arguments.push_back(Tensor::borrow(input.dtype, input.shape, nullptr));
    } else {
      arguments.push_back(input.value.converted(working_type(input.dtype)));
    }
  }
  Tensors outputs;
  for (const Operand& result : results) {
    outputs.push_back(Tensor::uninitialized(working_type(result.dtype), result.shape));
  }
  op.evaluate(arguments, outputs);
  for (size_t i = 0; i < results.size(); ++i) {
    results[i].value = outputs[i].converted(results[i].dtype);
  }
}

Tensors evaluate(const OpPtr& op, const Tensors& inputs, BodyRunner& runner) {
  if (const auto* unsupported = dynamic_cast<const UnsupportedOp*>(op.get())) {
    fail(ErrorKind::Unsupported, "{}", unsupported->reason());
  }
  if (const auto* dynamic = dynamic_cast<const DynamicOp*>(op.get())) {
    return run_dynamic(*dynamic, inputs, runner);
  }
  return fold(op, inputs, runner.limits());
}

Tensors evaluate(const OpPtr& op, const Tensors& inputs) {
  Interpreter interpreter({.tensor_bytes = std::numeric_limits<int64_t>::max()});
  return evaluate(op, inputs, interpreter);
}

Tensors interpret(const Graph& graph, const Tensors& inputs) {
  return Interpreter(graph.limits()).run(graph, inputs);
}

Tensors Interpreter::run(const Graph& graph, const Tensors& inputs) {
  if (inputs.size() != graph.inputs().size()) {
    fail(ErrorKind::Malformed, "the graph takes {} inputs, but was given {}", graph.inputs().size(),
         inputs.size());
  }
  Tensors values;
  for (const Value& value : graph.values()) {
    values.push_back(value.constant);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    values[graph.inputs()[i]] = inputs[i];
  }
  const auto gather = [&](const std::vector<ValueId>& ids) {
    Tensors tensors;
    for (const ValueId id : ids) {
      tensors.push_back(id == kNone ? Tensor() : values[id]);
    }
    return tensors;
  };
  for (const Node& node : graph.nodes()) {
    Tensors outputs =
        within(describe(node), [&] { return evaluate(node.op, gather(node.inputs), *this); });
    for (size_t i = 0; i < outputs.size(); ++i) {
      values[node.outputs[i]] = std::move(outputs[i]);
    }
  }
  return gather(graph.outputs());
}

}  // namespace plumb
