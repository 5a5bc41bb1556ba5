#include "api/calibrator.h"

#include <algorithm>
#include <unordered_set>

#include "data/open_samples.h"
#include "report/integer_report.h"
#include "support/file_guard.h"

namespace plumb {
namespace {

class SamplesNotHeldOut final : public Samples {
 public:
  explicit SamplesNotHeldOut(std::shared_ptr<const Samples> all) : all_(std::move(all)) {
    for (size_t id = 0; id < all_->size(); ++id) {
      if (!is_held_out(id)) {
        ids_.push_back(id);
      }
    }
  }

  size_t size() const override { return ids_.size(); }
  Sample load(size_t index) const override { return all_->load(ids_.at(index)); }

 private:
  std::shared_ptr<const Samples> all_;
  SampleIds ids_;
};

/// A TIDL config is rehearsed as TIDL runs it, on all its frames.
Scheme with_hold_out(Scheme scheme, const Samples& samples, bool also_judges) {
  scheme.holds_out =
      also_judges && !scheme.config && samples.size() >= kSamplesToHoldOutOfCalibration;
  return scheme;
}

std::vector<std::string> places_of(const Samples& samples) {
  const auto* opened = dynamic_cast<const OpenedSamples*>(&samples);
  std::vector<std::string> files = opened != nullptr ? opened->files() : std::vector<std::string>();
  for (std::string& file : files) {
    const std::string place = place_of(file);
    file = place.empty() ? file : place;
  }
  return files;
}

bool mostly_among(const Samples& some, const Samples& others) {
  const std::vector<std::string> places = places_of(others);
  const std::unordered_set<std::string> known(places.begin(), places.end());
  const std::vector<std::string> files = places_of(some);
  return 2 * std::count_if(files.begin(), files.end(),
                           [&](const std::string& file) { return known.contains(file); }) >
         std::ssize(files);
}

void note_rehearsal(Model& model, const Scheme& scheme) {
  model.notes.emplace_back(
      "this is a rehearsal of TIDL's arithmetic: it is not bit-exact with the device, and has not "
      "been compared with one");
  if (!scheme.config) {
    model.notes.emplace_back(
        "TIDL calibrates a float model in its own way, without plumb's tuning; to rehearse that, "
        "give the import config as the model");
  }
}

}  // namespace

Calibrator::Calibrator(const Graph& model, Scheme scheme, std::shared_ptr<const Samples> samples,
                       bool also_judges, ThreadPool& pool, ProgressCallback progress)
    : scheme_(with_hold_out(std::move(scheme), *samples, also_judges)),
      also_judges_(also_judges),
      given_(std::move(samples)),
      used_(scheme_.holds_out ? std::make_shared<const SamplesNotHeldOut>(given_) : given_),
      workspace_(model, *used_, pool, std::move(progress)) {}

Quantized Calibrator::quantize(Model& model, Json& report, const Samples* judged) {
  Quantized quantized = plumb::quantize(model.graph, scheme_, workspace_);
  if (scheme_.profile == Profile::Tidl) {
    note_rehearsal(model, scheme_);
  }
  for (const std::vector<std::string>& notes : {quantized.notes, given_->notes()}) {
    model.notes.insert(model.notes.end(), notes.begin(), notes.end());
  }
  if (judged != nullptr && !scheme_.holds_out && (also_judges_ || mostly_among(*judged, *given_))) {
    model.notes.emplace_back(
        "it was judged on the samples that calibrated it, which flatters it; calibrate on others");
  }
  report["tuning"] = to_json(quantized.steps);
  report["calibration_samples"] = used_->size();
  return quantized;
}

}  // namespace plumb
