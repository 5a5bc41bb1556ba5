#include "engine/planner.h"

#include <algorithm>
#include <iterator>
#include <unordered_map>

#include "engine/compiler.h"
#include "engine/integer/grouping.h"
#include "engine/lowering.h"
#include "engine/memory_budget.h"
#include "engine/wanted_rows.h"
#include "ops/plugins/plugin_set.h"
#include "ops/quantized/quantize.h"
#include "support/error.h"

namespace plumb {
namespace {

/// Wide integers up to this many may be positions or sizes, whose values later shapes depend on.
constexpr int64_t kMostIndices = 16384;

/// A step that shows a node's results, which are its operands, to the observer.
StepFunction observation(const Graph& graph, const Node& node, const std::vector<View>& views) {
  return [&graph, &node, views](const StepArguments& arguments) {
    std::vector<Observed> results;
    for (size_t i = 0; i < views.size(); ++i) {
      const AxisOrder order = views[i].order();
      results.push_back(
          {Tensor::borrow(views[i].dtype, views[i].permuted(order).shape, arguments.operands[i]),
           {order.begin(), order.end()}});
    }
    arguments.observer->after_node(graph, node, results);
  };
}

class Planner {
 public:
  Planner(const Graph& graph, NodeId start, const RunValues& values, bool is_observed,
          const EngineOptions& options, Stream& stream, ThreadPool& pool)
      : graph_(graph),
        start_(start),
        values_(values),
        options_(options),
        budget_(graph, values.tensors),
        trace_(graph.limits()),
        compiler_(stream.compiler(options, pool)),
        builder_(compiler_->builder()),
        lowering_(trace_, builder_),
        integers_(trace_, lowering_, options.integers),
        plan_{.start = start, .end = start, .is_observed = is_observed} {}

  Plan plan() && {
    for (; plan_.end < graph_.nodes().size() && can_trace(graph_.node(plan_.end)); ++plan_.end) {
      on_behalf_of(plan_.end, [&] { trace_node(graph_.node(plan_.end)); });
      step_nodes_.resize(trace_.steps().size(), plan_.end);
    }
    find_needed_terms();
    lower(make_groups());
    add_outputs();
    compiler_->finish(plan_);
    budget_.admit(trace_, plan_);
    return std::move(plan_);
  }

 private:
  template <typename Action>
  void on_behalf_of(NodeId id, const Action& action) {
    builder_.work_for({id});
    try {
      action();
    } catch (const Error& error) {
      throw error.within(describe(graph_.node(id)));
    }
  }

  bool is_computed_here(ValueId id) const {
    return graph_.producer(id) != kNone && graph_.producer(id) >= start_;
  }

  bool is_read_later(ValueId id) const {
    const std::vector<NodeId>& readers = graph_.consumers(id);
    return graph_.is_output(id) || (!readers.empty() && readers.back() >= plan_.end);
  }

  bool can_trace(const Node& node) const {
    // A plugin runs before its shapes are relied on, so that a wrong rule is blamed on it, and not
    // on a later node that they do not fit.
    if (plan_.end > start_ && is_plugin(*graph_.node(plan_.end - 1).op)) {
      return false;
    }
    const InputSet needed = node.op->traits().shape_inputs;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      if (id != kNone && needed.contains(i) && is_computed_here(id) &&
          !trace_[terms_.at(id)].value) {
        return false;
      }
    }
    return dynamic_cast<const DynamicOp*>(node.op.get()) == nullptr;
  }

  /// The trace would fold a transpose or a cast of weights into a new tensor for every plan, so it
  /// is not told their values. As views they cost nothing, and they stay known to the weight cache.
  Term add_constant(const Tensor& tensor, bool needs_value) {
    const bool may_be_weights = is_float(tensor.dtype()) || is_quantized_type(tensor.dtype()) ||
                                tensor.size() > kMostIndices;
    if (needs_value || tensor.size() <= kSmallTensor || !may_be_weights) {
      return trace_.constant(tensor);
    }
    const Term term = trace_.add({tensor.dtype(), tensor.shape()});
    lowering_.define(term, builder_.constant(tensor));
    return term;
  }

  Term add_input(ValueId id, bool needs_value) {
    const Tensor& tensor = values_.tensors[id];
    if (needs_value || values_.is_settled[id]) {
      plan_.inputs.push_back({id, tensor.shape(), tensor.clone()});
      return trace_.constant(plan_.inputs.back().known);
    }
    const DType dtype = tensor.dtype();
    const View stored =
        builder_.allocate(is_narrow_float(dtype) ? DType::UInt16 : dtype, tensor.shape());
    plan_.inputs.push_back({id, tensor.shape(), {}, builder_.move_outside(stored)});
    const Term term = trace_.add({dtype, tensor.shape()});
    lowering_.define(term, is_narrow_float(dtype) ? builder_.widened(stored, dtype) : stored);
    return term;
  }

