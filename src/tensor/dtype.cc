#include "tensor/dtype.h"

#include <array>
#include <limits>

#include "support/error.h"

namespace plumb {
namespace {

struct TypeFacts {
  std::string_view name;
  size_t size;  // 0 for a type that plumb does not compute with
};

// Indexed by ONNX's number.
constexpr std::array<TypeFacts, 27> kTypes = {{
    {"undefined", 0},      {"float32", 4},      {"uint8", 1},          {"int8", 1},
    {"uint16", 2},         {"int16", 2},        {"int32", 4},          {"int64", 8},
    {"string", 0},         {"bool", 1},         {"float16", 2},        {"float64", 8},
    {"uint32", 4},         {"uint64", 8},       {"complex64", 0},      {"complex128", 0},
    {"bfloat16", 2},       {"float8e4m3fn", 1}, {"float8e4m3fnuz", 0}, {"float8e5m2", 1},
    {"float8e5m2fnuz", 0}, {"uint4", 1},        {"int4", 1},           {"float4e2m1", 0},
    {"float8e8m0", 0},     {"uint2", 0},        {"int2", 0},
}};

template <typename T>
constexpr FloatFormat native_format() {
  using Limits = std::numeric_limits<T>;
  return {Limits::max(), Limits::min(), Limits::denorm_min(), Limits::digits};
}

}  // namespace

DType dtype_from_onnx(int64_t code) {
  if (code <= 0 || code >= std::ssize(kTypes)) {
    fail(ErrorKind::Malformed, "{} is not the number of an ONNX element type", code);
  }
  const TypeFacts& facts = kTypes[static_cast<size_t>(code)];
  if (facts.size == 0) {
    fail(ErrorKind::Unsupported,
         "element type {} is not supported; export the model with bool, 4- to 64-bit integers, "
         "16- to 64-bit floats, float8e4m3fn or float8e5m2",
         facts.name);
  }
  return static_cast<DType>(code);
}

std::string_view name_of(DType type) {
  return kTypes.at(static_cast<size_t>(type)).name;
}

size_t size_of(DType type) {
  return kTypes.at(static_cast<size_t>(type)).size;
}

FloatFormat format_of(DType type) {
  switch (type) {
    case DType::Float8E4M3:
      return {448.0, 0x1p-6, 0x1p-9, 4};
    case DType::Float8E5M2:
      return {57344.0, 0x1p-14, 0x1p-16, 3};
    case DType::Float16:
      return {65504.0, 0x1p-14, 0x1p-24, 11};
    case DType::BFloat16:
      return {0x1.FEp127, 0x1p-126, 0x1p-133, 8};
    case DType::Float32:
      return native_format<float>();
    case DType::Float64:
      return native_format<double>();
    default:
      detail::fail_for_type(type);
  }
}

void detail::fail_for_type(DType type) {
  fail(ErrorKind::Unsupported, "{} tensors are not supported here; cast them to another type",
       name_of(type));
}

}  // namespace plumb
