#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "tensor/low_bits.h"
#include "tensor/narrow_float.h"

namespace plumb {

/// Element types, numbered as ONNX numbers them.
enum class DType : uint8_t {
  Undefined = 0,
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
  BFloat16 = 16,
  Float8E4M3 = 17,
  Float8E5M2 = 19,
  UInt4 = 21,
  Int4 = 22,
};

/// Up to 448, with 4 bits of precision, and no infinity.
using Float8E4M3 = Float8<3, 7, 0x7E, false>;

/// Up to 57,344, with 3 bits of precision.
using Float8E5M2 = Float8<2, 15, 0x7B, true>;

/// The type that ONNX gives this number. Fails, naming it, for a type that plumb lacks.
DType dtype_from_onnx(int64_t code);

/// The name that NumPy uses: "float32", "int8".
std::string_view name_of(DType type);

/// The bytes that an element takes in memory.
size_t size_of(DType type);

constexpr bool is_4_bit(DType type) {
  return type == DType::Int4 || type == DType::UInt4;
}

constexpr bool is_float8(DType type) {
  return type == DType::Float8E4M3 || type == DType::Float8E5M2;
}

/// Whether the type only stores quantized values. Such tensors can be moved, cast and dequantized,
/// and nothing computes on them.
constexpr bool is_low_bit(DType type) {
  return is_4_bit(type) || is_float8(type);
}

/// The bits that an element takes in a file.
inline int bits_of(DType type) {
  return is_4_bit(type) ? 4 : 8 * static_cast<int>(size_of(type));
}

constexpr bool is_narrow_float(DType type) {
  return type == DType::Float16 || type == DType::BFloat16;
}

/// The floats that operators compute on, which leaves out the 8-bit ones.
constexpr bool is_float(DType type) {
  return type == DType::Float32 || type == DType::Float64 || is_narrow_float(type);
}

constexpr bool is_integer(DType type) {
  return type != DType::Undefined && type != DType::Bool && !is_float(type) && !is_float8(type);
}

/// The type in which values are held while they are computed on: float32 for the narrow floats.
constexpr DType carrier_of(DType type) {
  return is_narrow_float(type) ? DType::Float32 : type;
}

/// `value` rounded to a narrow float type, and unchanged for any other type.
inline float round_to(DType type, float value) {
  if (type == DType::Float16) {
    return static_cast<float>(Float16(value));
  }
  return type == DType::BFloat16 ? static_cast<float>(BFloat16(value)) : value;
}

/// What a floating-point type can hold.
struct FloatFormat {
  double largest;
  double smallest_normal;
  double smallest;  ///< The least positive subnormal.
  int precision_bits;
};

FloatFormat format_of(DType type);

template <typename T>
inline constexpr DType kDTypeOf = DType::Undefined;
template <>
inline constexpr DType kDTypeOf<float> = DType::Float32;
template <>
inline constexpr DType kDTypeOf<double> = DType::Float64;
template <>
inline constexpr DType kDTypeOf<Float16> = DType::Float16;
template <>
inline constexpr DType kDTypeOf<BFloat16> = DType::BFloat16;
template <>
inline constexpr DType kDTypeOf<Float8E4M3> = DType::Float8E4M3;
template <>
inline constexpr DType kDTypeOf<Float8E5M2> = DType::Float8E5M2;
template <>
inline constexpr DType kDTypeOf<Int4> = DType::Int4;
template <>
inline constexpr DType kDTypeOf<UInt4> = DType::UInt4;
template <>
inline constexpr DType kDTypeOf<bool> = DType::Bool;
template <>
inline constexpr DType kDTypeOf<int8_t> = DType::Int8;
template <>
inline constexpr DType kDTypeOf<int16_t> = DType::Int16;
template <>
inline constexpr DType kDTypeOf<int32_t> = DType::Int32;
template <>
inline constexpr DType kDTypeOf<int64_t> = DType::Int64;
template <>
inline constexpr DType kDTypeOf<uint8_t> = DType::UInt8;
template <>
inline constexpr DType kDTypeOf<uint16_t> = DType::UInt16;
template <>
inline constexpr DType kDTypeOf<uint32_t> = DType::UInt32;
template <>
inline constexpr DType kDTypeOf<uint64_t> = DType::UInt64;

namespace detail {
[[noreturn]] void fail_for_type(DType type);
}  // namespace detail

/// Calls `action(T{})` for the one of `Types` that `type` names, and fails if there is none.
template <typename... Types, typename Action>
void dispatch(DType type, Action&& action) {
  const bool found = ((type == kDTypeOf<Types> && (action(Types{}), true)) || ...);
  if (!found) {
    detail::fail_for_type(type);
  }
}

template <typename Action>
void dispatch_float(DType type, Action&& action) {
  dispatch<float, double>(type, action);
}

template <typename Action>
void dispatch_integer(DType type, Action&& action) {
  dispatch<int64_t, int32_t, int16_t, int8_t, uint64_t, uint32_t, uint16_t, uint8_t>(type, action);
}

/// Every type that C++ does arithmetic on, bool aside.
template <typename Action>
void dispatch_number(DType type, Action&& action) {
  if (is_float(type)) {
    dispatch_float(type, action);
  } else {
    dispatch_integer(type, action);
  }
}

}  // namespace plumb
