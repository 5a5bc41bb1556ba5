#include "candidates/reruns.h"

#include <algorithm>
#include <map>
#include <set>

#include "graph/data_flow.h"
#include "graph/rewrite.h"
#include "graph/value_numbers.h"
#include "ops/quantized/quantize.h"
#include "tensor/cached_tensor.h"

namespace plumb {
namespace {

/// More cuts would let a trial start nearer to its first change, but each keeps tensors in memory.
constexpr size_t kMostCuts = 16;
constexpr size_t kFewestNodesBetweenCuts = 8;

/// Whether each value may be saved and handed back as an input. What comes of quantized tensors may
/// not, since a cut there could keep the engine from running its neighbours on integers.
std::vector<bool> savable_values(const Graph& graph) {
  std::vector<bool> is_savable = depends_on_data(graph);
  std::vector<bool> has_levels;
  for (const Value& value : graph.values()) {
    has_levels.push_back(is_quantized_type(value.dtype));
  }
  for (const Node& node : graph.nodes()) {
    const bool reads_levels = is_dequantize(*node.op) ||
                              std::any_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) {
                                return id != kNone && has_levels[id];
                              });
    for (const ValueId output : node.outputs) {
      has_levels[output] = has_levels[output] || reads_levels;
      is_savable[output] = is_savable[output] && !has_levels[output];
    }
  }
  return is_savable;
}

/// The savable values that cross the cuts. Each stretch of nodes is cut at the last point with the
/// fewest live values. Only the model's own nodes count, so that adding or removing casts elsewhere
/// does not move a cut.
std::set<ValueId> values_at_cuts(const Graph& graph) {
  const std::vector<bool> is_savable = savable_values(graph);
  const auto is_own = [](const Node& node) { return !node.sources.empty(); };
  const auto own = std::count_if(graph.nodes().begin(), graph.nodes().end(), is_own);
  const size_t stretch = std::max(static_cast<size_t>(own) / kMostCuts, kFewestNodesBetweenCuts);
  std::set<ValueId> chosen;
  std::set<ValueId> live;
  std::set<ValueId> narrowest;
  for (NodeId id = 0, counted = 0; id < graph.nodes().size(); ++id) {
    const Node& node = graph.node(id);
    for (const ValueId output : node.outputs) {
      if (is_savable[output] && (graph.is_output(output) || !graph.consumers(output).empty())) {
        live.insert(output);
      }
    }
    for (const ValueId input : node.inputs) {
      if (input != kNone && graph.consumers(input).back() == id && !graph.is_output(input)) {
        live.erase(input);
      }
    }
    if (!is_own(node)) {
      continue;
    }
    if (narrowest.empty() || live.size() <= narrowest.size()) {
      narrowest = live;
    }
    if (++counted % stretch == 0) {
      chosen.merge(narrowest);
      narrowest.clear();
    }
  }
  return chosen;
}

/// The part of the graph that still has to run when the `known` values are given. Those that it
/// needs are appended to its inputs, and those of `to_save` that it computes to its outputs.
Graph remainder_of(const Graph& graph, const std::set<ValueId>& known,
                   const std::set<ValueId>& to_save) {
  ValueIds inputs = graph.inputs();
  inputs.insert(inputs.end(), known.begin(), known.end());
  Graph rest = extract(graph, inputs, graph.outputs());
  std::erase_if(inputs, [&](ValueId id) {
    return known.contains(id) && rest.consumers(id).empty() && !rest.is_output(id);
  });
  ValueIds outputs = graph.outputs();
  std::copy_if(to_save.begin(), to_save.end(), std::back_inserter(outputs),
               [&](ValueId id) { return rest.producer(id) != kNone; });
  rest.set_inputs(std::move(inputs));
  rest.set_outputs(std::move(outputs));
  return rest;
}

}  // namespace

class Reruns::State {
 public:
  explicit State(Workspace& workspace) : workspace_(workspace) {}

