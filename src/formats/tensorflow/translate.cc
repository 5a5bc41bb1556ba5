#include "formats/tensorflow/translate.h"

#include "formats/tensorflow/step.h"
#include "formats/tensorflow/topology.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::tensorflow {
namespace {

/// Up to this version of the format, a placeholder of unknown shape was written as a scalar.
constexpr int kLastWithoutScalarPlaceholders = 21;

std::string why_unsupported(const std::string& type) {
  if (type.starts_with("Variable") || type == "VarHandleOp") {
    return "the values of variables are in a checkpoint, not in this file; freeze the graph";
  }
  if (type.ends_with("PartitionedCall")) {
    return "calls of functions are not supported; freeze the graph with "
           "convert_variables_to_constants_v2, which inlines them";
  }
  return fmt::format("TensorFlow's operator {} is not supported", type);
}

/// Whether a node hands a training pipeline's batches to the model, which makes them its inputs.
bool is_feed(const std::string& type) {
  return type.starts_with("IteratorGetNext") || type.starts_with("QueueDequeue");
}

std::optional<Shape> open_sizes(std::optional<Shape> shape) {
  if (shape) {
    Shape least = *shape;
    for (size_t axis = 0; axis < least.size(); ++axis) {
      least[axis] = std::max<int64_t>(least[axis], 1);
      (*shape)[axis] = std::max((*shape)[axis], kOpen);
    }
    element_count(least);
  }
  return shape;
}

class GraphTranslator {
 public:
  explicit GraphTranslator(const GraphDef& graph)
      : graph_(graph),
        topology_(graph),
        results_(graph.nodes.size()),
        is_dead_(graph.nodes.size()) {}

  Model translate(const LoadOptions& options) && {
    const std::vector<size_t> sinks =
        options.outputs.empty() ? topology_.likely_outputs() : std::vector<size_t>();
    std::vector<std::string> names = options.outputs;
    names.insert(names.end(), options.added_outputs.begin(), options.added_outputs.end());
    std::vector<size_t> wanted = sinks;
    for (const std::string& name : names) {
      wanted.push_back(port_named(name).node);
    }
    visit_all(topology_.running_order(wanted), options.new_inputs);

    Outputs outputs = options.outputs.empty() ? found_outputs(sinks) : Outputs();
    for (const std::string& name : names) {
      const auto is_named = [&](const Draft::Output& output) { return output.name == name; };
      if (std::none_of(outputs.begin(), outputs.end(), is_named)) {
        outputs.push_back({name, output_value(name)});
      }
    }
    Graph graph = std::move(state_.draft).finish(outputs);
    for (const std::string& name : options.new_inputs) {
      if (graph.find_value(name) == kNone) {
        fail(ErrorKind::Usage, "no output depends on '{}'", name);
      }
    }
    return {.graph = std::move(graph),
            .info = {.graph_name = "tensorflow", .producer = "TensorFlow"},
            .notes = std::move(notes_)};
  }

 private:
  using Outputs = std::vector<Draft::Output>;

  const NodeDef& node(size_t id) const { return graph_.nodes[id]; }
  Draft& draft() { return state_.draft; }

  Step step_of(size_t id) {
    const std::vector<Port>& ports = topology_.links(id).inputs;
    Edges inputs;
    for (const Port port : ports) {
      // What closes a loop has no results yet.
      inputs.push_back(InputList<Edge>(results_[port.node])[port.output]);
    }
    return {state_, node(id), std::move(inputs),
            [this, &ports](size_t input) { return step_of(ports[input].node); }};
  }

  Port port_named(std::string_view name) const {
    const std::optional<Port> port = topology_.find(
        name.ends_with(kMovedSuffix) ? name.substr(0, name.size() - kMovedSuffix.size()) : name);
    if (!port) {
      fail(ErrorKind::Usage, "the model has no tensor named '{}'; <<plumb inspect>> lists them",
           name);
    }
    return *port;
  }

  /// A node does not run if it waits for the branch that a Switch did not take. A Merge runs if any
  /// of its inputs arrives.
  bool is_on_dead_branch(size_t id) const {
    const Topology::Links& links = topology_.links(id);
    const auto is_dead = [&](Port port) { return results_[port.node][port.output].id == kNone; };
    if (node(id).spec.type.ends_with("Merge")) {
      return std::all_of(links.inputs.begin(), links.inputs.end(), is_dead);
    }
    return std::any_of(links.inputs.begin(), links.inputs.end(), is_dead) ||
           std::any_of(links.controls.begin(), links.controls.end(),
                       [&](size_t control) { return is_dead_[control]; });
  }

