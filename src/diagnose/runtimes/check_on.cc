#include "diagnose/runtimes/check_on.h"

#include <algorithm>

#include "diagnose/notes.h"
#include "diagnose/runtimes/miscompute.h"
#include "measure/figures.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Two right runs of one integer model round differently, but come out about equally good. So a
/// runtime that is this far behind is looked into, even if it passes.
constexpr double kSuspiciousGapDb = 3;
constexpr double kClearGapDb = 6;
constexpr double kWiderByDb = 5;
constexpr double kSuspiciousDisagreement = 0.02;
constexpr double kClearDisagreement = 0.3;
/// Gaps are measured between these bounds around the pass mark, since exact and broken are both
/// infinitely far.
constexpr double kWidestGapDb = 40;

class RuntimeChecker {
 public:
  RuntimeChecker(const Rehearsed& subject, RuntimeSession& session, Comparator& comparator)
      : model_(subject.model),
        own_(subject.own),
        session_(session),
        comparator_(comparator),
        mark_(own_.pass_mark_db) {}

  RuntimeCheck run(const RuntimeCheckOptions& options) && {
    check_.result = {
        .format = own_.format, .pass_mark_db = mark_, .notes = own_.notes, .doubts = own_.doubts};
    if (own_.format == DType::Float32) {
      // plumb's own check has warned that it had nothing to compare with. This one has.
      check_.result.notes.clear();
      note_unchecked_outputs(own_.verdict, check_.result.notes);
    }
    check_.own = own_.verdict;
    const size_t earlier_builds = session_.builds();
    run_whole_model();
    const std::string fallback = session_.fallback();
    if (check_.failure) {
      check_.result.notes.clear();  // They are about results, and there are none.
      locate(check_.failure->sample, {.failure = check_.failure});
    } else if (own_.fails()) {
      weigh_precision(options);
    } else if (check_.result.fails() || lags() || disagreement() > kSuspiciousDisagreement) {
      look_into_errors();
    } else if (is_narrow_float(own_.format) && computes_widely()) {
      check_.result.notes.push_back(
          fmt::format("{} is more exact than {} allows, so it computes more widely than the model "
                      "asks; plumb's own figure is the one to expect of a device that does not",
                      session_.name(), name_of(own_.format)));
    }
    if (options.layers && !check_.failure) {
      const bool is_at_hand = check_.bisection && !own_.fails();
      if (is_at_hand) {
        measure_steps(*check_.bisection);
      } else {
        measure_steps({model_, session_, comparator_, verdict().score().sample});
      }
    }
    check_.runtime = session_.description();
    if (!fallback.empty()) {
      admit_fallback(fallback);
    }
    check_.builds = session_.builds() - earlier_builds;
    return std::move(check_);
  }

 private:
  const Verdict& verdict() const { return check_.result.verdict; }
  Workspace& workspace() const { return comparator_.workspace(); }

  void run_whole_model() {
    const std::vector<ValueId> probes = comparator_.probes_in(model_.graph);
    const Graph graph = with_more_outputs(model_.graph, probes);
    workspace().report(fmt::format("Building with {}", session_.name()), session_.builds() + 1, 0);
    check_.failure = session_.run(
        graph, model_.source.get(), workspace().samples().size(),
        [&](size_t id) { return workspace().feed(graph, workspace().samples().load(id)); });
    if (!check_.failure) {
      check_.result.verdict = comparator_.examine_results(
          workspace().all_samples(),
          [&](size_t id) { return pick_recorded(graph, probes, session_.outputs(id)); });
    }
  }

  void admit_fallback(const std::string& fallback) {
    check_.runtime += fmt::format(" (but {})", fallback);
    check_.result.doubts.push_back(
        {Doubt::Kind::OtherDevice,
         fmt::format("Not all of the model ran on the device that was named: {}.", fallback),
         "Replace what that device declines, or stop before it with --output TENSOR. If this is "
         "how you deploy, the figures hold for that mix of devices."});
  }

  const Bisection& open_bisection(size_t sample) {
    check_.bisection = std::make_shared<Bisection>(model_, session_, comparator_, sample);
    return *check_.bisection;
  }

