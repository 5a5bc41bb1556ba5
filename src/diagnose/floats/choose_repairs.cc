#include "diagnose/floats/choose_repairs.h"

#include <fmt/core.h>

#include <cmath>
#include <map>

#include "diagnose/causes/cause_rule.h"
#include "diagnose/floats/copies.h"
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
  RepairChooser(const MixedModel& model, const WideSet& wide, RangeStatistics ranges,
                double goal_db, const RepairJudges& judges)
      : original_(model),
        comparator_(judges.comparator),
        stress_(judges.stress),
        failing_samples_(wide.failing_samples),
        options_(judges.options),
        ranges_(std::move(ranges)),
        needed_db_(std::clamp(wide.db - kAffordableLossDb, goal_db, goal_db + kAmpleMarginDb)),
        repair_{model, wide.layers} {}

  FloatRepair run(const std::vector<Fault>& faults) && {
    const std::vector<RepeatedFault> repeated = find_repeated_faults(original_, faults, ranges_);
    for (size_t i = 0; i < faults.size(); ++i) {
      comparator_.workspace().report("Choosing repairs", i, faults.size());
      repair_fault(faults[i]);
    }
    for (const RepeatedFault& fault : repeated) {
      repair_copies(fault);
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
    if (last_edit_ &&
        (still_wide(region).empty() || score_of(repair_.model, region) >= needed_db_)) {
      repair_.wide = wide_without(repair_.model, region);
      const std::string& node = blamed_node(fault.blames.front());
      const auto mover = moved_by_.find(node);
      also_cured_[mover == moved_by_.end() ? *last_edit_ : mover->second].push_back(node);
      return;
    }
    Fault rest = fault;
    std::erase_if(rest.blames, [&](const Blame& blame) {
      return options_.allows_edits && !still_wide(region).empty() &&
             try_edits(blame, region, /*is_alone=*/fault.blames.size() == 1,
                       /*may_fall_short=*/!options_.allows_float32);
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

  /// Gives the copies of a faulty block what it got: edits where those work, or else float32.
  void repair_copies(const RepeatedFault& fault) {
    const Names first = original_.names_of({fault.layer});
    const bool tries_edits = options_.allows_edits && still_wide(first).empty();
    Names widened;
    size_t count = 0;
    for (const FaultCopy& copy : fault.copies) {
      const bool needs_repair = copy.is_broken ? !still_wide({blamed_node(copy.blame)}).empty()
                                               : is_untouched(copy.blame);
      const Names added = needs_repair ? widen(original_.names_of(copy.layers)) : Names();
      if (added.empty() || (!copy.is_broken && tries_edits && edit_copy(copy, first.front()))) {
        continue;
      }
      widened.insert(widened.end(), added.begin(), added.end());
      ++count;
    }
    if (count > 0 && options_.allows_float32) {
      repair_.changes.push_back(
          {"float32", fault.copies.front().blame.cause, first.front(),
           fmt::format("Kept {} in float32 too, in {} of this block, which other data may break in "
                       "the same way.",
                       counted(std::ssize(widened), "more node"),
                       count == 1 ? "a copy" : fmt::format("{} copies", count)),
           widened});
    }
  }

  bool edit_copy(const FaultCopy& copy, const std::string& first) {
    for (const auto& [value, peak] : copy.peaks) {
      if (const double own = ranges_[*value].range.peak(); own > 0 && own < peak) {
        ranges_.scale(*value, static_cast<float>(peak / own));
      }
    }
    if (!try_edits(copy.blame, original_.names_of(copy.layers), /*is_alone=*/true,
                   /*may_fall_short=*/false)) {
      return false;
    }
    repair_.changes.back().description +=
        fmt::format(" The samples do not break it, but they break its like, {}.",
                    shortened(first, blamed_node(copy.blame)));
    return true;
  }

  /// Whether no edit so far has replaced the blamed node, or changed or moved the blamed tensor.
  bool is_untouched(const Blame& blame) const {
    const std::optional<Site> site = site_now(blame);
    return site && !moved_by_.contains(blamed_node(blame)) &&
           repair_.model.value_at(*site).constant.data() ==
               original_.value_at(blame.site).constant.data();
  }

  /// Nothing, if a rewrite has replaced the node.
  std::optional<Site> site_now(const Blame& blame) const {
    const LayerSet layers = repair_.model.layers_named({blamed_node(blame)});
    if (layers.empty()) {
      return std::nullopt;
    }
    Site site = blame.site;
    site.layer = *layers.begin();
    return site;
  }

  /// Returns those that were narrow and that the user has not pinned.
  Names widen(Names nodes) {
    std::erase_if(nodes,
                  [&](const std::string& name) { return original_.plan().by_node.contains(name); });
    const LayerSet added = without(repair_.model.layers_named(nodes), repair_.wide);
    repair_.wide = united(repair_.wide, added);
    return repair_.model.names_of(added);
  }

  /// Tries the remedies for the blame's cause, and returns whether an edit was applied.
  bool try_edits(const Blame& blame, const Names& region, bool is_alone, bool may_fall_short) {
    const std::optional<Site> site = site_now(blame);
    if (!site) {
      return false;
    }
    const MixedModel& model = repair_.model;
    const Names blamed = {blamed_node(blame)};
    const FaultSite fault{model,        ranges_,      blame.cause,      *site, still_wide(region),
                          repair_.wide, blame.stated, options_.headroom};
    // Without float32 to fall back on, the best edit is taken even if it falls short.
    const double least_db =
        may_fall_short ? std::min(needed_db_, default_pass_mark(original_.format())) : needed_db_;

    struct Choice {
      Edit edit;
      Names narrowed;
      double db;
    };
    std::optional<Choice> best;
    const auto consider = [&](Edit edit) {
      if (!options_.allows_new_nodes && edit.graph.nodes().size() != model.graph().nodes().size()) {
        return false;
      }
      const MixedModel edited = model.with_graph(edit.graph);
      Choice choice{std::move(edit), region, score_of(edited, region)};
      // A second cause may keep the region in float32, so try narrowing only the blamed node.
      if (choice.db < needed_db_ && !is_alone && score_of(edited, blamed) >= needed_db_) {
        choice.narrowed = blamed;
        choice.db = needed_db_;
      }
      const auto is_best = [&] { return choice.db >= least_db && (!best || choice.db > best->db); };
      if (is_best()) {
        choice.db = std::min(choice.db, score_without_subnormals(edited, choice.narrowed));
      }
      // An edit may hold a copy of most of the weights, so one that cannot be taken is not kept.
      if (is_best() && (choice.edit.keeps_function ||
                        stress_.keeps_function(edited.widened(), failing_samples_))) {
        best = std::move(choice);
      }
      return best && best->db >= needed_db_;
    };
    for (const FloatRemedy remedy : rule_of(blame.cause).remedies) {
      if (remedy == nullptr || remedy(fault, consider)) {
        break;
      }
    }
    if (!best || (best->db < needed_db_ && best->db <= score_of(model, region))) {
      return false;
    }
    apply(blame, std::move(best->edit), best->narrowed);
    if (best->db < needed_db_) {
      needed_db_ = best->db - kAffordableLossDb;
    }
    return true;
  }

  /// Some devices read subnormal constants as zero, so no edit may depend on making any.
  double score_without_subnormals(const MixedModel& edited, const Names& narrowed) {
    std::optional<Graph> flushed =
        with_new_subnormals_flushed(original_.graph(), edited.graph(), original_.format());
    return flushed ? score_of(edited.with_graph(std::move(*flushed)), narrowed) : kExactDb;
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
    record(blame, edit.method, std::move(edit.description), std::move(edit.nodes));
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
  const StressTest& stress_;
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

FloatRepair choose_repairs(const MixedModel& model, const WideSet& wide,
                           const std::vector<Fault>& faults, RangeStatistics ranges, double goal_db,
                           const RepairJudges& judges) {
  return RepairChooser(model, wide, std::move(ranges), goal_db, judges).run(faults);
}

}  // namespace plumb
