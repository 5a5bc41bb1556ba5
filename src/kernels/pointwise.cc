#include "kernels/pointwise.h"

#include <algorithm>
#include <utility>

#include "kernels/highway_config.h"
#include "kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pointwise.cc"
#include <hwy/foreach_target.h>

#include "kernels/integer-inl.h"
#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

using Instruction = PointwiseProgram::Instruction;

constexpr int64_t kBlock = 768;
static_assert(kLanes <= PointwiseProgram::kWidestVector);

/// A block of values. A constant has a mask of zero, so that every index finds its one vector.
struct Argument {
  const float* values;
  int64_t index_mask;
  int64_t row_stride;
};

HWY_INLINE Vec truth(hn::Mask<Floats> mask) {
  return hn::IfThenElseZero(mask, splat(1));
}

HWY_INLINE Vec compute(Opcode opcode, Vec a, Vec b, Vec c) {
  // clang-format off
  switch (opcode) {
    case Opcode::Neg: return hn::Neg(a);
    case Opcode::Abs: return hn::Abs(a);
    // Highway's portable forms of these two lose the sign of zero.
    case Opcode::Floor: return hn::CopySign(hn::Floor(a), a);
    case Opcode::Ceil: return hn::CopySign(hn::Ceil(a), a);
    case Opcode::Sqrt: return hn::Sqrt(a);
    case Opcode::Exp: return exp_of(a);
    case Opcode::Log: return log_of(a);
    case Opcode::Erf: return erf_of(a);
    case Opcode::Tanh: return tanh_of(a);
    case Opcode::Sigmoid: return sigmoid_of(a);
    case Opcode::Softplus: return softplus_of(a);
    case Opcode::RoundToHalf: return round_to_half(a);
    case Opcode::RoundToBFloat: return round_to_bfloat(a);
    case Opcode::Add: return hn::Add(a, b);
    case Opcode::Sub: return hn::Sub(a, b);
    case Opcode::Mul: return hn::Mul(a, b);
    case Opcode::Div: return hn::Div(a, b);
    case Opcode::Min: return minimum(a, b);
    case Opcode::Max: return maximum(a, b);
    case Opcode::Leaky: return hn::IfThenElse(hn::Lt(a, splat(0)), hn::Mul(a, b), a);
    case Opcode::Less: return truth(hn::Lt(a, b));
    case Opcode::LessOrEqual: return truth(hn::Le(a, b));
    case Opcode::Equal: return truth(hn::Eq(a, b));
    case Opcode::Clamp: return minimum(maximum(a, b), c);
    case Opcode::Where: return hn::IfThenElse(hn::Eq(a, splat(0)), c, b);
    default: return a;
  }
  // clang-format on
}

/// Where an instruction writes: rows of whole vectors.
struct Target {
  float* values;
  int64_t row_stride;
  int64_t rows;
  int64_t columns;
};

template <Opcode kOpcode>
void compute_block(const Argument& first, const Argument& second, const Argument& third,
                   const Target& target) {
  Argument a = first;
  Argument b = second;
  Argument c = third;
  const auto [values, row_stride, rows, columns] = target;
  if (columns <= 0) {
    return;  // which lets the compiler load a function's constants once, and not for each row
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; i += kLanes) {
      store(compute(kOpcode, load(a.values + (i & a.index_mask)),
                    load(b.values + (i & b.index_mask)), load(c.values + (i & c.index_mask))),
            values + row * row_stride + i);
    }
    a.values += a.row_stride;
    b.values += b.row_stride;
    c.values += c.row_stride;
  }
}

/// The correctly rounded quotient, barring overflow and underflow. One correction by the exact
/// remainder gives it, in a fraction of the time that a division takes.
HWY_INLINE Vec quotient(Vec x, Vec divisor, [[maybe_unused]] Vec reciprocal) {
#if PLUMB_X86_VECTORS
  const Vec estimate = hn::Mul(x, reciprocal);
  return hn::MulAdd(hn::NegMulAdd(estimate, divisor, x), reciprocal, estimate);
#else
  return hn::Div(x, divisor);
#endif
}