  double bounded(double db) const {
    return std::clamp(db, mark_ - kWidestGapDb, mark_ + kWidestGapDb);
  }

  double gap_db() const { return bounded(own_.verdict.score().db) - bounded(verdict().score().db); }
  bool lags() const { return is_integer(own_.format) && gap_db() > kSuspiciousGapDb; }

  bool computes_widely() const {
    return verdict().score().db > own_.verdict.score().db + kWiderByDb;
  }

  double disagreement_on(size_t sample) const {
    return SampleScore::of(own_.verdict, sample).agreement -
           SampleScore::of(verdict(), sample).agreement;
  }

  double disagreement() const {
    double sum = 0;
    for (const size_t sample : workspace().all_samples()) {
      sum += disagreement_on(sample);
    }
    return sum / static_cast<double>(verdict().samples);
  }

  /// The sample on which the runtime is furthest behind plumb.
  size_t failing_sample(bool by_values) const {
    SampleIds samples = workspace().all_samples();
    std::vector<double> gaps;
    for (const size_t sample : samples) {
      gaps.push_back(by_values ? bounded(SampleScore::of(own_.verdict, sample).db) -
                                     bounded(SampleScore::of(verdict(), sample).db)
                               : disagreement_on(sample));
    }
    return static_cast<size_t>(std::max_element(gaps.begin(), gaps.end()) - gaps.begin());
  }

  void look_into_errors() {
    const bool fails = check_.result.fails();
    const bool by_values = fails || lags();
    const size_t sample = failing_sample(by_values);
    const SampleScore own = SampleScore::of(own_.verdict, sample);
    const SampleScore theirs = SampleScore::of(verdict(), sample);
    FaultThreshold charge;
    if (by_values) {
      const bool mark_divides = theirs.db < mark_ && own.db >= mark_ + kSuspiciousGapDb;
      charge.standard = {mark_divides ? mark_ : (bounded(own.db) + bounded(theirs.db)) / 2, 0};
      charge.is_clear = gap_db() > kClearGapDb;
    } else {
      charge.standard = {std::min(mark_, own.db - kClearGapDb),
                         (own.agreement + theirs.agreement) / 2};
      charge.is_clear = disagreement() > kClearDisagreement;
    }
    locate(sample, charge);
    if (check_.faults.empty() && fails) {
      check_.result.findings.push_back(explain_without_culprit(charge.is_clear));
    } else if (check_.faults.empty() && lags()) {
      check_.result.notes.push_back(
          fmt::format("it is {:.1f} dB behind plumb, though no node was found wrong", gap_db()));
    }
  }

  void locate(size_t sample, FaultThreshold charge) {
    charge.own = SampleScore::of(own_.verdict, sample);
    charge.format = own_.format;
    if (charge.failure) {
      charge.standard = {std::min(mark_, charge.own.db - kClearGapDb), 0};
    }
    take(locate_faults(open_bisection(sample), charge));
    if (own_.fails()) {
      add_own_findings();
    }
  }

  void take(Located located) {
    check_.faults = std::move(located.faults);
    for (const RuntimeFault& fault : check_.faults) {
      check_.result.findings.push_back(fault.finding);
    }
    check_.result.notes.insert(check_.result.notes.end(), located.notes.begin(),
                               located.notes.end());
  }

  void add_own_findings() {
    std::vector<Finding>& findings = check_.result.findings;
    findings.insert(findings.end(), own_.findings.begin(), own_.findings.end());
  }

  /// plumb itself fails at this precision.
  void weigh_precision(const RuntimeCheckOptions& options) {
    if (!check_.result.fails()) {
      const Finding& first = own_.findings.at(0);
      check_.result.doubts.push_back(
          {Doubt::Kind::WiderArithmetic,
           fmt::format("{} reaches the pass mark only because it computes more widely than the "
                       "model asks, or by luck. With every result rounded, there is {} at {}, "
                       "which another device may show.",
                       capitalized(session_.name()), name_of(first.cause), first.node),
           "Check it on the device that it will run on, or let `plumb fix` repair it for all."});
      return;
    }
    add_own_findings();
    if (const std::optional<Rehearsed> repaired =
            options.repaired ? options.repaired() : std::nullopt) {
      look_behind_precision(*repaired);
      return;
    }
    take(locate_gross_faults(open_bisection(verdict().score().sample)));
    check_.result.notes.emplace_back(
        "plumb fails at this precision too, and has no repair for it; behind that, only gross "
        "errors of the runtime's own can be seen");
  }

