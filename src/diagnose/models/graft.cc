// Putting the reference's nodes in the place of the model's.

#include <unordered_map>

#include "candidates/module.h"
#include "diagnose/models/model_pair.h"
#include "support/error.h"

namespace plumb {

/// Writes the reference's version of one span. The old nodes go if nothing else reads them.
class ModelPair::Graft final : public GraphBuilder {
 public:
  using Names = std::unordered_map<std::string_view, ValueId>;

  Graft(const ModelPair& pair, const ModelSpan& span, Rewrite& rewrite, const Names& names,
        int opset, std::vector<Node>& nodes)
      : GraphBuilder(opset),
        pair_(pair),
        span_(span),
        rewrite_(rewrite),
        names_(names),
        nodes_(nodes),
        prefix_(pair.model_.value(span.end).name + "/reference/") {}

  DType type_of(ValueId id) const override { return rewrite_.value(id).dtype; }

  void write(ValueId end) {
    const Graph& reference = pair_.reference_;
    for (const NodeId id : pair_.reference_nodes(span_)) {
      const Node& node = reference.node(id);
      const ValueIds results = add_node(node.op, inputs_of(node));
      for (size_t i = 0; i < results.size(); ++i) {
        copies_[node.outputs[i]] = results[i];
      }
    }
    const ReferenceTensor& expected = pair_.expected(span_);
    const Node* call = find_module_call(reference);
    ValueId y = expected.id != kNone
                    ? copy_of(expected.id)
                    : add_node(tap_module(*call, expected.name), inputs_of(*call)).front();
    const Counterpart& form = pair_.counterpart(span_);
    y = form.axes.apply(*this, y);
    y = as_type(form.scales ? apply("Mul", {y, constant(form.scales, "scales")}) : y, type_of(end));
    if (nodes_.empty() || nodes_.back().outputs != ValueIds{y}) {
      apply("Identity", {y});
    }
    nodes_.back().outputs = {end};
  }

 private:
  ValueId add_constant(const Tensor& value, std::string_view role) override {
    return rewrite_.add_constant(prefix_ + std::string(role), value);
  }

  ValueIds add_node(const OpPtr& op, const ValueIds& inputs) override {
    std::vector<DType> types;
    for (const ValueId id : inputs) {
      types.push_back(id == kNone ? DType::Undefined : type_of(id));
    }
    types = op->output_types(types);
    ValueIds outputs;
    for (size_t i = 0; i < op->output_count(); ++i) {
      outputs.push_back(rewrite_.add_value(prefix_ + op->type(), types[i]));
    }
    nodes_.push_back({.op = op, .inputs = inputs, .outputs = outputs});
    return outputs;
  }

  ValueId as_type(ValueId x, DType type) {
    return type_of(x) == type ? x : apply("Cast", {x}, {{"to", static_cast<int64_t>(type)}});
  }

  ValueIds inputs_of(const Node& node) {
    ValueIds inputs;
    for (const ValueId id : node.inputs) {
      inputs.push_back(id == kNone ? kNone : copy_of(id));
    }
    return inputs;
  }

  /// A value of the reference's: its constant, a copied node's result, or the model's own tensor in
  /// the reference's form.
  ValueId copy_of(ValueId id) {
    const Value& value = pair_.reference_.value(id);
    if (copies_.contains(id) || value.constant) {
      return copies_.contains(id) ? copies_[id]
                                  : copies_[id] = constant(value.constant, value.name);
    }
    const ValueId partner = pair_.partner_for(span_, id);
    const auto own =
        partner == kNone ? names_.end() : names_.find(pair_.model_.value(partner).name);
    if (own == names_.end()) {
      fail(ErrorKind::Unsupported, "the model has nothing that stands for the reference's '{}'",
           value.name);
    }
    const Counterpart& form = pair_.alignment_.counterparts[partner];
    ValueId x = as_type(own->second, value.dtype);
    x = form.scales ? apply("Div", {x, constant(form.scales, "scales")}) : x;
    return copies_[id] = form.axes.inverse().apply(*this, x);
  }

  const ModelPair& pair_;
  const ModelSpan& span_;
  Rewrite& rewrite_;
  const Names& names_;
  std::vector<Node>& nodes_;
  std::string prefix_;
  std::map<ValueId, ValueId> copies_;
};

Graph ModelPair::grafted(const Graph& variant, std::span<const ModelSpan> spans) const {
  constexpr int kAxesAsInputsOpset = 13;
  if (spans.empty()) {
    return variant;
  }
  const int opset = std::max({variant.opset(), reference_.opset(), kAxesAsInputsOpset});
  Graft::Names names;
  for (ValueId id = 0; id < variant.values().size(); ++id) {
    names[variant.value(id).name] = id;
  }
  std::map<NodeId, std::vector<const ModelSpan*>> by_writer;
  for (const ModelSpan& span : spans) {
    const auto end = names.find(model_.value(span.end).name);
    if (end != names.end() && variant.producer(end->second) != kNone) {
      by_writer[variant.producer(end->second)].push_back(&span);
    }
  }
  Rewrite rewrite(variant);
  rewrite.set_opset(opset);
  for (const auto& [writer, written] : by_writer) {
    // The old node stays for its other results, if it has any.
    std::vector<Node> nodes = {variant.node(writer)};
    for (const ModelSpan* span : written) {
      const ValueId end = names.at(model_.value(span->end).name);
      *std::find(nodes[0].outputs.begin(), nodes[0].outputs.end(), end) =
          rewrite.add_value(variant.value(end).name, variant.value(end).dtype);
      std::vector<Node> added;
      Graft(*this, *span, rewrite, names, opset, added).write(end);
      std::move(added.begin(), added.end(), std::back_inserter(nodes));
    }
    if (nodes[0].outputs.size() == 1) {
      nodes.back().name = nodes[0].name;
      nodes.erase(nodes.begin());
    }
    rewrite.replace({writer}, std::move(nodes));
  }
  return std::move(rewrite).finish();
}

}  // namespace plumb
