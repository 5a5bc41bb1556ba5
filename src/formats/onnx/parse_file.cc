#include "formats/onnx/parse_file.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>

#include "formats/parse_message.h"
#include "support/error.h"
#include "support/memory.h"
#include "support/text.h"

namespace plumb::onnx {
namespace {

namespace protobuf = google::protobuf;
using WireFormat = protobuf::internal::WireFormatLite;

/// Some bytes of a file, which hold a message or a run of its fields.
struct FileRange {
  const OpenFile& file;
  size_t begin = 0;
  size_t end = 0;

  size_t size() const { return end - begin; }
};

class RangeStream : public protobuf::io::CopyingInputStream {
 public:
  explicit RangeStream(FileRange range) : rest_(range) {}

  int Read(void* buffer, int size) override {
    const size_t offset = rest_.begin;
    const int count = Skip(size);
    rest_.file.read(offset, {static_cast<std::byte*>(buffer), static_cast<size_t>(count)});
    return count;
  }

  int Skip(int count) override {
    const size_t skipped = std::min(static_cast<size_t>(count), rest_.size());
    rest_.begin += skipped;
    return static_cast<int>(skipped);
  }

 private:
  FileRange rest_;
};

struct RangeReader {
  explicit RangeReader(FileRange range) : bytes(range), blocks(&bytes), coded(&blocks) {}

  RangeStream bytes;
  protobuf::io::CopyingInputStreamAdaptor blocks;
  protobuf::io::CodedInputStream coded;
};

bool merge_range(FileRange range, protobuf::MessageLite& message) {
  RangeReader reader(range);
  return merge_message(reader.coded, message);
}

/// Merges the fields in `range` into `message`, except that a large one with one of those `numbers`
/// goes to `take(number, contents)`. To merge a message's fields in their order is to parse it.
template <typename Take>
bool merge_except(FileRange range, protobuf::MessageLite& message,
                  std::initializer_list<int> numbers, const Take& take) {
  RangeReader reader(range);
  protobuf::io::CodedInputStream& coded = reader.coded;
  const auto position = [&] { return range.begin + static_cast<size_t>(coded.CurrentPosition()); };
  size_t merged = range.begin;
  for (size_t start = position(); start < range.end; start = position()) {
    const uint32_t tag = coded.ReadTag();
    const int number = WireFormat::GetTagFieldNumber(tag);
    if (WireFormat::GetTagWireType(tag) != WireFormat::WIRETYPE_LENGTH_DELIMITED ||
        std::find(numbers.begin(), numbers.end(), number) == numbers.end()) {
      if (!WireFormat::SkipField(&coded, tag)) {
        return false;
      }
      continue;
    }
    int size = 0;
    if (!coded.ReadVarintSizeAsInt(&size) || !coded.Skip(size)) {
      return false;
    }
    const FileRange contents{range.file, position() - static_cast<size_t>(size), position()};
    if (contents.size() >= kLeastDeferredBytes) {
      if (!merge_range({range.file, merged, start}, message) || !take(number, contents)) {
        return false;
      }
      merged = contents.end;
    }
  }
  return merge_range({range.file, merged, range.end}, message);
}

bool merge_tensor(FileRange range, TensorProto& tensor) {
  return merge_except(range, tensor, {TensorProto::kRawFieldNumber}, [&](int, FileRange raw) {
    tensor.clear_raw();
    tensor.set_raw_offset(raw.begin);
    tensor.set_raw_size(raw.size());
    return true;
  });
}

bool merge_attribute(FileRange range, AttributeProto& attribute) {
  return merge_except(
      range, attribute, {AttributeProto::kTensorFieldNumber},
      [&](int, FileRange tensor) { return merge_tensor(tensor, *attribute.mutable_tensor()); });
}

/// Some exporters keep their weights in Constant nodes. Another node may call a function, whose
/// growth is measured by the bytes of the attributes that it copies.
bool merge_node(FileRange range, NodeProto& node) {
  return merge_except(
      range, node, {NodeProto::kAttributesFieldNumber}, [&](int, FileRange attribute) {
        return node.type() == "Constant" ? merge_attribute(attribute, *node.add_attributes())
                                         : merge_range(attribute, *node.add_attributes());
      });
}

bool merge_graph(FileRange range, GraphProto& graph) {
  return merge_except(range, graph,
                      {GraphProto::kNodesFieldNumber, GraphProto::kInitializersFieldNumber},
                      [&](int number, FileRange contents) {
                        return number == GraphProto::kNodesFieldNumber
                                   ? merge_node(contents, *graph.add_nodes())
                                   : merge_tensor(contents, *graph.add_initializers());
                      });
}

/// All of a file, if protobuf and the job's memory can take that much.
FileRange whole(const OpenFile& file, const std::string& path) {
  if (file.size() > static_cast<size_t>(std::numeric_limits<int32_t>::max())) {
    fail(ErrorKind::Limit,
         "{} has {} bytes, but an ONNX file ends at 2 GiB; save the model with external data", path,
         with_commas(static_cast<int64_t>(file.size())));
  }
  make_room(file.size());
  return {file, 0, file.size()};
}

}  // namespace

bool parse_file(const std::string& path, protobuf::MessageLite& message) {
  const OpenFile file(path);
  return merge_range(whole(file, path), message);
}

bool parse_without_weights(const OpenFile& file, const std::string& path, ModelProto& model) {
  return merge_except(
      whole(file, path), model, {ModelProto::kGraphFieldNumber},
      [&](int, FileRange graph) { return merge_graph(graph, *model.mutable_graph()); });
}

}  // namespace plumb::onnx
