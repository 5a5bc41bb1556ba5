#include "precision/lower.h"

#include <set>
#include <unordered_set>
#include <utility>

#include "graph/rewrite.h"
#include "kernels/rounding.h"
#include "kernels/thread_pool.h"
#include "ops/bodies.h"
#include "ops/builder.h"
#include "ops/plugins/plugin_set.h"
#include "ops/registry.h"
#include "precision/arithmetic.h"
#include "precision/round_trips.h"
#include "support/error.h"
#include "support/memory.h"
#include "tensor/cached_tensor.h"

namespace plumb {
namespace {

/// What the lowering of a graph and of its bodies have in common.
struct Policy {
  const PrecisionPlan& plan;
  ConstantConverter& constants;
  std::unordered_set<std::string> roundings;
  bool widens_bindings = false;
  std::unordered_set<std::string> index_arithmetic{plan.index_arithmetic.begin(),
                                                   plan.index_arithmetic.end()};

  /// The type of a value that the plan has no say over.
  DType fixed_type(DType type) const { return widens_bindings ? carrier_of(type) : type; }

  std::optional<DType> type_for(const Node& node) const {
    if (node.op->traits().float32_only || !bodies_of(node).empty() ||
        roundings.contains(node.name)) {
      return std::nullopt;
    }
    if (const auto found = plan.by_node.find(node.name); found != plan.by_node.end()) {
      return found->second;
    }
    return index_arithmetic.contains(node.name) ? std::nullopt : plan.base;
  }
};

/// As Tensor::converted, on the vector kernels: a large model has hundreds of millions of weights.
Tensor convert_floats(const Tensor& from, DType type) {
  if (from.dtype() != DType::Float32 && type != DType::Float32) {
    return from.converted(type);
  }
  Tensor to = Tensor::uninitialized(type, from.shape());
  const auto count = static_cast<size_t>(from.size());
  if (type == DType::Float32) {
    widen_floats(from.dtype(), from.data(), to.mutable_values<float>().data(), count);
  } else {
    narrow_floats(type, from.values<float>().data(), to.mutable_data(), count);
  }
  return to;
}

/// The float32 weights of the layers that are to be narrow, each with its type.
std::vector<std::pair<ValueId, DType>> weights_to_narrow(const Graph& graph, const Policy& policy) {
  std::set<std::pair<ValueId, DType>> weights;
  for (const Node& node : graph.nodes()) {
    const DType type =
        node.op->traits().layer ? policy.type_for(node).value_or(DType::Float32) : DType::Float32;
    for (const ValueId id : node.inputs) {
      if (is_narrow_float(type) && graph.constant(id).dtype() == DType::Float32) {
        weights.emplace(id, type);
      }
    }
  }
  return {weights.begin(), weights.end()};
}

/// Some operators take their result's type from an attribute, and not from an input.
bool retype_attributes(OpSpec& spec, DType type) {
  bool changed = false;
  for (const char* name : {"to", "dtype", "output_datatype", "output_dtype"}) {
    const auto* code = std::get_if<int64_t>(spec.attributes.find(name));
    if (code != nullptr && is_lowerable(static_cast<DType>(*code))) {
      spec.attributes.set(name, static_cast<int64_t>(type));
      changed = true;
    }
  }
  if (spec.type == "ConstantOfShape") {
    const auto* given = std::get_if<Tensor>(spec.attributes.find("value"));
    const Tensor fill = given != nullptr ? *given : Tensor(DType::Float32, {1});
    if (is_lowerable(fill.dtype())) {
      spec.attributes.set("value", fill.converted(type));
      changed = true;
    }
  }
  return changed;
}

std::vector<DType> output_types_of(const Graph& graph) {
  std::vector<DType> types;
  for (const ValueId output : graph.outputs()) {
    types.push_back(graph.value(output).dtype);
  }
  return types;
}

void insert_cast(Rewrite& rewrite, ValueId from, ValueId to, NodeId position) {
  const auto code = static_cast<int64_t>(rewrite.value(to).dtype);
  Patch(rewrite).apply_into(to, "Cast", {from}, {{"to", code}}).insert_before(position);
}

/// `branch`, with its float16 outputs cast to float32.
Graph with_wide_outputs(const Graph& branch) {
  Rewrite rewrite(branch);
  std::vector<ValueId> outputs = branch.outputs();
  for (ValueId& output : outputs) {
    if (is_narrow_float(branch.value(output).dtype)) {
      const ValueId narrow = std::exchange(output, rewrite.add_copy(output, DType::Float32));
      insert_cast(rewrite, narrow, output, branch.nodes().size());
    }
  }
  rewrite.set_outputs(std::move(outputs));
  return std::move(rewrite).finish();
}

class GraphLowering {
 public:
  /// With `frees_outputs`, outputs keep the type in which they are computed, and are not cast back.
  GraphLowering(const Graph& graph, const Policy& policy, bool frees_outputs = false)
      : graph_(graph),
        policy_(policy),
        frees_outputs_(frees_outputs),
        rewrite_(graph),
        forms_(graph.values().size()) {}