  void set_variant(Graph graph) {
    prepared_.reset();
    graph_ = std::move(graph);
    numbers_ = numbering_.of(graph_);
    at_cuts_ = values_at_cuts(graph_);
    std::set<size_t> current;
    for (const ValueId id : at_cuts_) {
      current.insert(numbers_[id]);
    }
    std::erase_if(saved_, [&](const auto& entry) {
      const bool is_stale = !current.contains(entry.first.second) || !entry.second.get();
      saved_bytes_ -= is_stale ? entry.second.byte_size() : 0;
      return is_stale;
    });
  }

  Tensors run(size_t id, const Sample& sample) {
    const std::map<ValueId, Tensor> saved = saved_for(id);
    prepare_for(saved);
    const Graph& rest = prepared_->engine.graph();
    Tensors inputs = workspace_.feed(graph_, sample);
    for (size_t i = inputs.size(); i < rest.inputs().size(); ++i) {
      inputs.push_back(saved.at(rest.inputs()[i]));
    }
    Tensors outputs = prepared_->context.run(inputs);
    for (size_t i = graph_.outputs().size(); i < outputs.size(); ++i) {
      save({id, numbers_[rest.outputs()[i]]}, outputs[i]);
    }
    outputs.resize(graph_.outputs().size());
    return outputs;
  }

  void drop_variant() {
    prepared_.reset();
    graph_ = Graph();
  }

  size_t nodes_skipped() const {
    return prepared_ ? graph_.nodes().size() - prepared_->engine.graph().nodes().size() : 0;
  }

 private:
  using Key = std::pair<size_t, size_t>;  // a sample, and a value's number

  struct Prepared {
    Prepared(std::set<ValueId> from, Engine built, ThreadPool& pool)
        : known(std::move(from)), engine(std::move(built)), context(engine, pool) {}

    std::set<ValueId> known;
    Engine engine;
    Context context;
  };

  std::map<ValueId, Tensor> saved_for(size_t sample) const {
    std::map<ValueId, Tensor> tensors;
    for (const ValueId id : at_cuts_) {
      const auto found = saved_.find({sample, numbers_[id]});
      if (Tensor tensor = found != saved_.end() ? found->second.get() : Tensor()) {
        tensors.emplace(id, std::move(tensor));
      }
    }
    return tensors;
  }

  void prepare_for(const std::map<ValueId, Tensor>& saved) {
    std::set<ValueId> known;
    for (const auto& entry : saved) {
      known.insert(entry.first);
    }
    if (!prepared_ || prepared_->known != known) {
      prepared_.reset();
      Engine engine = workspace_.build(remainder_of(graph_, known, at_cuts_));
      prepared_ =
          std::make_unique<Prepared>(std::move(known), std::move(engine), workspace_.pool());
    }
  }

  /// No copy is needed: a context never overwrites an output that is still referenced.
  void save(const Key& key, const Tensor& tensor) {
    if (tensor.owner() && saved_bytes_ + tensor.byte_size() <= kMostSavedBytes &&
        saved_.try_emplace(key, tensor, Remaking::Costly).second) {
      saved_bytes_ += tensor.byte_size();
    }
  }

  Workspace& workspace_;
  ValueNumbers numbering_;
  std::map<Key, CachedTensor> saved_;
  size_t saved_bytes_ = 0;

  Graph graph_;
  std::vector<size_t> numbers_;
  std::set<ValueId> at_cuts_;
  std::unique_ptr<Prepared> prepared_;
};

Reruns::Reruns(Workspace& workspace) : state_(std::make_unique<State>(workspace)) {}

Reruns::Reruns(Reruns&& other) noexcept = default;
Reruns& Reruns::operator=(Reruns&& other) noexcept = default;
Reruns::~Reruns() = default;

void Reruns::set_variant(Graph graph) {
  state_->set_variant(std::move(graph));
}

Tensors Reruns::run(size_t id, const Sample& sample) {
  return state_->run(id, sample);
}

void Reruns::drop_variant() {
  state_->drop_variant();
}

size_t Reruns::nodes_skipped() const {
  return state_->nodes_skipped();
}

}  // namespace plumb
