#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "tensor/dtype.h"

namespace plumb {

/// What one more significant bit adds to a ratio of signal to error.
inline constexpr double kDbPerBit = 6.02;

/// How many numbers share one scale.
enum class Granularity : uint8_t { Tensor, Channel, Block };

/// How a tensor's numbers are held: as plain floats, or quantized, as integers or 8-bit floats
/// with scales.
struct NumberFormat {
  static constexpr int kFewestBits = 4;
  static constexpr int kMostBits = 16;

  /// A float type, or an integer type with all its bits.
  NumberFormat(DType stored = DType::Float32);

  static NumberFormat integer(int bits, Granularity scales = Granularity::Tensor);

  /// The format of one of `kPrecisionNames`, in either case. Nothing for another word.
  static std::optional<NumberFormat> named(std::string_view name);

  bool is_quantized() const { return !is_float(); }
  bool is_float() const { return plumb::is_float(type); }
  bool is_float8() const { return plumb::is_float8(type); }
  bool is_narrow_float() const { return plumb::is_narrow_float(type); }

  /// As options and JSON spell it: "fp16", "fp8" or "int12".
  std::string name() const;

  /// As sentences spell it: "float16" or "int12".
  std::string long_name() const;

  bool operator==(const NumberFormat&) const = default;

  DType type;  ///< The smallest that holds it. For integers, the sign is chosen with the range.
  int bits;
  Granularity scales = Granularity::Tensor;
};

/// The formats that a user may ask for.
inline constexpr std::array<std::string_view, 8> kPrecisionNames = {
    "fp32", "fp16", "bf16", "int8", "int12", "int16", "fp8", "int4"};

}  // namespace plumb
