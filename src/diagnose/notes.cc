#include "diagnose/notes.h"

#include <fmt/core.h>

#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kEnoughSamples = 8;

void note_unchecked_metrics(const Measurement& measurement, std::vector<std::string>& notes) {
  const auto partly = static_cast<int64_t>(measurement.count_where(&Metric::has_unchecked));
  if (partly > 0) {
    notes.push_back(fmt::format("{} has NaN in float32 too, in {}; those places are unchecked",
                                measurement.label(), counted(partly, "sample")));
  }
  const auto skipped = static_cast<int64_t>(measurement.count_all() - measurement.count_judged());
  if (skipped == 0 || !measurement.part.empty() || measurement.mean_agreement()) {
    return;
  }
  notes.push_back(fmt::format("{} is unchecked in {}: {}", measurement.label(),
                              counted(skipped, "sample"),
                              measurement.probe.kind == ProbeKind::Selected
                                  ? "the selection differs there, so its elements cannot be paired"
                                  : "the model has no such tensor"));
}

}  // namespace

void note_near_overflow(const MixedModel& model, const std::vector<Headroom>& tight,
                        std::vector<std::string>& notes) {
  if (tight.empty()) {
    return;
  }
  LayerSet others;
  for (const Headroom& room : std::span(tight).subspan(1)) {
    others.insert(room.site.layer);
  }
  std::string note =
      fmt::format("near overflow: {}, so other data may break it", describe(model, tight.front()));
  if (!others.empty()) {
    note += fmt::format("; also within a factor of {}: {}", kNearOverflowFactor,
                        listed(model.names_of(others), 3));
  }
  notes.push_back(std::move(note));
}

void note_scarce_data(const Samples& samples, std::vector<std::string>& notes) {
  const size_t given = samples.size() - samples.added();
  if (!samples.is_random() && given < kEnoughSamples) {
    notes.push_back(fmt::format(
        "only {} tried, and overflow depends on the data; give at least {}, with the loudest, "
        "brightest, longest and emptiest among them",
        given == 1 ? "1 sample was" : fmt::format("{} samples were", given), kEnoughSamples));
  }
}

void note_typing(const MixedModel& model, bool has_reference, bool is_on_device,
                 std::vector<std::string>& notes) {
  const DType typed = coarsest_type(model.graph());
  if (!has_reference && model.format() == DType::Float32 && typed == DType::Float32) {
    notes.emplace_back(fmt::format(
        "the model is float32, so this compared {}; add <<precision fp16>> to see whether it "
        "survives that",
        is_on_device ? "the device with the CPU" : "plumb's fast kernels with its unfused ones"));
  }
  if (typed == DType::Float32) {
    return;
  }
  if (!has_reference) {
    notes.push_back(fmt::format(
        "the model is already {}, so the reference is the same graph in float32, and the rounding "
        "of its weights is unchecked; give the original with <<reference>>",
        name_of(typed)));
  }
  LayerSet narrowed;
  for (const size_t id : model.narrow_layers()) {
    const Layer& layer = model.layer(id);
    if (computing_type(*layer.graph, *layer.node) == DType::Float32 &&
        !layer.node->op->is("Cast")) {
      narrowed.insert(id);
    }
  }
  if (!narrowed.empty() && model.plan().base) {
    notes.push_back(
        fmt::format("the model keeps {} in float32, and <<precision>> overrode that; leave the "
                    "flag out to take the model as it is typed",
                    listed(model.names_of(narrowed), 3)));
  }
}

void note_unchecked_outputs(const Verdict& verdict, std::vector<std::string>& notes) {
  for (const Measurement& measurement : verdict.measurements) {
    note_unchecked_metrics(measurement, notes);
  }
}

}  // namespace plumb
