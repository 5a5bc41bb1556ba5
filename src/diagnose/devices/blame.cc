#include "diagnose/devices/blame.h"

#include <fmt/core.h>

#include <algorithm>

#include "candidates/engine_candidate.h"
#include "diagnose/runtimes/miscompute.h"
#include "diagnose/search.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Two right runs that sum in different orders may score this differently.
constexpr double kChanceDb = 6;

/// Each trial compiles the model for the device again.
constexpr size_t kMostDeviceTrials = 48;

constexpr std::string_view kDriverRemedy =
    "Try another driver or device, or <<device cpu>>. Please report it, with this check's JSON.";

/// What the device would score if it were as good as its rehearsal.
double goal_of(const DeviceComparison& comparison) {
  const Verdict& rehearsed = comparison.rehearsed;
  return rehearsed.passes() ? rehearsed.tolerance.pass_mark_db : rehearsed.score().db - kChanceDb;
}

class IdleObserver final : public Observer {
 public:
  void after_node(const Graph& /*graph*/, const Node& /*node*/,
                  std::span<Observed> /*results*/) override {}
};

/// Runs the model on the device, with chosen nodes on the CPU.
class Fallbacks {
 public:
  Fallbacks(const Graph& typed, std::shared_ptr<const Backend> device, Comparator& comparator,
            const DeviceComparison& comparison)
      : typed_(typed),
        device_(std::move(device)),
        comparator_(comparator),
        goal_db_(goal_of(comparison)) {
    const std::optional<size_t> sample = sample_failing_on_device(comparison);
    samples_ = sample ? SampleIds{*sample} : comparison.on_device.samples();
    before_db_ = comparison.on_device.only(samples_).score().db;
    for_each_node(typed_,
                  [&](const Graph& /*owner*/, const Node& node) { nodes_.push_back(&node); });
    // Any node of a fused step moves all of it. Later sites are dropped first, so this order leaves
    // the one that does the work.
    std::stable_partition(nodes_.begin(), nodes_.end(),
                          [](const Node* node) { return !only_converts(*node); });
  }

  Sites all() const {
    return sites_where([](const Node& /*node*/) { return true; });
  }

  Sites named(const std::vector<std::string>& names) const {
    return sites_where([&](const Node& node) { return std::ranges::count(names, node.name) > 0; });
  }

  const Node& node(size_t site) const { return *nodes_[site]; }

  std::vector<std::string> names_of(const Sites& sites) const {
    std::vector<std::string> names;
    for (const size_t site : sites) {
      names.push_back(node(site).name);
    }
    return names;
  }

  /// The fewest of the sites in `groups` that cure it. Nothing, if all of them do not.
  std::optional<Minimum> fewest_of(const std::vector<Sites>& groups) const {
    Sites sites;
    for (const Sites& group : groups) {
      sites.insert(group.begin(), group.end());
    }
    const double db = sites.empty() ? kBrokenDb : score(sites);
    if (db < goal_db_) {
      return std::nullopt;
    }
    const auto oracle = [this](const Sites& moved, double /*needed_db*/) { return score(moved); };
    return minimize(groups, db,
                    {.oracle = oracle, .goal_db = goal_db_, .most_trials = kMostDeviceTrials});
  }

  /// The sites with those that are fused with them, since they were moved together.
  Sites whole_steps_of(Sites sites) const {
    Workspace& workspace = comparator_.workspace();
    const std::vector<std::string> moved = names_of(sites);
    const Engine engine = workspace.build_with(
        typed_, {.backend = device_, .cpu_nodes = {moved.begin(), moved.end()}});
    Context context(engine, workspace.pool());
    for (const StepProfile& step :
         context.profile(workspace.feed(typed_, workspace.load(samples_.front())))) {
      const Sites fused = sites_where([&](const Node& node) {
        return !only_converts(node) &&
               std::ranges::find_first_of(node.sources, step.nodes) != node.sources.end();
      });
      const std::vector<std::string> names = names_of(fused);
      if (std::ranges::find_first_of(names, moved) != names.end()) {
        sites.insert(fused.begin(), fused.end());
      }
    }
    return sites;
  }

