#include "formats/openvino/layer.h"

#include "formats/draft/elements.h"
#include "ops/trace.h"
#include "support/error.h"
#include "support/parse_number.h"
#include "support/text.h"
#include "tensor/low_bit_tensors.h"

namespace plumb::openvino {
namespace {

template <typename Number>
Number parsed(const char* name, std::string_view text) {
  const std::optional<Number> number = parse_number<Number>(trimmed(text));
  if (!number) {
    fail(ErrorKind::Malformed, "'{}' has '{}', where it needs a {}number", name, text,
         std::is_integral_v<Number> ? "whole " : "");
  }
  return *number;
}

DType stored_type(std::string_view element_type) {
  constexpr auto kTypes = std::to_array<std::pair<std::string_view, DType>>({
      {"boolean", DType::Bool},
      {"bf16", DType::BFloat16},
      {"f8e4m3", DType::Float8E4M3},
      {"f8e5m2", DType::Float8E5M2},
      {"f16", DType::Float16},
      {"f32", DType::Float32},
      {"f64", DType::Float64},
      {"i4", DType::Int4},
      {"i8", DType::Int8},
      {"i16", DType::Int16},
      {"i32", DType::Int32},
      {"i64", DType::Int64},
      {"u4", DType::UInt4},
      {"u8", DType::UInt8},
      {"u16", DType::UInt16},
      {"u32", DType::UInt32},
      {"u64", DType::UInt64},
  });
  for (const auto& [name, dtype] : kTypes) {
    if (name == element_type) {
      return dtype;
    }
  }
  fail(ErrorKind::Unsupported, "elements of type '{}' are not supported", element_type);
}

/// The type in which plumb holds one of the IR's. Float16 and bfloat16 are only how an IR stores
/// its floats, as on OpenVINO's CPU. Only constants stay in 4 bits.
DType held_type(std::string_view element_type) {
  const DType stored = stored_type(element_type);
  if (is_float8(stored)) {
    fail(ErrorKind::Unsupported, "elements of type '{}' are supported only in constants",
         element_type);
  }
  return widened_type(carrier_of(stored));
}

}  // namespace

bool Layer::is_read(size_t output) const {
  return output < def_.outputs.size() && def_.outputs[output].reader_count > 0;
}

const Slot& Layer::slot(size_t input) const {
  if (!has(input)) {
    fail(ErrorKind::Malformed, "it has {}, which is too few",
         counted(std::ssize(def_.inputs), "input"));
  }
  return scope_.slot(def_.inputs[input]);
}

ValueId Layer::input(size_t position) const {
  slot(position);
  return scope_.value(def_.inputs[position]);
}

ValueIds Layer::inputs(size_t count) const {
  ValueIds ids;
  for (size_t position = 0; position < count; ++position) {
    ids.push_back(input(position));
  }
  return ids;
}

const Tensor& Layer::constant(size_t position, std::string_view what) const {
  if (!facts(position).constant) {
    fail(ErrorKind::Unsupported, "{} needs constant {}", type(), what);
  }
  return facts(position).constant;
}

const Shape& Layer::fixed_shape(size_t position, std::string_view what) const {
  if (!facts(position).has_fixed_shape()) {
    fail(ErrorKind::Unsupported, "{} needs {} of known shape", type(), what);
  }
  return *facts(position).shape;
}

size_t Layer::rank(size_t position) const {
  if (!facts(position).shape) {
    fail(ErrorKind::Unsupported,
         "this {} needs to know how many axes its input has; convert the model with input shapes",
         type());
  }
  return facts(position).shape->size();
}

std::vector<int64_t> Layer::axes(size_t position) const {
  std::vector<int64_t> list = constant(position, "axes").to_int64s();
  for (int64_t& axis : list) {
    axis = static_cast<int64_t>(resolve_axis(axis, rank(0)));
  }
  return list;
}

pugi::xml_attribute Layer::attribute(const char* name, bool is_required) const {
  const pugi::xml_attribute found = def_.xml.child("data").attribute(name);
  if (!found && is_required) {
    fail(ErrorKind::Malformed, "it lacks the attribute '{}'", name);
  }
  return found;
}

std::string Layer::word(const char* name, std::optional<std::string_view> fallback) const {
  const pugi::xml_attribute found = attribute(name, !fallback);
  return lowercase(found ? found.value() : *fallback);
}

int64_t Layer::integer(const char* name, std::optional<int64_t> fallback) const {
  const pugi::xml_attribute found = attribute(name, !fallback);
  return found ? parsed<int64_t>(name, found.value()) : *fallback;
}

double Layer::real(const char* name, std::optional<double> fallback) const {
  const pugi::xml_attribute found = attribute(name, !fallback);
  return found ? parsed<double>(name, found.value()) : *fallback;
}

bool Layer::flag(const char* name, bool fallback) const {
  const std::string text = word(name, fallback ? "1" : "0");
  if (text != "1" && text != "true" && text != "0" && text != "false") {
    fail(ErrorKind::Malformed, "'{}' is '{}', but must be true or false", name, text);
  }
  return text == "1" || text == "true";
}

Shape Layer::integers(const char* name, Shape fallback) const {
  Shape list;
  for (const std::string& item : split(word(name, ""), ", ")) {
    list.push_back(parsed<int64_t>(name, item));
  }
  return list.empty() ? std::move(fallback) : list;
}

std::vector<float> Layer::reals(const char* name) const {
  std::vector<float> list;
  for (const std::string& item : split(word(name, ""), ", ")) {
    list.push_back(static_cast<float>(parsed<double>(name, item)));
  }
  return list;
}

DType Layer::element_type(const char* name, std::optional<std::string_view> fallback) const {
  return held_type(word(name, fallback));
}

void Layer::refuse(const char* attribute) const {
  fail(ErrorKind::Unsupported, "{} is not supported where '{}' is '{}'", type(), attribute,
       word(attribute, ""));
}

ValueIds Layer::as_tensorflow(const std::string& type, const ValueIds& inputs,
                              Attributes attributes) const {
  tensorflow::Translation& translation = scope_.translation();
  ValueIds results;
  for (const tensorflow::Edge result :
       translation.apply(type, {inputs.begin(), inputs.end()}, std::move(attributes))) {
    results.push_back(translation.plain(result));
  }
  return results;
}

std::optional<Shape> declared_shape_of(const Layer& layer) {
  const std::string text = layer.word("shape");
  if (trimmed(text) == "...") {
    return std::nullopt;
  }
  Shape shape;
  Shape least;
  for (const std::string& size : split(text, ", ")) {
    // "1..8" gives bounds, which plumb has no use for.
    const bool is_open = size == "?" || size == "-1" || size.find("..") != std::string::npos;
    shape.push_back(is_open ? kOpen : parsed<int64_t>("shape", size));
    least.push_back(is_open ? 1 : shape.back());
  }
  element_count(least);
  return shape;
}

Tensor read_constant(const Layer& layer) {
  Reading& reading = layer.scope().reading();
  const std::string element_type = layer.word("element_type");
  const DType stored = stored_type(element_type);
  const Shape shape = declared_shape_of(layer).value_or(Shape{kOpen});
  // Many layers may share the same bytes.
  reading.constant_bytes += require_within(reading.options.limits, carrier_of(stored), shape);
  reading.options.limits.require_memory(reading.constant_bytes, "the constants up to here");

  const size_t needed = packed_size(stored, element_count(shape));
  const std::span<const std::byte> bytes = reading.files.bytes_of(layer.def().xml.child("data"));
  if (bytes.size() < needed) {
    fail(ErrorKind::Malformed, "it has {} bytes, but {} of {} takes {}", bytes.size(),
         to_string(shape), element_type, needed);
  }
  return copy_elements(bytes, stored, shape).converted(carrier_of(stored));
}

}  // namespace plumb::openvino