  void visit_all(const std::vector<size_t>& order, const std::vector<std::string>& cuts) {
    has_placeholders_ = std::any_of(order.begin(), order.end(), [&](size_t id) {
      return node(id).spec.type == "Placeholder" && !topology_.links(id).is_predicate;
    });
    for (const size_t id : order) {
      within(describe(node(id)), [&] { visit(id); });
      for (auto name = cuts.begin(); name != cuts.end(); ++name) {
        if (port_named(*name).node == id && std::find(cuts.begin(), name, *name) == name) {
          cut(*name);
        }
      }
    }
  }

  void visit(size_t id) {
    const size_t count = std::max<size_t>(topology_.links(id).outputs_read, 1);
    Edges& results = results_[id];
    draft().stand_for({node(id).name});
    if (node(id).spec.type == "NextIteration") {
      results = refuse(id, std::string(kNoControlFlow), {}, count);
      return;
    }
    is_dead_[id] = is_on_dead_branch(id);
    results = is_dead_[id] ? Edges(count) : translated(id, count);
    if (results.size() < count) {
      // Such as the statistics that only training reads, which are then dropped with their readers.
      const std::string reason =
          fmt::format("only the first {} of {} can be read", counted(std::ssize(results), "output"),
                      node(id).spec.type);
      const Edges rest = refuse(id, reason, {}, count - results.size());
      results.insert(results.end(), rest.begin(), rest.end());
    }
    for (size_t i = 0; i < results.size(); ++i) {
      name_result({id, i}, results[i]);
    }
  }

  void name_result(Port port, Edge result) {
    const NodeDef& maker = node(port.node);
    if (result.id != kNone) {
      state_.name(result,
                  {topology_.name_of(port), maker.spec.type == "Placeholder" ? "" : maker.name});
    }
  }

  Edges translated(size_t id, size_t count) {
    if (const std::optional<Port> kept = topology_.dropout_input(id)) {
      notes_.push_back(fmt::format("dropout '{}' was removed", node(id).name));
      return {results_[kept->node][kept->output]};
    }
    Step step = step_of(id);
    try {
      return apply_rule(step, id);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported) {
        throw;
      }
      ValueIds inputs;
      for (size_t i = 0; i < step.input_count(); ++i) {
        inputs.push_back(step.plain(i));
      }
      return refuse(id, error.what(), inputs, count);
    }
  }

  Edges apply_rule(Step& step, size_t id) {
    const std::string& type = step.type();
    const auto rule = all_rules().find(type);
    const bool is_placeholder = type == "Placeholder" || type == "PlaceholderWithDefault";
    if (rule == all_rules().end() && !is_placeholder && !is_feed(type)) {
      fail(ErrorKind::Unsupported, "{}", why_unsupported(type));
    }
    if (!step.node().refusal.empty()) {
      fail(ErrorKind::Unsupported, "{}", step.node().refusal);
    }
    if (is_feed(type)) {
      return feed(step, id);
    }
    Edges results = is_placeholder ? Edges{placeholder(step, id)} : rule->second(step);
    step.require_all_used(results);
    return results;
  }

  Edges refuse(size_t id, std::string reason, const ValueIds& inputs, size_t count) {
    OpSpec spec = node(id).spec;
    spec.domain = "tensorflow";
    spec.opset = 1;
    spec.output_count = count;
    draft().stand_for({node(id).name});
    const ValueIds outputs = draft().unsupported(std::move(spec), std::move(reason), inputs);
    return {outputs.begin(), outputs.end()};
  }

