#include <cmath>
#include <map>
#include <unordered_set>

#include "formats/engine_file/description.h"
#include "formats/node_limits.h"
#include "ops/plugins/bind.h"
#include "ops/registry.h"
#include "tensor/low_bit_tensors.h"

namespace plumb::engine_file {
namespace {

template <typename Field>
auto items_of(const Field& field) {
  return std::vector<typename Field::value_type>(field.begin(), field.end());
}

DType read_type(int64_t code) {
  if (code <= 0) {
    fail(ErrorKind::Malformed, "{} is not the number of an element type", code);
  }
  try {
    return dtype_from_onnx(code);
  } catch (const Error&) {
    fail_as_newer(fmt::format("element type {}", code));
  }
}

int read_opset(const std::string& domain, int64_t opset) {
  if (opset < (domain.empty() ? node_limits::kEarliestOpset : 1) ||
      opset > std::numeric_limits<int>::max()) {
    fail(ErrorKind::Malformed, "{} is not an opset", opset);
  }
  if (domain.empty() && opset > kLatestOpset) {
    fail_as_newer(fmt::format("opset {}", opset));
  }
  return static_cast<int>(opset);
}

DeclaredShape read_shape(const ShapeProto& proto) {
  DeclaredShape shape;
  for (const DimProto& dim : understood(proto).dims()) {
    shape.push_back({std::max<int64_t>(understood(dim).size(), -1), dim.symbol()});
  }
  return shape;
}

ValueId read_id(const Graph& graph, int64_t position) {
  if (position < 0 || position >= std::ssize(graph.values())) {
    fail(ErrorKind::Malformed, "it refers to value {}, but its graph has {}", position,
         graph.values().size());
  }
  return static_cast<ValueId>(position);
}

std::vector<ValueId> read_ids(const Graph& graph,
                              const google::protobuf::RepeatedField<int64_t>& positions) {
  std::vector<ValueId> ids;
  for (const int64_t position : positions) {
    ids.push_back(read_id(graph, position));
  }
  return ids;
}

template <typename Named>
void require_distinct_names(const std::vector<Named>& items, std::string_view noun) {
  std::unordered_set<std::string_view> names;
  for (const Named& item : items) {
    if (item.name.empty() || !names.insert(item.name).second) {
      fail(ErrorKind::Malformed, "the {} name '{}' is empty or used twice", noun, item.name);
    }
  }
}

void require_one_definition_each(const Graph& graph) {
  std::vector<int> definitions(graph.values().size());
  for (const ValueId id : graph.inputs()) {
    ++definitions[id];
  }
  for (ValueId id = 0; id < definitions.size(); ++id) {
    if (definitions[id] + (graph.constant(id) ? 1 : 0) + (graph.producer(id) != kNone ? 1 : 0) !=
        1) {
      fail(ErrorKind::Malformed,
           "tensor '{}' must be exactly one of an input, a constant and a node's output",
           graph.value(id).name);
    }
  }
}

/// In an ONNX file, captures are implied and so cannot be wrong. Here they are spelled out.
void require_fitting_captures(const Graph& graph, const Node& node) {
  const std::vector<GraphPtr> bodies = bodies_of(node);
  const std::vector<DType> given = graph.input_types(node);
  for (const GraphPtr& body : bodies) {
    const size_t count = body->capture_count();
    bool is_fitting = count == bodies.front()->capture_count() && count <= given.size();
    for (size_t back = 1; is_fitting && back <= count; ++back) {
      const Value& capture = body->value(body->inputs()[body->inputs().size() - back]);
      is_fitting = capture.dtype == given[given.size() - back];
    }
    if (!is_fitting) {
      fail(ErrorKind::Malformed, "its last inputs are not those that its body captures");
    }
  }
}

class GraphReader {
 public:
  GraphReader(const std::vector<Bytes>& blobs, std::shared_ptr<const void> owner,
              const std::vector<PluginNeed>& plugins, const Limits& limits)
      : blobs_(blobs),
        owner_(std::move(owner)),
        plugins_(plugins),
        limits_(limits),
        holds_bools_(blobs.size()) {}

  Graph read_graph(const GraphProto& proto) {
    limits_.require_nesting(depth_++, "subgraphs");
    Graph graph(read_opset("", understood(proto).opset()), limits_);
    for (const ValueProto& value : proto.values()) {
      within(fmt::format("tensor '{}'", value.name()), [&] { graph.add_value(read_value(value)); });
    }
    for (const NodeProto& node : proto.nodes()) {
      graph.add_node(within(fmt::format("node '{}' ({})", node.name(), node.type()),
                            [&] { return read_node(graph, node); }));
    }
    if (proto.capture_count() > static_cast<uint64_t>(proto.inputs().size())) {
      fail(ErrorKind::Malformed, "a graph captures more values than it has inputs");
    }
    graph.set_inputs(read_ids(graph, proto.inputs()), proto.capture_count());
    graph.set_outputs(read_ids(graph, proto.outputs()));
    require_distinct_names(graph.values(), "tensor");
    require_distinct_names(graph.nodes(), "node");
    require_one_definition_each(graph);
    graph.verify();
    --depth_;
    return graph;
  }

