#include "formats/tensorflow/text_graph.h"

#include <array>
#include <charconv>

#include "formats/text_format.h"
#include "support/error.h"

namespace plumb::tensorflow {
namespace {

/// In the order of their numbers.
constexpr std::array<std::string_view, 24> kTypeNames = {
    "DT_INVALID",    "DT_FLOAT",  "DT_DOUBLE",    "DT_INT32",   "DT_UINT8",   "DT_INT16",
    "DT_INT8",       "DT_STRING", "DT_COMPLEX64", "DT_INT64",   "DT_BOOL",    "DT_QINT8",
    "DT_QUINT8",     "DT_QINT32", "DT_BFLOAT16",  "DT_QINT16",  "DT_QUINT16", "DT_UINT16",
    "DT_COMPLEX128", "DT_HALF",   "DT_RESOURCE",  "DT_VARIANT", "DT_UINT32",  "DT_UINT64"};

[[noreturn]] void fail_for_value(const TextField& field, std::string_view expected) {
  fail(ErrorKind::Malformed, "line {}: '{}' must be {}", field.line, field.name, expected);
}

/// Fails unless the field is one of those that cannot change a result.
void skip(const TextField& field, std::initializer_list<std::string_view> idle = {}) {
  if (std::find(idle.begin(), idle.end(), field.name) == idle.end()) {
    fail(ErrorKind::Malformed, "line {}: a GraphDef has no field '{}' here", field.line,
         field.name);
  }
}

const std::vector<TextField>& fields_of(const TextField& field) {
  if (!field.is_block) {
    fail_for_value(field, "a block in braces");
  }
  return field.fields;
}

template <typename T>
T number(const TextField& field) {
  T value{};
  const char* end = field.value.data() + field.value.size();
  const auto parsed = std::from_chars(field.value.data(), end, value);
  const std::string_view rest(parsed.ptr, end);
  if (parsed.ec != std::errc() || !(rest.empty() || (std::is_floating_point_v<T> && rest == "f"))) {
    fail_for_value(field, std::is_floating_point_v<T> ? "a number" : "an integer in range");
  }
  return value;
}

float real(const TextField& field) {
  return static_cast<float>(number<double>(field));
}

bool truth(const TextField& field) {
  const std::optional<bool> is_true = parse_truth(field.value);
  if (!is_true) {
    fail_for_value(field, "true or false");
  }
  return *is_true;
}

int element_type(const TextField& field) {
  std::string_view name = field.value;
  if (!name.starts_with("DT_")) {
    return number<int>(field);
  }
  name.remove_suffix(name.ends_with("_REF") ? 4 : 0);
  return static_cast<int>(std::find(kTypeNames.begin(), kTypeNames.end(), name) -
                          kTypeNames.begin());
}

void read_shape(const TextField& block, wire::Shape& shape) {
  for (const TextField& field : fields_of(block)) {
    if (field.name == "dim") {
      wire::Dim& dim = *shape.add_dims();
      for (const TextField& inner : fields_of(field)) {
        inner.name == "size" ? dim.set_size(number<int64_t>(inner)) : skip(inner, {"name"});
      }
    } else if (field.name == "unknown_rank") {
      shape.set_has_unknown_rank(truth(field));
    } else {
      skip(field);
    }
  }
}

void read_element(const TextField& field, wire::Tensor& tensor) {
  if (field.name == "float_val") {
    tensor.add_floats(real(field));
  } else if (field.name == "double_val") {
    tensor.add_doubles(number<double>(field));
  } else if (field.name == "int_val") {
    tensor.add_small_integers(number<int32_t>(field));
  } else if (field.name == "int64_val") {
    tensor.add_int64s(number<int64_t>(field));
  } else if (field.name == "bool_val") {
    tensor.add_truths(truth(field));
  } else if (field.name == "half_val") {
    tensor.add_half_bits(number<int32_t>(field));
  } else if (field.name == "uint32_val") {
    tensor.add_uint32s(number<uint32_t>(field));
  } else if (field.name == "uint64_val") {
    tensor.add_uint64s(number<uint64_t>(field));
  } else {
    // Their tensors are refused by type.
    skip(field, {"string_val", "scomplex_val", "dcomplex_val", "resource_handle_val", "variant_val",
                 "float8_val", "version_number"});
  }
}

void read_tensor(const TextField& block, wire::Tensor& tensor) {
  for (const TextField& field : fields_of(block)) {
    if (field.name == "dtype") {
      tensor.set_element_type(element_type(field));
    } else if (field.name == "tensor_shape") {
      read_shape(field, *tensor.mutable_shape());
    } else if (field.name == "tensor_content") {
      tensor.set_raw(field.value);
    } else {
      read_element(field, tensor);
    }
  }
}

void read_list(const TextField& block, wire::List& list) {
  for (const TextField& field : fields_of(block)) {
    if (field.name == "s") {
      list.add_texts(field.value);
    } else if (field.name == "i") {
      list.add_integers(number<int64_t>(field));
    } else if (field.name == "f") {
      list.add_reals(real(field));
    } else if (field.name == "type") {
      list.add_element_types(element_type(field));
    } else if (field.name == "shape") {
      read_shape(field, *list.add_shapes());
    } else {
      skip(field, {"b", "tensor", "func"});  // No supported operator has such a list.
    }
  }
}

void read_value(const TextField& field, wire::Value& value) {
  if (field.name == "list") {
    read_list(field, *value.mutable_list());
  } else if (field.name == "s") {
    value.set_text(field.value);
  } else if (field.name == "i") {
    value.set_integer(number<int64_t>(field));
  } else if (field.name == "f") {
    value.set_real(real(field));
  } else if (field.name == "b") {
    value.set_truth(truth(field));
  } else if (field.name == "type") {
    value.set_element_type(element_type(field));
  } else if (field.name == "shape") {
    read_shape(field, *value.mutable_shape());
  } else if (field.name == "tensor") {
    read_tensor(field, *value.mutable_tensor());
  } else {
    skip(field, {"func", "placeholder"});  // The value stays empty, which refuses its node.
  }
}

void read_attribute(const TextField& block, wire::Attribute& attribute) {
  for (const TextField& field : fields_of(block)) {
    if (field.name == "key") {
      attribute.set_name(field.value);
    } else if (field.name == "value") {
      for (const TextField& inner : fields_of(field)) {
        read_value(inner, *attribute.mutable_value());
      }
    } else {
      skip(field);
    }
  }
}

void read_node(const TextField& block, wire::Node& node) {
  for (const TextField& field : fields_of(block)) {
    if (field.name == "name") {
      node.set_name(field.value);
    } else if (field.name == "op") {
      node.set_type(field.value);
    } else if (field.name == "input") {
      node.add_inputs(field.value);
    } else if (field.name == "attr") {
      read_attribute(field, *node.add_attributes());
    } else {
      skip(field, {"device", "experimental_debug_info", "experimental_type"});
    }
  }
}

}  // namespace

bool is_text_graph(std::string_view text) {
  const std::string first = first_field_name(text);
  return first == "node" || first == "versions" || first == "library";
}

void read_text_graph(std::string_view text, const Limits& limits, wire::Graph& graph) {
  const TextField file = parse_text_format(text, limits);
  for (const TextField& field : file.fields) {
    if (field.name == "node") {
      read_node(field, *graph.add_nodes());
    } else if (field.name == "versions") {
      for (const TextField& inner : fields_of(field)) {
        inner.name == "producer" ? graph.mutable_versions()->set_producer(number<int>(inner))
                                 : skip(inner, {"min_consumer", "bad_consumers"});
      }
    } else {
      skip(field, {"library", "version", "debug_info"});
    }
  }
}

}  // namespace plumb::tensorflow