  Edge placeholder(Step& step, size_t id) {
    const std::string& name = step.node().name;
    const DType dtype = dtype_from_code(step.require<int64_t>("dtype"));
    std::optional<Shape> shape = open_sizes(step.find<Shape>("shape"));
    if (shape == Shape() && graph_.producer <= kLastWithoutScalarPlaceholders) {
      shape.reset();
    }
    const bool has_default = step.type() == "PlaceholderWithDefault";
    const Edge fallback = has_default ? step.edge(0) : Edge();
    // A flag that chooses a branch is taken to be false, so that the branch for training is
    // dropped. One with a default keeps that, unless its name says that it is for training.
    const bool names_training = glob_matches("*train*", lowercase(name)) ||
                                glob_matches("*learning_phase*", lowercase(name));
    if (topology_.links(id).is_predicate && dtype == DType::Bool &&
        (!has_default || names_training)) {
      notes_.push_back(fmt::format("'{}' was taken for a training flag, and fixed at false", name));
      return draft().constant(Tensor::scalar(false));
    }
    const Tensor& value = has_default ? draft()[fallback.id].constant : Tensor();
    if (!has_default || (value.rank() > 0 && !has_placeholders_)) {
      return draft().input(name, dtype, shape);
    }
    if (value) {
      notes_.push_back(fmt::format("placeholder '{}' was fixed at its default{}", name,
                                   value.size() == 1 ? ", " + readable(value.to_double()) : ""));
    }
    return fallback;
  }

  Edges feed(Step& step, size_t id) {
    const bool is_queue = step.type().starts_with("Queue");
    Edges inputs;
    for (const int64_t code : step.require<Shape>(is_queue ? "component_types" : "output_types")) {
      const size_t position = inputs.size();
      inputs.emplace_back(
          draft().input(topology_.name_of({id, position}), dtype_from_code(code),
                        open_sizes(step.find<Shape>(listed_shape("output_shapes", position)))));
    }
    return inputs;
  }

  Edge& tensor_named(const std::string& name) {
    const Port port = port_named(name);
    Edges& results = results_[port.node];
    if (port.output >= results.size()) {
      fail(ErrorKind::Usage, "there is no tensor '{}': {} has {}", name, describe(node(port.node)),
           counted(std::ssize(results), "output"));
    }
    if (results[port.output].id == kNone) {
      fail(ErrorKind::Usage, "tensor '{}' is on a branch that inference does not take", name);
    }
    return results[port.output];
  }

  /// From now on, the readers of this tensor read a new input.
  void cut(const std::string& name) {
    const Facts& facts = draft()[output_value(name)];
    const size_t id = port_named(name).node;
    Step step = step_of(id);
    const DType dtype =
        facts.dtype != DType::Undefined
            ? facts.dtype
            : step.element_type(step.type() == "Cast" ? "DstT" : "T", DType::Undefined);
    if (dtype == DType::Undefined) {
      fail(ErrorKind::Usage, "'{}' cannot become an input: its type is not known", name);
    }
    const Edge input(draft().input(name, dtype, facts.shape), name.ends_with(kMovedSuffix));
    tensor_named(name) = input;
    name_result(port_named(name), input);
  }

  ValueId output_value(const std::string& name) {
    const Edge result = tensor_named(name);
    if (!name.ends_with(kMovedSuffix)) {
      return state_.plain(result);
    }
    const std::optional<Shape>& shape = draft()[result.id].shape;
    if (!shape || shape->size() < 3) {
      fail(ErrorKind::Usage, "there is no tensor '{}'; leave out '{}'", name, kMovedSuffix);
    }
    return state_.moved(result, shape->size());
  }

  /// Constants count only if there is nothing else: mostly they are what was left of training.
  Outputs found_outputs(const std::vector<size_t>& sinks) {
    Outputs computed;
    Outputs constants;
    for (const size_t id : sinks) {
      const std::string& type = node(id).spec.type;
      const bool is_single = type.starts_with("FusedBatchNorm") || type.ends_with("Merge");
      for (size_t i = 0; i < (is_single ? 1 : results_[id].size()); ++i) {
        if (const Edge result = results_[id][i]; result.id != kNone) {
          (draft()[result.id].constant ? constants : computed)
              .push_back({topology_.name_of({id, i}), state_.plain(result)});
        }
      }
    }
    if (computed.empty() && constants.empty()) {
      fail(ErrorKind::Malformed,
           "none of its nodes looks like an output. It may be cut short; if not, name one with "
           "<<output TENSOR>>");
    }
    return computed.empty() ? constants : computed;
  }

  const GraphDef& graph_;
  Topology topology_;
  Translation state_;
  std::vector<Edges> results_;  // by node
  std::vector<bool> is_dead_;
  bool has_placeholders_ = false;
  std::vector<std::string> notes_;
};

}  // namespace

Model translate(const GraphDef& graph, const LoadOptions& options) {
  return GraphTranslator(graph).translate(options);
}

}  // namespace plumb::tensorflow
