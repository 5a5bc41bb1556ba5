#include "diagnose/runtimes/runtime_checker.h"

#include <fmt/core.h>

#include <algorithm>

#include "diagnose/notes.h"
#include "diagnose/runtimes/miscompute.h"
#include "diagnose/runtimes/roundings.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Two correct runs of an integer model round differently, but reach about the same SQNR. A runtime
/// that is this far behind plumb is investigated even if it passes.
constexpr double kSuspiciousGapDb = 3;
/// From this gap on, chance cannot explain it, and a bisection is worth its builds.
constexpr double kClearGapDb = 6;
/// A runtime that is this far ahead of plumb in a narrow float computes more widely than asked.
constexpr double kWiderByDb = 5;
/// The same two limits as the gaps above, for how much more of its indices and boxes the runtime
/// gets wrong than plumb does.
constexpr double kSuspiciousDisagreement = 0.02;
constexpr double kClearDisagreement = 0.3;
/// Scores are clamped to this distance from the pass mark before they are subtracted, since those
/// of exact and of broken outputs are infinite.
constexpr double kWidestGapDb = 40;

class RuntimeChecker {
 public:
  RuntimeChecker(const RuntimeUnderTest& model, const Verdict& verdict,
                 const FindingListener& announce)
      : setup_(model.setup()),
        announce_(announce),
        model_(model.exported()),
        own_(model.own()),
        own_verdict_(own_.verdict.only(verdict.samples())),
        session_(setup_.session),
        comparator_(setup_.in_plumb->comparator()),
        mark_(own_.pass_mark_db()),
        check_{{.format = own_.format,
                .verdict = verdict,
                .notes = own_.notes,
                .doubts = own_.doubts}} {}

  RuntimeDiagnosis run(const MeasuredRun& measured, bool in_depth) && {
    if (own_.format.type == DType::Float32) {
      // Drop plumb's note that a float32 check compares it only with itself: that is not so here.
      check_.result.notes.clear();
      note_unchecked_outputs(own_.verdict, check_.result.notes);
    }
    if (const std::optional<RuntimeFailure>& failure = verdict().failure) {
      check_.result.notes.clear();  // They are about results, and there are none.
      locate(failure->sample, {.failure = failure});
    } else if (!measured.swaps.empty()) {
      add_own_findings();
      std::vector<Finding>& findings = check_.result.findings;
      findings.insert(findings.end(), measured.swaps.begin(), measured.swaps.end());
    } else if (own_.fails()) {
      weigh_precision(in_depth);
    } else if (check_.result.fails() || lags() || disagreement() > kSuspiciousDisagreement) {
      look_into_errors();
    } else if (own_.format.is_narrow_float() && computes_widely()) {
      check_.result.notes.push_back(
          fmt::format("{} is more exact than {} allows, so it computes more widely than the model "
                      "asks; plumb's own figure is the one to expect of a device that does not",
                      session_.name(), own_.format.long_name()));
    }
    if (setup_.layers && !verdict().failure && in_depth) {
      measure_steps();
    }
    if (measured.has_own_roundings) {
      check_.result.notes.emplace_back(kRoundingNote);
    }
    summarize(measured.fallback);
    return std::move(check_);
  }

 private:
  const Verdict& verdict() const { return check_.result.verdict; }

  void summarize(const std::string& fallback) {
    RuntimeSummary& summary =
        check_.result.runtime.emplace(summary_of(session_, own_.verdict, fallback));
    if (!check_.faults.empty()) {
      summary.faulty_node = check_.faults.front().finding.node;
      summary.is_reducible = check_.faults.front().last != kNone;
    }
    if (!fallback.empty()) {
      admit_fallback(fallback);
    }
  }

  void measure_steps() {
    if (check_.bisection && !own_.fails()) {
      measure_steps(*check_.bisection);
    } else {
      measure_steps({model_, session_, comparator_, verdict().score().sample});
    }
  }

  void admit_fallback(const std::string& fallback) {
    check_.result.doubts.push_back(
        {Doubt::Kind::OtherDevice,
         fmt::format("Not all of the model ran on the device that was named: {}.", fallback),
         "Replace what that device declines, or stop before it with <<output TENSOR>>. If this is "
         "how you deploy, the figures hold for that mix of devices."});
  }

  const Bisection& open_bisection(size_t sample) {
    check_.bisection = std::make_shared<Bisection>(model_, session_, comparator_, sample);
    return *check_.bisection;
  }

  double bounded(double db) const {
    return std::clamp(db, mark_ - kWidestGapDb, mark_ + kWidestGapDb);
  }

  double gap_db() const { return bounded(own_verdict_.score().db) - bounded(verdict().score().db); }
  bool lags() const { return own_.format.is_quantized() && gap_db() > kSuspiciousGapDb; }

  bool computes_widely() const {
    return verdict().score().db > own_verdict_.score().db + kWiderByDb;
  }

  double disagreement_on(size_t sample) const {
    return SampleScore::of(own_verdict_, sample).agreement -
           SampleScore::of(verdict(), sample).agreement;
  }

  double disagreement() const {
    double sum = 0;
    for (const size_t sample : verdict().samples()) {
      sum += disagreement_on(sample);
    }
    return sum / static_cast<double>(verdict().origins.size());
  }

  /// The sample on which the runtime is furthest behind plumb.
  size_t failing_sample(bool by_values) const {
    SampleIds samples = verdict().samples();
    std::vector<double> gaps;
    for (const size_t sample : samples) {
      gaps.push_back(by_values ? bounded(SampleScore::of(own_verdict_, sample).db) -
                                     bounded(SampleScore::of(verdict(), sample).db)
                               : disagreement_on(sample));
    }
    return samples[static_cast<size_t>(std::max_element(gaps.begin(), gaps.end()) - gaps.begin())];
  }

