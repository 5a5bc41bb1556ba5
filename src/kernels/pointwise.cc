#include "kernels/pointwise.h"

#include <algorithm>

#include "kernels/highway_config.h"
#include "kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pointwise.cc"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

using Instruction = PointwiseProgram::Instruction;

constexpr int64_t kBlock = 512;
static_assert(kLanes <= PointwiseProgram::kWidestVector);

/// A block of values. A constant has a mask of zero, so that every index finds its one vector.
struct Argument {
  const float* values;
  int64_t index_mask;
};

HWY_INLINE Vec truth(hn::Mask<Floats> mask) {
  return hn::IfThenElseZero(mask, splat(1));
}

HWY_INLINE Vec compute(Opcode opcode, Vec a, Vec b, Vec c) {
  // clang-format off
  switch (opcode) {
    case Opcode::Neg: return hn::Neg(a);
    case Opcode::Abs: return hn::Abs(a);
    case Opcode::Floor: return hn::Floor(a);
    case Opcode::Ceil: return hn::Ceil(a);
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

/// `count` is a whole number of vectors.
template <Opcode kOpcode>
void compute_block(Argument a, Argument b, Argument c, float* result, int64_t count) {
#pragma GCC unroll 2
  for (int64_t i = 0; i < count; i += kLanes) {
    store(compute(kOpcode, load(a.values + (i & a.index_mask)), load(b.values + (i & b.index_mask)),
                  load(c.values + (i & c.index_mask))),
          result + i);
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

HWY_INLINE void gather_row(const uint8_t* from, int64_t stride, float* to, int64_t count) {
  int64_t i = 0;
  for (; stride == 1 && i + kLanes <= count; i += kLanes) {
    const auto bytes = hn::LoadU(hn::Rebind<uint8_t, Floats>(), from + i);
    store(hn::ConvertTo(Floats(), hn::PromoteTo(Ints(), bytes)), to + i);
  }
  for (; i < count; ++i) {
    to[i] = from[i * stride];
  }
}

HWY_INLINE void scatter_row(const float* from, float* to, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    store_some(load(from + i), to + i, count - i);
  }
}

HWY_INLINE void scatter_row(const float* from, uint8_t* to, int64_t count) {
  const hn::Rebind<uint8_t, Floats> bytes;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    hn::StoreU(hn::DemoteTo(bytes, hn::ConvertTo(Ints(), load(from + i))), bytes, to + i);
  }
  for (; i < count; ++i) {
    to[i] = static_cast<uint8_t>(from[i]);
  }
}

template <typename T>
void gather(const PointwiseInput& input, const T* source, const Region& block, float* to) {
  const T* first_column = source + block.column * input.column_stride;
  for (int64_t row = 0; row < block.rows; ++row) {
    gather_row(first_column + offset_of(input.rows, block.row + row), input.column_stride,
               to + row * block.columns, block.columns);
  }
}

template <typename T>
void scatter(const float* from, const Region& block, T* first, int64_t row_stride) {
  for (int64_t row = 0; row < block.rows; ++row) {
    scatter_row(from + row * block.columns, first + row * row_stride, block.columns);
  }
}

/// The block's values, where they lie if they are whole vectors in a row, and else in `spare`.
HWY_INLINE const float* fetch(const PointwiseInput& input, const std::byte* source,
                              const Region& block, float* spare) {
  const int64_t count = block.rows * block.columns;
  const auto* floats = reinterpret_cast<const float*>(source);
  const bool rows_touch =
      block.rows == 1 || (input.rows.size() == 1 && input.rows[0].stride == block.columns);
  if (!input.is_bytes && input.column_stride == 1 && rows_touch && count % kLanes == 0) {
    return floats + offset_of(input.rows, block.row) + block.column;
  }
  if (input.is_bytes) {
    gather(input, reinterpret_cast<const uint8_t*>(source), block, spare);
  } else {
    gather(input, floats, block, spare);
  }
  store(splat(1), spare + count);  // so that the last vector holds nothing slow to compute on
  return spare;
}

void run_block(const Pointwise& pointwise, const std::byte* const* sources, std::byte* result,
               const Region& block) {
  alignas(64) float registers[PointwiseProgram::kMaxRegisters]
                             [kBlock + PointwiseProgram::kWidestVector];
  Argument slots[PointwiseProgram::kMaxInstructions];

  const int64_t count = block.rows * block.columns;
  const int64_t start = block.row * pointwise.columns + block.column;
  const bool writes_in_place = !pointwise.writes_bools && count % kLanes == 0 &&
                               (block.rows == 1 || block.columns == pointwise.columns);
  const std::vector<Instruction>& instructions = pointwise.program.instructions();
  const size_t last = instructions.size() - 1;
  for (size_t i = 0; i <= last; ++i) {
    const Instruction& instruction = instructions[i];
    float* target = registers[instruction.result_register];
    if (instruction.opcode == Opcode::Constant) {
      slots[i] = {instruction.constant.data(), 0};
    } else if (instruction.opcode == Opcode::Input) {
      const size_t input = instruction.input;
      slots[i] = {fetch(pointwise.inputs[input], sources[input], block, target), -1};
    } else {
      const bool is_result = i == last && writes_in_place;
      const auto& [a, b, c] = instruction.arguments;
      kBlockFunctions[static_cast<size_t>(instruction.opcode)](
          slots[a], slots[b], slots[c],
          is_result ? reinterpret_cast<float*>(result) + start : target, round_up(count, kLanes));
      if (is_result) {
        return;
      }
      slots[i] = {target, -1};
    }
  }
  if (pointwise.writes_bools) {
    scatter(slots[last].values, block, reinterpret_cast<uint8_t*>(result) + start,
            pointwise.columns);
  } else {
    scatter(slots[last].values, block, reinterpret_cast<float*>(result) + start, pointwise.columns);
  }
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
  constexpr int64_t kPiece = 4096;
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
