#include "formats/draft/draft.h"

#include <unordered_map>

#include "graph/name_pool.h"
#include "ops/evaluate.h"
#include "support/error.h"

namespace plumb {
namespace {

bool contains(const ValueIds& ids, ValueId id) {
  return std::find(ids.begin(), ids.end(), id) != ids.end();
}

std::optional<DeclaredShape> declared_shape(const std::optional<Shape>& shape) {
  if (!shape) {
    return std::nullopt;
  }
  DeclaredShape declared;
  for (const int64_t size : *shape) {
    declared.push_back({.size = size});
  }
  return declared;
}

/// Of the nodes that stand for one of the user's, the last of the highest merit takes its name.
int merit_of(const Op& op) {
  if (op.is_any({"Conv", "ConvInteger", "ConvTranspose", "Gemm", "MatMul", "MatMulInteger"})) {
    return 4;
  }
  if (op.is_any({"Transpose", "Cast", "Identity", "DequantizeLinear"})) {
    return 0;
  }
  if (op.is_any({"Squeeze", "Unsqueeze", "QuantizeLinear"})) {
    return 1;
  }
  return op.traits().activation == Activation::Clamp ? 2 : 3;
}

/// Where the axis of `from` lies in a reshape of it. Nothing if it is split or merged.
std::optional<int64_t> axis_after_reshape(const Shape& from, int64_t axis, const Shape& to) {
  const int64_t before = element_count(std::span(from).first(axis));
  for (size_t i = 0; i < to.size(); ++i) {
    if (to[i] == from[axis] && element_count(std::span(to).first(i)) == before) {
      return i;
    }
  }
  return std::nullopt;
}

}  // namespace

ValueId Draft::add_value(Facts facts, std::string_view role) {
  values_.push_back(
      {.facts = std::move(facts), .fallback_name = fmt::format("{}/{}", sources_.front(), role)});
  return values_.size() - 1;
}

ValueIds Draft::add_results(OpPtr op, const ValueIds& inputs, std::vector<Facts> results) {
  const bool is_folded = static_cast<bool>(results.front().constant);
  ValueIds outputs;
  for (Facts& result : results) {
    outputs.push_back(add_value(std::move(result), is_folded ? "constant" : op->type()));
    values_.back().producer = is_folded ? kNone : nodes_.size();
  }
  if (!is_folded) {
    nodes_.push_back(
        {.op = std::move(op), .inputs = inputs, .outputs = outputs, .sources = sources_});
  }
  return outputs;
}

ValueId Draft::input(const std::string& name, DType dtype, std::optional<Shape> shape) {
  inputs_.push_back(add_value({.dtype = dtype, .shape = std::move(shape)}, "input"));
  this->name(inputs_.back(), name, true);
  return inputs_.back();
}

ValueId Draft::add_constant(const Tensor& value, std::string_view role) {
  return add_value(facts_of(value), role);
}

ValueIds Draft::add_node(const OpPtr& op, const ValueIds& inputs) {
  if (!op->is_supported()) {
    return add_results(op, inputs, std::vector<Facts>(op->output_count()));
  }
  std::vector<Facts> known;
  for (const ValueId id : inputs) {
    known.push_back(id == kNone ? Facts() : (*this)[id]);
  }
  std::vector<Facts> results = are_typed(inputs) ? infer_facts(op, known) : infer_ranks(op, known);
  if (op->is("Shape") && results[0].partial && known[0].size(0) == kOpen) {
    results[0].partial.mutable_values<int64_t>()[0] = batch_of(inputs[0]);
  }
  return add_results(op, inputs, std::move(results));
}

ValueId Draft::cast(ValueId x, DType dtype) {
  if ((*this)[x].dtype == dtype || dtype == DType::Undefined) {
    return x;
  }
  return apply("Cast", {x}, {{"to", static_cast<int64_t>(dtype)}});
}

ValueId Draft::transpose(ValueId x, const std::vector<int64_t>& order) {
  if (std::is_sorted(order.begin(), order.end())) {
    return x;
  }
  std::optional<QuantizedConstant> stored = quantized_constant(x);
  if (!stored) {
    return apply("Transpose", {x}, {{"perm", order}});
  }
  stored->levels = evaluate(make("Transpose", {{"perm", order}}), {stored->levels}).front();
  int64_t& axis = stored->quantization.axis;
  axis = std::find(order.begin(), order.end(), axis) - order.begin();
  return dequantize(*stored);
}

ValueId Draft::reshape(ValueId x, const Shape& shape) {
  const bool is_literal = std::all_of(shape.begin(), shape.end(), [](int64_t n) { return n > 0; });
  if (const NodeId maker = values_.at(x).producer; is_literal && maker != kNone &&
                                                   nodes_[maker].op->is("Reshape") &&
                                                   quantized_constant(nodes_[maker].inputs[0])) {
    x = nodes_[maker].inputs[0];
  }
  if (std::optional<QuantizedConstant> stored = is_literal ? quantized_constant(x) : std::nullopt;
      stored && stored->levels.size() == element_count(shape)) {
    Quantization& quantization = stored->quantization;
    const std::optional<int64_t> axis =
        quantization.scales.size() == 1
            ? 0
            : axis_after_reshape(stored->levels.shape(), quantization.axis, shape);
    if (axis) {
      quantization.axis = *axis;
      return dequantize({stored->levels.reshaped(shape), quantization});
    }
  }
  return apply("Reshape", {x, integers(shape)});
}

ValueId Draft::clip(ValueId x, double least, double most) {
  return apply("Clip", {x, scalar(least, x), scalar(most, x)});
}

ValueId Draft::reduce(std::string_view type, ValueId x, const std::vector<int64_t>& axes,
                      bool keeps_axes) {
  Attributes attributes = {{"keepdims", int64_t{keeps_axes ? 1 : 0}}};
  if (type == "ReduceSum") {
    return apply(type, {x, integers(axes)}, attributes);
  }
  attributes.set("axes", axes);
  return apply(type, {x}, attributes);
}

ValueId Draft::apply_linear_map(std::string_view type, ValueId x,
                                const Quantization& quantization) {
  const bool has_axis = quantization.scales.size() != 1;
  const auto parameter = [&](const Tensor& values, std::string_view role) {
    return constant(values.reshaped(has_axis ? Shape{values.size()} : Shape()), role);
  };
  return apply(type,
               {x, parameter(quantization.scales, "scale"), parameter(quantization.zeros, "zero")},
               has_axis ? Attributes{{"axis", quantization.axis}} : Attributes());
}

ValueId Draft::quantize(ValueId x, const Quantization& quantization) {
  return apply_linear_map("QuantizeLinear", x, quantization);
}

ValueId Draft::dequantize(ValueId levels, const Quantization& quantization) {
  return apply_linear_map("DequantizeLinear", levels, quantization);
}

ValueId Draft::dequantize(const QuantizedConstant& stored) {
  return dequantize(constant(stored.levels, "levels"), stored.quantization);
}

std::optional<QuantizedConstant> Draft::quantized_constant(ValueId id) const {
  const NodeId maker = values_.at(id).producer;
  if (maker == kNone || !nodes_[maker].op->traits().dequantizes) {
    return std::nullopt;
  }
  const Node& node = nodes_[maker];
  const auto input = [&](size_t position) { return (*this)[node.inputs[position]].constant; };
  if (!input(0)) {
    return std::nullopt;
  }
  return QuantizedConstant{input(0), {input(1), input(2), node.op->attribute<int64_t>("axis", 0)}};
}

ValueId Draft::unsqueeze(ValueId x, const std::vector<int64_t>& axes) {
  return axes.empty() ? x : apply("Unsqueeze", {x, integers(axes)});
}

ValueId Draft::squeeze(ValueId x, const std::vector<int64_t>& axes) {
  return axes.empty() ? x : apply("Squeeze", {x, integers(axes)});
}

ValueId Draft::concat(const ValueIds& parts, int64_t axis) {
  return parts.size() == 1 ? parts.front() : apply("Concat", parts, {{"axis", axis}});
}

ValueId Draft::pick(ValueId x, const std::vector<int64_t>& positions) {
  return apply("Gather", {x, integers(positions)});
}

std::optional<std::string> Draft::refusal_for(const Error& error, const ValueIds& inputs) const {
  if (!are_typed(inputs)) {
    return fmt::format("{} (perhaps only because an unsupported node comes before it)",
                       error.what());
  }
  return error.kind() == ErrorKind::Unsupported ? std::optional<std::string>(error.what())
                                                : std::nullopt;
}

void Draft::demand(ValueId id, Shape shape) {
  while (id != kNone && !values_[id].facts.shape) {
    values_[id].facts.shape = shape;
    const NodeId producer = values_[id].producer;
    id = kNone;
    if (producer == kNone) {
      return;
    }
    // Through a cast, or arithmetic with constants that can neither add axes nor spread a pixel.
    const Node& node = nodes_[producer];
    const auto is_slight = [&](ValueId other) {
      const Tensor& value = other == kNone ? Tensor() : values_[other].facts.constant;
      return value && value.rank() <= 1;
    };
    const auto first = std::find_if_not(node.inputs.begin(), node.inputs.end(), is_slight);
    if ((node.op->is("Cast") || node.op->traits().role == Role::Pointwise) &&
        first != node.inputs.end() && std::all_of(first + 1, node.inputs.end(), is_slight)) {
      id = *first;
      const bool may_spread = std::any_of(node.inputs.begin(), node.inputs.end(), [&](ValueId x) {
        return values_[x].facts.constant.size() > 1;
      });
      if (may_spread && !shape.empty()) {
        shape.back() = kOpen;
      }
    }
  }
}

void Draft::name(ValueId id, const std::string& name, bool is_users) {
  if (values_[id].name.empty()) {
    values_[id].name = name;
    values_[id].is_users = is_users;
  }
}

void Draft::name_producer(ValueId id, const std::string& name) {
  if (values_[id].producer != kNone) {
    nodes_[values_[id].producer].name = name;
  }
}

ValueIds Draft::name_outputs(const std::vector<Output>& outputs) {
  ValueIds ids;
  for (const Output& output : outputs) {
    ValueId id = output.id;
    const bool is_input = contains(inputs_, id);
    const bool is_taken = contains(ids, id) || (is_input && values_[id].name != output.name);
    if (is_taken || values_[id].facts.constant) {
      stand_for({output.name});
      id = add_results(make("Identity"), {id},
                       {{.dtype = (*this)[id].dtype, .shape = (*this)[id].shape}})[0];
    }
    values_[id].name = output.name;
    values_[id].is_users = true;
    ids.push_back(id);
  }
  return ids;
}

std::vector<bool> Draft::drop_unneeded(const ValueIds& outputs) {
  std::vector<bool> is_needed(values_.size());
  const auto need = [&](const ValueIds& ids) {
    for (const ValueId id : ids) {
      if (id != kNone) {
        is_needed[id] = true;
      }
    }
  };
  need(outputs);
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    if (std::any_of(node->outputs.begin(), node->outputs.end(),
                    [&](ValueId id) { return is_needed[id]; })) {
      need(node->inputs);
      need(node->outputs);
    }
  }
  std::erase_if(nodes_, [&](const Node& node) { return !is_needed[node.outputs.front()]; });
  return is_needed;
}

