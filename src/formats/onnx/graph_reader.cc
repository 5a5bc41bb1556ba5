#include "formats/onnx/graph_reader.h"

#include <functional>

#include "formats/onnx/fields.h"
#include "formats/onnx/prepare.h"
#include "ops/array/noise.h"
#include "ops/registry.h"
#include "support/error.h"

namespace plumb::onnx {
namespace {

/// What a body is given by the node that owns it.
struct Surroundings {
  std::vector<DType> input_types;  ///< For the inputs that the body leaves undeclared.
  std::vector<Value> captures;
  std::vector<Value> constants;
  size_t depth = 0;
};

std::vector<DType> body_input_types(const OpSpec& spec, std::vector<DType> types) {
  if (spec.type == "Loop" && types.size() >= 2) {
    types[0] = DType::Int64;
    types[1] = DType::Bool;
  } else if (spec.type == "Scan" && spec.opset < 9 && !types.empty()) {
    types.erase(types.begin());  // the sequence lengths
  }
  return types;
}

class GraphReader {
 public:
  GraphReader(GraphProto& proto, ReadContext& context, const Surroundings& surroundings)
      : proto_(proto),
        context_(context),
        surroundings_(surroundings),
        graph_(context.graph_opset, context.limits) {
    context.limits.require_nesting(static_cast<int64_t>(surroundings.depth), "subgraphs");
    for (const auto* values : {&proto.declarations(), &proto.outputs()}) {
      for (const ValueProto& value : *values) {
        if (value.type().tensor().has_shape() || !declarations_.contains(value.name())) {
          declarations_[value.name()] = &value.type();
        }
      }
    }
  }

  Graph read() && {
    read_initializers();
    read_inputs();
    for (const int position : running_order(proto_)) {
      NodeProto& node = *proto_.mutable_nodes(position);
      within(fmt::format("node '{}' ({})", node.name(), node.type()), [&] { read_node(node); });
    }
    std::vector<ValueId> outputs;
    for (const ValueProto& output : proto_.outputs()) {
      outputs.push_back(within("the graph's outputs", [&] { return find(output.name()); }));
    }
    graph_.set_outputs(std::move(outputs));
    return std::move(graph_);
  }

 private:
  ValueId define(Value value) {
    if (value.name.empty()) {
      fail(ErrorKind::Malformed, "a tensor has no name");
    }
    if (!ids_.emplace(value.name, graph_.values().size()).second) {
      fail(ErrorKind::Malformed, "tensor '{}' is defined twice", value.name);
    }
    return graph_.add_value(std::move(value));
  }

  ValueId find(const std::string& name) const {
    const auto found = ids_.find(name);
    if (found == ids_.end()) {
      fail(ErrorKind::Malformed, "tensor '{}' is not an input, an initializer or a node's output",
           name);
    }
    return found->second;
  }

  /// A constant of a type that plumb lacks becomes an unsupported node, listed with the others.
  void define_constant(const std::string& name, const std::function<Tensor()>& take) {
    Tensor constant;
    const std::string reason = unsupported_reason([&] { constant = take(); });
    const ValueId id =
        define({.name = name, .dtype = constant.dtype(), .constant = constant, .source = name});
    if (!constant) {
      const OpSpec spec{.type = "Constant", .attributes = {{"value", Tensor()}}};
      graph_.add_node({name, std::make_shared<UnsupportedOp>(spec, reason), {}, {id}, {name}});
    }
  }

  template <typename Proto>
  void read_initializer(const std::string& name, Proto& tensor) {
    within(fmt::format("initializer '{}'", name),
           [&] { define_constant(name, [&] { return context_.tensors.take(tensor); }); });
  }

  void read_initializers() {
    for (TensorProto& tensor : *proto_.mutable_initializers()) {
      read_initializer(tensor.name(), tensor);
    }
    for (SparseTensorProto& tensor : *proto_.mutable_sparse_initializers()) {
      read_initializer(tensor.values().name(), tensor);
    }
  }

  DType input_type(const ValueProto& input, size_t position) const {
    if (surroundings_.depth == 0) {
      return within(fmt::format("input '{}'", input.name()),
                    [&] { return required_type(input.type()); });
    }
    const DType declared = declared_type(input.type());
    return declared != DType::Undefined ? declared
                                        : InputTypes(surroundings_.input_types)[position];
  }

