#include <map>
#include <tuple>

#include "formats/engine_file/description.h"
#include "ops/plugins/bind.h"
#include "tensor/low_bit_tensors.h"

namespace plumb::engine_file {
namespace {

/// The position in the file of each value, or -1 for those that rewrites have left unused.
std::vector<int64_t> positions_of_values(const Graph& graph) {
  std::vector<bool> is_input(graph.values().size());
  for (const ValueId id : graph.inputs()) {
    is_input[id] = true;
  }
  std::vector<int64_t> positions;
  int64_t next = 0;
  for (ValueId id = 0; id < graph.values().size(); ++id) {
    const bool is_used = is_input[id] || graph.is_output(id) || graph.producer(id) != kNone ||
                         !graph.consumers(id).empty();
    positions.push_back(is_used ? next++ : -1);
  }
  return positions;
}

void write_ids(const std::vector<ValueId>& ids, const std::vector<int64_t>& positions,
               google::protobuf::RepeatedField<int64_t>& field) {
  for (const ValueId id : ids) {
    field.Add(id == kNone ? -1 : positions[id]);
  }
}

void write_shape(const DeclaredShape& shape, ShapeProto& proto) {
  for (const Dim& dim : shape) {
    DimProto& written = *proto.add_dims();
    if (dim.is_fixed()) {
      written.set_size(dim.size);
    }
    if (!dim.symbol.empty()) {
      written.set_symbol(dim.symbol);
    }
  }
}

class GraphWriter {
 public:
  explicit GraphWriter(Description& description) : description_(description) {}

  void write_graph(const Graph& graph, GraphProto& proto) {
    const std::vector<int64_t> positions = positions_of_values(graph);
    proto.set_opset(graph.opset());
    for (ValueId id = 0; id < positions.size(); ++id) {
      if (positions[id] >= 0) {
        write_value(graph.value(id), *proto.add_values());
      }
    }
    for (const Node& node : graph.nodes()) {
      write_node(node, positions, *proto.add_nodes());
    }
    write_ids(graph.inputs(), positions, *proto.mutable_inputs());
    write_ids(graph.outputs(), positions, *proto.mutable_outputs());
    proto.set_capture_count(graph.capture_count());
  }

 private:
  void write_value(const Value& value, ValueProto& proto) {
    proto.set_name(value.name);
    proto.set_type(static_cast<int64_t>(value.dtype));
    if (value.declared) {
      write_shape(*value.declared, *proto.mutable_declared());
    }
    if (value.constant) {
      write_tensor(value.constant, *proto.mutable_constant());
    }
    proto.set_source(value.source);
  }

  void write_node(const Node& node, const std::vector<int64_t>& positions, NodeProto& proto) {
    const OpSpec& spec = node.op->spec();
    proto.set_name(node.name);
    proto.set_domain(spec.domain);
    proto.set_type(spec.type);
    proto.set_opset(spec.opset);
    for (const Attribute& attribute : spec.attributes) {
      AttributeProto& written = *proto.add_attributes();
      written.set_name(attribute.name);
      std::visit([&](const auto& value) { write(value, written); }, attribute.value);
    }
    write_ids(node.inputs, positions, *proto.mutable_inputs());
    write_ids(node.outputs, positions, *proto.mutable_outputs());
    proto.mutable_sources()->Add(node.sources.begin(), node.sources.end());
    if (spec.accumulator != DType::Float32) {
      proto.set_accumulator(static_cast<int64_t>(spec.accumulator));
    }
    if (spec.arithmetic != DType::Float32) {
      proto.set_arithmetic(static_cast<int64_t>(spec.arithmetic));
    }
  }

  static void write(int64_t value, AttributeProto& proto) { proto.set_integer(value); }
  static void write(float value, AttributeProto& proto) { proto.set_real(value); }
  static void write(const std::string& value, AttributeProto& proto) { proto.set_text(value); }

  void write(const Tensor& value, AttributeProto& proto) {
    write_tensor(value, *proto.mutable_tensor());
  }