  Graph run() && {
    for (const ValueId input : graph_.inputs()) {
      rewrite_.set_type(input, policy_.fixed_type(graph_.value(input).dtype));
      forms_[input] = {input};
    }
    for (const ValueId output : graph_.outputs()) {
      if (graph_.constant(output)) {
        form_of(output, policy_.fixed_type(graph_.value(output).dtype), 0);
      }
    }
    for (NodeId id = 0; id < graph_.nodes().size(); ++id) {
      lower_node(id);
    }
    return std::move(rewrite_).finish();
  }

 private:
  void lower_node(NodeId id) {
    Node node = graph_.node(id);
    const std::optional<DType> type = policy_.type_for(node);
    const std::vector<DType> input_types = lower_inputs(node, type, id);
    if (bodies_of(node).empty()) {
      node.op = retyped_op(node.op, type, input_types);
    } else {
      node = with_lowered_bodies(std::move(node));
    }
    const std::vector<DType> output_types =
        within(describe(node), [&] { return checked_output_types(*node.op, input_types); });
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      node.outputs[i] = lower_output(node.outputs[i], output_types[i], id);
    }
    rewrite_.replace({id}, {std::move(node)});
  }

  /// Lowers a node's subgraphs. If the branches of an If compute the same output types, they return
  /// those directly, which saves a cast out and another back in.
  Node with_lowered_bodies(Node node) const {
    const auto lowered = [&](const Graph& body) { return GraphLowering(body, policy_).run(); };
    if (!node.op->is("If") || policy_.plan.base != DType::Float16) {
      return with_bodies(std::move(node), lowered);
    }
    std::map<const Graph*, Graph> freed;
    std::set<std::vector<DType>> endings;
    for (const GraphPtr& body : bodies_of(node)) {
      Graph branch = GraphLowering(*body, policy_, /*frees_outputs=*/true).run();
      endings.insert(output_types_of(branch));
      freed.emplace(body.get(), std::move(branch));
    }
    return with_bodies(std::move(node), [&](const Graph& body) {
      return endings.size() == 1 ? freed.at(&body) : with_wide_outputs(freed.at(&body));
    });
  }

  std::vector<DType> lower_inputs(Node& node, std::optional<DType> type, NodeId position) {
    const Traits traits = node.op->traits();
    const bool takes_any_type = node.op->is("Cast") || traits.role == Role::ReadsShape;
    std::vector<DType> types = graph_.input_types(node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      ValueId& input = node.inputs[i];
      if (!is_lowerable(types[i])) {
        continue;
      }
      if (takes_any_type && !forms_[input].empty() && !graph_.constant(input)) {
        input = forms_[input].front();
      } else if (type && !traits.float32_inputs.contains(i)) {
        input = form_of(input, *type, position);
      } else {
        const bool keeps_type = node.op->is("BitCast") || policy_.roundings.contains(node.name);
        input = form_of(input, keeps_type ? types[i] : policy_.fixed_type(types[i]), position);
      }
      types[i] = rewrite_.value(input).dtype;
    }
    return types;
  }

  OpPtr retyped_op(const OpPtr& op, std::optional<DType> type,
                   const std::vector<DType>& input_types) const {
    if (is_plugin(*op)) {
      return op;  // A plugin manages its own attributes and accumulation.
    }
    OpSpec spec = op->spec();
    bool changed = type && retype_attributes(spec, *type);
    const bool is_half = !input_types.empty() && input_types.front() == DType::Float16;
    const DType accumulator = is_half ? policy_.plan.accumulator : DType::Float32;
    if (spec.accumulator != accumulator && op->traits().role == Role::Computes) {
      spec.accumulator = accumulator;
      changed = true;
    }
    return changed ? make_op(spec) : op;
  }

