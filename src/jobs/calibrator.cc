#include "jobs/calibrator.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "data/sample_subset.h"
#include "precision/arithmetic.h"
#include "quantize/lower.h"

namespace plumb::jobs {
namespace {

/// The samples that calibrate, or null if all of them do.
std::unique_ptr<Samples> calibrating_subset(const Job& job, const Scheme& scheme,
                                            const Samples& all) {
  const std::optional<size_t> most =
      scheme.is_prescribed ? job.project()->calibration_samples() : std::nullopt;
  SampleIds ids(std::min(all.size(), most.value_or(all.size())));
  std::iota(ids.begin(), ids.end(), 0);
  if (scheme.holds_out) {
    std::erase_if(ids, is_held_out);
  }
  return ids.size() == all.size() ? nullptr : std::make_unique<SampleSubset>(all, std::move(ids));
}

std::vector<std::string> places_of(const OpenedSamples& samples) {
  std::vector<std::string> files = samples.files();
  for (std::string& file : files) {
    const std::string place = place_of(file);
    file = place.empty() ? file : place;
  }
  return files;
}

bool mostly_among(const OpenedSamples& some, const OpenedSamples& others) {
  const std::vector<std::string> places = places_of(others);
  const std::unordered_set<std::string> known(places.begin(), places.end());
  const std::vector<std::string> files = places_of(some);
  return 2 * std::count_if(files.begin(), files.end(),
                           [&](const std::string& file) { return known.contains(file); }) >
         std::ssize(files);
}

bool has_one_data_set(const Request& request) {
  return !request.data.is_given() || !request.calibration.is_given() ||
         (!request.data.open && request.data.paths == request.calibration.paths);
}

const OpenedSamples& open_calibration_data(Job& job) {
  const Request& request = job.request();
  const auto open = [&](const DataSource& data) -> const OpenedSamples& {
    return job.open(job.model().graph, data, /*rounds=*/false);
  };
  if (has_one_data_set(request)) {
    return open(job.judged_data());
  }
  return within("<<calibrate>>",
                [&]() -> const OpenedSamples& { return open(request.calibration); });
}

Scheme scheme_of(const Job& job, bool may_hold_out) {
  const Request& request = job.request();
  const Project* project = job.project();
  Scheme scheme = project != nullptr && &project->target() == &job.target()
                      ? project->scheme_for(job.given().precision, request.quantizer,
                                            job.images(project->images()))
                      : job.target().scheme_for(request.precision, request.quantizer);
  scheme.keeps_tensors = !request.output.calibration_cache.empty();
  scheme.holds_out = may_hold_out && !scheme.is_prescribed;
  return scheme;
}

}  // namespace

Calibrator::Calibrator(Job& job)
    : job_(job),
      also_judges_(has_one_data_set(job.request())),
      given_(open_calibration_data(job)),
      scheme_(scheme_of(job, also_judges_ && given_.size() >= kSamplesToHoldOutOfCalibration)),
      subset_(calibrating_subset(job, scheme_, given_)),
      workspace_(job.model().graph, subset_ ? *subset_ : given_, job.pool(),
                 job.request().listener.progress, job.request().judging) {}

IntegerPlan Calibrator::quantize(const OpenedSamples* judged) {
  Quantized quantized = plumb::quantize(job_.model().graph, scheme_, workspace_);
  std::vector<std::string>& notes = job_.model().notes;
  notes.insert(notes.end(), quantized.notes.begin(), quantized.notes.end());
  if (subset_ && !scheme_.holds_out) {
    notes.push_back(
        fmt::format("only the first {} of {} samples calibrated it, as with {} under these options",
                    subset_->size(), given_.size(), job_.target().traits().title));
  } else if (judged != nullptr && !scheme_.holds_out &&
             (also_judges_ || mostly_among(*judged, given_))) {
    notes.emplace_back(
        "it was judged on the samples that calibrated it, which flatters it; calibrate on others");
  }
  job_.report().quantizer = {workspace_.samples().size(), std::move(quantized.steps)};
  return std::move(quantized.plan);
}

Graph typed_graph(Job& job, const OpenedSamples* judged) {
  if (!job.request().precision.is_quantized()) {
    return with_precision(std::move(job.model().graph), job.request().precision);
  }
  const IntegerPlan plan = Calibrator(job).quantize(judged);
  if (judged != nullptr && plan.scheme.holds_out) {
    job.note(
        "three quarters of these samples calibrated it, which flatters it; calibrate on others");
  }
  return lower(plan);
}

Graph with_precision(Graph graph, const PrecisionRequest& precision) {
  if (!precision.changes_nothing()) {
    return lower(graph, make_plan(graph, precision));
  }
  return precision.arithmetic ? with_arithmetic(std::move(graph), *precision.arithmetic)
                              : std::move(graph);
}

}  // namespace plumb::jobs