  bool is_cured_without_fusion() const { return score({}, /*fuse=*/false) >= goal_db_; }

  bool is_cured_by_observing() const {
    IdleObserver observer;
    return score({}, /*fuse=*/false, &observer) >= goal_db_;
  }

  std::string describe_cure(const Minimum& cure) const {
    return fmt::format(
        "With {} on the CPU and the rest on the device, the outputs go from {} to {}.{}",
        listed(names_of(cure.sites), 4), describe_db(before_db_), describe_db(cure.db),
        cure.is_minimal ? "" : " The search ran out of trials or time, so fewer may be enough.");
  }

 private:
  template <typename Test>
  Sites sites_where(const Test& test) const {
    Sites sites;
    for (size_t site = 0; site < nodes_.size(); ++site) {
      if (test(node(site))) {
        sites.insert(site);
      }
    }
    return sites;
  }

  double score(const Sites& moved, bool fuse = true, Observer* observer = nullptr) const {
    comparator_.workspace().report("Moving nodes to the CPU", 0, 0);
    const std::vector<std::string> names = names_of(moved);
    EngineCandidate candidate(
        typed_, comparator_.workspace(),
        {.observer = observer,
         .engine = {.fuse = fuse, .backend = device_, .cpu_nodes = {names.begin(), names.end()}}});
    try {
      return comparator_.compare(candidate, samples_).score().db;
    } catch (const StoppedComparison&) {
      throw Stopped();  // Its verdict is a trial's, and must not be taken for the model's.
    }
  }

  const Graph& typed_;
  std::shared_ptr<const Backend> device_;
  Comparator& comparator_;
  double goal_db_;
  double before_db_ = 0;
  SampleIds samples_;
  std::vector<const Node*> nodes_;  // by site
};

/// The departures that have to be moved to the CPU. Empty if moving all of them is no cure.
std::vector<Finding> confirm_departures(const Fallbacks& fallbacks,
                                        const std::vector<Departure>& departures) {
  std::vector<Sites> groups;
  Sites taken;
  for (const Departure& departure : departures) {
    Sites& group = groups.emplace_back(fallbacks.named(departure.description.nodes));
    std::erase_if(group, [&](size_t site) { return !taken.insert(site).second; });
  }
  std::vector<Sites> candidates = groups;
  std::erase(candidates, Sites());
  const std::optional<Minimum> cure = fallbacks.fewest_of(candidates);
  std::vector<Finding> findings;
  for (size_t i = 0; cure && i < departures.size(); ++i) {
    if (std::ranges::any_of(groups[i], [&](size_t site) { return cure->sites.contains(site); })) {
      findings.push_back(departures[i].description);
      findings.back().message += "\n" + fallbacks.describe_cure(*cure);
    }
  }
  return findings;
}

Finding finding_at_output(const Graph& typed, const Verdict& verdict, Cause cause) {
  const Measurement* worst = verdict.worst();
  const ValueId named = worst == nullptr ? kNone : typed.find_value(worst->probe.output);
  const ValueId output = named == kNone ? typed.outputs().front() : named;
  NodeId writer = typed.producer(output);
  while (writer != kNone && only_converts(typed.node(writer)) &&
         typed.producer(typed.node(writer).inputs[0]) != kNone) {
    writer = typed.producer(typed.node(writer).inputs[0]);
  }
  const std::string& name = writer == kNone ? typed.value(output).name : typed.node(writer).name;
  return {.cause = cause, .node = name, .detail = "the output; no node is blamed", .nodes = {name}};
}

