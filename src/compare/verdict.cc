#include "compare/verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

namespace plumb {
namespace {

/// A tensor of no more values than this, such as one logit, is now and then near zero by chance.
constexpr size_t kFewValues = 4;

std::vector<const Metric*> judged_worst_first(const std::vector<Metric>& metrics) {
  std::vector<const Metric*> judged;
  for (const Metric& metric : metrics) {
    if (metric.sqnr_db) {
      judged.push_back(&metric);
    }
  }
  std::stable_sort(judged.begin(), judged.end(),
                   [](const Metric* a, const Metric* b) { return a->sqnr_db < b->sqnr_db; });
  return judged;
}

/// The median signal power over the samples, against which the error of a low-signal sample is
/// measured. It applies only to tensors of a few values, which can be near zero by chance, and to
/// scores in [0, 1], which are all small when nothing is detected. Otherwise 0.
double usual_signal(std::vector<const Metric*> judged) {
  const auto may_be_faint = [](const Metric* metric) {
    return metric->count <= kFewValues || metric->is_unit_range;
  };
  if (judged.empty() || !std::all_of(judged.begin(), judged.end(), may_be_faint)) {
    return 0;
  }
  const auto middle = judged.begin() + std::ssize(judged) / 2;
  std::nth_element(judged.begin(), middle, judged.end(),
                   [](const Metric* a, const Metric* b) { return a->signal < b->signal; });
  return (*middle)->signal;
}

double fair_db(const Metric& metric, double usual) {
  const bool is_faint = metric.signal > 0 && metric.signal < usual;
  return metric.sqnr_db.value_or(kExactDb) +
         (is_faint ? 10 * std::log10(usual / metric.signal) : 0);
}

}  // namespace

Tolerance Tolerance::of(const NumberFormat& format, std::optional<double> min_sqnr_db,
                        bool holds_out) {
  const double mark = min_sqnr_db.value_or(default_pass_mark(format));
  return format.is_integer() ? Tolerance{mark, true, std::min(mark, mark / 2), holds_out}
                             : Tolerance{mark};
}

const Metric* Measurement::worst() const {
  if (!tolerance.is_median) {
    const std::vector<const Metric*> judged = judged_worst_first(metrics);
    return judged.empty() ? nullptr : judged.front();
  }
  const Metric* middle = median();
  const std::vector<const Metric*> lost = ruined();
  return middle != nullptr && !lost.empty() && lost.front()->sqnr_db < middle->sqnr_db
             ? lost.front()
             : middle;
}

const Metric* Measurement::median() const {
  const std::vector<const Metric*> judged = uncalibrated();
  return judged.empty() ? nullptr : judged[(judged.size() - 1) / 2];
}

std::vector<const Metric*> Measurement::uncalibrated() const {
  std::vector<const Metric*> judged = judged_worst_first(metrics);
  const auto is_fresh = [](const Metric* metric) { return is_held_out(metric->sample); };
  // A search's trials run too few samples to use only the held-out ones, and so use them all.
  if (tolerance.holds_out && judged.size() >= kSamplesToHoldOutOfCalibration &&
      std::any_of(judged.begin(), judged.end(), is_fresh)) {
    std::erase_if(judged, std::not_fn(is_fresh));
  }
  return judged;
}

std::vector<const Metric*> Measurement::ruined() const {
  std::vector<const Metric*> lost = judged_worst_first(metrics);
  const double usual = usual_signal(lost);
  std::erase_if(lost, [&](const Metric* metric) {
    return metric->flaw == Flaw::None && fair_db(*metric, usual) >= tolerance.ruin_db;
  });
  return lost;
}

size_t Measurement::count_below(double mark_db) const {
  return static_cast<size_t>(std::count_if(metrics.begin(), metrics.end(), [&](const Metric& r) {
    return r.sqnr_db && *r.sqnr_db < mark_db;
  }));
}

size_t Measurement::count_judged() const {
  return count_below(-kBrokenDb);
}

std::optional<double> Measurement::mean_agreement() const {
  double sum = 0;
  double count = 0;
  for (const Metric& metric : metrics) {
    sum += metric.agreement.value_or(0);
    count += metric.agreement ? 1 : 0;
  }
  return count == 0 ? std::nullopt : std::optional(sum / count);
}

std::string Measurement::label() const {
  std::string label = probe.tensor;
  if (!part.empty()) {
    label += fmt::format(" (part {})", part);
  }
  if (probe.tensor != probe.output) {
    label += fmt::format(" (from which {} is selected)", probe.output);
  }
  return label;
}

const Measurement* Verdict::worst() const {
  const Measurement* worst = nullptr;
  double worst_db = -kBrokenDb;
  for (const Measurement& measurement : measurements) {
    const Metric* metric = measurement.worst();
    if (metric != nullptr && *metric->sqnr_db < worst_db) {
      worst = &measurement;
      worst_db = *metric->sqnr_db;
    }
  }
  return worst;
}

SampleIds Verdict::samples() const {
  SampleIds ids;
  for (const auto& entry : origins) {
    ids.push_back(entry.first);
  }
  return ids;
}

Verdict Verdict::only(const SampleIds& chosen) const {
  const auto is_left_out = [&](size_t id) {
    return !std::binary_search(chosen.begin(), chosen.end(), id);
  };
  Verdict part = *this;
  std::erase_if(part.origins, [&](const auto& entry) { return is_left_out(entry.first); });
  for (Measurement& measurement : part.measurements) {
    std::erase_if(measurement.metrics,
                  [&](const Metric& metric) { return is_left_out(metric.sample); });
  }
  return part;
}

Score Verdict::score() const {
  if (failure) {
    return {kBrokenDb, failure->sample};
  }
  const Measurement* measurement = worst();
  if (measurement == nullptr) {
    return {};
  }
  const Metric& metric = *measurement->worst();
  return {*metric.sqnr_db, metric.sample};
}

std::optional<double> Verdict::sqnr_db() const {
  return worst() == nullptr ? std::nullopt : std::optional(score().db);
}

size_t Verdict::count_ruined() const {
  std::set<size_t> lost;
  for (const Measurement& measurement : measurements) {
    for (const Metric* metric : measurement.ruined()) {
      lost.insert(metric->sample);
    }
  }
  return lost.size();
}

double default_pass_mark(const NumberFormat& format) {
  if (format.type == DType::Float32) {
    return 60;
  }
  const int significant_bits =
      format.is_integer() ? format.bits : format_of(format.type).precision_bits;
  return significant_bits > 8 ? 30 : 15;
}

std::string describe_db(double db) {
  if (!std::isfinite(db)) {
    return "not finite";
  }
  // Rounded down, so that a figure just under a mark never prints as the mark itself.
  return db >= kExactDb ? "exact" : fmt::format("{:.1f} dB", std::floor(db * 10) / 10);
}

std::string describe(const Metric& metric) {
  switch (metric.flaw) {
    case Flaw::NaN:
      return "NaN";
    case Flaw::Infinity:
      return "a wrong infinity";
    case Flaw::OtherShape:
      return "another shape";
    case Flaw::ReferenceNaN:
      return "NaN, in float32 too,";
    case Flaw::None:
      break;
  }
  return metric.sqnr_db ? describe_db(*metric.sqnr_db) : "unchecked";
}

}  // namespace plumb
