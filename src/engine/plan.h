#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/constant.h"
#include "engine/view.h"
#include "graph/graph.h"

namespace plumb {

class Observer;

/// What a step is handed when it runs.
struct StepArguments {
  std::byte* const* operands;  ///< The first element of each operand's view. Null if absent.
  ThreadPool& pool;
  Observer* observer;
  std::span<double> dispatch_seconds;  ///< To be filled, if the run is profiled.

  float* floats(size_t operand) const { return reinterpret_cast<float*>(operands[operand]); }
};

using StepFunction = std::function<void(const StepArguments&)>;

/// What a step, or a dispatch on a device, does.
struct Work {
  std::string kernel;
  std::vector<NodeId> nodes;  ///< Those that it computes, or makes a copy for.
  int64_t macs = 0;
};

struct Step {
  struct Address {
    BufferId buffer = kNone;
    int64_t bytes = 0;
  };

  StepFunction run;
  std::vector<Address> operands;
  Work work;
  std::vector<BufferId> derived;  ///< The derived constants among its operands.

  // Only for a step that submits work to a device, and waits for it.
  std::vector<Work> dispatches;
  int64_t transferred_bytes = 0;
};

struct Buffer {
  enum class Place {
    Arena,
    Constant,
    Outside,  ///< An input or output of the plan, whose address each run supplies.
    Device,   ///< Only its backend's dispatches reach it.
  };

  Place place = Place::Arena;
  size_t bytes = 0;
  size_t arena_offset = 0;
  Constant constant;
};

/// A value that a plan reads.
struct PlanInput {
  ValueId value = kNone;
  Shape shape;
  Tensor known;             ///< If present, the plan is valid only for these values.
  BufferId buffer = kNone;  ///< Otherwise, the buffer from which it is read.
};

/// A value that a plan leaves for later nodes, or for the caller.
struct PlanOutput {
  ValueId value = kNone;
  Shape shape;
  BufferId buffer = kNone;  ///< kNone if it is a constant.
  Tensor tensor;            ///< The constant, or what the last run wrote.
};

/// The steps that run a segment: a stretch of nodes whose shapes all follow from what is known
/// where it starts. Most graphs are one segment.
struct Plan {
  NodeId start = 0;
  NodeId end = 0;
  bool is_observed = false;
  std::vector<PlanInput> inputs;
  std::vector<PlanOutput> outputs;

  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<size_t> first_steps;  ///< For each node, the index of its first step.
  size_t arena_bytes = 0;
};

}  // namespace plumb
