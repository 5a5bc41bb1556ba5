#include "diagnose/layer_table.h"

#include <unordered_map>
#include <utility>

#include "measure/discrepancy.h"

namespace plumb {
namespace {

/// The same sample runs three times. The narrow run is recorded. The float32 run is compared with
/// it, which gives the accumulated error. Then float32 runs again, and each result, once compared,
/// is replaced by the narrow one, so that the next layer's error is its own.
enum class Pass { Record, Compare, Replay };

class LayerMeter final : public Observer {
 public:
  explicit LayerMeter(const Subject& subject) {
    for (const Layer& layer : subject.layers()) {
      tracks_[layer.node->name];
    }
  }

  void begin(Pass pass) {
    pass_ = pass;
    for (auto& entry : tracks_) {
      entry.second.next = 0;
    }
  }

  void after_node(const Graph& graph, const Node& node, std::span<Observed> results) override {
    const auto found = tracks_.find(node.name);
    bool is_first = true;
    for (size_t i = 0; found != tracks_.end() && i < results.size(); ++i) {
      if (!is_lowerable(graph.value(node.outputs[i]).dtype)) {
        continue;
      }
      if (pass_ == Pass::Record) {
        record(found->second, results[i]);
      } else {
        compare(found->second, results[i], std::exchange(is_first, false));
      }
    }
    if (found != tracks_.end() && pass_ == Pass::Record) {
      found->second.count = found->second.next;
    }
  }

  void forget_sample() {
    for (auto& entry : tracks_) {
      entry.second.count = 0;
    }
  }

  /// Nothing for a layer that gave no floats.
  std::optional<LayerRow> row_of(const Layer& layer) const {
    const Track& track = tracks_.at(layer.node->name);
    if (!track.shape) {
      return std::nullopt;
    }
    const auto ratio = [&](const Discrepancy& error) {
      const bool is_known = error.has_substance() || error.sqnr_db() == kBrokenDb;
      return is_known ? std::optional(error.sqnr_db()) : std::nullopt;
    };
    return LayerRow{
        layer.node->name, layer.node->sources, layer.node->op->type(),   layer.type,
        *track.shape,     track.range,         ratio(track.accumulated), ratio(track.local)};
  }

 private:
  struct Track {
    std::vector<Observed> recorded;  // a layer in a loop has many results; the memory is reused
    size_t count = 0;
    size_t next = 0;
    std::optional<Shape> shape;
    Range range;
    Discrepancy accumulated;
    Discrepancy local;
  };

  static void record(Track& track, const Observed& result) {
    if (track.next == track.recorded.size()) {
      track.recorded.emplace_back();
    }
    Observed& copy = track.recorded[track.next++];
    if (!copy.stored || copy.stored.shape() != result.stored.shape()) {
      copy.stored = Tensor::uninitialized(DType::Float32, result.stored.shape());
    }
    std::copy_n(result.stored.data(), result.stored.byte_size(), copy.stored.mutable_data());
    copy.order = result.order;
  }

  void compare(Track& track, Observed& result, bool is_reported) const {
    const std::span<float> wide = result.stored.mutable_values<float>();
    if (is_reported && pass_ == Pass::Compare) {
      track.shape = result.shape();
      track.range.add(wide);
    }
    // Control flow and selections can take the two runs different ways.
    const size_t position = track.next++;
    if (position >= track.count || track.recorded[position].shape() != result.shape()) {
      return;
    }
    const Observed& recorded = track.recorded[position];
    const Tensor narrow =
        recorded.order == result.order ? recorded.stored : recorded.reordered(result.order);
    if (is_reported) {
      (pass_ == Pass::Compare ? track.accumulated : track.local).add(wide, narrow.values<float>());
    }
    if (pass_ == Pass::Replay) {
      std::copy_n(narrow.values<float>().begin(), wide.size(), wide.begin());
    }
  }

  Pass pass_ = Pass::Record;
  std::unordered_map<std::string, Track> tracks_;
};

}  // namespace

std::vector<LayerRow> measure_layers(const Subject& subject, Laboratory& laboratory) {
  return measure_layers(subject, laboratory.build(subject.lowered()),
                        laboratory.build(subject.widened()), laboratory);
}

std::vector<LayerRow> measure_layers(const Subject& subject, const Engine& narrow,
                                     const Engine& wide, Laboratory& laboratory) {
  Context narrow_context(narrow, laboratory.pool());
  Context wide_context(wide, laboratory.pool());
  LayerMeter meter(subject);
  for (const size_t id : laboratory.all_samples()) {
    laboratory.report("Measuring layers", id, laboratory.samples().size());
    const Sample sample = laboratory.samples().load(id);
    meter.forget_sample();
    meter.begin(Pass::Record);
    narrow_context.run(sample.inputs, &meter);
    for (const Pass pass : {Pass::Compare, Pass::Replay}) {
      meter.begin(pass);
      wide_context.run(laboratory.feed(wide.graph(), sample), &meter);
    }
  }
  std::vector<LayerRow> rows;
  for (const Layer& layer : subject.layers()) {
    if (std::optional<LayerRow> row = meter.row_of(layer)) {
      rows.push_back(std::move(*row));
    }
  }
  return rows;
}

}  // namespace plumb