  void look_behind_precision(const Rehearsed& repaired) {
    RuntimeCheck second = check_on(repaired, session_, comparator_);
    check_.bisection = second.bisection;
    take({std::move(second.faults)});
    if (!second.result.fails()) {
      check_.result.notes.push_back(
          fmt::format("the precision is at fault, and not the runtime: with those faults repaired, "
                      "it reaches {}",
                      describe_db(second.result.verdict.score().db)));
    } else {
      check_.result.notes.emplace_back(
          "the precision is at fault, but not alone: with those faults repaired, plumb passes and "
          "the runtime still fails");
    }
  }

  Finding explain_without_culprit(bool is_clear) const {
    const Graph& graph = model_.graph;
    const ValueId worst = graph.find_value(verdict().worst()->probe.tensor);
    const NodeId writer = worst == kNone ? kNone : graph.producer(worst);
    Finding finding{
        .node = writer == kNone ? verdict().worst()->probe.tensor : graph.node(writer).name,
        .sample = check_.bisection->sample().origin};
    if (is_clear) {
      finding.message = fmt::format(
          "No node is wrong when {} runs alone. Either the network magnifies the last bits of many "
          "results, or the fault comes and goes, or it needs the samples before this one.",
          finding.sample);
      finding.detail = "the output; no node is blamed";
      finding.remedy =
          "Check that sample alone. If it passes, look for a buffer or state that is kept from one "
          "sample to the next; if not, --layers shows where the error grows.";
    } else {
      finding.cause = Cause::PrecisionLoss;
      finding.message = fmt::format(
          "No node is wrong by itself. plumb is only {:.1f} dB better, so the model is at the edge "
          "of what this precision allows, and rounding in another order takes it over.",
          gap_db());
      finding.remedy = "Give it a margin: `plumb fix` with a higher --min-sqnr.";
    }
    return finding;
  }

  void measure_steps(const Bisection& bisection) {
    const Graph& graph = bisection.graph();
    const Trial probed = bisection.probe(bisection.steps().all());
    if (probed.failure) {
      check_.result.notes.push_back(
          fmt::format("there is no table of layers, because {} {} when every tensor was an output",
                      session_.name(), probed.failure->what));
      return;
    }
    std::map<ValueId, double> local_db;
    for (const LocalError& error : probed.errors) {
      local_db[error.tensor] = error.db;
    }
    for (const NodeId step : bisection.steps().all()) {
      const Node& node = graph.node(main_node_of(graph, bisection.steps().nodes_of({step})));
      const ValueId id = bisection.steps().results_of({step}).front();
      const Tensor& own = bisection.value(id);
      LayerRow row{node.name, node.sources, node.op->type(), own.dtype(), own.shape()};
      row.range = range_of(own);
      row.sqnr_db = compare_locally(graph, id, own, probed.outputs.at(graph.value(id).name)).db;
      row.local_db = local_db.contains(id) ? std::optional(local_db[id]) : std::nullopt;
      check_.result.layers.push_back(std::move(row));
    }
    check_.result.notes.push_back(
        fmt::format("the layers were measured on {}, against plumb at the same precision",
                    bisection.sample().origin));
  }

  const ExportedModel& model_;
  const CheckResult& own_;
  RuntimeSession& session_;
  Comparator& comparator_;
  double mark_;
  RuntimeCheck check_;
};

}  // namespace

RuntimeCheck check_on(const Rehearsed& subject, RuntimeSession& session, Comparator& comparator,
                      const RuntimeCheckOptions& options) {
  return RuntimeChecker(subject, session, comparator).run(options);
}

}  // namespace plumb