template <Opcode kOpcode>
void map_levels(LevelMap levels, Argument from, Target target) {
  constexpr float kLosesFractions = 0x1.8p23F;
  const Vec scale = splat(levels.scale);
  const Vec reciprocal = splat(1 / levels.scale);
  const Vec low = splat((levels.lowest - levels.zero_point) * levels.scale);
  const Vec high = splat((levels.highest - levels.zero_point) * levels.scale);
  for (int64_t row = 0; row < target.rows; ++row) {
    for (int64_t i = 0; i < target.columns; i += kLanes) {
      Vec x = load(from.values + row * from.row_stride + (i & from.index_mask));
      if constexpr (kOpcode == Opcode::Quantize) {
        x = quotient(clamp(hn::IfThenZeroElse(hn::IsNaN(x), x), low, high), scale, reciprocal);
        x = hn::Sub(hn::Add(x, splat(kLosesFractions)), splat(kLosesFractions - levels.zero_point));
      } else {
        x = hn::Mul(hn::Sub(x, splat(levels.zero_point)), scale);
      }
      store(x, target.values + row * target.row_stride + i);
    }
  }
}

template <size_t... kOpcodes>
constexpr auto block_functions(std::index_sequence<kOpcodes...> /*opcodes*/) {
  return std::array{&compute_block<static_cast<Opcode>(kOpcodes)>...};
}

constexpr auto kBlockFunctions =
    block_functions(std::make_index_sequence<static_cast<size_t>(Opcode::Where) + 1>());

/// May write up to a vector beyond `count`.
HWY_INLINE void gather_row(const float* from, int64_t stride, float* to, int64_t count) {
  if (stride == 1) {
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      store(load(from + i), to + i);
    }
    if (i < count) {
      store(load_some(from + i, count - i), to + i);
    }
  } else if (stride == 0) {
    const Vec value = splat(*from);
    for (int64_t i = 0; i < count; i += kLanes) {
      store(value, to + i);
    }
  } else {
    for (int64_t i = 0; i < count; ++i) {
      to[i] = from[i * stride];
    }
  }
}

template <typename Integer>
HWY_INLINE void gather_row(const Integer* from, int64_t stride, float* to, int64_t count) {
  if (stride == 0) {
    const auto value = static_cast<float>(*from);
    gather_row(&value, 0, to, count);
    return;
  }
  int64_t i = 0;
  if constexpr (sizeof(Integer) == sizeof(float)) {
    for (; stride == 1 && i + kLanes <= count; i += kLanes) {
      store(hn::ConvertTo(Floats(), hn::LoadU(Ints(), from + i)), to + i);
    }
  } else if constexpr (sizeof(Integer) < sizeof(float)) {
    for (; stride == 1 && i + kLanes <= count; i += kLanes) {
      const auto narrow = hn::LoadU(hn::Rebind<Integer, Floats>(), from + i);
      store(hn::ConvertTo(Floats(), hn::PromoteTo(Ints(), narrow)), to + i);
    }
  }
  for (; i < count; ++i) {
    to[i] = static_cast<float>(from[i * stride]);
  }
}

HWY_INLINE void scatter_row(const float* from, float* to, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    store_some(load(from + i), to + i, count - i);
  }
}

template <typename Integer>
HWY_INLINE void scatter_row(const float* from, Integer* to, int64_t count) {
  auto* bits = reinterpret_cast<std::make_unsigned_t<Integer>*>(to);
  for (int64_t i = 0; i < count; i += kLanes) {
    store_some_levels(rounded_level(load(from + i), hn::Zero(Ints())), bits + i, count - i);
  }
}

template <typename T>
void gather(const PointwiseInput& input, const std::byte* source, const Region& block, float* to) {
  const T* first_column = reinterpret_cast<const T*>(source) + block.column * input.column_stride;
  for (int64_t row = 0; row < block.rows; ++row) {
    gather_row(first_column + offset_of(input.rows, block.row + row), input.column_stride,
               to + row * block.columns, block.columns);
  }
}

template <typename T>
void scatter(const Argument& from, const Region& block, T* first, int64_t row_stride) {
  for (int64_t row = 0; row < block.rows; ++row) {
    scatter_row(from.values + row * from.row_stride, first + row * row_stride, block.columns);
  }
}

constexpr DType stored_type(DType type) {
  return type == DType::Bool ? DType::UInt8 : type;
}

/// Whether rows this far apart can be worked on where they lie.
HWY_INLINE bool is_whole_vectors(const Region& block, int64_t row_stride) {
  return block.columns % kLanes == 0 ||
         (row_stride == block.columns && block.rows * block.columns % kLanes == 0);
}

/// The block's values: where they lie if that suits the instructions, and otherwise in `spare`.
HWY_INLINE Argument fetch(const PointwiseInput& input, const std::byte* source, const Region& block,
                          float* spare) {
  if (input.dtype == DType::Float32) {
    const int64_t row_stride = block.rows == 1 ? block.columns : input.rows.back().stride;
    if (input.column_stride == 1 && (block.rows == 1 || input.rows.size() == 1) &&
        is_whole_vectors(block, row_stride)) {
      const int64_t start = offset_of(input.rows, block.row) + block.column;
      return {reinterpret_cast<const float*>(source) + start, -1, row_stride};
    }
    gather<float>(input, source, block, spare);
  } else {
    dispatch<uint8_t, int8_t, uint16_t, int16_t, int32_t, int64_t>(
        stored_type(input.dtype),
        [&]<typename T>(T /*type*/) { gather<T>(input, source, block, spare); });
  }
  // The last vector must hold nothing that is slow to compute on.
  store(splat(1), spare + block.rows * block.columns);
  return {spare, -1, block.columns};
}

