#include "formats/onnx/write_model.h"

#include <google/protobuf/io/coded_stream.h>

#include <array>
#include <unordered_map>

#include "support/error.h"

namespace plumb::onnx {
namespace {

/// Some of a file: encoded fields, and then perhaps a tensor's elements.
struct Piece {
  std::string fields;
  Tensor elements;

  size_t size() const { return fields.size() + (elements ? elements.byte_size() : 0); }
};

/// What stands before the content of a field that has a length.
std::string opening(int field, uint64_t length) {
  using Coder = google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kHasLength = 2;
  std::array<uint8_t, 16> bytes{};
  uint8_t* end =
      Coder::WriteTagToArray(static_cast<uint32_t>(field) << 3U | kHasLength, bytes.data());
  return {bytes.data(), Coder::WriteVarint64ToArray(length, end)};
}

Piece initializer_piece(const TensorProto& proto, const Tensor& elements) {
  Piece piece{proto.SerializeAsString(), elements};
  if (elements) {
    piece.fields += opening(TensorProto::kRawFieldNumber, elements.byte_size());
  }
  piece.fields.insert(0, opening(GraphProto::kInitializersFieldNumber, piece.size()));
  return piece;
}

/// Fields go in the order of their numbers, so the graph is cut before and after its initializers.
std::vector<Piece> graph_pieces(GraphProto& graph, const std::vector<PendingTensor>& embedded) {
  std::unordered_map<const TensorProto*, Tensor> elements;
  for (const TensorProto& initializer : graph.initializers()) {
    elements[&initializer];
  }
  for (const PendingTensor& pending : embedded) {
    if (elements.contains(pending.proto)) {
      elements[pending.proto] = pending.tensor;
    } else {
      pending.proto->set_raw(pending.tensor.data(), pending.tensor.byte_size());
    }
  }
  GraphProto start;
  start.mutable_nodes()->Swap(graph.mutable_nodes());
  start.set_name(graph.name());
  std::vector<Piece> pieces = {{start.SerializeAsString()}};
  for (const TensorProto& initializer : graph.initializers()) {
    pieces.push_back(initializer_piece(initializer, elements.at(&initializer)));
  }
  graph.clear_name();
  graph.clear_initializers();
  pieces.push_back({graph.SerializeAsString()});
  return pieces;
}

}  // namespace

void write_model(ModelProto model, const std::vector<PendingTensor>& embedded, AtomicFile& file,
                 const std::string& path) {
  const std::vector<Piece> graph = graph_pieces(*model.mutable_graph(), embedded);
  size_t graph_bytes = 0;
  for (const Piece& piece : graph) {
    graph_bytes += piece.size();
  }
  ModelProto rest;
  rest.mutable_opsets()->Swap(model.mutable_opsets());
  rest.mutable_metadata()->Swap(model.mutable_metadata());
  model.clear_graph();
  const std::string start =
      model.SerializeAsString() + opening(ModelProto::kGraphFieldNumber, graph_bytes);
  const std::string end = rest.SerializeAsString();
  // Protobuf gives nothing for a message that is too large.
  if (graph.front().fields.empty() ||
      start.size() + graph_bytes + end.size() >
          static_cast<size_t>(std::numeric_limits<int32_t>::max())) {
    fail(ErrorKind::Limit, "cannot write {}: the graph exceeds ONNX's limit of 2 GiB", path);
  }
  file.write(start);
  for (const Piece& piece : graph) {
    file.write(piece.fields);
    file.write({piece.elements.in_passing().data(), piece.size() - piece.fields.size()});
  }
  file.write(end);
}

}  // namespace plumb::onnx