 private:
  Value read_value(const ValueProto& proto) {
    Value value{.name = understood(proto).name(),
                .dtype = read_type(proto.type()),
                .source = proto.source()};
    if (proto.has_declared()) {
      value.declared = read_shape(proto.declared());
    }
    if (proto.has_constant()) {
      value.constant = read_tensor(proto.constant());
      if (value.constant.dtype() != value.dtype) {
        fail(ErrorKind::Malformed, "it is typed {}, but holds {}", name_of(value.dtype),
             name_of(value.constant.dtype()));
      }
    }
    return value;
  }

  /// Many tensors may share a blob, which is then unpacked once.
  const Tensor& unpacked(size_t blob, DType dtype) {
    Tensor& levels = unpacked_[{blob, dtype}];
    if (!levels) {
      const int64_t count = 2 * std::ssize(blobs_[blob]);
      unpacked_bytes_ += count;
      limits_.require_memory(unpacked_bytes_, "the 4-bit weights up to here");
      levels = unpack_nibbles(blobs_[blob], dtype, {count});
    }
    return levels;
  }

  Tensor read_tensor(const TensorProto& proto) {
    const DType dtype = read_type(understood(proto).type());
    if (proto.blob() >= blobs_.size()) {
      fail(ErrorKind::Malformed, "it refers to blob {}, but there are {}", proto.blob(),
           blobs_.size());
    }
    const Bytes bytes = blobs_[proto.blob()];
    Tensor tensor = Tensor::borrow(dtype, items_of(proto.shape()), bytes.data(), owner_);
    if (const size_t needed = packed_size(dtype, tensor.size()); needed != bytes.size()) {
      fail(ErrorKind::Malformed, "it holds {} bytes, but {} of shape {} takes {}", bytes.size(),
           name_of(dtype), to_string(tensor.shape()), needed);
    }
    if (is_4_bit(dtype)) {
      const Tensor& levels = unpacked(proto.blob(), dtype);
      return Tensor::borrow(dtype, tensor.shape(), levels.data(), levels.owner());
    }
    if (dtype == DType::Bool && !holds_bools_[proto.blob()]) {
      if (std::any_of(bytes.begin(), bytes.end(), [](std::byte b) { return b > std::byte{1}; })) {
        fail(ErrorKind::Malformed, "it holds a bool that is neither 0 nor 1");
      }
      holds_bools_[proto.blob()] = true;
    }
    return tensor;
  }

  AttributeValue read_attribute(const AttributeProto& proto) {
    switch (understood(proto).value_case()) {
      case AttributeProto::kInteger:
        return proto.integer();
      case AttributeProto::kReal:
        return proto.real();
      case AttributeProto::kText:
        return proto.text();
      case AttributeProto::kTensor:
        return read_tensor(proto.tensor());
      case AttributeProto::kBody:
        return std::make_shared<const Graph>(read_graph(proto.body()));
      case AttributeProto::kIntegers:
        return items_of(understood(proto.integers()).items());
      case AttributeProto::kReals:
        return items_of(understood(proto.reals()).items());
      case AttributeProto::kTexts:
        return items_of(understood(proto.texts()).items());
      case AttributeProto::VALUE_NOT_SET:
        break;
    }
    fail(ErrorKind::Malformed, "it has no value");
  }

  OpSpec read_spec(const NodeProto& proto) {
    OpSpec spec{.type = proto.type(),
                .opset = read_opset(proto.domain(), proto.opset()),
                .output_count = static_cast<size_t>(proto.outputs().size()),
                .domain = proto.domain(),
                .accumulator = read_type(proto.accumulator()),
                .arithmetic = read_type(proto.arithmetic())};
    if (spec.accumulator != DType::Float32 && spec.accumulator != DType::Float16) {
      fail_as_newer(fmt::format("sums in {}", name_of(spec.accumulator)));
    }
    if (spec.arithmetic != DType::Float32 && spec.arithmetic != DType::Float16) {
      fail_as_newer(fmt::format("arithmetic in {}", name_of(spec.arithmetic)));
    }
    if (spec.domain == kInternalDomain) {
      fail(ErrorKind::Malformed, "operators of {} have no place in a file", spec.domain);
    }
    if (proto.attributes().size() > node_limits::kMaxAttributes) {
      fail(ErrorKind::Limit, "it has more than {} attributes", node_limits::kMaxAttributes);
    }
    for (const AttributeProto& attribute : proto.attributes()) {
      if (spec.attributes.find(attribute.name()) != nullptr) {
        fail(ErrorKind::Malformed, "attribute '{}' is given twice", attribute.name());
      }
      spec.attributes.set(attribute.name(),
                          within(attribute.name(), [&] { return read_attribute(attribute); }));
    }
    return spec;
  }

