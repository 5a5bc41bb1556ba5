#include "compare/layers.h"

#include <array>
#include <unordered_map>
#include <utility>

#include "compare/replay.h"
#include "engine/stepper.h"
#include "measure/discrepancy.h"
#include "measure/figures.h"
#include "measure/in_parallel.h"

namespace plumb {
namespace {

enum Pass : size_t { kCompare, kReplay };

struct Track {
  std::vector<Observed> narrow;  // those that await comparison; a layer in a loop has many
  std::array<size_t, 2> next{};  // among them, by pass
  LayerStatistics statistics;
};

using Tracks = std::unordered_map<std::string, Track>;

/// One of the two float32 runs.
class WideRun final : public Observer {
 public:
  WideRun(Pass pass, const Engine& engine, ThreadPool& pool, Tracks& tracks)
      : stepper(engine, pool, *this), pass_(pass), pool_(pool), tracks_(tracks) {}

  void after_node(const Graph& graph, const Node& node, std::span<Observed> results) override {
    const auto found = tracks_.find(node.name);
    bool is_first = true;
    for (size_t i = 0; found != tracks_.end() && i < results.size(); ++i) {
      if (is_lowerable(graph.value(node.outputs[i]).dtype)) {
        measure(found->second, results[i], std::exchange(is_first, false));
      }
    }
  }

  Stepper stepper;

 private:
  /// The narrow run's matching result. Absent if control flow or a selection made the runs diverge.
  Tensor narrow_twin(Track& track, const Observed& result) const {
    const size_t position = track.next[pass_]++;
    if (position >= track.narrow.size() || track.narrow[position].shape() != result.shape()) {
      return {};
    }
    const Observed& twin = track.narrow[position];
    return twin.order == result.order ? twin.stored : twin.reordered(result.order);
  }

  void measure(Track& track, Observed& result, bool is_reported) const {
    const std::span<float> wide = result.stored.mutable_values<float>();
    const Tensor narrow = narrow_twin(track, result);
    if (pass_ == kReplay && narrow) {
      const ErrorSums error = compare_and_replace(wide, narrow.values<float>(), pool_);
      track.statistics.local.add(is_reported ? error : ErrorSums());
    } else if (pass_ == kCompare && is_reported) {
      const Comparison found = narrow ? summarize_and_compare(wide, narrow.values<float>(), pool_)
                                      : Comparison{.expected = summarize(wide, pool_)};
      track.statistics.shape = result.shape();
      track.statistics.range.add(found.expected, std::ssize(wide));
      track.statistics.accumulated.add(found.error);
    }
  }

  Pass pass_;
  ThreadPool& pool_;
  Tracks& tracks_;
};

/// For each node of `narrow`, how many nodes of `wide` can run once it has: all before the first
/// whose narrow counterpart has yet to run. A node that only `wide` has runs with the next shared
/// one.
std::vector<NodeId> paces(const Graph& narrow, const Graph& wide) {
  std::unordered_map<std::string_view, NodeId> places;
  for (NodeId id = 0; id < narrow.nodes().size(); ++id) {
    places[narrow.node(id).name] = id;
  }
  std::vector<NodeId> ends(narrow.nodes().size());
  NodeId latest = 0;
  for (NodeId id = 0; id < wide.nodes().size(); ++id) {
    if (const auto found = places.find(wide.node(id).name); found != places.end()) {
      latest = std::max(latest, found->second);
      ends[latest] = id + 1;
    }
  }
  if (!ends.empty()) {
    ends.back() = wide.nodes().size();
  }
  return ends;
}

std::optional<double> ratio_of(const Discrepancy& error) {
  const bool is_known = error.has_substance() || error.sqnr_db() == kBrokenDb;
  return is_known ? std::optional(error.sqnr_db()) : std::nullopt;
}

}  // namespace

void LayerStatistics::merge(const LayerStatistics& later) {
  if (later.shape) {
    shape = later.shape;
  }
  range.merge(later.range);
  accumulated.merge(later.accumulated);
  local.merge(later.local);
}

void LayerStatistics::add_row(const Node& node, DType type, std::vector<LayerRow>& rows) const {
  if (shape) {
    rows.push_back({node.name, node.sources, node.op->type(), type, *shape, range,
                    ratio_of(accumulated), ratio_of(local)});
  }
}

class LayerMeter::State {
 public:
  State(const MixedModel& model, Engine wide, Workspace& workspace)
      : model_(model),
        workspace_(workspace),
        wide_(std::move(wide)),
        runs_{WideRun(kCompare, wide_, workspace.pool(), tracks_),
              WideRun(kReplay, wide_, workspace.pool(), tracks_)} {
    for (const Layer& layer : model.layers()) {
      tracks_[layer.node->name];
    }
    for (NodeId id = 0; id < wide_.graph().nodes().size(); ++id) {
      add_members(wide_.graph().node(id), members_.emplace_back());
    }
  }

  void start(const Graph& narrow, const Tensors& inputs) {
    narrow_ = &narrow;
    paces_ = paces(narrow, wide_.graph());
    reached_ = 0;
    for (auto& entry : tracks_) {
      forget_results(entry.second);
    }
    const Tensors wide_inputs = workspace_.feed(wide_.graph(), {.inputs = inputs});
    for (WideRun& run : runs_) {
      run.stepper.start(wide_inputs);
    }
  }

