#include "diagnose/runtimes/miscompute.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "diagnose/runtimes/saturation.h"
#include "graph/data_flow.h"
#include "ops/quantized/quantize.h"
#include "support/error.h"
#include "support/memory.h"
#include "support/text.h"

namespace plumb {
namespace {

/// A variant matches if it beats the correct node by `kLeastGainDb` and reaches `kLeastMatchDb`. A
/// rounding variant needs less gain, since the runtime's order of summation is unknown.
constexpr double kLeastGainDb = 20;
constexpr double kLeastRoundingGainDb = 8;
constexpr double kLeastMatchDb = 35;
/// Bounds on the work: a long run has too many variants, and after a few nodes of one operator only
/// the mistakes already seen are tried.
constexpr size_t kLongestVariedRun = 16;
constexpr size_t kMostSearchesPerOperator = 4;

bool only_converts(const Node& node) {
  return is_quantize(*node.op) || is_dequantize(*node.op) || node.op->is("Cast");
}

struct Match {
  NodeId node = kNone;
  std::string behaviour;
  double db = kBrokenDb;
  bool is_rounding = false;
};

/// Computes one recorded tensor again from the recorded tensors before it.
class Rerun {
 public:
  Rerun(const Replayer& replayer, const Tensors& inputs, const Recording& recording,
        const LocalError& error)
      : graph_(replayer.graph()), runner_(graph_, replayer.workspace().pool()), error_(error) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      known_[graph_.inputs()[i]] = inputs[i];
    }
    for (std::vector<NodeId> pending = {graph_.producer(error.tensor)}; !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      if (nodes_.insert(id).second) {
        follow_inputs(graph_.node(id), recording, pending);
      }
    }
  }

  const std::set<NodeId>& nodes() const { return nodes_; }

  /// The closest variant of one of `candidates`, among those that `is_wanted` lets through.
  Match closest(const std::vector<NodeId>& candidates,
                const std::function<bool(const std::string&)>& is_wanted) const {
    const Values right = evaluate(known_, *nodes_.begin());
    const auto value_of = [&](ValueId id) { return lookup(right, id); };
    Match best;
    for (const NodeId id : candidates) {
      const Node& node = graph_.node(id);
      std::vector<Variant> variants = variants_of(node, inputs_of(node, right), runner_);
      if (std::optional<Variant> saturating = saturating_variant(graph_, node, value_of, runner_)) {
        variants.insert(variants.begin(), std::move(*saturating));
      }
      for (const Variant& variant : variants) {
        const double db = is_wanted(variant.behaviour) ? score(right, id, variant) : kBrokenDb;
        if (db > best.db && is_convincing(db, variant)) {
          best = {id, variant.behaviour, db, variant.is_rounding};
        }
        if (best.db >= kExactDb) {
          return best;
        }
      }
    }
    return best;
  }

 private:
  using Values = std::map<ValueId, Tensor>;

  void follow_inputs(const Node& node, const Recording& recording, std::vector<NodeId>& pending) {
    for (const ValueId input : node.inputs) {
      if (input == kNone || graph_.producer(input) == kNone) {
        continue;
      }
      const Value& value = graph_.value(input);
      if (const auto found = recording.find(value.name); found != recording.end()) {
        known_[input] = found->second.converted(value.dtype);
      } else {
        pending.push_back(graph_.producer(input));
      }
    }
  }

  Tensor lookup(const Values& values, ValueId id) const {
    return id == kNone || graph_.constant(id) ? graph_.constant(id) : values.at(id);
  }

  Tensors inputs_of(const Node& node, const Values& values) const {
    Tensors inputs;
    for (const ValueId id : node.inputs) {
      inputs.push_back(lookup(values, id));
    }
    return inputs;
  }