  Node read_node(const Graph& graph, const NodeProto& proto) {
    Node node{.name = understood(proto).name(),
              .outputs = read_ids(graph, proto.outputs()),
              .sources = items_of(proto.sources())};
    for (const int64_t position : proto.inputs()) {
      node.inputs.push_back(position == -1 ? kNone : read_id(graph, position));
    }
    node.op = make_checked_op(read_spec(proto), graph.input_types(node));
    require_fitting_captures(graph, node);
    return node;
  }

  /// An operator that this plumb lacks is kept, so that the file can still be inspected.
  OpPtr make_checked_op(const OpSpec& spec, const std::vector<DType>& input_types) const {
    try {
      if (is_needed(spec, plugins_)) {
        fail(ErrorKind::Unsupported, "operator {} is a plugin's", spec.type);
      }
      OpPtr op = make_op(spec);
      checked_output_types(*op, input_types);
      return op;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported) {
        throw;
      }
      return std::make_shared<UnsupportedOp>(spec, error.what() + advice_for(spec));
    }
  }

  std::string advice_for(const OpSpec& spec) const {
    for (const PluginNeed& plugin : plugins_) {
      if (plugin.domain == spec.domain && plugin.name == spec.type) {
        return fmt::format("; the engine was built with version {} of a plugin for it",
                           plugin.version);
      }
    }
    return "; the engine may have been built by a newer plumb";
  }

  const std::vector<Bytes>& blobs_;
  std::shared_ptr<const void> owner_;
  const std::vector<PluginNeed>& plugins_;
  Limits limits_;
  int64_t depth_ = 0;
  std::vector<bool> holds_bools_;
  std::map<std::pair<size_t, DType>, Tensor> unpacked_;
  int64_t unpacked_bytes_ = 0;
};

ModelInfo read_info(const InfoProto& proto) {
  ModelInfo info{.graph_name = understood(proto).graph_name(),
                 .producer = proto.producer(),
                 .producer_version = proto.producer_version(),
                 .domain = proto.domain(),
                 .description = proto.description(),
                 .version = proto.version(),
                 .ir_version = proto.ir_version()};
  for (const EntryProto& entry : proto.metadata()) {
    info.metadata.emplace_back(understood(entry).key(), entry.value());
  }
  return info;
}

ImageOptions read_pictures(const PicturesProto& proto) {
  if (understood(proto).channel_order() > static_cast<uint64_t>(ChannelOrder::Bgr) ||
      proto.resize() > static_cast<uint64_t>(ResizeMode::Letterbox) ||
      proto.filter() > static_cast<uint64_t>(ResizeFilter::OpenCv)) {
    fail_as_newer("an unknown way of preparing pictures");
  }
  for (const auto* numbers : {&proto.mean(), &proto.scale()}) {
    if (!std::all_of(numbers->begin(), numbers->end(), [](double x) { return std::isfinite(x); })) {
      fail(ErrorKind::Malformed, "the mean and scale of pictures must be finite");
    }
  }
  element_count(Shape{proto.resized_width(), proto.resized_height()});  // Fails on absurd sizes.
  if (proto.shorter_side() < 0 || proto.shorter_side() > INT32_MAX) {
    fail(ErrorKind::Malformed, "the shorter side of pictures cannot be {}", proto.shorter_side());
  }
  return {.mean = items_of(proto.mean()),
          .scale = items_of(proto.scale()),
          .channel_order = static_cast<ChannelOrder>(proto.channel_order()),
          .resize = static_cast<ResizeMode>(proto.resize()),
          .resized = {proto.resized_width(), proto.resized_height()},
          .shorter_side = proto.shorter_side(),
          .filter = static_cast<ResizeFilter>(proto.filter())};
}

}  // namespace

void fail_as_newer(std::string_view what) {
  fail(ErrorKind::Unsupported,
       "it needs a newer plumb, for {}. Upgrade, or build the engine again with this plumb", what);
}

Model read_description(const Description& description, const std::shared_ptr<const void>& owner,
                       const Limits& limits) {
  const EngineProto& proto = description.proto;
  Model model{.graph = Graph(),
              .info = read_info(understood(proto).info()),
              .pictures = read_pictures(proto.pictures()),
              .is_built = true};
  if (proto.has_source_hash()) {
    model.source_hash = proto.source_hash();
  }
  for (const PluginProto& plugin : proto.plugins()) {
    model.plugins.push_back({understood(plugin).domain(), plugin.name(), plugin.version()});
  }
  model.graph =
      GraphReader(description.blobs, owner, model.plugins, limits).read_graph(proto.graph());
  if (model.graph.outputs().empty() || model.graph.capture_count() > 0) {
    fail(ErrorKind::Malformed, "its main graph must have outputs, and capture nothing");
  }
  return model;
}

}  // namespace plumb::engine_file
