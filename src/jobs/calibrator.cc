#include "jobs/calibrator.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "candidates/fingerprint.h"
#include "data/sample_subset.h"
#include "graph/decoder_bindings.h"
#include "jobs/writing.h"
#include "ops/array/noise.h"
#include "passes/tie_embeddings.h"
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

void require_own_calibration(const Scheme& scheme, std::string_view option) {
  if (scheme.is_prescribed) {
    fail(ErrorKind::Usage,
         "<<{}>> is for plumb's own calibration, and here the device's settings prescribe another; "
         "leave it out",
         option);
  }
}

std::optional<SavedCalibration> load_if_asked(Job& job) {
  const std::string& path = job.request().load_calibration;
  if (path.empty()) {
    return std::nullopt;
  }
  const Scheme scheme = scheme_of(job, /*may_hold_out=*/false);
  require_own_calibration(scheme, "load-calibration");
  return load_calibration(path, job.model().graph, scheme, job.target().traits().title);
}

IntegerPlan report_on(Job& job, Quantized quantized, size_t sample_count) {
  std::vector<std::string>& notes = job.model().notes;
  notes.insert(notes.end(), quantized.notes.begin(), quantized.notes.end());
  const IntegerPlan& plan = quantized.plan;
  QuantizerSummary summary{sample_count, std::move(quantized.steps), plan.weights.size()};
  if (plan.scheme.is_weights_only) {
    std::vector<std::string>& names = summary.wide_layers.emplace();
    for (size_t i = 0; i < plan.weights.size(); ++i) {
      if (!is_4_bit(plan.weights[i].format.type)) {
        names.push_back(plan.graph().node(plan.layout().layers[i].node).name);
      }
    }
  }
  job.report().quantizer = std::move(summary);
  return std::move(quantized.plan);
}

}  // namespace

Calibrator::Calibrator(Job& job)
    : job_(job),
      given_(open_calibration_data(job)),
      loaded_(load_if_asked(job)),
      also_judges_(loaded_ ? loaded_->data.fingerprint == fingerprint_of(given_)
                           : has_one_data_set(job.request())),
      scheme_(scheme_of(
          job, also_judges_ && (loaded_ ? loaded_->data.holds_out
                                        : given_.size() >= kSamplesToHoldOutOfCalibration))),
      subset_(calibrating_subset(job, scheme_, given_)),
      workspace_(job.model().graph, subset_ ? *subset_ : given_, job.pool(),
                 job.request().listener.progress, job.request().judging) {}

IntegerPlan Calibrator::quantize(const OpenedSamples* judged) {
  const SavedCalibration calibration = loaded_ ? *loaded_ : calibrate();
  IntegerPlan plan = report_on(job_, calibration.quantized, calibration.data.sample_count);
  plan.scheme.holds_out = scheme_.holds_out;
  std::vector<std::string>& notes = job_.model().notes;
  if (subset_ && !scheme_.holds_out) {
    notes.push_back(
        fmt::format("only the first {} of {} samples calibrated it, as with {} under these options",
                    subset_->size(), given_.size(), job_.target().traits().title));
  } else if (judged != nullptr && !scheme_.holds_out &&
             (also_judges_ || (!loaded_ && mostly_among(*judged, given_)))) {
    notes.emplace_back(
        "it was judged on the samples that calibrated it, which flatters it; calibrate on others");
  }
  return plan;
}

SavedCalibration Calibrator::calibrate() {
  const std::string& path = job_.request().save_calibration;
  if (!path.empty()) {
    require_own_calibration(scheme_, "save-calibration");
    require_room_for(path);
  }
  SavedCalibration calibration{plumb::quantize(job_.model().graph, scheme_, workspace_)};
  calibration.data.sample_count = workspace_.samples().size();
  if (!path.empty()) {
    calibration.data.fingerprint = fingerprint_of(given_);
    calibration.data.holds_out = scheme_.holds_out;
    save_calibration(path, calibration, job_.model().graph, job_.target().traits().title);
  }
  return calibration;
}

IntegerPlan load_plan(Job& job) {
  const SavedCalibration calibration = load_if_asked(job).value();
  return report_on(job, calibration.quantized, calibration.data.sample_count);
}

Graph typed_graph(Job& job, const OpenedSamples* judged) {
  if (!job.request().precision.is_quantized()) {
    return with_precision(std::move(job.model().graph), job.request().precision);
  }
  if (judged == nullptr && !job.request().load_calibration.empty()) {
    return lower(load_plan(job));
  }
  const IntegerPlan plan = Calibrator(job).quantize(judged);
  if (judged != nullptr && plan.scheme.holds_out) {
    job.note(
        "three quarters of these samples calibrated it, which flatters it; calibrate on others");
  }
  return lower(plan);
}

Engine engine_to_run(Job& job) {
  if (job.request().generate) {
    require_decoder(job.model().graph);
  }
  Graph typed = typed_graph(job);
  job.model().graph = Graph();  // so that weights which are no longer needed are freed
  return Engine(with_fresh_noise(tie_embeddings(std::move(typed))), {.backend = job.backend()});
}

Graph with_precision(Graph graph, const PrecisionRequest& precision) {
  if (!precision.changes_nothing()) {
    return lower(graph, make_plan(graph, precision));
  }
  return precision.arithmetic ? with_arithmetic(std::move(graph), *precision.arithmetic)
                              : std::move(graph);
}

}  // namespace plumb::jobs
