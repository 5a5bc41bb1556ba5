#include "diagnose/floats/choose_repairs.h"

#include <fmt/core.h>

#include <cmath>
#include <map>

#include "diagnose/causes/cause_rule.h"
#include "diagnose/floats/explain.h"
#include "support/text.h"

namespace plumb {
namespace {

/// An edit is preferred to float32 nodes if it lowers the score by at most `kAffordableLossDb`, or
/// leaves it `kAmpleMarginDb` above the goal.
constexpr double kAffordableLossDb = 3;
constexpr double kAmpleMarginDb = 9;

using Names = std::vector<std::string>;

/// Repairs the faults in turn. Edits renumber the layers, so layers are tracked by name.
class RepairChooser {
 public:
  RepairChooser(const MixedModel& model, Comparator& comparator, const WideSet& wide,
                RangeStatistics ranges, double goal_db, const RepairOptions& options)
      : original_(model),
        comparator_(comparator),
        failing_samples_(wide.failing_samples),
        options_(options),
        ranges_(std::move(ranges)),
        needed_db_(std::clamp(wide.db - kAffordableLossDb, goal_db, goal_db + kAmpleMarginDb)),
        repair_{model, wide.layers} {}

  FloatRepair run(const std::vector<Fault>& faults) && {
    for (size_t i = 0; i < faults.size(); ++i) {
      comparator_.workspace().report("Choosing repairs", i, faults.size());
      repair_fault(faults[i]);
    }
    for (const auto& [position, nodes] : also_cured_) {
      Change& change = repair_.changes[position];
      change.description +=
          fmt::format(" That also cures {}.", listed(shortened(nodes, change.node), 4));
    }
    if (!options_.allows_float32) {
      repair_.wide.clear();
    }
    return std::move(repair_);
  }

 private:
  void repair_fault(const Fault& fault) {
    const Names region = original_.names_of(fault.layers);
    if (last_edit_ && score_of(repair_.model, region) >= needed_db_) {
      repair_.wide = wide_without(repair_.model, region);
      const std::string& node = blamed_node(fault.blames.front());
      const auto mover = moved_by_.find(node);
      also_cured_[mover == moved_by_.end() ? *last_edit_ : mover->second].push_back(node);
      return;
    }
    Fault rest = fault;
    std::erase_if(rest.blames, [&](const Blame& blame) {
      return options_.allows_edits && !still_wide(region).empty() &&
             try_edits(blame, region, /*is_alone=*/fault.blames.size() == 1);
    });
    if (rest.blames.empty()) {
      rest.blames = {fault.blames.back()};
    }
    const LayerSet left = still_wide(region);
    if (!left.empty() && options_.allows_float32) {
      const Names names = repair_.model.names_of(left);
      const std::string count = left.size() > 3 ? fmt::format(" ({} nodes)", left.size()) : "";
      record(rest.blames.front(), "float32",
             fmt::format("Kept {}{} in float32.",
                         describe_layers(repair_.model, left, blamed_node(rest.blames.front())),
                         count),
             names);
    } else if (!left.empty()) {
      repair_.uncured.push_back(std::move(rest));
    }
  }

