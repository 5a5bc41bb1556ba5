#include "diagnose/fix.h"

#include <fmt/core.h>

#include <unordered_set>

#include "diagnose/doubts.h"
#include "diagnose/floats/explain.h"
#include "diagnose/floats/incurable.h"
#include "diagnose/notes.h"
#include "diagnose/remedies/spare_nodes.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Another runtime sums in another order, and so rounds differently; a repair must not hang on
/// that.
constexpr double kSearchMarginDb = 1;

/// From this many samples on, some are kept from the search.
constexpr size_t kSamplesForHoldingOut = 8;

/// The worst metric among some of the samples.
Score score_on(Verdict verdict, const SampleIds& samples) {
  for (Measurement& measurement : verdict.measurements) {
    std::erase_if(measurement.metrics, [&](const Metric& metric) {
      return !std::binary_search(samples.begin(), samples.end(), metric.sample);
    });
  }
  return verdict.score();
}

/// A repair, with what it gives on all samples.
struct Attempt {
  Repair repair;
  Verdict verdict;
  RangeStatistics narrow_run{/*only_narrow=*/true};
  std::vector<Headroom> risks;  // tightest first
  std::vector<Finding> obstacles;
};

class Fixer {
 public:
  Fixer(const Graph& model, Workspace& workspace, const CheckOptions& options,
        const RepairOptions& repair_options)
      : workspace_(workspace),
        options_(repair_options),
        has_reference_(options.reference.has_value()),
        subject_(model, make_plan(model, options.precision), workspace.constants()),
        comparator_(make_comparator(model, workspace, options)) {
    result_.format = subject_.format();
    result_.pass_mark_db = options.min_sqnr_db.value_or(default_pass_mark(subject_.format()));
    aim_db_ = result_.pass_mark_db + kAimAboveMarkDb;
    doubt_reference(options.reference, result_.doubts);
    for (const auto& entry : subject_.plan().by_node) {
      pinned_.push_back(entry.first);
    }
  }

  FixResult run() && {
    Attempt unchanged = verified({subject_});
    result_.before = unchanged.verdict;
    std::optional<Attempt> attempt;
    if (result_.before.score().db < aim_db_) {
      attempt = search_with_hold_out();
    }
    if (attempt && passes(attempt->verdict)) {
      add_headroom(*attempt);
      accept(std::move(*attempt));
    } else if (passes(result_.before)) {
      unchanged.risks = find_headroom(subject_, unchanged.narrow_run);
      accept(std::move(unchanged));
    } else {
      result_.findings = attempt ? std::move(attempt->obstacles) : obstacles_without_attempt();
    }
    return std::move(result_);
  }

 private:
  bool passes(const Verdict& verdict) const { return verdict.score().db >= result_.pass_mark_db; }

  Attempt verified(Repair repair) {
    Attempt attempt{std::move(repair)};
    attempt.verdict = comparator_.examine(attempt.repair.lowered(), workspace_.all_samples(),
                                          &attempt.narrow_run);
    return attempt;
  }

  std::optional<Attempt> search_with_hold_out() {
    const SampleIds all = workspace_.all_samples();
    SampleIds some = all;
    std::erase_if(some, is_held_out);
    if (all.size() < kSamplesForHoldingOut) {
      return search(all);
    }
    std::optional<Attempt> attempt =
        score_on(result_.before, some).db < aim_db_ ? search(some) : std::nullopt;
    const Score overall = attempt ? attempt->verdict.score() : result_.before.score();
    const double searched_db = score_on(attempt ? attempt->verdict : result_.before, some).db;
    if (attempt && overall.db >= std::min(aim_db_, searched_db - kSearchMarginDb)) {
      result_.held_out = all.size() - some.size();
      return attempt;
    }
    if (overall.db < result_.pass_mark_db && searched_db >= result_.pass_mark_db) {
      result_.notes.push_back(
          fmt::format("{} was held out of the search, and showed a fault that the other samples "
                      "did not, so the search was repeated on all; more data may show more",
                      workspace_.samples().load(overall.sample).origin));
    }
    return search(all);
  }

  /// Goes for the aim and, if even float32 cannot give that, for the pass mark.
  std::optional<Attempt> search(const SampleIds& samples) {
    const Score failure = score_on(result_.before, samples);
    const LayerSet candidates = without(subject_.narrow_layers(), subject_.layers_named(pinned_));
    for (const double goal_db : {aim_db_ + kSearchMarginDb, result_.pass_mark_db}) {
      if (failure.db >= goal_db) {
        break;
      }
      if (std::optional<WideSet> wide = find_wide_set(
              subject_, comparator_, {goal_db, samples, failure.sample, candidates})) {
        return repair_faults(std::move(*wide), samples, goal_db);
      }
    }
    return std::nullopt;
  }

  Attempt repair_faults(WideSet wide, const SampleIds& samples, double goal_db) {
    SampleRanges sample_ranges(subject_, workspace_);
    const std::vector<Fault> faults =
        find_faults(subject_, comparator_, wide, goal_db, sample_ranges);
    RangeStatistics ranges;
    if (options_.allows_edits) {
      ranges.run(workspace_, subject_.widened(), samples);
    }
    is_minimal_ = wide.is_minimal;
    // Edits are tried on the failing samples alone, so a sample that one fails joins them.
    while (true) {
      Attempt attempt =
          verified(choose_repairs(subject_, comparator_, wide, faults, ranges, goal_db, options_));
      const Score score = score_on(attempt.verdict, samples);
      if (score.db < goal_db &&
          std::count(wide.failing_samples.begin(), wide.failing_samples.end(), score.sample) == 0) {
        wide.failing_samples.push_back(score.sample);
        continue;
      }
      if (!passes(attempt.verdict)) {
        const std::vector<Fault>& uncured = attempt.repair.uncured;
        attempt.obstacles = explain_faults(subject_, comparator_, wide,
                                           uncured.empty() ? faults : uncured, sample_ranges);
        for (Finding& finding : attempt.obstacles) {
          finding.remedy =
              "No change of constants was found that repairs this; those nodes need float32.";
        }
      }
      return attempt;
    }
  }

