#include "engine/memory_budget.h"

#include <algorithm>

#include "support/error.h"

namespace plumb {
namespace {

int64_t bytes_of(const Tensor& tensor) {
  return tensor ? static_cast<int64_t>(tensor.byte_size()) : 0;
}

int64_t bytes_of(const Trace& trace, const Terms& terms) {
  int64_t bytes = 0;
  for (const Term term : terms) {
    if (term) {
      bytes += element_count(trace.shape(term)) * static_cast<int64_t>(size_of(trace.dtype(term)));
    }
  }
  return bytes;
}

/// The first node to use the largest of a plan's buffers.
std::string blame(const Graph& graph, const Plan& plan) {
  size_t largest = 0;
  std::string text;
  for (const Step& step : plan.steps) {
    for (const Step::Address& operand : step.operands) {
      if (!step.work.nodes.empty() && operand.buffer != kNone &&
          plan.buffers[operand.buffer].bytes > largest) {
        largest = plan.buffers[operand.buffer].bytes;
        text = fmt::format("{} has a tensor of {}, and ",
                           describe(graph.node(step.work.nodes.front())),
                           readable_size(static_cast<int64_t>(largest)));
      }
    }
  }
  return text;
}

}  // namespace

MemoryBudget::MemoryBudget(const Graph& graph, const Tensors& live) : graph_(graph) {
  for (const Value& value : graph.values()) {
    held_bytes_ += bytes_of(value.constant);
  }
  graph.limits().require_memory(held_bytes_, "the model's weights");
  for (const Tensor& tensor : live) {
    held_bytes_ += bytes_of(tensor);
  }
}

void MemoryBudget::admit_new_steps(const Trace& trace) {
  for (; admitted_steps_ < trace.steps().size(); ++admitted_steps_) {
    for (const Term result : trace.steps()[admitted_steps_].outputs) {
      require_within(graph_.limits(), carrier_of(trace.dtype(result)), trace.shape(result));
    }
  }
}

void MemoryBudget::admit_folding(const Trace& trace, const Trace::Step& step) {
  // Most such steps are views of weights, which cost nothing, so only growth is counted.
  held_bytes_ += std::max<int64_t>(bytes_of(trace, step.outputs) - bytes_of(trace, step.inputs), 0);
  graph_.limits().require_memory(held_bytes_, "the constants that are computed up to here");
}

void MemoryBudget::admit(const Trace& trace, const Plan& plan) const {
  int64_t bytes = held_bytes_ + trace.evaluated_bytes() + static_cast<int64_t>(plan.arena_bytes);
  for (const PlanOutput& output : plan.outputs) {
    bytes += output.buffer == kNone ? 0 : static_cast<int64_t>(plan.buffers[output.buffer].bytes);
  }
  if (bytes > graph_.limits().memory_bytes) {
    graph_.limits().require_memory(bytes, blame(graph_, plan) + "the whole run");
  }
}

}  // namespace plumb