  Values evaluate(Values values, NodeId first) const {
    for (auto id = nodes_.lower_bound(first); id != nodes_.end(); ++id) {
      const Node& node = graph_.node(*id);
      const Tensors results = runner_.run(node.op, inputs_of(node, values));
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        values[node.outputs[i]] = results[i];
      }
    }
    return values;
  }

  /// The SQNR against the recorded tensor, with `variant` in place of the node. Its result is given
  /// the correct shape, since a runtime sizes its buffers correctly even when it miscomputes.
  double score(Values values, NodeId varied, const Variant& variant) const {
    const Node& node = graph_.node(varied);
    try {
      const Tensors results = variant.compute(inputs_of(node, values));
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        Tensor& value = values.at(node.outputs[i]);
        const Tensor result = results[i].converted(value.dtype());
        const bool keeps_shape = error_.flaw != Flaw::OtherShape && result.size() == value.size();
        value = keeps_shape ? result.reshaped(value.shape()) : result;
      }
      values = evaluate(std::move(values), varied + 1);
    } catch (const Error& error) {
      if (is_over_memory(error)) {
        throw;
      }
      return kBrokenDb;
    }
    return compare_locally(graph_, error_.tensor, values.at(error_.tensor), error_.recorded).db;
  }

  bool is_convincing(double db, const Variant& variant) const {
    return db >= kLeastMatchDb &&
           db >= error_.db + (variant.is_rounding ? kLeastRoundingGainDb : kLeastGainDb);
  }

  const Graph& graph_;
  OpRunner runner_;
  const LocalError& error_;
  Values known_;
  std::set<NodeId> nodes_;
};

bool is_suspect(const Graph& graph, const LocalError& error, double limit_db) {
  const bool is_level = is_quantize(*graph.node(graph.producer(error.tensor)).op);
  return error.db < (is_level ? kExactDb : limit_db);
}

/// The nodes that handle data, without those that only convert it, unless no other is left.
std::vector<NodeId> working_nodes(const Graph& graph, const std::set<NodeId>& nodes,
                                  const std::vector<bool>& is_data) {
  std::vector<NodeId> working;
  for (const NodeId id : nodes) {
    if (is_data[graph.node(id).outputs[0]] && !only_converts(graph.node(id))) {
      working.push_back(id);
    }
  }
  return working.empty() ? std::vector{*nodes.rbegin()} : working;
}

std::string describe_result(const Miscompute& fault) {
  const LocalError& error = fault.errors.front();
  if (error.flaw == Flaw::OtherShape) {
    return fmt::format("is {}, and should be {}", to_string(error.recorded.shape()),
                       to_string(error.expected.shape()));
  }
  if (error.flaw != Flaw::None) {
    return error.flaw == Flaw::NaN ? "holds NaN, and should not" : "holds a wrong infinity";
  }
  const std::vector<double> expected = error.expected.to_doubles();
  const std::vector<double> recorded = error.recorded.to_doubles();
  if (std::all_of(recorded.begin(), recorded.end(), [](double value) { return value == 0; })) {
    return "is all zeros, and should not be";
  }
  const auto gap = [&](size_t i) { return std::abs(recorded[i] - expected[i]); };
  size_t worst = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    worst = std::isfinite(gap(i)) && !(gap(i) <= gap(worst)) ? i : worst;
  }
  return fmt::format("is at {}; the {} that is furthest off is {}, and should be {}",
                     describe_db(error.db), is_float(error.expected.dtype()) ? "value" : "integer",
                     readable(recorded[worst]), readable(expected[worst]));
}

std::vector<std::string> names_of_nodes(const Graph& graph, std::span<const NodeId> ids) {
  std::vector<std::string> names;
  for (const NodeId id : ids) {
    if (std::count(names.begin(), names.end(), graph.node(id).name) == 0) {
      names.push_back(graph.node(id).name);
    }
  }
  return names;
}

}  // namespace

NodeId main_node_of(const Graph& graph, const std::vector<NodeId>& nodes) {
  const auto weight = [&](NodeId id) {
    const Node& node = graph.node(id);
    const Role role = node.op->traits().role;
    const int rank = only_converts(node) ? 0 : role == Role::Computes ? 2 : 1;
    return std::pair(rank, id);
  };
  return *std::max_element(nodes.begin(), nodes.end(),
                           [&](NodeId a, NodeId b) { return weight(a) < weight(b); });
}

