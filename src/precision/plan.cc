#include "precision/plan.h"

#include "precision/arithmetic.h"
#include "precision/index_arithmetic.h"
#include "precision/round_trips.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

DType float_type_of(const NumberFormat& format) {
  return format.is_quantized() ? DType::Float32 : format.type;
}

/// Applies the layer rules node by node, and remembers which of them found something.
class RuleMatcher {
 public:
  explicit RuleMatcher(const std::vector<LayerRule>& rules) : rules_(rules), used_(rules.size()) {}

  std::optional<DType> type_for(const Node& node) {
    std::optional<DType> chosen;
    for (const std::string& source : node.sources) {
      const std::optional<DType> type = type_for(source);
      if (type && chosen && type != chosen) {
        fail(ErrorKind::Usage,
             "<<layer-precision>> gives {} different types, but they are folded into one layer; "
             "give them the same",
             listed(node.sources));
      }
      chosen = type ? type : chosen;
    }
    return chosen;
  }

  void require_all_used() const {
    for (size_t i = 0; i < rules_.size(); ++i) {
      if (!used_[i]) {
        fail(ErrorKind::Usage,
             "<<layer-precision>> '{}' matches no node that computes on floats; <<plumb inspect>> "
             "lists the nodes, and * stands for any text",
             rules_[i].glob);
      }
    }
  }

 private:
  std::optional<DType> type_for(const std::string& name) {
    std::optional<DType> type;
    for (size_t i = 0; i < rules_.size(); ++i) {
      if (glob_matches(rules_[i].glob, name)) {
        used_[i] = true;
        type = float_type_of(rules_[i].format);
      }
    }
    return type;
  }

  const std::vector<LayerRule>& rules_;
  std::vector<bool> used_;
};

DType first_lowerable_type(const Graph& graph, const std::vector<ValueId>& ids) {
  for (const ValueId id : ids) {
    if (id != kNone && is_lowerable(graph.value(id).dtype)) {
      return graph.value(id).dtype;
    }
  }
  return DType::Undefined;
}

}  // namespace

PrecisionPlan make_plan(const Graph& graph, const PrecisionRequest& request) {
  PrecisionPlan plan{.accumulator = request.accumulator,
                     .arithmetic = request.arithmetic.value_or(
                         request.format ? DType::Float32 : arithmetic_of(graph))};
  if (request.format) {
    plan.base = float_type_of(*request.format);
  }
  plan.index_arithmetic = find_index_arithmetic(graph);
  RuleMatcher matcher(request.layers);
  for_each_node(graph, [&](const Graph& owner, const Node& node) {
    if (!request.format && node.op->spec().accumulator != DType::Float32) {
      plan.accumulator = node.op->spec().accumulator;  // An engine file is taken as it was built.
    }
    const DType typed = computing_type(owner, node);
    const std::optional<DType> type =
        typed == DType::Undefined ? std::nullopt : matcher.type_for(node);
    if (!type) {
      return;
    }
    if (node.op->traits().float32_only && *type != typed) {
      fail(ErrorKind::Usage,
           "<<layer-precision>> asks for {} in {}, but that operator runs only as the model types "
           "it; follow the rule with <<layer-precision {}>>",
           describe(node), name_of(*type),
           shell_word(fmt::format("{}={}", node.name, NumberFormat(typed).name())));
    }
    plan.by_node[node.name] = *type;
  });
  matcher.require_all_used();
  return plan;
}

DType computing_type(const Graph& graph, const Node& node) {
  if (node.op->traits().role == Role::ReadsShape || !bodies_of(node).empty()) {
    return DType::Undefined;
  }
  const DType written = first_lowerable_type(graph, node.outputs);
  if (written != DType::Undefined || node.op->is("Cast")) {
    return written;
  }
  return first_lowerable_type(graph, node.inputs);
}

bool computes_in_float32(const Graph& graph, const Node& node) {
  return computing_type(graph, node) == DType::Float32 && !node.op->is("Cast");
}

std::vector<std::string> float32_nodes_of(const Graph& graph) {
  std::vector<std::string> names;
  for_each_node(graph, [&](const Graph& owner, const Node& node) {
    if (computes_in_float32(owner, node)) {
      names.push_back(node.name);
    }
  });
  return names;
}

DType coarsest_type(const Graph& graph) {
  const std::unordered_set<std::string> round_trips = nodes_in_round_trips(graph);
  DType coarsest = DType::Float32;
  for_each_node(graph, [&](const Graph& owner, const Node& node) {
    const DType type = computing_type(owner, node);
    if (is_narrow_float(type) && coarsest != DType::BFloat16 && !round_trips.contains(node.name)) {
      coarsest = type;
    }
  });
  return coarsest;
}

}  // namespace plumb
