#include "report/verdict_report.h"

#include <fmt/core.h>

#include <cmath>

namespace plumb {
namespace {

std::string of_samples(size_t count, size_t total) {
  return total == 1 ? "the one sample" : fmt::format("{} of {} samples", count, total);
}

std::string summarize_by_median(const Measurement& measurement) {
  const double pass_mark_db = measurement.tolerance.pass_mark_db;
  const std::vector<const Metric*> uncalibrated = measurement.uncalibrated();
  const size_t total = measurement.count_judged();
  const Metric& middle = *measurement.median();
  const std::string median =
      fmt::format("{} on the median of {} samples{}", describe(middle), uncalibrated.size(),
                  uncalibrated.size() < total ? " that did not calibrate it" : "");
  const std::vector<const Metric*> ruined = measurement.ruined();
  if (!ruined.empty() && ruined.front()->sqnr_db < pass_mark_db) {
    return fmt::format("ruined in {}, down to {}; {}", of_samples(ruined.size(), total),
                       describe(*ruined.front()), median);
  }
  const size_t low = measurement.count_below(pass_mark_db);
  return low == 0 || middle.sqnr_db < pass_mark_db
             ? median
             : fmt::format("{}; under the pass mark in {} of {}", median, low, total);
}

}  // namespace

std::string summarize(const Measurement& measurement) {
  const double pass_mark_db = measurement.tolerance.pass_mark_db;
  const std::string label = measurement.label();
  const Metric* worst = measurement.worst();
  const std::optional<double> agreement = measurement.mean_agreement();
  if (agreement && (worst == nullptr || *worst->sqnr_db >= pass_mark_db)) {
    return fmt::format(
        "{}: {:.1f}% of the {}", label, std::floor(*agreement * 1000) / 10,
        measurement.probe.kind == ProbeKind::Indices ? "indices agree" : "boxes have a match");
  }
  if (worst == nullptr) {
    return label + ": unchecked";
  }
  const size_t total = measurement.count_judged();
  if (worst->flaw != Flaw::None) {
    const size_t flawed = measurement.count_below(-kExactDb);
    const size_t failing = measurement.count_below(pass_mark_db);
    return fmt::format(
        "{}: {} in {}{}", label, describe(*worst), of_samples(flawed, measurement.metrics.size()),
        failing > flawed ? fmt::format(", and wrong in {} more", failing - flawed) : "");
  }
  if (total == 1) {
    return fmt::format("{}: {} on 1 sample", label, describe(*worst));
  }
  if (measurement.tolerance.is_median) {
    return fmt::format("{}: {}", label, summarize_by_median(measurement));
  }
  if (*worst->sqnr_db < pass_mark_db) {
    return fmt::format("{}: wrong in {}, down to {}", label,
                       of_samples(measurement.count_below(pass_mark_db), total), describe(*worst));
  }
  return fmt::format("{}: {} on the worst of {} samples", label, describe(*worst), total);
}

std::string summarize(const Verdict& verdict) {
  if (verdict.failure) {
    return "it " + verdict.failure->what;
  }
  return verdict.worst() == nullptr ? "nothing was judged" : summarize(*verdict.worst());
}

Json to_json(const Verdict& verdict) {
  Json outputs = Json::array();
  for (const Measurement& measurement : verdict.measurements) {
    const Metric* worst = measurement.worst();
    outputs.push_back(Json::object({
        {"output", measurement.probe.output},
        {"tensor", measurement.probe.tensor},
        {"part", measurement.part.empty() ? Json() : Json(measurement.part)},
        {"sqnr_db", worst == nullptr ? Json() : Json(worst->sqnr_db)},
        {"worst_sample", worst == nullptr ? Json() : Json(verdict.origins.at(worst->sample))},
        {"judged_samples", measurement.count_judged()},
        {"failed_samples", measurement.count_below(verdict.tolerance.pass_mark_db)},
        {"ruined_samples", measurement.ruined().size()},
        {"agreement", measurement.mean_agreement()},
        {"message", summarize(measurement)},
    }));
  }
  return {{"sqnr_db", verdict.sqnr_db()},
          {"ruined_samples", verdict.count_ruined()},
          {"outputs", outputs}};
}

}  // namespace plumb