std::vector<Miscompute> find_miscomputes(const Replayer& replayer, const Tensors& inputs,
                                         const Recording& recording,
                                         const std::vector<LocalError>& errors, double limit_db) {
  const Graph& graph = replayer.graph();
  const std::vector<bool> is_data = depends_on_data(graph);
  std::vector<LocalError> suspects;
  std::copy_if(errors.begin(), errors.end(), std::back_inserter(suspects),
               [&](const LocalError& error) { return is_suspect(graph, error, limit_db); });
  std::stable_sort(suspects.begin(), suspects.end(),
                   [](const LocalError& a, const LocalError& b) { return a.db < b.db; });

  std::map<std::pair<std::string, std::string>, Miscompute> groups;
  std::map<std::string, size_t> searches;
  std::set<std::string> seen_behaviours;
  for (const LocalError& error : suspects) {
    const Rerun rerun(replayer, inputs, recording, error);
    const std::vector<NodeId> run = working_nodes(graph, rerun.nodes(), is_data);
    const NodeId main = main_node_of(graph, run);
    const bool tries_all = ++searches[graph.node(main).op->type()] <= kMostSearchesPerOperator;
    Match match;
    if (run.size() <= kLongestVariedRun && (tries_all || !seen_behaviours.empty())) {
      match = rerun.closest(run, [&](const std::string& behaviour) {
        return tries_all || seen_behaviours.contains(behaviour);
      });
    }
    const NodeId blamed = match.node == kNone ? main : match.node;
    const bool is_general = match.is_rounding || match.behaviour == kSaturationBehaviour;
    Miscompute& group = groups[{is_general ? "" : graph.node(blamed).op->type(), match.behaviour}];
    if (group.errors.empty()) {
      group = {{}, {}, run, match.behaviour, match.db, match.is_rounding};
    }
    group.errors.push_back(error);
    group.nodes.push_back(blamed);
    if (!match.behaviour.empty()) {
      seen_behaviours.insert(match.behaviour);
    }
  }

  std::vector<Miscompute> faults;
  for (auto& entry : groups) {
    faults.push_back(std::move(entry.second));
  }
  std::sort(faults.begin(), faults.end(),
            [](const Miscompute& a, const Miscompute& b) { return a.nodes[0] < b.nodes[0]; });
  return faults;
}

Finding describe_miscompute(const Graph& graph, const Miscompute& fault, std::string_view runtime) {
  const Node& node = graph.node(fault.nodes.front());
  Finding finding{
      .cause = Cause::Miscompute,
      .node = node.name,
      .detail = fmt::format("{}, {}", node.op->type(), to_string(fault.errors[0].expected.shape())),
      .nodes = names_of_nodes(graph, fault.nodes)};

  const std::vector<std::string> run = names_of_nodes(graph, fault.run);
  finding.message = fmt::format(
      "Given the same inputs as plumb, {} gets {} wrong. The result {}.", runtime,
      run.size() == 1 ? "this node" : listed(run, 4) + " together", describe_result(fault));
  if (!fault.behaviour.empty()) {
    finding.message += fmt::format(
        "\nIt seems to {}: done that way, plumb's result {}.", fault.behaviour,
        fault.behaviour_db >= kExactDb ? "is the same"
                                       : "agrees with it to " + describe_db(fault.behaviour_db));
  }
  if (finding.nodes.size() > 1) {
    finding.message += fmt::format("\nIt is wrong{} at {} too: {}.",
                                   fault.behaviour.empty() ? "" : " in the same way",
                                   counted(std::ssize(finding.nodes) - 1, "other node"),
                                   listed(std::span(finding.nodes).subspan(1), 4));
  }
  return finding;
}

}  // namespace plumb