void Draft::name_nodes() {
  std::unordered_map<std::string_view, Node*> heirs;
  for (Node& node : nodes_) {
    if (!node.name.empty()) {
      continue;
    }
    Node*& heir = heirs[node.sources.front()];
    if (heir == nullptr || merit_of(*node.op) > merit_of(*heir->op) ||
        (merit_of(*node.op) == merit_of(*heir->op) && merit_of(*node.op) > 0)) {
      heir = &node;
    }
  }
  NamePool names;
  for (const auto& [source, heir] : heirs) {
    heir->name = names.claim(std::string(source));
  }
  for (Node& node : nodes_) {
    const auto heir = heirs.find(node.sources.front());
    if (heir == heirs.end() || heir->second != &node) {
      const std::string derived = fmt::format("{}/{}", node.sources.front(), node.op->type());
      node.name = names.claim(node.name.empty() ? derived : node.name);
    }
  }
}

Graph Draft::finish(const std::vector<Output>& outputs) && {
  const ValueIds output_ids = name_outputs(outputs);
  const std::vector<bool> is_needed = drop_unneeded(output_ids);
  name_nodes();

  // Outputs choose their names first, then the user's other tensors, then the rest.
  Graph graph(kTranslationOpset);
  NamePool names;
  ValueIds placed(values_.size(), kNone);
  const auto place = [&](ValueId id, bool is_declared) {
    if (id != kNone && placed[id] == kNone) {
      const DraftValue& value = values_[id];
      const std::string name = names.claim(value.name.empty() ? value.fallback_name : value.name);
      placed[id] = graph.add_value(
          {.name = name,
           .dtype = value.facts.dtype,
           .declared = is_declared ? declared_shape(value.facts.shape) : std::nullopt,
           .constant = value.facts.constant,
           .source = value.is_users ? name : ""});
    }
    return id == kNone ? kNone : placed[id];
  };
  const auto place_all = [&](ValueIds ids, bool are_declared) {
    for (ValueId& id : ids) {
      id = place(id, are_declared);
    }
    return ids;
  };
  graph.set_outputs(place_all(output_ids, true));
  // Inputs that no output needs stay among the values, so that data for them is not an error.
  place_all(inputs_, true);
  std::erase_if(inputs_, [&](ValueId id) { return !is_needed[id] && !capture_count_; });
  graph.set_inputs(place_all(inputs_, true), capture_count_.value_or(0));
  for (ValueId id = 0; id < values_.size(); ++id) {
    if (is_needed[id] && values_[id].is_users) {
      place(id, false);
    }
  }
  for (Node& node : nodes_) {
    node.inputs = place_all(node.inputs, false);
    node.outputs = place_all(node.outputs, false);
    graph.add_node(std::move(node));
  }
  graph.verify();
  return graph;
}

GraphPtr Draft::finish_body(const ValueIds& outputs, size_t capture_count) && {
  capture_count_ = capture_count;
  std::vector<Output> named;
  for (const ValueId id : outputs) {
    named.push_back({fmt::format("{}/result_{}", sources_.front(), named.size()), id});
  }
  return std::make_shared<const Graph>(std::move(*this).finish(named));
}

}  // namespace plumb