  std::vector<Finding> obstacles_without_attempt() {
    const SampleIds all = workspace_.all_samples();
    const SearchGoal goal{result_.pass_mark_db, all, result_.before.score().sample,
                          subject_.narrow_layers()};
    const std::optional<WideSet> wide =
        pinned_.empty() ? std::nullopt : find_wide_set(subject_, comparator_, goal);
    if (!wide) {
      return {explain_incurable(subject_, comparator_, all)};
    }
    SampleRanges ranges(subject_, workspace_);
    const std::vector<Fault> faults = find_faults(subject_, comparator_, *wide, goal.db, ranges);
    std::vector<Finding> findings = explain_faults(subject_, comparator_, *wide, faults, ranges);
    for (Finding& finding : findings) {
      finding.remedy = "Leave these nodes out of --layer-precision, which fix never overrides.";
    }
    return findings;
  }

  void add_headroom(Attempt& attempt) {
    const double needed_db = std::min(aim_db_, attempt.verdict.score().db);
    attempt.risks =
        find_risks(attempt.repair, comparator_, attempt.narrow_run, options_.headroom, needed_db);
    Repair roomier = attempt.repair;
    const LayerSet pinned = roomier.model.layers_named(pinned_);
    const size_t covered = options_.allows_float32
                               ? buy_headroom(roomier, attempt.risks, pinned, options_.headroom)
                               : 0;
    if (covered == 0) {
      return;
    }
    Attempt tried = verified(std::move(roomier));
    if (tried.verdict.score().db >= needed_db) {
      tried.risks.assign(attempt.risks.begin() + static_cast<std::ptrdiff_t>(covered),
                         attempt.risks.end());
      attempt = std::move(tried);
    }
  }

  void accept(Attempt attempt) {
    const MixedModel& subject = attempt.repair.model;
    result_.graph = attempt.repair.lowered();
    result_.edited = subject.graph();
    result_.after = std::move(attempt.verdict);
    result_.changes = std::move(attempt.repair.changes);
    count_float32(subject, attempt.repair.wide);
    add_notes(subject, attempt.risks);
    doubt_uncompared(result_.after, result_.doubts);
    if (!has_reference_) {
      doubt_stored_constants(subject_, comparator_, result_.pass_mark_db, result_.doubts);
    }
  }

  void count_float32(const MixedModel& subject, const LayerSet& wide) {
    std::unordered_set<std::string> sources;
    for (size_t id = 0; id < subject.layers().size(); ++id) {
      const Layer& layer = subject.layer(id);
      if (wide.contains(id) || (layer.type == DType::Float32 && !layer.node->op->is("Cast"))) {
        result_.float32_nodes.push_back(layer.node->name);
        sources.insert(layer.node->sources.begin(), layer.node->sources.end());
      }
    }
    result_.node_count = subject.layers().size();

    const Engine engine = workspace_.build(*result_.graph, /*fuse=*/false);
    Context context(engine, workspace_.pool());
    double all_macs = 0;
    double wide_macs = 0;
    for (const StepProfile& step : context.profile(workspace_.samples().load(0).inputs)) {
      all_macs += static_cast<double>(step.macs);
      wide_macs += !step.nodes.empty() && sources.contains(step.nodes.front())
                       ? static_cast<double>(step.macs)
                       : 0;
    }
    result_.float32_mac_share = all_macs > 0 ? std::optional(wide_macs / all_macs) : std::nullopt;
  }

  void add_notes(const MixedModel& subject, const std::vector<Headroom>& rooms) {
    Notes& notes = result_.notes;
    if (result_.after.score().db < aim_db_) {
      notes.push_back(fmt::format(
          "the result passes, but is short of the {} dB that fix aims for{}", readable(aim_db_),
          options_.allows_float32 ? "" : "; float32 nodes could take it further"));
    }
    if (subject.plan().base && !subject.plan().size_arithmetic.empty()) {
      notes.push_back(fmt::format("arithmetic on sizes stays in float32, where it is exact: {}",
                                  listed(subject.plan().size_arithmetic, 3)));
    }
    if (!is_minimal_) {
      notes.emplace_back("the search ran out of trials, so fewer float32 nodes may be enough");
    }
    if (!rooms.empty()) {
      result_.headroom = rooms.front().factor;
      notes.push_back(
          fmt::format("headroom left{}: {}",
                      rooms.front().factor < options_.headroom
                          ? fmt::format(" is under the {}x wanted", readable(options_.headroom))
                          : "",
                      describe(subject, rooms.front())));
    }
    note_scarce_data(workspace_.samples(), notes);
    note_unchecked(subject_, result_.after, has_reference_, notes);
  }

  Workspace& workspace_;
  const RepairOptions& options_;
  bool has_reference_;
  MixedModel subject_;
  Comparator comparator_;
  std::vector<std::string> pinned_;
  double aim_db_ = 0;
  bool is_minimal_ = true;
  FixResult result_;
};

}  // namespace

FixResult fix(const Graph& model, Workspace& workspace, const CheckOptions& options,
              const RepairOptions& repair_options) {
  return Fixer(model, workspace, options, repair_options).run();
}

}  // namespace plumb