  Term term_of(ValueId id, bool needs_value) {
    if (id == kNone) {
      return {};
    }
    Term& term = terms_[id];
    if (!term || (needs_value && !trace_[term].value)) {
      term = values_.tensors[id] ? add_input(id, needs_value)
                                 : add_constant(graph_.constant(id), needs_value);
    }
    return term;
  }

  void trace_node(const Node& node) {
    const InputSet needed = node.op->traits().shape_inputs;
    Terms inputs;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      inputs.push_back(term_of(node.inputs[i], needed.contains(i)));
    }
    size_t first_unclaimed = trace_.term_count();
    const Terms outputs = integers_.apply(node.op, inputs);
    budget_.admit_new_steps(trace_);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      // An observer may write to a result, so no two may be one term.
      const bool may_be_shared = plan_.is_observed && outputs[i].index < first_unclaimed;
      const ValueId id = node.outputs[i];
      terms_[id] = may_be_shared ? integers_.copy_of(outputs[i]) : outputs[i];
      if (graph_.is_output(id) || graph_.consumers(id).size() > 1) {
        integers_.mark_shared(terms_[id]);
      }
      first_unclaimed = std::max(first_unclaimed, outputs[i].index + 1);
    }
  }

  /// Marks what later nodes or the observer read, and all that is computed on the way.
  void find_needed_terms() {
    is_needed_.resize(trace_.term_count());
    for (NodeId id = start_; id < plan_.end; ++id) {
      for (const ValueId output : graph_.node(id).outputs) {
        const Term term = terms_.at(output);
        if (is_read_later(output) || (plan_.is_observed && !integers_.is_absorbed(term))) {
          is_needed_[term.index] = true;
        }
      }
    }
    for (auto step = trace_.steps().rbegin(); step != trace_.steps().rend(); ++step) {
      for (const Term input : step->inputs) {
        if (input && is_needed(*step)) {
          is_needed_[input.index] = true;
        }
      }
    }
  }

  bool is_needed(const Trace::Step& step) const {
    return std::any_of(step.outputs.begin(), step.outputs.end(),
                       [&](Term term) { return is_needed_[term.index]; });
  }

  bool is_reported(const Node& node) const {
    return plan_.is_observed &&
           std::all_of(node.outputs.begin(), node.outputs.end(),
                       [&](ValueId id) { return is_needed_[terms_.at(id).index]; });
  }

  /// Returns which steps it folded.
  std::vector<bool> fold_constants() {
    const auto is_constant = [&](Term term) { return !term || lowering_.is_constant(term); };
    std::vector<bool> folded;
    for (const Trace::Step& step : trace_.steps()) {
      folded.push_back(is_needed(step) &&
                       std::all_of(step.inputs.begin(), step.inputs.end(), is_constant));
      if (folded.back()) {
        on_behalf_of(node_of(step), [&] {
          if (!is_folded_lazily(trace_, step)) {
            budget_.admit_folding(trace_, step);
          }
          fold_step(lowering_, step);
        });
      }
    }
    return folded;
  }

  std::vector<bool> kept_terms() const {
    std::vector<bool> is_kept(trace_.term_count());
    for (NodeId id = start_; id < plan_.end; ++id) {
      for (const ValueId output : graph_.node(id).outputs) {
        if (is_reported(graph_.node(id)) || is_read_later(output)) {
          is_kept[terms_.at(output).index] = true;
        }
      }
    }
    return is_kept;
  }

  std::vector<Group> make_groups() {
    const GroupingRules rules{fold_constants(), kept_terms(), options_.kernels,
                              options_.kernels && options_.fuse};
    std::vector<Group> groups = group_steps(trace_, rules);
    lowering_.may_use_winograd =
        rules.fuse && options_.winograd && (!plan_.is_observed || options_.observed_winograd);
    if (!rules.fuse || plan_.is_observed) {
      return groups;
    }
    lowering_.may_share_buffers = true;
    lowering_.concat_places.find(trace_, groups);
    mark_wanted_rows(trace_, rules.is_kept, groups);
    return compiler_->join(lowering_, std::move(groups), rules.is_kept);
  }

  NodeId node_of(const Trace::Step& step) const {
    return step_nodes_[static_cast<size_t>(&step - trace_.steps().data())];
  }

  std::vector<NodeId> nodes_of(const Group& group) const {
    std::vector<NodeId> nodes;
    for (const Group& earlier : group.earlier) {
      const std::vector<NodeId> theirs = nodes_of(earlier);
      nodes.insert(nodes.end(), theirs.begin(), theirs.end());
    }
    if (group.head != nullptr) {
      for (const size_t origin : integers_.origins(group.head->outputs[0])) {
        nodes.push_back(step_nodes_[origin]);
      }
      nodes.push_back(node_of(*group.head));
    }
    for (const Trace::Step* step : group.tail) {
      nodes.push_back(node_of(*step));
    }
    nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
    return nodes;
  }

  void lower(const Group& group) {
    const std::vector<NodeId> nodes = nodes_of(group);
    const bool is_for_cpu = std::ranges::any_of(
        nodes, [this](NodeId id) { return options_.cpu_nodes.contains(graph_.node(id).name); });
    const auto emit = [&](Lowering& lowering, const Group& steps) {
      is_for_cpu ? compiler_->lower_on_cpu(lowering, steps) : compiler_->lower(lowering, steps);
    };
    on_behalf_of(nodes.front(), [&] {
      builder_.work_for(nodes);
      group.only_row ? lower_only_row(lowering_, group, emit) : emit(lowering_, group);
    });
  }

  void lower(const std::vector<Group>& groups) {
    auto group = groups.begin();
    for (NodeId id = start_; id < plan_.end; ++id) {
      plan_.first_steps.push_back(builder_.step_count());
      const BufferId first_buffer = builder_.next_buffer();
      for (; group != groups.end() && node_of(group->last()) == id; ++group) {
        lower(*group);
      }
      if (is_reported(graph_.node(id))) {
        on_behalf_of(id, [&] { observe(graph_.node(id), first_buffer); });
      }
    }
  }

  /// Gives each result a buffer of its own, unless the node has just made one for it.
  void observe(const Node& node, BufferId first_buffer) {
    bring_to_host(node.outputs);
    builder_.work_for({});
    std::vector<View> views;
    for (const ValueId output : node.outputs) {
      const Term term = terms_.at(output);
      View view = lowering_.view(term);
      if (view.buffer < first_buffer || !builder_.fills_its_buffer(view)) {
        view = builder_.clone(view, view.order());
      } else {
        first_buffer = view.buffer + 1;
      }
      if (!lowering_.is_constant(term)) {
        lowering_.define(term, view);
      }
      builder_.forget_copies(view);
      views.push_back(view);
    }
    builder_.emit("observe", views, observation(graph_, node, views));
  }

  void add_outputs() {
    ValueIds outputs;
    for (NodeId id = start_; id < plan_.end; ++id) {
      std::ranges::copy_if(graph_.node(id).outputs, std::back_inserter(outputs),
                           [this](ValueId output) { return is_read_later(output); });
    }
    on_behalf_of(plan_.end - 1, [&] { bring_to_host(outputs); });
    for (const ValueId output : outputs) {
      on_behalf_of(graph_.producer(output), [&] { add_output(output); });
    }
  }

  void bring_to_host(const ValueIds& values) {
    Terms terms;
    for (const ValueId id : values) {
      terms.push_back(terms_.at(id));
    }
    compiler_->bring_to_host(lowering_, terms);
  }

  void add_output(ValueId id) {
    const Term term = terms_.at(id);
    const DType dtype = trace_.dtype(term);
    View view = lowering_.view(term);
    if (builder_.is_constant(view)) {
      plan_.outputs.push_back({id, view.shape, kNone, builder_.tensor_of(view).converted(dtype)});
      return;
    }
    const AxisOrder order = row_major(view.rank());
    if (is_narrow_float(dtype)) {
      view = builder_.narrowed(view, dtype);
    } else if (!builder_.fills_its_buffer(view) || !view.is_dense(order)) {
      view = builder_.clone(view, order);
    }
    plan_.outputs.push_back({id, view.shape, builder_.move_outside(view)});
  }

  const Graph& graph_;
  NodeId start_;
  const RunValues& values_;
  const EngineOptions& options_;
  MemoryBudget budget_;
  Trace trace_;
  std::unique_ptr<Compiler> compiler_;
  PlanBuilder& builder_;
  Lowering lowering_;
  IntegerGrouping integers_;
  Plan plan_;
  std::unordered_map<ValueId, Term> terms_;
  std::vector<NodeId> step_nodes_;
  std::vector<bool> is_needed_;  // by term
};

}  // namespace

Plan plan_segment(const Graph& graph, NodeId start, const RunValues& values, bool is_observed,
                  const EngineOptions& options, Stream& stream, ThreadPool& pool) {
  return Planner(graph, start, values, is_observed, options, stream, pool).plan();
}

}  // namespace plumb