  void look_into_errors() {
    const bool fails = check_.result.fails();
    const bool is_selection_wrong =
        verdict().fails_by_answers_alone() && disagreement() > kSuspiciousDisagreement;
    const bool by_values = (fails || lags()) && !is_selection_wrong;
    const size_t sample = failing_sample(by_values);
    const SampleScore own = SampleScore::of(own_verdict_, sample);
    const SampleScore theirs = SampleScore::of(verdict(), sample);
    FaultThreshold threshold;
    if (by_values) {
      const bool mark_divides = theirs.db < mark_ && own.db >= mark_ + kSuspiciousGapDb;
      threshold.standard = {mark_divides ? mark_ : (bounded(own.db) + bounded(theirs.db)) / 2, 0};
      threshold.is_clear = gap_db() > kClearGapDb;
    } else {
      threshold.standard = {std::min(mark_, own.db - kClearGapDb),
                            (own.agreement + theirs.agreement) / 2};
      threshold.is_clear = disagreement() > kClearDisagreement;
    }
    locate(sample, threshold);
    if (check_.faults.empty() && fails) {
      check_.result.findings.push_back(explain_without_culprit(threshold.is_clear));
    } else if (check_.faults.empty() && lags()) {
      check_.result.notes.push_back(
          fmt::format("it is {:.1f} dB behind plumb, though no node was found wrong", gap_db()));
    }
  }

  void locate(size_t sample, FaultThreshold threshold) {
    threshold.own = SampleScore::of(own_verdict_, sample);
    threshold.format = own_.format.type;
    if (threshold.failure) {
      threshold.standard = {std::min(mark_, threshold.own.db - kClearGapDb), 0};
    }
    const Bisection& bisection = open_bisection(sample);
    take(locate_faults(bisection, threshold, bisection.steps().all(), announce_));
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
  void weigh_precision(bool may_repair) {
    if (!check_.result.fails()) {
      const Finding& first = own_.findings.at(0);
      check_.result.doubts.push_back(
          {Doubt::Kind::WiderArithmetic,
           fmt::format("{} reaches the pass mark only because it computes more widely than the "
                       "model asks, or by luck. With every result rounded, there is {} at {}, "
                       "which another device may show.",
                       capitalized(session_.name()), name_of(first.cause), first.node),
           "Check it on the device that it will run on, or let <<plumb fix>> repair it for all."});
      return;
    }
    add_own_findings();
    if (const auto repaired =
            may_repair ? with_precision_repaired(setup_, repair_precision(setup_)) : nullptr) {
      look_behind_precision(*repaired);
      return;
    }
    take(locate_gross_faults(open_bisection(verdict().score().sample)));
    check_.result.notes.emplace_back(
        "plumb fails at this precision too, and has no repair for it; behind that, only gross "
        "errors of the runtime's own can be seen");
  }

  void look_behind_precision(RuntimeUnderTest& repaired) {
    RuntimeDiagnosis second = repaired.diagnosis(repaired.measure());
    check_.bisection = second.bisection;
    take({std::move(second.faults)});
    if (!second.result.fails()) {
      check_.result.notes.push_back(
          fmt::format("the precision is at fault, and not the runtime: with those faults repaired, "
                      "it reaches {}",
                      describe_db(second.result.verdict.score().db)));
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
          "sample to the next; if not, <<layers>> shows where the error grows.";
    } else {
      finding.cause = Cause::PrecisionLoss;
      finding.message = fmt::format(
          "No node is wrong by itself. plumb is only {:.1f} dB better, so the model is at the edge "
          "of what this precision allows, and rounding in another order takes it over.",
          gap_db());
      finding.remedy = "Give it a margin: <<plumb fix>> with a higher <<min-sqnr>>.";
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
    LocalErrors local;
    for (const LocalError& error : probed.errors) {
      local[graph.value(error.tensor).name] = error.sums;
    }
    const Steps& steps = bisection.steps();
    std::vector<LayerResult> layers;
    for (const NodeId step : steps.all()) {
      const ValueId id = steps.results_of({step}).front();
      layers.push_back({main_node_of(graph, steps.nodes_of({step})), id, graph.value(id).dtype});
    }
    RecordedLayerMeter meter(graph, std::move(layers));
    meter.add([&](ValueId id) { return bisection.value(id); }, probed.outputs, local);
    check_.result.layers = meter.rows();
    check_.result.notes.push_back(
        fmt::format("the layers were measured on {}, against plumb at the same precision",
                    bisection.sample().origin));
  }

  const RuntimeSetup& setup_;
  const FindingListener& announce_;
  const ExportedModel& model_;
  const CheckResult& own_;
  Verdict own_verdict_;  // on the same samples as the runtime's
  RuntimeSession& session_;
  Comparator& comparator_;
  double mark_;
  RuntimeDiagnosis check_;
};

}  // namespace

RuntimeSummary summary_of(const RuntimeSession& session, const Verdict& own,
                          const std::string& fallback) {
  return {session.description() + (fallback.empty() ? "" : fmt::format(" (but {})", fallback)),
          session.builds(), own};
}

RuntimeDiagnosis diagnose_runtime(const RuntimeUnderTest& model, const Verdict& verdict,
                                  const MeasuredRun& measured, bool in_depth,
                                  const FindingListener& announce) {
  return RuntimeChecker(model, verdict, announce).run(measured, in_depth);
}

}  // namespace plumb
