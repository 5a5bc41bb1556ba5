#include "formats/caffe/translator.h"

#include "graph/name_pool.h"
#include "ops/infer_results.h"
#include "support/error.h"

namespace plumb::caffe {

DeclaredShape exactly(const Shape& shape) {
  DeclaredShape dims;
  for (const int64_t size : shape) {
    dims.push_back({size});
  }
  return dims;
}

ValueId Translator::add_input(const std::string& name, const Shape& shape) {
  element_count(shape);  // Fails on absurd sizes.
  values_.push_back(
      {.value = {.name = name, .dtype = DType::Float32, .declared = exactly(shape), .source = name},
       .example = {DType::Float32, shape}});
  inputs_.push_back(values_.size() - 1);
  return inputs_.back();
}

ValueId Translator::add_constant(const Tensor& value, std::string_view role) {
  values_.push_back({.value = {.name = fmt::format("{}/{}", layer_, role),
                               .dtype = value.dtype(),
                               .constant = value},
                     .layer = layer_,
                     .example = {value.dtype(), value.shape(), value}});
  return values_.size() - 1;
}

ValueIds Translator::add_node(const OpPtr& op, const ValueIds& inputs) {
  const std::string name = fmt::format("{}/{}", layer_, op->type());
  const std::vector<DType> types = result_types(*op, inputs);
  const std::vector<Operand> examples = example_results(op, inputs);
  ValueIds outputs;
  for (size_t i = 0; i < types.size(); ++i) {
    outputs.push_back(values_.size());
    values_.push_back({.value = {.name = name, .dtype = types[i]},
                       .layer = layer_,
                       .producer = nodes_.size(),
                       .example = Operands(examples)[i]});
  }
  nodes_.push_back({{name, op, inputs, outputs, {layer_}}});
  return outputs;
}

std::vector<Operand> Translator::example_results(const OpPtr& op, const ValueIds& inputs) {
  std::vector<Operand> operands;
  for (const ValueId input : inputs) {
    operands.push_back(input == kNone ? Operand{} : values_[input].example);
    if (input != kNone && !operands.back()) {
      return {};
    }
  }
  try {
    return op->is_supported() ? infer_results(op, std::move(operands)) : std::vector<Operand>();
  } catch (const Error& error) {
    if (!first_misfit_ && error.kind() != ErrorKind::Unsupported) {
      first_misfit_ = error.what();
    }
    return {};
  }
}

std::optional<Shape> Translator::shape_of(ValueId id) const {
  const Operand& example = values_.at(id).example;
  return example ? std::optional(example.shape) : std::nullopt;
}

ValueId Translator::name_result(ValueId id, const std::string& name) {
  if (const DraftValue& given = values_.at(id);
      !given.value.source.empty() || given.layer != layer_) {
    id = given.value.constant ? constant(given.value.constant) : apply("Identity", {id});
  }
  DraftValue& draft = values_[id];
  draft.value.name = draft.value.source = name;
  if (draft.producer != kNone && last_named_layer_ != layer_) {
    nodes_[draft.producer].node.name = layer_;
    nodes_[draft.producer].has_layer_name = true;
    last_named_layer_ = layer_;
  }
  return id;
}

ValueId Translator::label(ValueId id, std::string_view role) {
  DraftValue& draft = values_.at(id);
  if (!draft.value.source.empty()) {
    return id;
  }
  draft.value.name = fmt::format("{}/{}", layer_, role);
  if (draft.producer != kNone && nodes_[draft.producer].node.outputs.size() == 1) {
    nodes_[draft.producer].node.name = draft.value.name;
  }
  return id;
}

/// The user's names are handed out first.
void Translator::settle_names() {
  NamePool value_names;
  NamePool node_names;
  for (const bool is_users : {true, false}) {
    for (DraftValue& draft : values_) {
      if (draft.value.source.empty() != is_users) {
        draft.value.name = value_names.claim(draft.value.name);
        draft.value.source = is_users ? draft.value.name : "";
      }
    }
    for (DraftNode& draft : nodes_) {
      if (draft.has_layer_name == is_users) {
        draft.node.name = node_names.claim(draft.node.name);
      }
    }
  }
}

Graph Translator::finish(ValueIds outputs) && {
  settle_names();
  Graph graph(kTranslationOpset);
  for (DraftValue& draft : values_) {
    graph.add_value(std::move(draft.value));
  }
  for (DraftNode& draft : nodes_) {
    graph.add_node(std::move(draft.node));
  }
  graph.set_inputs(std::move(inputs_));
  graph.set_outputs(std::move(outputs));
  graph.verify();
  return graph;
}

}  // namespace plumb::caffe
