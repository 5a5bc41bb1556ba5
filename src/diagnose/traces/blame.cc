#include "diagnose/traces/blame.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "buffers/regions.h"
#include "candidates/counterparts.h"
#include "diagnose/runtimes/miscompute.h"
#include "diagnose/traces/formats.h"
#include "diagnose/traces/rounding.h"
#include "graph/data_flow.h"
#include "passes/simplify.h"
#include "support/text.h"

namespace plumb::traces {
namespace {

/// One layer on its own inputs should be this much better than a whole network has to be.
constexpr double kFloatLayerMarginDb = 10;
constexpr double kIntegerLayerMarginDb = 15;

constexpr double kContributesDb = 10;
constexpr size_t kMostRoundingFindings = 3;

Graph at_format(const Graph& typed, Workspace& workspace, DType format) {
  if (!is_narrow_float(format) || coarsest_type(typed) != DType::Float32) {
    return typed;
  }
  return lower(typed, make_plan(typed, {.format = format}), workspace.constants());
}

}  // namespace

/// The work on one sample.
class FaultLocator::Bisection {
 public:
  Bisection(const FaultLocator& locator, const RecordedRun& run)
      : locator_(locator),
        graph_(locator.replayer_.graph()),
        standard_(locator.standard_),
        run_(run) {
    for (const Placement& placement : run.placements) {
      const std::string& name = locator.wide_.value(placement.tensor).name;
      recording_[name] = placement.values;
      placements_[name] = &placement;
    }
    find_followers_of_guesses();
  }

  Blamed conclude() && {
    std::map<std::string, Tensor> with_rounded_weights = replay_rounded_weights();
    std::vector<LocalError> suspects;
    for (LocalError& error : locator_.replayer_.replay(run_.inputs, recording_)) {
      const std::string& name = graph_.value(error.tensor).name;
      const Stretch stretch = stretch_before(error.tensor);
      if (stretch.is_doubtful) {
        continue;
      }
      prefer_reference(error);
      result_.local_db[name] = error.db;
      const ErrorParts parts = take_apart(error, step_of_tensor(name), with_rounded_weights[name]);
      if (parts.rest_db < limit_for(stretch, parts)) {
        suspects.push_back(std::move(error));
      } else if (is_integer(standard_.format) &&
                 error.db < standard_.pass_mark_db + kContributesDb) {
        coarse_.push_back({std::move(error), parts, main_node_of(graph_, stretch.nodes)});
      }
    }
    for (const Miscompute& fault :
         find_miscomputes(locator_.replayer_, run_.inputs, recording_, suspects, kExactDb)) {
      result_.findings.push_back(describe(fault));
    }
    add_rounding_findings();
    return std::move(result_);
  }

 private:
  /// The nodes between a recorded tensor and those before it.
  struct Stretch {
    std::vector<NodeId> nodes;
    size_t layer_count = 0;
    bool is_doubtful = false;  ///< Its replay proves nothing.
  };

  struct Coarse {
    LocalError error;
    ErrorParts parts;
    NodeId node = kNone;
  };

  /// Each scale is fitted to the tensors before it, so one that was guessed spoils all after it.
  void find_followers_of_guesses() {
    const auto is_unsure = [&](ValueId id) {
      const auto found = id == kNone ? placements_.end() : placements_.find(graph_.value(id).name);
      return id != kNone && (follows_guess_[id] ||
                             (found != placements_.end() && found->second->is_scale_guessed));
    };
    for (const Node& node : graph_.nodes()) {
      for (const ValueId id : node.outputs) {
        follows_guess_[id] = std::any_of(node.inputs.begin(), node.inputs.end(), is_unsure);
      }
    }
  }

  std::map<std::string, Tensor> replay_rounded_weights() const {
    std::map<std::string, Tensor> expected;
    if (const std::optional<Replayer>& replayer = locator_.with_rounded_weights_) {
      for (LocalError& error : replayer->replay(run_.inputs, recording_)) {
        expected[replayer->graph().value(error.tensor).name] = std::move(error.expected);
      }
    }
    return expected;
  }

  Stretch stretch_before(ValueId tensor) const {
    Stretch stretch{.nodes = {graph_.producer(tensor)}};
    std::set<NodeId> seen;
    bool selects = false;
    for (size_t i = 0; i < stretch.nodes.size(); ++i) {
      const Node& node = graph_.node(stretch.nodes[i]);
      const Role role = node.op->traits().role;
      stretch.layer_count += role == Role::Computes && !node.op->is("BatchNormalization") ? 1 : 0;
      selects = selects || role == Role::Selects;
      for (const ValueId input : node.inputs) {
        const bool is_computed =
            input != kNone && graph_.producer(input) != kNone && is_data_[input];
        if (is_computed && !placements_.contains(graph_.value(input).name) &&
            seen.insert(graph_.producer(input)).second) {
          stretch.nodes.push_back(graph_.producer(input));
        }
      }
    }
    // Rounded values tie, and runtimes break ties as they like.
    const bool may_tie = standard_.format != DType::Float32 || stretch.layer_count > 0;
    stretch.is_doubtful = follows_guess_[tensor] || (selects && may_tie);
    return stretch;
  }