  /// Tries the remedies for the blame's cause, and returns whether an edit was applied.
  bool try_edits(const Blame& blame, const Names& region, bool is_alone) {
    const MixedModel& model = repair_.model;
    const Names blamed = {blamed_node(blame)};
    FaultSite fault{model,
                    ranges_,
                    blame.cause,
                    blame.site,
                    still_wide(region),
                    repair_.wide,
                    blame.stated,
                    options_.headroom,
                    !options_.allows_float32};
    fault.site.layer = *model.layers_named(blamed).begin();

    struct Choice {
      Edit edit;
      Names narrowed;
      double db;
    };
    std::optional<Choice> best;
    const auto consider = [&](Edit edit) {
      const MixedModel edited = model.with_graph(edit.graph);
      Choice choice{std::move(edit), region, score_of(edited, region)};
      // A second cause may keep the region in float32, so try narrowing only the blamed node.
      if (choice.db < needed_db_ && !is_alone && score_of(edited, blamed) >= needed_db_) {
        choice.narrowed = blamed;
        choice.db = needed_db_;
      }
      // An edit may hold a copy of most of the weights, so one that cannot be taken is not kept.
      const bool may_be_taken = choice.db >= needed_db_ || !options_.allows_float32;
      if (may_be_taken && (!best || choice.db > best->db)) {
        best = std::move(choice);
      }
      return best && best->db >= needed_db_;
    };
    for (const FloatRemedy remedy : rule_of(blame.cause).remedies) {
      if (remedy == nullptr || remedy(fault, consider)) {
        break;
      }
    }
    if (!best || (best->db < needed_db_ && !is_better_than_nothing(best->db, region))) {
      return false;
    }
    apply(blame, std::move(best->edit), best->narrowed);
    if (best->db < needed_db_) {
      needed_db_ = best->db - kAffordableLossDb;
    }
    return true;
  }

  /// Without float32 to fall back on, the best edit is taken even if it falls short.
  bool is_better_than_nothing(double db, const Names& region) {
    return !options_.allows_float32 && db >= default_pass_mark(original_.format()) &&
           db > score_of(repair_.model, region);
  }

  void apply(const Blame& blame, Edit edit, const Names& narrowed) {
    last_edit_ = repair_.changes.size();
    const Graph& graph = repair_.model.graph();
    for (const auto& [id, exponent] : edit.moved) {
      ranges_.scale(graph.value(id), static_cast<float>(std::exp2(exponent)));
      if (graph.producer(id) != kNone) {
        moved_by_[graph.node(graph.producer(id)).name] = repair_.changes.size();
      }
    }
    MixedModel edited = repair_.model.with_graph(std::move(edit.graph));
    repair_.wide = wide_without(edited, narrowed);
    repair_.model = std::move(edited);
    record(blame, edit.method, std::move(edit.description));
  }

  void record(const Blame& blame, std::string method, std::string description, Names nodes = {}) {
    repair_.changes.push_back({std::move(method), blame.cause, blamed_node(blame),
                               std::move(description), std::move(nodes)});
  }

  const std::string& blamed_node(const Blame& blame) const {
    return original_.layer(blame.site.layer).node->name;
  }

  LayerSet still_wide(const Names& region) const {
    LayerSet layers = repair_.model.layers_named(region);
    std::erase_if(layers, [&](size_t id) { return !repair_.wide.contains(id); });
    return layers;
  }

  /// The layers that are wide now, less `narrowed`, as `model` numbers them.
  LayerSet wide_without(const MixedModel& model, const Names& narrowed) const {
    return without(model.layers_named(repair_.model.names_of(repair_.wide)),
                   model.layers_named(narrowed));
  }

  double score_of(const MixedModel& model, const Names& narrowed) {
    return comparator_.try_variant(model.lowered(wide_without(model, narrowed)), failing_samples_)
        .db;
  }

  const MixedModel& original_;
  Comparator& comparator_;
  const SampleIds& failing_samples_;
  const RepairOptions& options_;
  RangeStatistics ranges_;
  double needed_db_;
  FloatRepair repair_;

  // The three members below refer to changes by their index in `repair_.changes`.
  std::optional<size_t> last_edit_;
  std::map<std::string, size_t> moved_by_;
  std::map<size_t, Names> also_cured_;
};

}  // namespace

FloatRepair choose_repairs(const MixedModel& model, Comparator& comparator, const WideSet& wide,
                           const std::vector<Fault>& faults, RangeStatistics ranges, double goal_db,
                           const RepairOptions& options) {
  return RepairChooser(model, comparator, wide, std::move(ranges), goal_db, options).run(faults);
}

}  // namespace plumb
