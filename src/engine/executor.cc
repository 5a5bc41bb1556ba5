#include "engine/executor.h"

#include <algorithm>

#include "engine/arena.h"
#include "engine/profiler.h"
#include "ops/evaluate.h"
#include "support/error.h"
#include "support/memory.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Copying an absent tensor over one keeps the memory of its shape, so that the next run need not
/// allocate it again.
void clear(Tensor& tensor) {
  static const Tensor absent;
  tensor = absent;
}

/// All operands have one type of address, though no step writes to a constant.
std::byte* writable(const void* constant) {
  return static_cast<std::byte*>(const_cast<void*>(constant));
}

void observe(Observer& observer, const Graph& graph, const Node& node, Tensors& results) {
  std::vector<Observed> seen;
  for (const Tensor& result : results) {
    const AxisOrder order = row_major(result.rank());
    seen.push_back(
        {result.converted(carrier_of(result.dtype())).clone(), {order.begin(), order.end()}});
  }
  observer.after_node(graph, node, seen);
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = seen[i].stored.converted(results[i].dtype());
  }
}

}  // namespace

Executor::Executor(const Graph& graph, const Session& session)
    : graph_(graph),
      session_(session),
      plans_(graph.nodes().size()),
      values_{Tensors(graph.values().size()), std::vector<bool>(graph.values().size())},
      outputs_(graph.outputs().size()) {}

void Executor::start(const Tensors& inputs, Inputs output_buffers) {
  output_buffers_ = output_buffers;
  next_node_ = 0;
  running_ = nullptr;
  for (size_t i = 0; i < graph_.inputs().size(); ++i) {
    values_.tensors[graph_.inputs()[i]] = inputs.at(i);
  }
  std::for_each(outputs_.begin(), outputs_.end(), clear);
}

void Executor::run_until(NodeId end) {
  while (next_node_ < end) {
    if (dynamic_cast<const DynamicOp*>(graph_.node(next_node_).op.get()) != nullptr) {
      run_dynamic(next_node_++);
    } else {
      run_segment(end);
    }
  }
}

const Tensors& Executor::finish() {
  run_until(graph_.nodes().size());
  for (size_t i = 0; i < outputs_.size(); ++i) {
    outputs_[i] = value(graph_.outputs()[i]);
  }
  fill_output_buffers();
  for (const std::vector<ValueId>* ids : {&graph_.inputs(), &graph_.outputs()}) {
    for (const ValueId id : *ids) {
      clear(values_.tensors[id]);
    }
  }
  return outputs_;
}

const Tensor& Executor::value(ValueId id) const {
  return id != kNone && values_.tensors[id] ? values_.tensors[id] : graph_.constant(id);
}

/// Drops a value unless node `next`, a later one or the caller reads it.
void Executor::release(ValueId id, NodeId next) {
  if (id != kNone && !graph_.is_output(id) &&
      (graph_.consumers(id).empty() || graph_.consumers(id).back() < next)) {
    clear(values_.tensors[id]);
  }
}

void Executor::run_dynamic(NodeId id) {
  const Node& node = graph_.node(id);
  Tensors inputs;
  for (const ValueId input : node.inputs) {
    inputs.push_back(value(input));
  }
  Tensors results;
  try {
    results = evaluate(node.op, inputs, session_.bodies);
  } catch (const Error& error) {
    throw error.within(describe(node));
  }
  if (session_.profiler != nullptr) {
    const int64_t macs = static_cast<const DynamicOp&>(*node.op).macs(inputs);
    session_.profiler->record(graph_, {.work = {"plain " + node.op->type(), {id}, macs}}, {});
  }
  if (session_.observer != nullptr) {
    observe(*session_.observer, graph_, node, results);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    values_.tensors[node.outputs[i]] = std::move(results[i]);
    release(node.outputs[i], id + 1);
  }
  for (const ValueId input : node.inputs) {
    release(input, id + 1);
  }
}

/// Where an output of this shape lies in the caller's buffer. Absent if it has none.
Tensor Executor::place(size_t output, const Shape& shape) const {
  const Tensor& buffer = output_buffers_[output];
  if (!buffer) {
    return {};
  }
  if (element_count(shape) > buffer.size()) {
    fail(ErrorKind::Usage, "output '{}' has shape {}, which takes {}, but its buffer holds {}",
         graph_.value(graph_.outputs()[output]).name, to_string(shape),
         counted(element_count(shape), "element"), with_commas(buffer.size()));
  }
  return Tensor::borrow(buffer.dtype(), shape, buffer.data());
}

Tensor Executor::place_for(const PlanOutput& output) const {
  for (size_t i = 0; i < output_buffers_.size(); ++i) {
    if (output_buffers_[i] && graph_.outputs()[i] == output.value) {
      return place(i, output.shape);
    }
  }
  return {};
}

