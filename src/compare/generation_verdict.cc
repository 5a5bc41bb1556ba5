#include "compare/generation_verdict.h"

#include <algorithm>

#include "compare/answer_counts.h"
#include "compare/batch.h"
#include "compare/kind_metrics.h"
#include "compare/metrics.h"
#include "kernels/statistics.h"

namespace plumb {
namespace {

/// The median of so many steps no longer depends on which tokens they happen to be.
constexpr size_t kStepsInWindow = 16;

/// How far a window must lie under the first. Quantized logits vary more from passage to passage.
constexpr double kFloatDeclineDb = 6;
constexpr double kQuantizedDeclineDb = 12;

constexpr Meaning kLogits{.kind = OutputKind::Logits, .axis = 1};

void add_record(StepRecord record, const Tensor& expected, const Tensor& actual,
                GenerationVerdict& result) {
  const size_t index = result.records.size();
  Metric metric = compare_values(expected, actual, /*trusts_reference=*/true);
  Answers answers{.count = 1, .changed = 1};
  if (metric.flaw == Flaw::None) {
    measure_by_kind(kLogits, expected, actual, /*with_distance=*/true, metric);
    answers = count_classes(expected, actual, kLogits);
    record.token = position_of_largest(actual.values<float>());
  }
  record.expected_token = position_of_largest(expected.values<float>());
  metric.sample = answers.sample = index;
  result.records.push_back(record);
  result.verdict.measurements.front().metrics.push_back(std::move(metric));
  result.verdict.agreements.front().samples.push_back(std::move(answers));
}

double median_db(std::span<const Metric* const> window) {
  std::vector<double> dbs;
  for (const Metric* metric : window) {
    dbs.push_back(std::min(metric->sqnr_db.value_or(kExactDb), kExactDb));
  }
  std::nth_element(dbs.begin(), dbs.begin() + std::ssize(dbs) / 2, dbs.end());
  return dbs[dbs.size() / 2];
}

/// In the steps of one sequence.
std::optional<Decline> find_decline(std::span<const Metric* const> steps,
                                    const Tolerance& tolerance) {
  if (steps.size() < 2 * kStepsInWindow) {
    return std::nullopt;
  }
  const double first_db = median_db(steps.first(kStepsInWindow));
  const double least_db =
      std::min(tolerance.pass_mark_db,
               first_db - (tolerance.is_median ? kQuantizedDeclineDb : kFloatDeclineDb));
  for (; steps.size() >= kStepsInWindow; steps = steps.subspan(1)) {
    const std::span window = steps.first(kStepsInWindow);
    if (const double db = median_db(window); db < least_db) {
      const auto is_low = [&](const Metric* metric) { return metric->sqnr_db < least_db; };
      const auto is_lower = [](const Metric* a, const Metric* b) {
        return a->sqnr_db < b->sqnr_db;
      };
      return Decline{(*std::find_if(window.begin(), window.end(), is_low))->sample,
                     (*std::min_element(steps.begin(), steps.end(), is_lower))->sample, db,
                     first_db};
    }
  }
  return std::nullopt;
}

}  // namespace

const StepRecord* GenerationVerdict::first_difference() const {
  const StepRecord* first = nullptr;
  for (const StepRecord& record : records) {
    if (record.token != record.expected_token &&
        (first == nullptr || record.id.step < first->id.step)) {
      first = &record;
    }
  }
  return first;
}

StepId GenerationVerdict::failing_step() const {
  if (verdict.failure) {
    const auto count = static_cast<size_t>(steps);
    return {verdict.failure->sample / count, static_cast<int64_t>(verdict.failure->sample % count)};
  }
  return records.at(verdict.passes() ? decline.value().worst : verdict.score().sample).id;
}

GenerationVerdict compare_generations(const Continuations& continuations,
                                      const StepLogits& expected, const StepLogits& actual,
                                      const Tolerance& tolerance, const Workspace& workspace) {
  GenerationVerdict result{continuations.prompt_count(), continuations.steps(), {tolerance}};
  Verdict& verdict = result.verdict;
  verdict.tolerance.holds_out = false;
  verdict.measurements = {{.probe = {.tensor = "logits", .output = "logits"},
                           .meaning = kLogits,
                           .tolerance = verdict.tolerance}};
  verdict.agreements = {{AnswerUnit::Class, {"logits"}, true, verdict.tolerance}};
  const auto steps = static_cast<size_t>(result.steps);
  for (StepId id; id.prompt < result.prompts; ++id.prompt) {
    const size_t first = result.records.size();
    for (id.step = 0; id.step < result.steps; ++id.step) {
      workspace.report("Comparing each step", id.prompt * steps + id.step, result.prompts * steps);
      const Tensor wanted = expected(id);
      const Tensor found = actual(id);
      for (int64_t row = 0; row < wanted.shape().front(); ++row) {
        verdict.origins[result.records.size()] = continuations.origin_of(id);
        add_record({id, continuations.tokens_of(id).second}, item_of(wanted, row),
                   found.shape() == wanted.shape() ? item_of(found, row) : found, result);
      }
    }
    const size_t batch = (result.records.size() - first) / steps;
    for (size_t row = 0; row < batch && !result.decline; ++row) {
      std::vector<const Metric*> metrics;
      for (size_t step = 0; step < steps; ++step) {
        metrics.push_back(&verdict.measurements.front().metrics[first + step * batch + row]);
      }
      result.decline = find_decline(metrics, tolerance);
    }
  }
  return result;
}

}  // namespace plumb
