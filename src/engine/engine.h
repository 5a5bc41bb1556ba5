#pragma once

// Runs a typed graph. planner.h says how a graph becomes steps. On the CPU, the engine promises
// this, and vulkan/backend.h says where a GPU differs:
//
// - Narrow floats are faithful. They are carried in float32, and each narrow node's result is
//   rounded, even inside a fused step. Sums are float32, unless the node asks for a float16
//   accumulator, which is rounded after every term.
// - The number of threads, fusion and an observer never change a result. Only Winograd's method and
//   the instruction set may change the last places of a sum.
// - NaN and infinity pass through Relu, Clip, Max and the pools. Subnormals are not flushed, and
//   padding times an infinite weight is NaN.
// - Elementary functions are within 3 units in the last place, and Pow within 6.
// - A repeated run of fixed shapes allocates nothing, unless it has an observer, control flow, a
//   shape that depends on data or a plain operator that allocates, or memory is short.

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "engine/backend.h"
#include "engine/observer.h"
#include "graph/graph.h"

namespace plumb {

class ThreadPool;

/// Constants in the forms that kernels want, each made once. Engines that are given the same cache
/// share the work for the tensors that their graphs share. Safe to use from many threads.
class WeightCache;
std::shared_ptr<WeightCache> make_weight_cache();

/// Which optimizations to use. Precision is not among them: it is written in the graph.
struct EngineOptions {
  bool fuse = true;     ///< Merge pointwise nodes into the step before them.
  bool kernels = true;  ///< Use the tuned kernels, and not each operator's plain evaluation.
  std::shared_ptr<WeightCache> weights;  ///< By default, one of its own.

  /// Run what stands between DequantizeLinear and QuantizeLinear nodes on integers. Otherwise every
  /// node runs as it is written, in floats.
  bool integers = true;

  /// With `fuse`, let a run that is not observed use Winograd's method, which changes the last
  /// places of a 3x3 convolution. An engine turns this off unless `allows_winograd`.
  bool winograd = true;

  /// Let an observed run use it too, for an observer that only gathers statistics.
  bool observed_winograd = false;

  /// Keep a second copy of each float32 matrix of weights, in the order in which products of many
  /// rows read it quickest. An engine turns this off if its model is large.
  bool packs_weights = true;

  std::shared_ptr<const Backend> backend = cpu_backend();

  /// By name, nodes that run on the CPU whatever the backend, with those that are fused with them.
  std::set<std::string> cpu_nodes;
};

/// A typed graph, ready to run. It is immutable, so threads may share it.
class Engine {
 public:
  /// Fails if the graph holds an operator that plumb cannot run.
  explicit Engine(Graph graph, EngineOptions options = {});

  const Graph& graph() const { return *graph_; }
  const EngineOptions& options() const { return options_; }

 private:
  GraphPtr graph_;
  EngineOptions options_;
};

/// The cost of one step of a run.
struct StepProfile {
  std::vector<std::string> nodes;  ///< The user's nodes that it computes.
  std::string kernel;              ///< Such as "conv", "depthwise", "copy" or "plain Gather".
  int64_t macs = 0;
  double seconds = 0;
  bool is_on_device = false;  ///< A shader ran it.

  /// Only for the kernel "transfer", which is what submitting the shaders before it costs beyond
  /// their own time. Its nodes are those that made the CPU wait, or else the last of the plan.
  int64_t submissions = 0;
  int64_t transferred_bytes = 0;
};

/// What one caller needs to run an engine: plans for the shapes it has met, and their memory.
class Context {
 public:
  /// The engine and the pool must outlive the context.
  Context(const Engine& engine, ThreadPool& pool);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  /// Inputs and outputs are in the graph's order and types. The outputs' elements are valid until
  /// the next run. Fails, naming the input, if one has another type or does not fit its
  /// declared shape.
  const Tensors& run(const Tensors& inputs, Observer* observer = nullptr);

  /// The same, but writes each output for which `output_buffers` has a tensor at that tensor's
  /// start. A buffer must have its output's type, and overlap no input or other buffer. Fails,
  /// naming the output, if a buffer has too few elements.
  const Tensors& run_into(const Tensors& inputs, const Tensors& output_buffers);

  /// Times each step of one run, after another that makes the plans.
  std::vector<StepProfile> profile(const Tensors& inputs);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace plumb
