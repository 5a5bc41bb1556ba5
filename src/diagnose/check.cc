#include "diagnose/check.h"

#include <fmt/core.h>

#include <algorithm>

#include "diagnose/doubts.h"
#include "diagnose/models/differences.h"
#include "diagnose/notes.h"
#include "diagnose/repair.h"
#include "ops/quantized/real_bindings.h"
#include "precision/quantized.h"
#include "support/text.h"

namespace plumb {
namespace {

/// A median of the first few samples may fail where that of all passes, so it is not reported.
bool is_worth_reporting(const Verdict& partial) {
  return partial.worst() != nullptr &&
         (!partial.tolerance.is_median || partial.passes() || partial.count_ruined() > 0);
}

CheckResult result_of(ModelUnderTest& model, Verdict verdict) {
  CheckResult result{.format = model.format(), .verdict = std::move(verdict)};
  model.summarize(result);
  return result;
}

/// Whether a search for causes is to come, which cannot change the outcome.
bool is_settled(const CheckResult& result) {
  const auto is_of_device = [](const Doubt& doubt) {
    return doubt.kind == Doubt::Kind::DeviceArithmetic;
  };
  return result.fails() || std::any_of(result.doubts.begin(), result.doubts.end(), is_of_device);
}

CheckResult diagnosed(ModelUnderTest& model, CheckResult so_far, const ResultListener& listener) {
  const auto tell = [&] {
    if (listener && is_settled(so_far)) {
      listener(so_far);
    }
  };
  tell();
  try {
    CheckResult result = so_far;
    model.diagnose_aloud(result, [&](const Finding& finding) {
      so_far.findings.push_back(finding);
      tell();
    });
    return result;
  } catch (const Stopped&) {
    return so_far;
  }
}

}  // namespace

void ModelUnderTest::diagnose_aloud(CheckResult& result, FindingListener listener) {
  std::swap(announce_, listener);
  try {
    diagnose(result);
  } catch (...) {
    announce_ = std::move(listener);
    throw;
  }
  announce_ = std::move(listener);
}

std::unique_ptr<RepairSearch> ModelUnderTest::search_repairs(const SampleIds& /*samples*/,
                                                             const RepairOptions& /*options*/) {
  return nullptr;
}

EngineUnderTest::EngineUnderTest(const Graph& original, const Tolerance& tolerance,
                                 Workspace& workspace, const CheckOptions& options)
    : options_(options) {
  const Graph& reference = options.reference ? *options.reference : original;
  comparator_ = std::make_shared<Comparator>(
      workspace, widen(with_real_outputs(reference), workspace.constants()),
      /*is_trusted=*/coarsest_type(reference) == DType::Float32, tolerance);
  if (options.condenses_verdicts) {
    comparator_->condense_verdicts();
  }
}

const ModelPair& EngineUnderTest::pair_with_reference(const Graph& model, const Verdict& verdict) {
  if (!pair_) {
    pair_ = std::make_shared<ModelPair>(model, options_.reference.value(), workspace(),
                                        verdict.score().sample);
  }
  return *pair_;
}

bool EngineUnderTest::explain_differences(const Graph& model, CheckResult& result) {
  if (!options_.reference || result.verdict.passes()) {
    return false;
  }
  // Aligning is spared where the failure comes with the narrow types.
  const Score failure = result.verdict.score();
  if (format() != DType::Float32 && !is_quantized(model) &&
      comparator().try_variant(widen(model, workspace().constants()), {failure.sample}).db >=
          result.pass_mark_db()) {
    return false;
  }
  const ModelPair& pair = pair_with_reference(model, result.verdict);
  result.findings = findings_of(pair, find_differences(pair, comparator(), failure));
  return !result.findings.empty();
}

void EngineUnderTest::add_caveats(CheckResult& result) const {
  doubt_random_data(workspace().samples(), result.doubts);
  doubt_uncompared(result.verdict, result.doubts);
  doubt_reference(options_.reference, result.doubts);
  note_unchecked_outputs(result.verdict, result.notes);
}

CheckResult check(ModelUnderTest& model, const ResultListener& listener) {
  try {
    CheckResult result = diagnosed(model, result_of(model, model.measure()), listener);
    if (Budget::cut_short() && !result.fails()) {
      result.doubts.push_back(doubt_cut_short("before all that could make it fail was tried"));
    }
    return result;
  } catch (const StoppedComparison& stopped) {
    if (!is_worth_reporting(stopped.so_far())) {
      throw;
    }
    CheckResult result = result_of(model, stopped.so_far());
    result.doubts.push_back(doubt_cut_short(fmt::format(
        "after {}", counted(static_cast<int64_t>(result.verdict.sample_count()), "sample"))));
    return result;
  }
}

}  // namespace plumb