  /// A tensor that agrees with the reference is right, whatever was dumped before it.
  void prefer_reference(LocalError& error) const {
    const Tensor& right = run_.reference[placements_.at(graph_.value(error.tensor).name)->tensor];
    if (error.db < kExactDb) {
      if (LocalError other = compare_locally(graph_, error.tensor, right, error.recorded);
          other.db > error.db) {
        error = std::move(other);
      }
    }
  }

  double step_of_tensor(const std::string& name) const {
    const Placement& placement = *placements_.at(name);
    const bool may_be_rounded = is_integer(standard_.format) && is_float(placement.values.dtype());
    return placement.step > 0 || !may_be_rounded ? placement.step
                                                 : step_of(placement.values, 65536);
  }

  double limit_for(const Stretch& stretch, const ErrorParts& parts) const {
    double limit = standard_.pass_mark_db;
    if (stretch.layer_count <= 1 && standard_.format != DType::Float32) {
      limit += is_integer(standard_.format) ? kIntegerLayerMarginDb : kFloatLayerMarginDb;
    } else if (is_integer(standard_.format)) {
      // The tensors in between were rounded and clipped too, by how much nobody knows.
      limit = 0;
    } else if (stretch.layer_count > 1) {
      limit -= standard_.tf32_db;
    }
    return std::min(limit, parts.weights_db - kCruderWeightsDb);
  }

  Finding describe(const Miscompute& fault) const {
    Finding finding = describe_miscompute(graph_, fault, "the recorded run");
    const LocalError& error = fault.errors.front();
    finding.remedy =
        fault.run.size() > 2
            ? "Record the tensors in between as well, to narrow it down."
            : "Replace the node by an equivalent, or report it to the vendor with this trace.";
    if (standard_.format == DType::Float32 && error.db > kContributesDb &&
        fault.behaviour.empty()) {
      finding.remedy += " If the run was not in float32, say what it was in with <<precision>>.";
    }
    if (!fault.behaviour.empty() || error.flaw != Flaw::None) {
      return finding;
    }
    const Tensor recorded = error.recorded.converted(DType::Float32);
    if (const auto region = buffers::locate_differences(buffers::Target(error.expected),
                                                        recorded.values<float>())) {
      finding.message += "\n" + region->message;
      if (run_.is_from_tidl && region->message.find("border") != std::string::npos) {
        finding.remedy =
            "It pads with other values than the model does. If the input's normalization was "
            "folded into it, set foldPreBnConv2D = 0.";
      }
    }
    return finding;
  }

  /// The worst output of a run in which this is the only error.
  std::optional<double> db_with_only(const LocalError& error) const {
    const Graph& wide = locator_.wide_;
    const std::vector<std::string> names = value_names(wide, wide.outputs());
    const std::optional<Recording> outputs =
        locator_.replayer_.run(run_.inputs, names, {&error, 1});
    std::optional<double> worst;
    for (const ValueId id : wide.outputs()) {
      if (outputs && outputs->contains(wide.value(id).name) && is_float(wide.value(id).dtype)) {
        const double db =
            compare_locally(wide, id, run_.reference[id], outputs->at(wide.value(id).name)).db;
        worst = std::min(worst.value_or(db), db);
      }
    }
    return worst;
  }

  /// A coarse layer is a finding if it fails by itself, or if nothing else explains wrong outputs.
  void add_rounding_findings() {
    std::sort(coarse_.begin(), coarse_.end(),
              [](const Coarse& a, const Coarse& b) { return a.error.db < b.error.db; });
    coarse_.resize(std::min(coarse_.size(), kMostRoundingFindings));
    const bool needs_cause = run_.has_wrong_outputs && result_.findings.empty();
    for (const Coarse& each : coarse_) {
      Finding finding = describe_rounding(graph_.node(each.node), each.error, each.parts);
      const bool fails = each.error.db < standard_.pass_mark_db;
      const std::optional<double> alone =
          fails || needs_cause ? db_with_only(each.error) : std::nullopt;
      if (alone) {
        finding.message += fmt::format("\nWith this error and no other, the outputs are at {}.",
                                       describe_db(*alone));
      }
      if (fails || (alone && *alone < standard_.pass_mark_db + kContributesDb)) {
        result_.findings.push_back(std::move(finding));
      } else if (&each == &coarse_.front()) {
        result_.notes.push_back(
            fmt::format("{} loses the most by itself ({})", finding.node, name_of(finding.cause)));
      }
    }
  }

  const FaultLocator& locator_;
  const Graph& graph_;
  const Standard& standard_;
  const RecordedRun& run_;
  std::vector<bool> is_data_ = depends_on_data(graph_);
  std::vector<bool> follows_guess_ = std::vector<bool>(graph_.values().size());
  Recording recording_;
  std::map<std::string, const Placement*> placements_;
  std::vector<Coarse> coarse_;
  Blamed result_;
};

FaultLocator::FaultLocator(const Graph& typed, const Graph& wide, Workspace& workspace,
                           const Standard& standard)
    : wide_(wide),
      standard_(standard),
      replayer_(at_format(typed, workspace, standard.format), workspace) {
  if (is_integer(standard.format)) {
    // Devices round the weights after they have folded batch normalization into them.
    with_rounded_weights_.emplace(round_weights(fold_batch_norms(wide), standard.weight_bits),
                                  workspace);
  }
}

Blamed FaultLocator::blame(const RecordedRun& run) const {
  return Bisection(*this, run).conclude();
}

}  // namespace plumb::traces
