#pragma once

// A fused formula is known only when a model is planned, and the shaders are compiled with plumb.
// So each shader holds a function for every instruction, and empty `formula_N` functions. Linking
// fills those with calls, and the driver compiles straight-line code, with no interpreter in it.

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace plumb::vulkan {

/// One of a formula's three parameters, or else the result of one of its calls.
using Value = uint32_t;
inline constexpr Value kArgument = 0;
inline constexpr Value kRow = 1;
inline constexpr Value kColumn = 2;
inline constexpr Value kFirstCall = 3;

/// A call of `op_NAME` in shaders/formula.glsl.
struct Call {
  std::string_view name;
  std::optional<uint32_t> index;  ///< Of an operand or a number. It is the first argument.
  std::vector<Value> arguments;

  auto operator<=>(const Call&) const = default;
};

struct Formula {
  std::vector<Call> calls;
  Value result = kArgument;

  auto operator<=>(const Formula&) const = default;
};

/// What a driver must be asked for, by the width of the floats. Otherwise it may assume that no
/// value is NaN, infinite or a negative zero, and may flush subnormals and round toward zero.
struct FloatControls {
  std::vector<uint32_t> keeps_specials;
  std::vector<uint32_t> keeps_subnormals;
  std::vector<uint32_t> rounds_to_even;
};

/// The SPIR-V module with those formulas and controls.
std::vector<uint32_t> link(std::span<const uint32_t> module, std::span<const Formula> formulas,
                           const FloatControls& controls);

}  // namespace plumb::vulkan
