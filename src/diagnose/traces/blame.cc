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
#include "measure/figures.h"
#include "passes/simplify.h"
#include "support/text.h"

namespace plumb::traces {
namespace {

/// One layer on its own inputs should be this much better than a whole network has to be. In
/// float32 it need only reach the pass mark. In integers, clipping and one step of rounding are
/// taken out first, and no more is asked than `kCruderWeightsDb` under what its rounded weights
/// allow.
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
class FaultLocator::Diagnosis {
 public:
  Diagnosis(FaultLocator& locator, const RecordedRun& run, CheckResult& result)
      : locator_(locator),
        graph_(locator.replayer_.graph()),
        limits_(locator.limits_),
        run_(run),
        recording_(recording_of(locator.wide_, run.aligned)),
        result_(result) {
    for (const AlignedTensor& record : run.aligned) {
      aligned_[locator.wide_.value(record.tensor).name] = &record;
    }
    find_followers_of_guesses();
  }

  LocalErrors conclude() && {
    LocalErrors local;
    std::vector<LocalError> suspects;
    for (LocalError& error : locator_.replayer_.replay(run_.inputs, recording_)) {
      const std::string& name = graph_.value(error.tensor).name;
      const Stretch stretch = stretch_before(error.tensor);
      if (stretch.is_doubtful) {
        continue;
      }
      prefer_reference(error);
      local[name] = error.sums;
      const ErrorParts parts =
          take_apart(error, step_of_tensor(name), with_rounded_weights(name, Granularity::Tensor));
      if (parts.rest_db < limit_for(stretch, parts)) {
        suspects.push_back(std::move(error));
      } else if (is_integer(limits_.format) && error.db < limits_.pass_mark_db + kContributesDb) {
        coarse_.push_back({std::move(error), parts, stretch.nodes});
      }
    }
    add_miscomputes(std::move(suspects));
    add_rounding_findings();
    return local;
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
    std::vector<NodeId> nodes;
  };

  std::vector<Finding> explain(const RunRecord& record, const RunRecord* second,
                               const std::vector<LocalError>& suspects) const {
    std::vector<Finding> findings;
    for (const Miscompute& fault :
         find_miscomputes(locator_.replayer_, record, second, suspects, kExactDb)) {
      if (!fault.is_score_noise) {
        findings.push_back(describe(fault));
      }
      if (second == nullptr && !fault.behaviour.empty()) {
        findings.back().message +=
            "\nOn one sample that may be chance; record a second to test the explanation.";
      }
    }
    return findings;
  }

  void add_miscomputes(std::vector<LocalError> suspects) {
    const RunRecord record{run_.inputs, recording_};
    std::optional<FirstSample>& first = locator_.first_;
    for (Finding& finding : explain(record, first ? &first->record : nullptr, suspects)) {
      result_.findings.push_back(std::move(finding));
    }
    if (!first) {
      first = {record, std::move(suspects)};
    } else if (!std::exchange(first->is_revised, true)) {
      locator_.revision_ = explain(first->record, &record, std::exchange(first->suspects, {}));
    }
  }

  /// A scale is fitted to what follows from the tensors before it. So after one that had to be
  /// guessed, no later scale is reliable.
  void find_followers_of_guesses() {
    const auto is_unsure = [&](ValueId id) {
      const auto found = id == kNone ? aligned_.end() : aligned_.find(graph_.value(id).name);
      return id != kNone &&
             (follows_guess_[id] || (found != aligned_.end() && found->second->is_scale_guessed));
    };
    for (const Node& node : graph_.nodes()) {
      for (const ValueId id : node.outputs) {
        follows_guess_[id] = std::any_of(node.inputs.begin(), node.inputs.end(), is_unsure);
      }
    }
  }

  /// A tensor as it follows from the recorded ones before it, with rounded weights. Absent in a
  /// float run.
  Tensor with_rounded_weights(const std::string& name, Granularity scales) {
    const auto [entry, is_new] = with_rounded_weights_.try_emplace(scales);
    if (is_new && is_integer(limits_.format)) {
      const Replayer& replayer = locator_.with_rounded_weights(scales);
      for (LocalError& error : replayer.replay(run_.inputs, recording_)) {
        entry->second[replayer.graph().value(error.tensor).name] = std::move(error.expected);
      }
    }
    return entry->second[name];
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
        if (is_computed && !aligned_.contains(graph_.value(input).name) &&
            seen.insert(graph_.producer(input)).second) {
          stretch.nodes.push_back(graph_.producer(input));
        }
      }
    }
    // Rounded values tie, and runtimes break ties as they like.
    const bool may_tie = limits_.format != DType::Float32 || stretch.layer_count > 0;
    stretch.is_doubtful = follows_guess_[tensor] || (selects && may_tie);
    return stretch;
  }

  /// A tensor that agrees with the reference is right, whatever was dumped before it.
  void prefer_reference(LocalError& error) const {
    const Tensor& right = run_.reference[aligned_.at(graph_.value(error.tensor).name)->tensor];
    if (error.db < kExactDb) {
      if (LocalError other = compare_locally(graph_, error.tensor, right, error.recorded);
          other.db > error.db) {
        error = std::move(other);
      }
    }
  }

  double step_of_tensor(const std::string& name) const {
    const AlignedTensor& record = *aligned_.at(name);
    const bool may_be_rounded = is_integer(limits_.format) && is_float(record.values.dtype());
    return record.step > 0 || !may_be_rounded ? record.step : step_of(record.values, 65536);
  }