  void read_inputs() {
    const size_t initializer_count = graph_.values().size();
    std::vector<ValueId> inputs;
    for (const ValueProto& input : proto_.inputs()) {
      const auto known = ids_.find(input.name());
      if (known == ids_.end() || known->second >= initializer_count) {
        inputs.push_back(define({.name = input.name(),
                                 .dtype = input_type(input, inputs.size()),
                                 .declared = declared_shape(input.type()),
                                 .source = input.name()}));
      }
    }
    // One body may define for itself a name that another body of the same node captures.
    NamePool names;
    for (const std::string& name : names_defined(proto_)) {
      names.reserve(name);
    }
    for (Value capture : surroundings_.captures) {
      capture.name = names.claim(capture.name);
      inputs.push_back(define(std::move(capture)));
    }
    for (const Value& constant : surroundings_.constants) {
      if (names.reserve(constant.name)) {
        define(constant);
      }
    }
    graph_.set_inputs(std::move(inputs), surroundings_.captures.size());
  }

  void read_node(NodeProto& proto) {
    if (proto.type() == "Constant" && plain_domain(proto.domain()).empty()) {
      define_constant(proto.outputs().empty() ? "" : proto.outputs(0),
                      [&] { return take_constant(proto, context_.tensors); });
      return;
    }
    trim_omitted(proto);
    Node node{.name = proto.name(), .sources = {proto.name()}};
    for (const std::string& input : proto.inputs()) {
      node.inputs.push_back(input.empty() ? kNone : find(input));
    }
    OpSpec spec{.type = proto.type(),
                .opset = opset_of(proto),
                .output_count = static_cast<size_t>(proto.outputs_size()),
                .domain = plain_domain(proto.domain())};
    std::string reason = read_attributes(proto, spec, node);
    if (reason.empty() && draws_noise(spec)) {
      reason = name_noise(node.name, spec);
    }
    std::vector<DType> types;
    if (reason.empty()) {
      reason = unsupported_reason([&] { types = make_typed_op(spec, node); });
    }
    if (!reason.empty()) {
      node.op = std::make_shared<UnsupportedOp>(std::move(spec), std::move(reason));
    }
    for (const std::string& output : proto.outputs()) {
      const size_t position = node.outputs.size();
      const DType dtype = InputTypes(types)[position];
      node.outputs.push_back(output.empty() ? define_unused(node.name, position, dtype)
                                            : define_result(output, dtype));
    }
    graph_.add_node(std::move(node));
  }

  /// Where the number of inputs or outputs has a meaning of its own, omitted ones stay.
  static void trim_omitted(NodeProto& proto) {
    if (has_bodies(proto) || proto.type() == "Split") {
      return;
    }
    while (!proto.inputs().empty() && proto.inputs().rbegin()->empty()) {
      proto.mutable_inputs()->RemoveLast();
    }
    while (proto.outputs_size() > 1 && proto.outputs().rbegin()->empty()) {
      proto.mutable_outputs()->RemoveLast();
    }
  }

  static bool has_bodies(const NodeProto& proto) {
    return std::any_of(proto.attributes().begin(), proto.attributes().end(),
                       [](const AttributeProto& attribute) { return attribute.has_graph(); });
  }

  int opset_of(const NodeProto& proto) const {
    const std::string domain = plain_domain(proto.domain());
    if (proto.has_function_opset()) {
      return checked_opset(domain, proto.function_opset());
    }
    if (const auto found = context_.opsets.find(domain); found != context_.opsets.end()) {
      return found->second;
    }
    if (domain.empty()) {
      fail(ErrorKind::Malformed,
           "the model does not say which opset it is written in; it may be cut short");
    }
    return 1;
  }

  /// Adds what the node's bodies capture to its inputs.
  Surroundings capture(const NodeProto& proto, const OpSpec& spec, Node& node) const {
    Surroundings inner{.input_types = body_input_types(spec, graph_.input_types(node)),
                       .depth = surroundings_.depth + 1};
    for (const std::string& name : outer_names(proto)) {
      const ValueId id = find(name);
      if (graph_.constant(id)) {
        inner.constants.push_back(graph_.value(id));
      } else {
        inner.captures.push_back(graph_.value(id));
        node.inputs.push_back(id);
      }
    }
    return inner;
  }

