#include "formats/tensorflow/graph_def.h"

#include <cstring>
#include <limits>

#include "formats/tensorflow/text_graph.h"
#include "ops/trace.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::tensorflow {
namespace {

/// Each shape of a list counts as one.
constexpr int kMostAttributes = 1024;

/// Attributes are found by a linear search, so a node with very many would take hours to read.
void require_few_attributes(const wire::Node& proto) {
  int64_t count = 0;
  for (const wire::Attribute& attribute : proto.attributes()) {
    count += attribute.name().starts_with('_') ? 0 : 1 + attribute.value().list().shapes_size();
  }
  if (count > kMostAttributes) {
    fail(ErrorKind::Unsupported, "it has more than {} attributes", with_commas(kMostAttributes));
  }
}

Shape read_shape(const wire::Shape& proto) {
  Shape shape;
  for (const wire::Dim& dim : proto.dims()) {
    shape.push_back(dim.size());
  }
  return shape;
}

/// The elements that a tensor lists one by one, in the type of their list.
Tensor listed_elements(const wire::Tensor& proto, DType dtype) {
  const auto copy = []<typename T>(const google::protobuf::RepeatedField<T>& list) {
    return Tensor::vector(std::vector<T>(list.begin(), list.end()));
  };
  switch (dtype) {
    case DType::Float32:
      return copy(proto.floats());
    case DType::Float64:
      return copy(proto.doubles());
    case DType::Int64:
      return copy(proto.int64s());
    case DType::UInt32:
      return copy(proto.uint32s());
    case DType::UInt64:
      return copy(proto.uint64s());
    case DType::Bool:
      return copy(proto.truths());
    case DType::Float16:
    case DType::BFloat16: {
      const Tensor bits = copy(proto.half_bits()).converted(DType::UInt16);
      return Tensor::borrow(dtype, bits.shape(), bits.data(), bits.owner());
    }
    default:
      return copy(proto.small_integers()).converted(dtype);
  }
}

class NodeReader {
 public:
  explicit NodeReader(const Limits& limits) : limits_(limits) {}

  NodeDef read(const wire::Node& proto) {
    NodeDef node{.name = proto.name(),
                 .inputs = {proto.inputs().begin(), proto.inputs().end()},
                 .spec = {.type = proto.type()}};
    try {
      require_few_attributes(proto);
      for (const wire::Attribute& attribute : proto.attributes()) {
        // Those that begin with an underscore are hints to TensorFlow's own runtime.
        if (!attribute.name().starts_with('_')) {
          read_attribute(attribute.name(), attribute.value(), node.spec.attributes);
        }
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported) {
        throw error.within(describe(node));
      }
      node.refusal = error.what();
    }
    return node;
  }

 private:
  void read_attribute(const std::string& name, const wire::Value& value, Attributes& attributes) {
    if (value.has_list()) {
      read_list(name, value.list(), attributes);
    } else if (value.has_text()) {
      attributes.set(name, value.text());
    } else if (value.has_integer()) {
      attributes.set(name, int64_t{value.integer()});
    } else if (value.has_real()) {
      attributes.set(name, value.real());
    } else if (value.has_truth()) {
      attributes.set(name, int64_t{value.truth() ? 1 : 0});
    } else if (value.has_element_type()) {
      attributes.set(name, int64_t{value.element_type()});
    } else if (value.has_tensor()) {
      attributes.set(name, read_tensor(value.tensor()));
    } else if (!value.has_shape()) {
      fail(ErrorKind::Unsupported, "attribute '{}' is empty, or names a function", name);
    } else if (!value.shape().has_unknown_rank()) {
      attributes.set(name, read_shape(value.shape()));
    }
  }

  static void read_list(const std::string& name, const wire::List& list, Attributes& attributes) {
    if (!list.texts().empty()) {
      attributes.set(name, std::vector<std::string>(list.texts().begin(), list.texts().end()));
    } else if (!list.reals().empty()) {
      attributes.set(name, std::vector<float>(list.reals().begin(), list.reals().end()));
    } else if (!list.element_types().empty()) {
      attributes.set(name, Shape(list.element_types().begin(), list.element_types().end()));
    } else {
      attributes.set(name, Shape(list.integers().begin(), list.integers().end()));
    }
    size_t position = 0;
    for (const wire::Shape& shape : list.shapes()) {
      if (!shape.has_unknown_rank()) {
        attributes.set(listed_shape(name, position), read_shape(shape));
      }
      ++position;
    }
  }