/// Copies the outputs that no step wrote: constants, inputs and the results of DynamicOps.
void Executor::fill_output_buffers() {
  for (size_t i = 0; i < output_buffers_.size(); ++i) {
    if (Tensor placed = place(i, outputs_[i].shape())) {
      if (placed.data() != outputs_[i].data()) {
        std::copy_n(outputs_[i].data(), placed.byte_size(), placed.mutable_data());
      }
      outputs_[i] = std::move(placed);
    }
  }
}

bool Executor::fits(const Plan& plan) const {
  const auto matches = [&](const PlanInput& input) {
    const Tensor& tensor = values_.tensors[input.value];
    return tensor && tensor.shape() == input.shape &&
           (!input.known ||
            std::equal(tensor.data(), tensor.data() + tensor.byte_size(), input.known.data()));
  };
  return plan.is_observed == (session_.observer != nullptr) &&
         std::all_of(plan.inputs.begin(), plan.inputs.end(), matches);
}

std::shared_ptr<Plan> Executor::plan_from(NodeId start) {
  std::shared_ptr<Plan> plan = plans_[start].find([this](const Plan& kept) { return fits(kept); });
  if (!plan) {
    plan = std::make_shared<Plan>(plan_segment(graph_, start, values_, session_.observer != nullptr,
                                               session_.options, session_.stream, session_.pool));
    plans_[start].add(plan);
  }
  return plan;
}

void Executor::bind(Plan& plan) {
  running_arena_ = plan.arena_bytes <= arena_bytes_ ? arena_.lock() : nullptr;
  if (!running_arena_ && plan.arena_bytes > 0) {
    arena_ = {};
    running_arena_ = allocate_block(plan.arena_bytes);
    arena_ = {running_arena_, Remaking::Cheap};
    arena_bytes_ = plan.arena_bytes;
  }
  addresses_.clear();
  for (const Buffer& buffer : plan.buffers) {
    addresses_.push_back(buffer.place == Buffer::Place::Arena
                             ? running_arena_.get() + buffer.arena_offset
                             : writable(buffer.constant.given().data()));
  }
  for (const PlanInput& input : plan.inputs) {
    if (input.buffer != kNone) {
      addresses_[input.buffer] = values_.tensors[input.value].mutable_data();
    }
  }
  for (PlanOutput& output : plan.outputs) {
    if (output.buffer == kNone) {
      continue;
    }
    if (Tensor placed = place_for(output)) {
      output.tensor = std::move(placed);
    } else if (output.tensor.owner().use_count() != 1) {
      // Whoever still holds the last result keeps it. It may even be an input of this run.
      output.tensor = Tensor::uninitialized(graph_.value(output.value).dtype, output.shape);
    } else {
      set_charged(output.tensor.owner(), true);
    }
    addresses_[output.buffer] = output.tensor.mutable_data();
  }
}

void Executor::run_steps(Plan& plan, size_t end) {
  for (; next_step_ < end; ++next_step_) {
    const Step& step = plan.steps[next_step_];
    for (const BufferId id : step.derived) {
      pinned_.push_back(plan.buffers[id].constant.pin(session_.pool));
      addresses_[id] = writable(pinned_.back().get());
    }
    operands_.clear();
    for (const Step::Address& operand : step.operands) {
      operands_.push_back(operand.buffer == kNone ? nullptr
                                                  : addresses_[operand.buffer] + operand.bytes);
    }
    std::vector<double> dispatch_seconds(session_.profiler != nullptr ? step.dispatches.size() : 0);
    try {
      step.run({operands_.data(), session_.pool, session_.observer, dispatch_seconds});
    } catch (const Error& error) {
      if (step.work.nodes.empty() || !step.dispatches.empty()) {
        throw;
      }
      throw error.within(describe(graph_.node(step.work.nodes.front())));
    }
    pinned_.clear();
    if (session_.profiler != nullptr) {
      session_.profiler->record(graph_, step, dispatch_seconds);
    }
  }
}

void Executor::run_segment(NodeId end) {
  if (running_ == nullptr) {
    std::shared_ptr<Plan> plan = plan_from(next_node_);
    bind(*plan);
    running_ = std::move(plan);
    next_step_ = 0;
  }
  Plan& plan = *running_;
  if (end < plan.end) {
    run_steps(plan, plan.first_steps[end - plan.start]);
    next_node_ = end;
    return;
  }
  run_steps(plan, plan.steps.size());
  for (const PlanOutput& output : plan.outputs) {
    values_.tensors[output.value] = output.tensor;
    values_.is_settled[output.value] =
        output.buffer == kNone && output.tensor.size() <= kSmallTensor;
  }
  for (const PlanInput& input : plan.inputs) {
    release(input.value, plan.end);
  }
  next_node_ = plan.end;
  running_ = nullptr;
  running_arena_ = nullptr;
}

}  // namespace plumb