  /// Returns why the node cannot run, if an attribute is one that plumb cannot hold. An absent
  /// tensor stands for that attribute.
  std::string read_attributes(NodeProto& proto, OpSpec& spec, Node& node) {
    if (proto.attributes_size() > node_limits::kMaxAttributes) {
      fail(ErrorKind::Limit, "it has more than {} attributes", node_limits::kMaxAttributes);
    }
    const Surroundings inner = has_bodies(proto) ? capture(proto, spec, node) : Surroundings{};
    std::string reason;
    for (AttributeProto& attribute : *proto.mutable_attributes()) {
      if (spec.attributes.find(attribute.name()) != nullptr || !attribute.reference().empty()) {
        fail(ErrorKind::Malformed,
             "attribute '{}' is given twice, or refers to a function outside of one",
             attribute.name());
      }
      AttributeValue value = Tensor();
      if (attribute.has_graph()) {
        value = std::make_shared<const Graph>(within(attribute.name(), [&] {
          return GraphReader(*attribute.mutable_graph(), context_, inner).read();
        }));
      } else if (reason.empty()) {
        reason = unsupported_reason([&] { value = take_attribute(attribute, context_.tensors); });
      }
      spec.attributes.set(attribute.name(), std::move(value));
    }
    return reason;
  }

  /// Gives the node noise of its own. Returns why it cannot run, if so.
  std::string name_noise(const std::string& name, OpSpec& spec) {
    if (surroundings_.depth > 0) {
      return "random numbers are not supported inside If, Loop or Scan";
    }
    spec.attributes.set(std::string(kNoiseStream), name);
    context_.notes.push_back(fmt::format(
        "node '{}' draws random numbers: new ones in every run, but the same for both sides of a "
        "comparison",
        name));
    return "";
  }

  /// Sets the node's operator. Returns its output types, unless those of its inputs are unknown.
  std::vector<DType> make_typed_op(const OpSpec& spec, Node& node) const {
    if (spec.domain == kInternalDomain) {
      fail(ErrorKind::Unsupported, "operator {}::{} is not supported", spec.domain, spec.type);
    }
    node.op = make_op(spec);
    const auto is_unknown = [&](ValueId id) {
      return id != kNone && graph_.value(id).dtype == DType::Undefined;
    };
    if (std::any_of(node.inputs.begin(), node.inputs.end(), is_unknown)) {
      // Passes count on a node's required inputs, whatever their types, so any type stands in.
      std::vector<DType> given;
      for (const ValueId id : node.inputs) {
        given.push_back(id == kNone ? DType::Undefined : DType::Float32);
      }
      check_arity(*node.op, given);
      return {};
    }
    return checked_output_types(*node.op, graph_.input_types(node));
  }

  ValueId define_result(const std::string& name, DType computed) {
    Value value{.name = name, .dtype = computed, .source = name};
    if (const auto found = declarations_.find(name); found != declarations_.end()) {
      value.declared = declared_shape(*found->second);
      const DType declared = declared_type(*found->second);
      if (computed == DType::Undefined) {
        value.dtype = declared;
      } else if (declared != DType::Undefined && declared != computed) {
        context_.notes.push_back(fmt::format("Tensor '{}' is declared as {}, but computed as {}.",
                                             name, name_of(declared), name_of(computed)));
      }
    }
    return define(std::move(value));
  }

  ValueId define_unused(const std::string& node_name, size_t position, DType dtype) {
    return graph_.add_value(
        {.name = fmt::format("{}:unused_output_{}", node_name, position), .dtype = dtype});
  }

  GraphProto& proto_;
  ReadContext& context_;
  const Surroundings& surroundings_;
  Graph graph_;
  std::unordered_map<std::string, ValueId> ids_;
  std::unordered_map<std::string, const TypeProto*> declarations_;
};

}  // namespace

int checked_opset(const std::string& domain, int64_t version) {
  if (!domain.empty()) {
    return static_cast<int>(std::clamp<int64_t>(version, 1, std::numeric_limits<int>::max()));
  }
  if (version < node_limits::kEarliestOpset) {
    fail(ErrorKind::Unsupported,
         "it is written in opset {}, and plumb reads {} to {}. Export it again, or upgrade it "
         "with onnx.version_converter.convert_version(model, 13)",
         version, node_limits::kEarliestOpset, kLatestOpset);
  }
  if (version > kLatestOpset) {
    fail(ErrorKind::Unsupported,
         "it is written in opset {}, and this plumb reads {} to {}. Export it with an earlier "
         "opset, or use a newer plumb",
         version, node_limits::kEarliestOpset, kLatestOpset);
  }
  return static_cast<int>(version);
}

Graph read_graph(GraphProto& proto, ReadContext& context) {
  const Surroundings none;
  return GraphReader(proto, context, none).read();
}

}  // namespace plumb::onnx