Finding explain_by_chance(const Graph& typed, const DeviceComparison& comparison) {
  Finding finding = finding_at_output(typed, comparison.on_device, Cause::PrecisionLoss);
  finding.message = fmt::format(
      "The CPU only just passes, with {}, and the device has {}. A gap so small comes from summing "
      "in another order, so the model is too close to its pass mark.",
      describe_db(comparison.rehearsed.score().db), describe_db(comparison.on_device.score().db));
  finding.remedy = "Give it a margin, with <<plumb fix>> or a wider precision.";
  return finding;
}

/// For a failure that no departure explains.
Finding blame_any_node(const Graph& typed, const Fallbacks& fallbacks,
                       const DeviceComparison& comparison) {
  std::optional<Minimum> cure = fallbacks.fewest_of({fallbacks.all()});
  if (!cure) {
    Finding finding = finding_at_output(typed, comparison.on_device, Cause::Unexplained);
    finding.message =
        "The model is right on the CPU, but not on the device even with every node moved to the "
        "CPU. So its tensors are harmed on their way, or its runs differ from each other.";
    finding.is_repairable = false;
    return finding;
  }
  cure->sites = fallbacks.whole_steps_of(cure->sites);
  const Node& node = fallbacks.node(*cure->sites.begin());
  Finding finding{.cause = Cause::Miscompute,
                  .node = node.name,
                  .detail = node.op->type(),
                  .nodes = fallbacks.names_of(cure->sites)};
  if (fallbacks.is_cured_without_fusion()) {
    finding.message = "The device gets this node wrong only when it is fused with its neighbours.";
  } else if (fallbacks.is_cured_by_observing()) {
    finding.message =
        "The device gets this node wrong only in an unbroken run, and not when each result is "
        "waited for.";
  } else if (comparison.nodes && comparison.nodes->departures.empty() &&
             comparison.nodes->unchecked == 0) {
    finding.cause = Cause::PrecisionLoss;
    finding.message =
        "Each node on the device is within rounding of the CPU's, but the outputs cannot bear "
        "this one's differences in the last places.";
    finding.remedy =
        "Any device that sums in another order may do the same. Widen the nodes from here on, or "
        "choose a lower <<min-sqnr>> if such results will do.";
  } else {
    finding.message = "The device's result for this node harms the outputs.";
  }
  finding.message += "\n" + fallbacks.describe_cure(*cure);
  return finding;
}

}  // namespace

std::optional<size_t> sample_failing_on_device(const DeviceComparison& comparison) {
  const double goal_db = goal_of(comparison);
  std::optional<size_t> worst;
  double widest = 0;
  for (const size_t sample : comparison.on_device.samples()) {
    const double real_db = comparison.on_device.only({sample}).score().db;
    const double rehearsed_db = comparison.rehearsed.only({sample}).score().db;
    if (real_db < goal_db && rehearsed_db >= goal_db && rehearsed_db - real_db > widest) {
      widest = rehearsed_db - real_db;
      worst = sample;
    }
  }
  return worst;
}

std::vector<Finding> blame_device(const Graph& typed, const std::shared_ptr<const Backend>& device,
                                  Comparator& comparator, const DeviceComparison& comparison) {
  const Score real = comparison.on_device.score();
  if (comparison.on_device.passes() || real.db >= goal_of(comparison)) {
    return {};
  }
  const Fallbacks fallbacks(typed, device, comparator, comparison);
  std::vector<Finding> findings =
      confirm_departures(fallbacks, comparison.nodes.value_or(NodeComparison()).departures);
  // Two runs that have both gone wrong can differ by any amount, so that alone blames nothing.
  if (findings.empty() && comparison.rehearsed.passes()) {
    findings = {comparison.rehearsed.score().db - real.db <= kChanceDb
                    ? explain_by_chance(typed, comparison)
                    : blame_any_node(typed, fallbacks, comparison)};
  }
  for (Finding& finding : findings) {
    if (finding.sample.empty()) {
      finding.sample = comparison.on_device.origins.at(real.sample);
    }
    if (finding.remedy.empty()) {
      finding.remedy = kDriverRemedy;
    }
  }
  return findings;
}

}  // namespace plumb
