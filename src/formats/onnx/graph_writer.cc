#include "formats/onnx/graph_writer.h"

#include <cstring>

#include "ops/array/noise.h"
#include "ops/plugins/plugin_set.h"
#include "support/error.h"
#include "tensor/low_bit_tensors.h"

namespace plumb::onnx {
namespace {

// A body's smaller constants stay in it, where ONNX's shape inference can read them.
constexpr size_t kLeastSharedBytes = 1024;

void write_header(const Tensor& tensor, TensorProto& proto) {
  proto.set_element_type(static_cast<int>(tensor.dtype()));
  proto.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
}

bool are_identical(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         (a.address() == b.address() || std::memcmp(a.data(), b.data(), a.byte_size()) == 0);
}

/// Writes an attribute of any kind but a graph, and returns its kind.
struct AttributeWriter {
  AttributeProto& proto;

  AttributeKind operator()(int64_t value) const {
    proto.set_integer(value);
    return AttributeKind::Integer;
  }
  AttributeKind operator()(float value) const {
    proto.set_real(value);
    return AttributeKind::Float;
  }
  AttributeKind operator()(const std::string& value) const {
    proto.set_text(value);
    return AttributeKind::String;
  }
  AttributeKind operator()(const Tensor& value) const {
    if (!value) {
      fail(ErrorKind::Unsupported, "plumb could not read attribute '{}', so it cannot write it",
           proto.name());
    }
    write_header(value, *proto.mutable_tensor());
    const Tensor stored = packed(value);
    proto.mutable_tensor()->set_raw(stored.data(), stored.byte_size());
    return AttributeKind::Tensor;
  }
  AttributeKind operator()(const GraphPtr& /*value*/) const { return AttributeKind::Graph; }
  AttributeKind operator()(const std::vector<int64_t>& values) const {
    proto.mutable_integers()->Add(values.begin(), values.end());
    return AttributeKind::Integers;
  }
  AttributeKind operator()(const std::vector<float>& values) const {
    proto.mutable_reals()->Add(values.begin(), values.end());
    return AttributeKind::Floats;
  }
  AttributeKind operator()(const std::vector<std::string>& values) const {
    proto.mutable_texts()->Add(values.begin(), values.end());
    return AttributeKind::Strings;
  }
};

class ModelWriter {
 public:
  explicit ModelWriter(GraphProto& root) : root_(root) {}

  WrittenGraph write(const Graph& graph) && {
    written_.opsets[""] = graph.opset();
    write_graph(graph, {}, root_);
    return std::move(written_);
  }

 private:
  /// The written name of each value of one graph, by its id.
  using Names = std::vector<std::string>;

  void write_graph(const Graph& graph, const std::vector<std::string>& captured,
                   GraphProto& proto) {
    const Names names = name_values(graph, captured, proto);
    for (size_t i = 0; i < graph.inputs().size() - captured.size(); ++i) {
      const ValueId id = graph.inputs()[i];
      write_value(graph.value(id), names[id], *proto.add_inputs());
    }
    for (const Node& node : graph.nodes()) {
      within(describe(node), [&] { write_node(graph, node, names, proto); });
    }
    std::unordered_set<ValueId> written;
    for (const ValueId id : graph.outputs()) {
      // Runtimes want each output of a body to be written by a node of its own in that body.
      const bool is_fresh = graph.producer(id) != kNone && written.insert(id).second;
      const std::string name = is_fresh || &proto == &root_ ? names[id] : copy_of(names[id], proto);
      write_value(graph.value(id), name, *proto.add_outputs());
    }
  }

  /// Also adds the initializers.
  Names name_values(const Graph& graph, const std::vector<std::string>& captured,
                    GraphProto& proto) {
    Names names(graph.values().size());
    const size_t first_capture = graph.inputs().size() - captured.size();
    for (size_t i = 0; i < captured.size(); ++i) {
      names[graph.inputs()[first_capture + i]] = captured[i];
    }
    const auto name_all = [&](const std::vector<ValueId>& ids) {
      for (const ValueId id : ids) {
        if (id != kNone && names[id].empty()) {
          const Value& value = graph.value(id);
          names[id] = value.constant ? add_initializer(value, proto) : names_.claim(value.name);
        }
      }
    };
    name_all(graph.inputs());
    name_all(graph.outputs());
    for (const Node& node : graph.nodes()) {
      name_all(node.inputs);
      name_all(node.outputs);
    }
    return names;
  }