  void write(const GraphPtr& value, AttributeProto& proto) {
    write_graph(*value, *proto.mutable_body());
  }

  static void write(const std::vector<int64_t>& values, AttributeProto& proto) {
    proto.mutable_integers()->mutable_items()->Add(values.begin(), values.end());
  }

  static void write(const std::vector<float>& values, AttributeProto& proto) {
    proto.mutable_reals()->mutable_items()->Add(values.begin(), values.end());
  }

  static void write(const std::vector<std::string>& values, AttributeProto& proto) {
    proto.mutable_texts()->mutable_items()->Add(values.begin(), values.end());
  }

  void write_tensor(const Tensor& tensor, TensorProto& proto) {
    proto.set_type(static_cast<int64_t>(tensor.dtype()));
    proto.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
    proto.set_blob(blob_for(tensor));
  }

  /// Tensors that share their elements, as a body and its surroundings do, share a blob.
  size_t blob_for(const Tensor& tensor) {
    const std::tuple key(tensor.size() == 0 ? nullptr : tensor.data(), tensor.byte_size(),
                         is_4_bit(tensor.dtype()));
    const auto [entry, is_new] = blobs_.emplace(key, description_.blobs.size());
    if (is_new) {
      const Tensor& stored =
          is_4_bit(tensor.dtype()) ? description_.packed.emplace_back(packed(tensor)) : tensor;
      BlobProto& blob = *description_.proto.add_blobs();
      blob.set_offset(next_offset_);
      blob.set_size(stored.byte_size());
      description_.blobs.emplace_back(stored.data(), stored.byte_size());
      next_offset_ = aligned(next_offset_ + stored.byte_size());
    }
    return entry->second;
  }

  Description& description_;
  std::map<std::tuple<const std::byte*, size_t, bool>, size_t> blobs_;
  size_t next_offset_ = 0;
};

void write_info(const ModelInfo& info, InfoProto& proto) {
  proto.set_graph_name(info.graph_name);
  proto.set_producer(info.producer);
  proto.set_producer_version(info.producer_version);
  proto.set_domain(info.domain);
  proto.set_description(info.description);
  proto.set_version(info.version);
  proto.set_ir_version(info.ir_version);
  for (const auto& [key, value] : info.metadata) {
    EntryProto& entry = *proto.add_metadata();
    entry.set_key(key);
    entry.set_value(value);
  }
}

void write_pictures(const ImageOptions& pictures, EngineProto& engine) {
  PicturesProto& proto = *engine.mutable_pictures();
  proto.mutable_mean()->Add(pictures.mean.begin(), pictures.mean.end());
  proto.mutable_scale()->Add(pictures.scale.begin(), pictures.scale.end());
  proto.set_channel_order(static_cast<uint64_t>(pictures.channel_order));
  proto.set_resize(static_cast<uint64_t>(pictures.resize));
  if (pictures.resized != PixelSize()) {
    proto.set_resized_width(pictures.resized.width);
    proto.set_resized_height(pictures.resized.height);
  }
  if (pictures.shorter_side != 0) {
    proto.set_shorter_side(pictures.shorter_side);
  }
  if (pictures.filter != ResizeFilter::Bilinear) {
    proto.set_filter(static_cast<uint64_t>(pictures.filter));
  }
  if (proto.has_shorter_side() || proto.has_filter()) {
    engine.add_features(std::string(kPictureResizing));
  }
}

}  // namespace

Description describe_model(const Model& model) {
  Description description;
  EngineProto& proto = description.proto;
  GraphWriter(description).write_graph(model.graph, *proto.mutable_graph());
  write_info(model.info, *proto.mutable_info());
  write_pictures(model.pictures, proto);
  if (model.source_hash) {
    proto.set_source_hash(*model.source_hash);
  }
  for (const PluginNeed& plugin : plugins_needed(model)) {
    PluginProto& written = *proto.add_plugins();
    written.set_domain(plugin.domain);
    written.set_name(plugin.name);
    written.set_version(plugin.version);
  }
  return description;
}

}  // namespace plumb::engine_file