HWY_INLINE void compute_all(const Instruction& instruction, const Argument* slots, Target target) {
  bool rows_touch = target.row_stride == target.columns;
  for (const PointwiseProgram::Slot slot : instruction.arguments) {
    rows_touch = rows_touch && slots[slot].row_stride == (target.columns & slots[slot].index_mask);
  }
  if (rows_touch) {
    target.columns = round_up(std::exchange(target.rows, 1) * target.columns, kLanes);
  }
  const auto& [a, b, c] = instruction.arguments;
  if (instruction.opcode == Opcode::Quantize) {
    map_levels<Opcode::Quantize>(instruction.levels, slots[a], target);
  } else if (instruction.opcode == Opcode::Dequantize) {
    map_levels<Opcode::Dequantize>(instruction.levels, slots[a], target);
  } else {
    kBlockFunctions[static_cast<size_t>(instruction.opcode)](slots[a], slots[b], slots[c], target);
  }
}

void run_block(const Pointwise& pointwise, const std::byte* const* sources, std::byte* result,
               const Region& block) {
  alignas(64) float registers[PointwiseProgram::kMaxRegisters]
                             [kBlock + PointwiseProgram::kWidestVector];
  Argument slots[PointwiseProgram::kMaxInstructions];

  const int64_t start = block.row * pointwise.columns + block.column;
  const int64_t row_stride = block.rows == 1 ? block.columns : pointwise.columns;
  const bool writes_in_place =
      pointwise.result_type == DType::Float32 && is_whole_vectors(block, row_stride);
  const std::vector<Instruction>& instructions = pointwise.program.instructions();
  const size_t last = instructions.size() - 1;
  for (size_t i = 0; i <= last; ++i) {
    const Instruction& instruction = instructions[i];
    float* spare = registers[instruction.result_register];
    if (instruction.opcode == Opcode::Constant) {
      slots[i] = {instruction.constant.data(), 0, 0};
    } else if (instruction.opcode == Opcode::Input) {
      slots[i] =
          fetch(pointwise.inputs[instruction.input], sources[instruction.input], block, spare);
    } else if (i == last && writes_in_place) {
      compute_all(
          instruction, slots,
          {reinterpret_cast<float*>(result) + start, row_stride, block.rows, block.columns});
      return;
    } else {
      compute_all(instruction, slots, {spare, block.columns, block.rows, block.columns});
      slots[i] = {spare, -1, block.columns};
    }
  }
  dispatch<float, uint8_t, int8_t, uint16_t, int16_t>(
      stored_type(pointwise.result_type), [&]<typename T>(T /*type*/) {
        scatter(slots[last], block, reinterpret_cast<T*>(result) + start, row_stride);
      });
}

void run_region(const Pointwise& pointwise, const std::byte* const* sources, std::byte* result,
                const Region& region) {
  const int64_t rows_at_once = std::max<int64_t>(kBlock / region.columns, 1);
  for (int64_t row = 0; row < region.rows; row += rows_at_once) {
    for (int64_t column = 0; column < region.columns; column += kBlock) {
      run_block(pointwise, sources, result,
                {region.row + row, std::min(rows_at_once, region.rows - row),
                 region.column + column, std::min(kBlock, region.columns - column)});
    }
  }
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(run_region);

void Pointwise::run(const std::byte* const* sources, std::byte* result,
                    const Region& region) const {
  HWY_DYNAMIC_DISPATCH(run_region)(*this, sources, result, region);
}

void Pointwise::run(const std::byte* const* sources, std::byte* result, ThreadPool& pool) const {
  constexpr int64_t kPiece = 6144;
  if (columns <= kPiece) {
    parallel_runs(pool, rows, columns, [&](int64_t begin, int64_t end) {
      run(sources, result, Region{begin, end - begin, 0, columns});
    });
    return;
  }
  const int64_t pieces = divide_up(columns, kPiece);
  parallel_runs(pool, rows * pieces, kPiece, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t column = i % pieces * kPiece;
      run(sources, result, Region{i / pieces, 1, column, std::min(kPiece, columns - column)});
    }
  });
}

}  // namespace plumb
#endif
