#include "diagnose/verdict/verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace plumb {

const Reading* Measurement::worst() const {
  std::vector<const Reading*> judged;
  for (const Reading& reading : readings) {
    if (reading.sqnr_db) {
      judged.push_back(&reading);
    }
  }
  if (judged.empty()) {
    return nullptr;
  }
  std::stable_sort(judged.begin(), judged.end(),
                   [](const Reading* a, const Reading* b) { return a->sqnr_db < b->sqnr_db; });
  const bool is_median = statistic == Statistic::Median && judged.front()->flaw == Flaw::None;
  return judged[is_median ? (judged.size() - 1) / 2 : 0];
}

size_t Measurement::count_below(double mark_db) const {
  return static_cast<size_t>(std::count_if(readings.begin(), readings.end(), [&](const Reading& r) {
    return r.sqnr_db && *r.sqnr_db < mark_db;
  }));
}

size_t Measurement::count_judged() const {
  return count_below(-kBrokenDb);
}

std::optional<double> Measurement::mean_agreement() const {
  double sum = 0;
  double count = 0;
  for (const Reading& reading : readings) {
    sum += reading.agreement.value_or(0);
    count += reading.agreement ? 1 : 0;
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
    const Reading* reading = measurement.worst();
    if (reading != nullptr && *reading->sqnr_db < worst_db) {
      worst = &measurement;
      worst_db = *reading->sqnr_db;
    }
  }
  return worst;
}

Score Verdict::score() const {
  const Measurement* measurement = worst();
  if (measurement == nullptr) {
    return {};
  }
  const Reading& reading = *measurement->worst();
  return {*reading.sqnr_db, reading.sample};
}

double default_pass_mark(DType type) {
  if (type == DType::Float16) {
    return 30;
  }
  return type == DType::BFloat16 ? 15 : 60;
}

std::string describe_db(double db) {
  if (!std::isfinite(db)) {
    return "not finite";
  }
  // Rounded down, so that a figure just under a mark never prints as the mark itself.
  return db >= kExactDb ? "exact" : fmt::format("{:.1f} dB", std::floor(db * 10) / 10);
}

std::string describe(const Reading& reading) {
  switch (reading.flaw) {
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
  return reading.sqnr_db ? describe_db(*reading.sqnr_db) : "unchecked";
}

}  // namespace plumb
