#include "generation/prelude.h"

#include <map>

#include "graph/rewrite.h"
#include "graph/value_numbers.h"
#include "ops/evaluate.h"

namespace plumb {
namespace {

/// The graph without the nodes that repeat an earlier one, and without unused values.
Graph without_repeats(const Graph& graph) {
  const std::vector<size_t> numbers = ValueNumbers().of(graph);
  Graph compact(graph.opset(), graph.limits());
  std::map<size_t, ValueId> by_number;
  const auto counterparts = [&](ValueIds ids) {
    for (ValueId& id : ids) {
      if (id != kNone && !by_number.contains(numbers[id])) {
        by_number[numbers[id]] = compact.add_value(graph.value(id));
      }
      id = id == kNone ? kNone : by_number.at(numbers[id]);
    }
    return ids;
  };
  compact.set_inputs(counterparts(graph.inputs()));
  for (const Node& node : graph.nodes()) {
    if (!by_number.contains(numbers[node.outputs.front()])) {
      compact.add_node({node.name, node.op, counterparts(node.inputs), counterparts(node.outputs)});
    }
  }
  compact.set_outputs(counterparts(graph.outputs()));
  return compact;
}

}  // namespace

class Prelude::Builder {
 public:
  explicit Builder(const LengthProbe& probe) : probe_(probe), graph_(probe.graph()) {}

  std::optional<Prelude> build(const ValueIds& values) && {
    Rewrite rewrite(graph_);
    for (NodeId id = 0; id < graph_.nodes().size(); ++id) {
      Node node = graph_.node(id);
      if (node.op->traits().role == Role::ReadsShape && probe_.is_activation(node.inputs[0])) {
        node.inputs[0] = stand_in_for(node.inputs[0], rewrite);
        rewrite.replace({id}, {std::move(node)});
      }
    }
    ValueIds inputs;
    for (size_t position = 0; position < graph_.inputs().size(); ++position) {
      sources_[graph_.inputs()[position]] = position;
    }
    for (const auto& entry : sources_) {
      inputs.push_back(entry.first);
    }
    rewrite.set_inputs(std::move(inputs));
    rewrite.set_outputs(values);
    return finish(without_unused_inputs(std::move(rewrite).finish()));
  }

 private:
  /// Activations of one shape share an input, so that what follows from their shapes is shared.
  ValueId stand_in_for(ValueId activation, Rewrite& rewrite) {
    const std::optional<ShapeRule> rule = probe_.rule_of(activation);
    if (!rule) {
      return activation;
    }
    const auto [entry, is_new] = stand_ins_.try_emplace(*rule);
    if (is_new) {
      entry->second = rewrite.add_value("shape", DType::Float32);
      sources_[entry->second] = *rule;
    }
    return entry->second;
  }

  std::optional<Prelude> finish(const Graph& cut) const {
    Prelude prelude;
    for (const ValueId id : cut.inputs()) {
      if (id < graph_.values().size() && probe_.is_activation(id)) {
        return std::nullopt;
      }
      prelude.sources_.push_back(sources_.at(id));
    }
    prelude.graph_ = without_repeats(cut);
    return prelude;
  }

  const LengthProbe& probe_;
  const Graph& graph_;
  std::map<ShapeRule, ValueId> stand_ins_;
  std::map<ValueId, Source> sources_;
};

std::optional<Prelude> Prelude::of(const LengthProbe& probe, const ValueIds& values) {
  return Builder(probe).build(values);
}

Tensors Prelude::run(const Tensors& inputs, StepLengths lengths) const {
  Tensors own;
  for (const Source& source : sources_) {
    const auto* rule = std::get_if<ShapeRule>(&source);
    own.push_back(rule != nullptr ? Tensor::borrow(DType::Float32, rule->at(lengths), nullptr)
                                  : inputs[std::get<size_t>(source)]);
  }
  return interpret(graph_, own);
}

}  // namespace plumb
