#include "diagnose/floats/float_under_test.h"

#include <fmt/core.h>

#include <unordered_set>

#include "candidates/engine_candidate.h"
#include "diagnose/doubts.h"
#include "diagnose/floats/find_causes.h"
#include "diagnose/floats/float_search.h"
#include "diagnose/models/model_pair.h"
#include "diagnose/notes.h"
#include "diagnose/remedies/headroom.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Whether a float32 model and its reference differ by the rounding of weights that one of them
/// stores in float16, as most IR and many TFLite files do.
bool differ_in_storage(const MixedModel& model, const CheckOptions& options) {
  return options.reference && model.format() == DType::Float32 &&
         has_half_weights(model.graph()) != has_half_weights(*options.reference);
}

MixedModel planned(const Graph& model, const PrecisionRequest& precision, Workspace& workspace) {
  PrecisionPlan plan = make_plan(model, precision);
  workspace.constants().convert_ahead(model, plan, workspace.pool());
  return {model, std::move(plan), workspace.constants()};
}

Tolerance tolerance_for(const MixedModel& model, const CheckOptions& options) {
  return Tolerance::of(differ_in_storage(model, options) ? DType::Float16 : model.format(),
                       options.min_sqnr_db);
}

}  // namespace

FloatUnderTest::FloatUnderTest(const Graph& model, const PrecisionRequest& precision,
                               Workspace& workspace, const CheckOptions& options)
    : FloatUnderTest(planned(model, precision, workspace), workspace, options) {
  const LayerSet& narrow = model_.narrow_layers();
  const auto is_half = [&](size_t id) { return model_.layer(id).type == DType::Float16; };
  if (!precision.arithmetic && model_.plan().arithmetic == DType::Float32 &&
      std::any_of(narrow.begin(), narrow.end(), is_half)) {
    in_half_ = model_.with_arithmetic(DType::Float16);
  }
}

FloatUnderTest::FloatUnderTest(MixedModel model, Workspace& workspace, const CheckOptions& options)
    : EngineUnderTest(model.graph(), tolerance_for(model, options), workspace, options),
      model_(std::move(model)) {}

FloatUnderTest::FloatUnderTest(const FloatUnderTest& original, const FloatRepair& repair,
                               bool is_minimal)
    : EngineUnderTest(&original),
      model_(repair.model.with_arithmetic(original.model_.plan().arithmetic)),
      in_half_(original.in_half_ ? std::optional(repair.model.with_arithmetic(DType::Float16))
                                 : std::nullopt),
      wide_(repair.wide),
      is_repaired_(true),
      is_minimal_(is_minimal) {}

FloatUnderTest::FloatUnderTest(const FloatUnderTest& original, DType arithmetic)
    : EngineUnderTest(&original),
      model_(original.model_.with_arithmetic(arithmetic)),
      wide_(original.wide_) {}

Verdict FloatUnderTest::measure() {
  const SampleIds all = workspace().all_samples();
  const bool has_own_layers =
      options().layers && !options().reference && options().backend->is_cpu();
  // Observed runs do not use Winograd convolution, so float32 as shipped needs a run of its own.
  if (!options().as_shipped || model_.format() != DType::Float32) {
    return has_own_layers ? measure_with_layers(all) : comparator().compare(graph(), all, screen_);
  }
  if (has_own_layers) {
    measure_with_layers(all);
  }
  EngineCandidate shipped(graph(), workspace(), {.as_shipped = true});
  return comparator().compare(shipped, all);
}

/// What `fix` writes is always run with both arithmetics, even unchanged: the screen only
/// estimates.
Verdict FloatUnderTest::measure_worst_case() {
  Verdict verdict = measure();
  if (!in_half_ || !verdict.passes()) {
    return verdict;
  }
  Verdict in_half = comparator().compare(in_half_->lowered(wide_), workspace().all_samples());
  is_worst_in_half_ = in_half.score().db < verdict.score().db;
  return is_worst_in_half_ ? in_half : verdict;
}

/// The verdict and the layers, from one narrow run of each sample.
Verdict FloatUnderTest::measure_with_layers(const SampleIds& samples) {
  LayerMeter meter(model_, comparator().reference(), workspace(), &screen_);
  Verdict verdict = comparator().compare(graph(), samples, meter);
  layers_ = meter.rows();
  return verdict;
}

std::vector<LayerRow> FloatUnderTest::layer_rows(const Verdict& verdict) {
  const std::shared_ptr<const Backend>& device = options().backend;
  if (options().reference) {
    return pair_with_reference(model_.graph(), verdict).measure_layers(graph(), device);
  }
  return device->is_cpu()
             ? layers_
             : measure_layers(model_, workspace().build_with(graph(), {.backend = device}),
                              comparator().reference(), workspace());
}

void FloatUnderTest::diagnose(CheckResult& result) {
  if (!result.fails()) {
    note_near_overflow(
        model_,
        find_near_overflows({model_, wide_}, comparator(), narrow_run(), result.pass_mark_db()),
        result.notes);
    explain_device_faults(result);
  } else if (!explain_differences(model_.graph(), result)) {
    result.findings = find_float_causes(model_, comparator(), result.verdict.score(),
                                        options().reference, announce());
  }
  if (options().layers) {
    result.layers = layer_rows(result.verdict);
  }
  add_float_caveats(result);
}