  /// The value that the node at `position` writes in place of `id`.
  ValueId lower_output(ValueId id, DType computed, NodeId position) {
    const DType promised = policy_.fixed_type(graph_.value(id).dtype);
    if (frees_outputs_ || !graph_.is_output(id) || computed == promised) {
      rewrite_.set_type(id, computed);
      forms_[id] = {id};
      return id;
    }
    const ValueId written = rewrite_.add_copy(id, computed);
    rewrite_.set_type(id, promised);
    insert_cast(rewrite_, written, id, position + 1);
    forms_[id] = {written, id};
    return written;
  }

  /// The value that holds `id` in `type`, made before `position` if it does not exist yet.
  ValueId form_of(ValueId id, DType type, NodeId position) {
    std::vector<ValueId>& forms = forms_[id];
    for (const ValueId form : forms) {
      if (rewrite_.value(form).dtype == type) {
        return form;
      }
    }
    // The first form of a constant keeps the user's name.
    const ValueId form = forms.empty() ? id : rewrite_.add_copy(id, type);
    if (const Tensor& constant = graph_.constant(id)) {
      rewrite_.set_constant(form, policy_.constants.convert(constant, type));
    } else {
      insert_cast(rewrite_, forms.front(), form, position);
    }
    forms.push_back(form);
    return form;
  }

  const Graph& graph_;
  const Policy& policy_;
  bool frees_outputs_;
  Rewrite rewrite_;
  std::vector<std::vector<ValueId>> forms_;  // per value; the first is as it was computed
};

}  // namespace

struct ConstantConverter::Entry {
  std::weak_ptr<const void> original;  // once freed, its address may be reused by another tensor
  CachedTensor converted;
};

Tensor ConstantConverter::convert(const Tensor& constant, DType type) {
  if (constant.dtype() == type) {
    return constant;
  }
  const std::tuple key(static_cast<const std::byte*>(constant.address()), constant.size(), type);
  const auto found = entries_.find(key);
  const bool is_known = found != entries_.end() && !found->second->original.expired();
  if (const Tensor kept = is_known ? found->second->converted.get() : Tensor()) {
    return kept.reshaped(constant.shape());
  }
  Tensor converted = convert_floats(constant.in_passing(), type);
  entries_[key] =
      std::make_shared<const Entry>(Entry{constant.owner(), {converted, Remaking::Cheap}});
  return converted;
}

void ConstantConverter::convert_ahead(const Graph& graph, const PrecisionPlan& plan,
                                      ThreadPool& pool) {
  if (!entries_.empty()) {
    return;
  }
  require_supported(graph);
  const auto weights = weights_to_narrow(graph, {plan, *this, deliberate_roundings(graph)});
  std::vector<ConstantConverter> by_thread(static_cast<size_t>(pool.threads()));
  const std::shared_ptr<MemoryAccount> account = MemoryScope::account();
  pool.parallel_for(std::ssize(weights), [&](int64_t index, int thread) {
    const MemoryScope scope(account);
    const auto [id, type] = weights[static_cast<size_t>(index)];
    by_thread[static_cast<size_t>(thread)].convert(graph.constant(id), type);
  });
  for (ConstantConverter& each : by_thread) {
    entries_.merge(each.entries_);
  }
}

void ConstantConverter::drop_dead() {
  std::erase_if(entries_, [](const auto& entry) { return entry.second->original.expired(); });
}

Graph lower(const Graph& graph, const PrecisionPlan& plan, ConstantConverter& constants) {
  require_supported(graph);
  constants.drop_dead();
  return with_arithmetic(GraphLowering(graph, {plan, constants, deliberate_roundings(graph)}).run(),
                         plan.arithmetic);
}

Graph lower(const Graph& graph, const PrecisionPlan& plan) {
  ConstantConverter constants;
  return lower(graph, plan, constants);
}

Graph widen(const Graph& graph, ConstantConverter& constants) {
  require_supported(graph);
  constants.drop_dead();
  const PrecisionPlan plan{.base = DType::Float32};
  return with_arithmetic(
      GraphLowering(graph, {plan, constants, deliberate_roundings(graph), /*widens_bindings=*/true})
          .run(),
      DType::Float32);
}

}  // namespace plumb