  void take(const Graph& graph, const Node& node, std::span<Observed> results) {
    const auto found = tracks_.find(node.name);
    std::vector<Observed> untracked;
    std::vector<Observed>& waiting = found == tracks_.end() ? untracked : found->second.narrow;
    const size_t first = waiting.size();
    for (size_t i = 0; found != tracks_.end() && i < results.size(); ++i) {
      if (is_lowerable(graph.value(node.outputs[i]).dtype)) {
        waiting.push_back(results[i]);
      }
    }
    if (&graph == narrow_) {
      catch_up(paces_[static_cast<size_t>(&node - graph.nodes().data())]);
    }
    // Copy results that still await comparison, such as a subgraph's: their buffers will be reused.
    for (size_t i = first; i < waiting.size(); ++i) {
      waiting[i].stored = waiting[i].stored.clone();
    }
  }

  Tensors wide_outputs() { return runs_[kCompare].stepper.finish(); }

  std::unique_ptr<LayerMeter> new_meter(SampleObserver* also) const {
    return std::make_unique<LayerMeter>(model_, wide_, workspace_, also);
  }

  void take_statistics(State& later) {
    for (auto& [name, track] : later.tracks_) {
      tracks_.at(name).statistics.merge(std::exchange(track.statistics, {}));
    }
  }

  std::vector<LayerRow> rows() const {
    std::vector<LayerRow> rows;
    for (const Layer& layer : model_.layers()) {
      tracks_.at(layer.node->name).statistics.add_row(*layer.node, layer.type, rows);
    }
    return rows;
  }

 private:
  static void forget_results(Track& track) {
    track.narrow.clear();
    track.next = {};
  }

  void add_members(const Node& node, std::vector<Track*>& members) {
    if (const auto found = tracks_.find(node.name); found != tracks_.end()) {
      members.push_back(&found->second);
    }
    for (const GraphPtr& body : bodies_of(node)) {
      for (const Node& inner : body->nodes()) {
        add_members(inner, members);
      }
    }
  }

  void catch_up(NodeId end) {
    for (WideRun& run : runs_) {
      run.stepper.run_until(end);
    }
    for (; reached_ < end; ++reached_) {
      for (Track* track : members_[reached_]) {
        forget_results(*track);
      }
    }
  }

  const MixedModel& model_;
  Workspace& workspace_;
  Engine wide_;
  Tracks tracks_;
  std::vector<std::vector<Track*>> members_;  // by wide node: its track and those of its bodies
  std::array<WideRun, 2> runs_;

  const Graph* narrow_ = nullptr;
  std::vector<NodeId> paces_;
  NodeId reached_ = 0;  // by both wide runs
};

LayerMeter::LayerMeter(const MixedModel& model, Engine wide, Workspace& workspace,
                       SampleObserver* also)
    : state_(std::make_unique<State>(model, std::move(wide), workspace)), also_(also) {}

LayerMeter::~LayerMeter() = default;

void LayerMeter::before_run(const Graph& graph, const Tensors& inputs, ThreadPool& pool) {
  if (also_ != nullptr) {
    also_->before_run(graph, inputs, pool);
  }
  state_->start(graph, inputs);
}

void LayerMeter::after_node(const Graph& graph, const Node& node, std::span<Observed> results) {
  if (also_ != nullptr) {
    also_->after_node(graph, node, results);
  }
  state_->take(graph, node, results);
}

std::unique_ptr<SampleObserver> LayerMeter::fork() {
  std::unique_ptr<SampleObserver> also = also_ != nullptr ? also_->fork() : nullptr;
  std::unique_ptr<LayerMeter> fork = state_->new_meter(also.get());
  fork->parent_ = this;
  fork->own_also_ = std::move(also);
  return fork;
}

void LayerMeter::hand_in() {
  if (also_ != nullptr) {
    also_->hand_in();
  }
  parent_->state_->take_statistics(*state_);
}

Tensors LayerMeter::reference_outputs() {
  return state_->wide_outputs();
}

std::vector<LayerRow> LayerMeter::rows() const {
  return state_->rows();
}

std::vector<LayerRow> measure_layers(const MixedModel& model, const Engine& narrow,
                                     const Engine& wide, Workspace& workspace) {
  LayerMeter meter(model, wide, workspace);
  workspace.observe(narrow, workspace.all_samples(), "Measuring layers", meter);
  return meter.rows();
}

RecordedLayerMeter::RecordedLayerMeter(const Graph& graph, std::vector<LayerResult> layers)
    : graph_(graph), layers_(std::move(layers)), statistics_(layers_.size()) {}

void RecordedLayerMeter::add(const std::function<Tensor(ValueId)>& reference,
                             const Recording& recording, const LocalErrors& local) {
  for (size_t i = 0; i < layers_.size(); ++i) {
    const ValueId id = layers_[i].tensor;
    const std::string& name = graph_.value(id).name;
    const Tensor expected = reference(id);
    LayerStatistics& statistics = statistics_[i];
    statistics.shape = expected.shape();
    statistics.range.merge(range_of(expected));
    if (const auto recorded = recording.find(name); recorded != recording.end()) {
      statistics.accumulated.add(compare_locally(graph_, id, expected, recorded->second).sums);
    }
    if (const auto error = local.find(name); error != local.end()) {
      statistics.local.add(error->second);
    }
  }
}

std::vector<LayerRow> RecordedLayerMeter::rows() const {
  std::vector<LayerRow> rows;
  for (size_t i = 0; i < layers_.size(); ++i) {
    statistics_[i].add_row(graph_.node(layers_[i].node), layers_[i].type, rows);
  }
  return rows;
}

}  // namespace plumb