void FloatUnderTest::summarize(CheckResult& result) {
  if (!in_half_ || !options().doubts_device || !screen_.has_suspect() || result.fails()) {
    return;
  }
  try {
    const Verdict verdict =
        comparator().compare(in_half_->lowered(wide_), workspace().all_samples());
    if (!verdict.passes()) {
      failure_in_half_ = verdict.score();
      result.doubts.push_back(doubt_arithmetic(verdict));
    }
  } catch (const Stopped&) {
    return;  // The verdict stands, and the check says that it was cut short.
  }
}

void FloatUnderTest::explain_device_faults(CheckResult& result) {
  if (!in_half_ || !failure_in_half_) {
    return;
  }
  result.findings =
      find_float_causes(*in_half_, comparator(), *failure_in_half_, options().reference);
  for (Finding& finding : result.findings) {
    finding.depends_on_device = true;
  }
}

void FloatUnderTest::add_float_caveats(CheckResult& result) const {
  if (!result.fails() && format() != DType::Float32) {
    note_scarce_data(workspace().samples(), result.notes);
  }
  note_typing(model_, options().reference.has_value(), !options().backend->is_cpu(), result.notes);
  if (differ_in_storage(model_, options())) {
    result.notes.emplace_back(
        "one of the two models stores its weights in float16, so the pass mark is float16's");
  }
  add_caveats(result);
  if (!options().reference && !result.fails()) {
    doubt_stored_constants(model_, comparator(), result.pass_mark_db(), result.doubts);
  }
}

std::unique_ptr<RepairSearch> FloatUnderTest::search_repairs(const SampleIds& samples,
                                                             const RepairOptions& options) {
  return model_.narrow_layers().empty() ? nullptr : search_float_repairs(*this, samples, options);
}

std::shared_ptr<EngineUnderTest> FloatUnderTest::with_float32(
    const std::vector<std::string>& nodes) const {
  const LayerSet named = model_.layers_named(nodes);
  const LayerSet wide = united(wide_, without(named, without(named, model_.unpinned_layers())));
  return wide == wide_
             ? nullptr
             : std::make_shared<FloatUnderTest>(*this, FloatRepair{model_, wide}, is_minimal_);
}

void FloatUnderTest::describe_repair(CheckResult& result, const RepairOptions& options) {
  std::vector<std::string>& notes = result.notes;
  if (const double aim_db = result.pass_mark_db() + kFloatAimDb;
      result.verdict.score().db < aim_db) {
    notes.push_back(fmt::format(
        "the result passes, but is short of the {} dB that fix aims for{}", readable(aim_db),
        options.allows_float32 ? "" : "; float32 nodes could take it further"));
  }
  if (!is_minimal_ && !wide_.empty()) {
    notes.emplace_back(
        "the search ran out of trials or time, so fewer float32 nodes may be enough");
  }
  RepairSummary& summary = result.repair.value();
  if (format() != DType::Float32) {
    summary.wide = count_float32();
    if (in_half_ && is_repaired_ && summary.wide->mac_share > 0) {
      notes.emplace_back(
          "the repair also covers half arithmetic, which many phones and NPUs have; for a desktop "
          "GPU, <<arithmetic fp32>> may keep less in float32");
    }
  }
  if (const std::vector<Headroom> risks = risks_ ? *risks_ : find_headroom(model_, narrow_run());
      !risks.empty()) {
    summary.headroom = risks.front().factor;
    if (risks.front().factor < options.headroom) {
      notes.push_back(fmt::format("the headroom is under the {}x wanted: {}",
                                  readable(options.headroom), describe(model_, risks.front())));
    } else if (risks.front().factor < kNearOverflowFactor) {
      notes.push_back("little headroom is left: " + describe(model_, risks.front()));
    }
  }
  add_float_caveats(result);
}

WideShare FloatUnderTest::count_float32() const {
  WideShare wide{.total = model_.layers().size()};
  std::unordered_set<std::string> sources;
  for (size_t id = 0; id < wide.total; ++id) {
    const Layer& layer = model_.layer(id);
    if (wide_.contains(id) || (layer.type == DType::Float32 && !layer.node->op->is("Cast"))) {
      wide.nodes.push_back(layer.node->name);
      sources.insert(layer.node->sources.begin(), layer.node->sources.end());
    }
  }
  const Engine engine = workspace().build(graph(), /*fuse=*/false);
  Context context(engine, workspace().pool());
  double all_macs = 0;
  double wide_macs = 0;
  for (const StepProfile& step : context.profile(workspace().samples().load(0).inputs)) {
    const auto macs = static_cast<double>(step.macs);
    all_macs += macs;
    wide_macs += !step.nodes.empty() && sources.contains(step.nodes.front()) ? macs : 0;
  }
  wide.mac_share = all_macs > 0 ? std::optional(wide_macs / all_macs) : std::nullopt;
  return wide;
}

}  // namespace plumb