  Tensor read_tensor(const wire::Tensor& proto) {
    const DType dtype = dtype_from_code(proto.element_type());
    const Shape shape = read_shape(proto.shape());
    // A constant may give one value for all its elements, so a small file can ask for any memory.
    const auto bytes = static_cast<size_t>(require_within(limits_, dtype, shape));
    constant_bytes_ += static_cast<int64_t>(bytes);
    limits_.require_memory(constant_bytes_, "the constants up to here");
    if (proto.raw().empty()) {
      return repeat_last(listed_elements(proto, dtype), shape, bytes);
    }
    if (proto.raw().size() != bytes) {
      fail(ErrorKind::Malformed, "it holds {} bytes, but {} elements of shape {} take {}",
           proto.raw().size(), name_of(dtype), to_string(shape), bytes);
    }
    // A bool must be 0 or 1, whatever the file says.
    Tensor tensor = Tensor::uninitialized(dtype == DType::Bool ? DType::UInt8 : dtype, shape);
    std::memcpy(tensor.mutable_data(), proto.raw().data(), bytes);
    return tensor.converted(dtype);
  }

  /// A short list repeats its last element, and an empty one means zeros.
  static Tensor repeat_last(const Tensor& listed, const Shape& shape, size_t bytes) {
    if (listed.byte_size() > bytes) {
      fail(ErrorKind::Malformed, "it lists {}, but its shape is {}",
           counted(listed.size(), "element"), to_string(shape));
    }
    Tensor tensor(listed.dtype(), shape);
    if (listed.size() > 0) {
      const size_t width = size_of(listed.dtype());
      const std::byte* last = listed.data() + listed.byte_size() - width;
      std::memcpy(tensor.mutable_data(), listed.data(), listed.byte_size());
      for (size_t offset = listed.byte_size(); offset < bytes; offset += width) {
        std::memcpy(tensor.mutable_data() + offset, last, width);
      }
    }
    return tensor;
  }

  Limits limits_;
  int64_t constant_bytes_ = 0;
};

bool parse_binary(std::string_view bytes, wire::Graph& proto) {
  // ONNX begins with a number, as a SavedModel does, and parsing either would copy all its weights.
  if (bytes.starts_with('\x08') ||
      bytes.size() > static_cast<size_t>(std::numeric_limits<int>::max()) ||
      !proto.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return false;
  }
  // Other protobuf files parse too, but do not begin with a name and an operator.
  const auto is_visible = [](char letter) { return letter > ' ' && letter <= '~'; };
  const auto is_word = [&](const std::string& text) {
    return !text.empty() && std::all_of(text.begin(), text.end(), is_visible);
  };
  return !proto.nodes().empty() && is_word(proto.nodes(0).name()) && is_word(proto.nodes(0).type());
}

}  // namespace

std::optional<GraphDef> parse_graph_def(std::string_view bytes, const Limits& limits) {
  wire::Graph proto;
  if (!parse_binary(bytes, proto)) {
    if (!is_text_graph(bytes)) {
      return std::nullopt;
    }
    proto.Clear();
    read_text_graph(bytes, limits, proto);
  }
  GraphDef graph{.producer = proto.versions().producer()};
  NodeReader reader(limits);
  for (wire::Node& node : *proto.mutable_nodes()) {
    graph.nodes.push_back(reader.read(node));
    wire::Node().Swap(&node);  // Frees it, so that the weights are not in memory twice.
  }
  return graph;
}

std::string listed_shape(std::string_view name, size_t position) {
  return fmt::format("{}[{}]", name, position);
}

DType dtype_from_code(int64_t code) {
  constexpr int64_t kReferenceOffset = 100;
  switch (code > kReferenceOffset ? code - kReferenceOffset : code) {
    case 1:
      return DType::Float32;
    case 2:
      return DType::Float64;
    case 3:
    case 13:  // qint32
      return DType::Int32;
    case 4:
    case 12:  // quint8
      return DType::UInt8;
    case 5:
    case 15:  // qint16
      return DType::Int16;
    case 6:
    case 11:  // qint8
      return DType::Int8;
    case 7:
      fail(ErrorKind::Unsupported, "string tensors are not supported");
    case 8:
    case 18:
      fail(ErrorKind::Unsupported, "complex tensors are not supported");
    case 9:
      return DType::Int64;
    case 10:
      return DType::Bool;
    case 14:
      return DType::BFloat16;
    case 16:  // quint16
    case 17:
      return DType::UInt16;
    case 19:
      return DType::Float16;
    case 20:
      fail(
          ErrorKind::Unsupported,
          "it stands for a variable or table, whose values are not in this file; freeze the graph");
    case 22:
      return DType::UInt32;
    case 23:
      return DType::UInt64;
    default:
      fail(ErrorKind::Unsupported, "TensorFlow's element type {} is not supported", code);
  }
}

std::string describe(const NodeDef& node) {
  return fmt::format("node '{}' ({})", node.name, node.spec.type);
}

}  // namespace plumb::tensorflow
