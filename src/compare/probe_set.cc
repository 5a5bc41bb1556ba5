#include "compare/probe_set.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "compare/batch.h"
#include "compare/kind_metrics.h"
#include "compare/metrics.h"
#include "support/error.h"

namespace plumb {
namespace {

/// A cache has its heads before its positions.
constexpr size_t kCachePositionAxis = 2;

}  // namespace

ProbeSet::ProbeSet(const Graph& reference, std::vector<Probe> probes, const Workspace& workspace,
                   const Options& options)
    : probes_(std::move(probes)),
      options_(options),
      clues_(find_clues(reference, probes_, workspace.judging())),
      parts_(probes_.size()),
      answers_(std::make_unique<AnswerReader>(reference, probes_, workspace.judging())),
      mask_(Padding::find_mask(reference)) {
  for (const Probe& probe : probes_) {
    needs_.push_back(reference.find_value(probe.tensor));
  }
  const std::vector<bool> is_scores = find_scores(reference);
  for (size_t i = 0; i < probes_.size(); ++i) {
    const bool is_state =
        clues_[i].stated ? clues_[i].stated == OutputKind::State : clues_[i].is_state;
    Parts& parts = parts_[i];
    if (probes_[i].kind == ProbeKind::Values && !is_state) {
      parts.map = PartMap::of(reference, needs_[i], workspace.pool());
    }
    for (const ValueId id : parts.map ? parts.map->needs() : std::vector<ValueId>()) {
      needs_.push_back(id);
      parts.are_scores.push_back(is_scores[id]);
    }
  }
  for (const std::vector<ValueId>& operands : answers_->needs()) {
    needs_.insert(needs_.end(), operands.begin(), operands.end());
  }
}

Expected ProbeSet::expect(Tensors inputs, std::span<const Tensor> needed) {
  const auto take = [&](size_t count) {
    return std::exchange(needed, needed.subspan(count)).first(count);
  };
  Expected expected{std::move(inputs), cloned(take(probes_.size()))};
  for (const Parts& parts : parts_) {
    expected.labels.push_back(parts.map ? parts.map->label(take(parts.map->needs().size()))
                                        : Tensor());
  }
  for (const std::vector<ValueId>& operands : answers_->needs()) {
    expected.operands.push_back(cloned(take(operands.size())));
  }
  if (mask_ != kNone) {
    const bool has_cache = std::any_of(clues_.begin(), clues_.end(), std::mem_fn(&Clues::is_state));
    expected.padding = Padding(expected.inputs[mask_], has_cache);
  }
  if (!is_settled_ || answers_->shows_new_detector(expected)) {
    learn(expected);
  }
  return expected;
}

void ProbeSet::learn(const Expected& expected) {
  std::vector<Meaning> meanings;
  for (size_t i = 0; i < probes_.size(); ++i) {
    meanings.push_back(within(fmt::format("<<judge>>: '{}'", probes_[i].tensor),
                              [&] { return deduce_meaning(clues_[i], expected.tensors[i]); }));
    parts_[i].places.clear();
    for (size_t part = 0; parts_[i].map && part < parts_[i].map->part_count(); ++part) {
      parts_[i].places.push_back(describe_place(expected.labels[i], part));
    }
  }
  answers_->learn(expected, meanings);
  meanings_ = std::move(meanings);
  is_settled_ = std::none_of(expected.tensors.begin(), expected.tensors.end(),
                             [](const Tensor& tensor) { return tensor.size() == 0; });
}

std::vector<Measurement>::iterator ProbeSet::measurements_of(size_t probe, Verdict& verdict) const {
  std::vector<Measurement>& all = verdict.measurements;
  const auto found = std::find_if(all.begin(), all.end(), [&](const Measurement& each) {
    return each.probe.tensor == probes_[probe].tensor;
  });
  if (found != all.end()) {
    return found;
  }
  const auto first = std::ssize(all);
  Measurement measurement{
      .probe = probes_[probe], .meaning = meanings_[probe], .tolerance = verdict.tolerance};
  all.push_back(measurement);
  const Parts& parts = parts_[probe];
  for (size_t part = 0; part < parts.places.size(); ++part) {
    measurement.part = parts.map->part_name(part);
    measurement.place = parts.places[part];
    all.push_back(measurement);
  }
  return all.begin() + first;
}

std::vector<Metric> ProbeSet::compare_items(size_t probe, const Expected& expected,
                                            const Tensor& actual, bool selections_agree) const {
  const Meaning& meaning = meanings_[probe];
  const Tensor& whole = expected.tensors[probe];
  if (!is_batched(whole, expected.inputs) || whole.shape().front() < 2 ||
      meaning.kind == OutputKind::State || (meaning.has_classes() && meaning.axis == 0)) {
    return {};
  }
  std::vector<Metric> metrics;
  for (int64_t item = 0; item < whole.shape().front(); ++item) {
    const Padding padding = expected.padding.of_item(item);
    Tensor wanted = padding.dropped_from(item_of(whole, item));
    Tensor found = padding.dropped_from(item_of(actual, item));
    if (!probes_[probe].reader.empty()) {
      leave_out_masked(wanted, found, selections_agree);
    }
    metrics.push_back(compare_values(wanted, found, options_.trusts_reference));
    measure_by_kind(meaning, wanted, found, /*with_distance=*/false, metrics.back());
  }
  return metrics;
}

std::vector<Metric> ProbeSet::compare_by_value(size_t probe, const Expected& expected,
                                               const Tensor& actual, bool selections_agree,
                                               const Tolerance& tolerance) const {
  const Meaning& meaning = meanings_[probe];
  const Tensor& whole = expected.tensors[probe];
  if (whole.shape() != actual.shape()) {
    return {compare_values(whole, actual, options_.trusts_reference)};
  }
  const size_t axis = meaning.kind == OutputKind::State ? kCachePositionAxis : 1;
  Tensor wanted = expected.padding.dropped_from(whole, axis);
  Tensor found = expected.padding.dropped_from(actual, axis);
  // Pooling and attention multiply a padded position by zero, which does not get rid of a NaN.
  if (wanted.size() < whole.size() && !meaning.has_classes()) {
    if (const Metric metric = compare_finiteness(whole, actual); metric.flaw != Flaw::None) {
      return {metric};
    }
  }
  if (!probes_[probe].reader.empty()) {
    leave_out_masked(wanted, found, selections_agree);
  }
  std::vector<Metric> metrics = {compare_values(wanted, found, options_.trusts_reference)};
  if (metrics.front().flaw == Flaw::None && !metrics.front().has_unchecked) {
    const bool with_distance =
        tolerance.max_divergence || (tolerance.counts_answers && !tolerance.is_for_score);
    measure_by_kind(meaning, wanted, found, with_distance, metrics.front());
    heed_worst_item(compare_items(probe, expected, actual, selections_agree), tolerance,
                    metrics.front());
  }
  if (const Parts& parts = parts_[probe]; parts.map) {
    const Tensor labels = expected.padding.dropped_from(expected.labels[probe], axis);
    for (Metric& metric : compare_parts(wanted, found, labels, parts.places.size())) {
      if (metric.sqnr_db && parts.are_scores[metrics.size() - 1]) {
        measure_as_scores(meaning.kind, metric);
      }
      metrics.push_back(metric);
    }
  }
  return metrics;
}

std::vector<Metric> ProbeSet::metrics_of(size_t probe, const Expected& expected,
                                         const Tensors& actual, bool selections_agree,
                                         const Tolerance& tolerance) const {
  const Tensor& wanted = expected.tensors[probe];
  const Tensor& found = actual[probe];
  if (!found) {
    return {};
  }
  if (probes_[probe].kind == ProbeKind::Indices) {
    return {compare_indices(wanted, found)};
  }
  if (const std::optional<Metric> metric = answers_->compare_unordered(probe, expected, actual)) {
    return {*metric};
  }
  if (probes_[probe].kind == ProbeKind::Values) {
    return compare_by_value(probe, expected, found, selections_agree, tolerance);
  }
  Metric metric = selections_agree && found.shape() == wanted.shape()
                      ? compare_by_value(probe, expected, found, true, tolerance).front()
                      : compare_finiteness(wanted, found);
  metric.agreement = match_boxes(wanted, found);
  return {metric};
}

void ProbeSet::measure(size_t sample, const Expected& expected, const Tensors& actual,
                       Verdict& verdict) const {
  bool selections_agree = options_.sees_selections;
  for (size_t i = 0; i < probes_.size() && selections_agree; ++i) {
    selections_agree = probes_[i].kind != ProbeKind::Indices || !actual[i] ||
                       compare_indices(expected.tensors[i], actual[i]).agreement == 1.0;
  }
  for (size_t i = 0; i < probes_.size(); ++i) {
    std::vector<Metric> metrics =
        metrics_of(i, expected, actual, selections_agree, verdict.tolerance);
    metrics.resize(1 + parts_[i].places.size());
    auto measurement = measurements_of(i, verdict);
    for (Metric& metric : metrics) {
      metric.sample = sample;
      if (measurement->meaning.kind == OutputKind::Tensor ||
          meanings_[i].kind == OutputKind::Boxes) {
        measurement->meaning = meanings_[i];
      }
      (measurement++)->metrics.push_back(std::move(metric));
    }
  }
  if (verdict.tolerance.counts_answers) {
    answers_->count(sample, expected, actual, verdict);
  }
}

}  // namespace plumb