  /// Each body holds its own reference to the weights that it reads; they are written once.
  std::string add_initializer(const Value& value, GraphProto& proto) {
    const bool is_shared = value.constant.byte_size() >= kLeastSharedBytes;
    if (const auto known = shared_.find(value.name);
        known != shared_.end() && are_identical(known->second.tensor, value.constant)) {
      return known->second.proto->name();
    }
    TensorProto& initializer = *(is_shared ? root_ : proto).add_initializers();
    initializer.set_name(names_.claim(value.name));
    write_header(value.constant, initializer);
    written_.initializers.push_back({&initializer, packed(value.constant)});
    if (is_shared) {
      shared_.emplace(value.name, PendingTensor{&initializer, value.constant});
    }
    return initializer.name();
  }

  std::string copy_of(const std::string& name, GraphProto& proto) {
    NodeProto& node = *proto.add_nodes();
    node.set_type("Identity");
    node.add_inputs(name);
    node.add_outputs(names_.claim(name + "_out"));
    node.set_name(node.outputs(0) + "_Identity");
    return node.outputs(0);
  }

  void write_node(const Graph& graph, const Node& node, const Names& names, GraphProto& owner) {
    const OpSpec& spec = node.op->spec();
    note_opset(spec);
    NodeProto& proto = *owner.add_nodes();
    proto.set_name(node.name);
    proto.set_type(spec.type);
    if (!spec.domain.empty()) {
      proto.set_domain(spec.domain);
    }
    const std::vector<GraphPtr> bodies = bodies_of(node);
    const size_t own_inputs =
        node.inputs.size() - (bodies.empty() ? 0 : bodies[0]->capture_count());
    std::vector<std::string> captured;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      std::string& name = i < own_inputs ? *proto.add_inputs() : captured.emplace_back();
      name = node.inputs[i] == kNone ? "" : names[node.inputs[i]];
    }
    // Another tool can learn the results of an operator that it lacks only from the file.
    const bool is_custom = !spec.domain.empty() || is_plugin(*node.op) || !node.op->is_supported();
    for (const ValueId id : node.outputs) {
      proto.add_outputs(names[id]);
      if (is_custom && !graph.is_output(id) && graph.value(id).dtype != DType::Undefined) {
        write_value(graph.value(id), names[id], *owner.add_declarations());
      }
    }
    for (const Attribute& attribute : spec.attributes) {
      if (attribute.name == kNoiseStream) {
        continue;
      }
      AttributeProto& written = *proto.add_attributes();
      written.set_name(attribute.name);
      written.set_kind(static_cast<int>(std::visit(AttributeWriter{written}, attribute.value)));
      if (const auto* body = std::get_if<GraphPtr>(&attribute.value)) {
        written.mutable_graph()->set_name(node.name + "_" + attribute.name);
        write_graph(**body, captured, *written.mutable_graph());
      }
    }
  }

  void note_opset(const OpSpec& spec) {
    int& opset = written_.opsets[spec.domain];
    if (!spec.domain.empty()) {
      opset = std::max(opset, spec.opset);
    } else if (spec.opset < opset) {
      fail(ErrorKind::Unsupported, "it is spelled for opset {}, but the graph for {}", spec.opset,
           opset);
    }
  }

  GraphProto& root_;
  NamePool names_;
  std::unordered_map<std::string, PendingTensor> shared_;
  WrittenGraph written_;
};

}  // namespace

void write_value(const Value& value, const std::string& name, ValueProto& proto) {
  proto.set_name(name);
  if (value.dtype == DType::Undefined) {
    return;
  }
  proto.mutable_type()->mutable_tensor()->set_element_type(static_cast<int>(value.dtype));
  if (value.declared) {
    write_shape(*value.declared, proto);
  }
}

void write_shape(const DeclaredShape& shape, ValueProto& proto) {
  ShapeProto& written = *proto.mutable_type()->mutable_tensor()->mutable_shape();
  written.clear_dims();
  for (const Dim& dim : shape) {
    DimProto& size = *written.add_dims();
    if (dim.is_fixed()) {
      size.set_size(dim.size);
    } else if (!dim.symbol.empty()) {
      size.set_symbol(dim.symbol);
    }
  }
}

WrittenGraph write_graph(const Graph& graph, GraphProto& proto) {
  return ModelWriter(proto).write(graph);
}

}  // namespace plumb::onnx