  double limit_for(const Stretch& stretch, const ErrorParts& parts) const {
    double limit = limits_.pass_mark_db;
    if (stretch.layer_count <= 1 && limits_.format != DType::Float32) {
      limit += is_integer(limits_.format) ? kIntegerLayerMarginDb : kFloatLayerMarginDb;
    } else if (is_integer(limits_.format)) {
      // The tensors in between were rounded and clipped too, by how much nobody knows.
      limit = 0;
    } else if (stretch.layer_count > 1) {
      limit -= limits_.tf32_db;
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
    if (limits_.format == DType::Float32 && error.db > kContributesDb && fault.behaviour.empty()) {
      finding.remedy += " If the run was not in float32, say what it was in with <<precision>>.";
    }
    if (!fault.behaviour.empty() || error.flaw != Flaw::None) {
      return finding;
    }
    const Tensor recorded = error.recorded.converted(DType::Float32);
    if (const auto region = buffers::locate_differences(buffers::Target(error.expected),
                                                        recorded.values<float>())) {
      finding.message += "\n" + region->message;
      const std::string_view advice = run_.dumped.front().conventions.border_advice;
      if (!advice.empty() && region->message.find("border") != std::string::npos) {
        finding.remedy = advice;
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

  /// The inputs of a Concat or an Add, which come to share its scale.
  std::vector<Suspect::Part> joined_parts(const Node& node) const {
    std::vector<Suspect::Part> parts;
    for (const ValueId input :
         node.op->is("Concat") || node.op->is("Add") ? node.inputs : std::vector<ValueId>()) {
      const std::string& name = graph_.value(input).name;
      if (const ValueId id = locator_.wide_.find_value(name); id != kNone) {
        parts.push_back({name, range_of(run_.reference[id]).peak()});
      }
    }
    return parts;
  }

  Finding explain(const Coarse& coarse) {
    const LocalError& error = coarse.error;
    const std::string& name = graph_.value(error.tensor).name;
    const Node& node = graph_.node(main_node_of(graph_, coarse.nodes));
    RoundedTensor tensor{
        .quantizer = {.node = node.name,
                      .op = node.op->type(),
                      .tensor = name,
                      .bits = NumberFormat(limits_.format).bits},
        .weight_bits = limits_.weight_bits,
        .joined = joined_parts(node),
        .with_rounded_weights =
            [&](Granularity scales) { return with_rounded_weights(name, scales); },
        .outputs_db =
            [&](const Tensor& values) {
              return db_with_only(compare_locally(graph_, error.tensor, error.expected, values));
            }};
    for (const Node& layer : locator_.folded_.nodes()) {
      if (std::any_of(coarse.nodes.begin(), coarse.nodes.end(),
                      [&](NodeId id) { return graph_.node(id).name == layer.name; })) {
        tensor.layers.push_back({&layer, weight_peaks(locator_.folded_, layer)});
      }
    }
    return explain_rounding(tensor, error, coarse.parts);
  }

  /// A coarse layer is a finding if it fails by itself, or if nothing else explains wrong outputs.
  void add_rounding_findings() {
    std::sort(coarse_.begin(), coarse_.end(),
              [](const Coarse& a, const Coarse& b) { return a.error.db < b.error.db; });
    coarse_.resize(std::min(coarse_.size(), kMostRoundingFindings));
    const bool needs_cause = run_.has_wrong_outputs && result_.findings.empty();
    for (const Coarse& each : coarse_) {
      const bool fails = each.error.db < limits_.pass_mark_db;
      const std::optional<double> alone =
          fails || needs_cause ? db_with_only(each.error) : std::nullopt;
      if (fails || (alone && *alone < limits_.pass_mark_db + kContributesDb)) {
        Finding& finding = result_.findings.emplace_back(explain(each));
        if (alone) {
          finding.message += fmt::format("\nWith this error and no other, the outputs are at {}.",
                                         describe_db(*alone));
        }
      } else if (&each == &coarse_.front()) {
        const Finding finding = explain(each);
        result_.notes.push_back(
            fmt::format("{} loses the most by itself ({})", finding.node, name_of(finding.cause)));
      }
    }
  }

  FaultLocator& locator_;
  const Graph& graph_;
  const ErrorLimits& limits_;
  const RecordedRun& run_;
  std::vector<bool> is_data_ = depends_on_data(graph_);
  std::vector<bool> follows_guess_ = std::vector<bool>(graph_.values().size());
  Recording recording_;
  std::map<std::string, const AlignedTensor*> aligned_;
  std::vector<Coarse> coarse_;
  std::map<Granularity, Recording> with_rounded_weights_;
  CheckResult& result_;
};

FaultLocator::FaultLocator(const Graph& typed, const Graph& wide, Workspace& workspace,
                           const ErrorLimits& limits)
    : wide_(wide),
      limits_(limits),
      replayer_(at_format(typed, workspace, limits.format), workspace),
      folded_(is_integer(limits.format) ? fold_batch_norms(wide) : Graph()) {}

const Replayer& FaultLocator::with_rounded_weights(Granularity scales) {
  if (!with_rounded_weights_.contains(scales)) {
    with_rounded_weights_.try_emplace(scales, round_weights(folded_, limits_.weight_bits, scales),
                                      replayer_.workspace());
  }
  return with_rounded_weights_.at(scales);
}

LocalErrors FaultLocator::locate(const RecordedRun& run, CheckResult& result) {
  return Diagnosis(*this, run, result).conclude();
}

}  // namespace plumb::traces
