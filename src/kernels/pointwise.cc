#include "kernels/pointwise.h"

#include <algorithm>
#include <utility>

#include "kernels/highway_config.h"
#include "kernels/parallel.h"
#include "tensor/low_bit_tensors.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pointwise.cc"
#include <hwy/foreach_target.h>

#include "kernels/float8-inl.h"
#include "kernels/integer-inl.h"
#include "kernels/pointwise_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlock = 768;
static_assert(kLanes <= PointwiseProgram::kWidestVector);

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
    int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
    for (; stride == 2 && i + kLanes < count; i += kLanes) {
      store(hn::ConcatEven(Floats(), load(from + 2 * i + kLanes), load(from + 2 * i)), to + i);
    }
#endif
    for (; i < count; ++i) {
      to[i] = from[i * stride];
    }
  }
}

template <typename Element>
HWY_INLINE void gather_row(const Element* from, int64_t stride, float* to, int64_t count) {
  if (stride == 0) {
    const auto value = static_cast<float>(*from);
    gather_row(&value, 0, to, count);
    return;
  }
  int64_t i = 0;
  if constexpr (is_float8(kDTypeOf<Element>)) {
    for (; stride == 1 && i + kLanes <= count; i += kLanes) {
      const auto bits = hn::LoadU(hn::Rebind<uint8_t, Floats>(), &from[i].bits);
      store(float8_value<Element>(hn::PromoteTo(Ints(), bits)), to + i);
    }
  } else if constexpr (sizeof(Element) == sizeof(float)) {
    for (; stride == 1 && i + kLanes <= count; i += kLanes) {
      store(hn::ConvertTo(Floats(), hn::LoadU(Ints(), from + i)), to + i);
    }
  } else if constexpr (sizeof(Element) < sizeof(float)) {
    for (; stride == 1 && i + kLanes <= count; i += kLanes) {
      const auto narrow = hn::LoadU(hn::Rebind<Element, Floats>(), from + i);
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

template <typename Element>
HWY_INLINE void scatter_row(const float* from, Element* to, int64_t count) {
  auto* bits = reinterpret_cast<hwy::UnsignedFromSize<sizeof(Element)>*>(to);
  for (int64_t i = 0; i < count; i += kLanes) {
    if constexpr (is_float8(kDTypeOf<Element>)) {
      store_some_levels(float8_bits<Element>(load(from + i)), bits + i, count - i);
    } else {
      store_some_levels(rounded_level(load(from + i), hn::Zero(Ints())), bits + i, count - i);
    }
  }
}

/// An input of a program, and where it lies.
struct Source {
  const std::byte* values;
  std::span<const Extent> rows;
  int64_t column_stride;
  DType dtype;
};

template <typename T>
void gather(const Source& input, const Region& block, float* to, int64_t width) {
  const T* first_column =
      reinterpret_cast<const T*>(input.values) + block.column * input.column_stride;
  for (int64_t row = 0; row < block.rows; ++row) {
    if (width > block.columns) {
      store(splat(1), to + (row + 1) * width - kLanes);
    }
    gather_row(first_column + offset_of(input.rows, block.row + row), input.column_stride,
               to + row * width, block.columns);
  }
}

template <typename T>
void scatter(const Argument& from, const Region& block, T* first, int64_t row_stride) {
  for (int64_t row = 0; row < block.rows; ++row) {
    scatter_row(from.values + row * from.row_stride, first + row * row_stride, block.columns);
  }
}

constexpr DType stored_type(DType type) {
  if (is_4_bit(type)) {
    return widened_type(type);
  }
  return type == DType::Bool ? DType::UInt8 : type;
}

/// Whether rows this far apart can be worked on where they lie.
HWY_INLINE bool is_whole_vectors(const Region& block, int64_t row_stride) {
  return block.columns % kLanes == 0 ||
         (row_stride == block.columns && block.rows * block.columns % kLanes == 0);
}

/// The block's values: where they lie if that suits the instructions, and otherwise in `spare`, in
/// rows of `width`.
HWY_INLINE Argument fetch(const Source& input, const Region& block, float* spare, int64_t width) {
  if (input.dtype == DType::Float32) {
    const int64_t row_stride = block.rows == 1 ? block.columns : input.rows.back().stride;
    if (input.column_stride == 1 && (block.rows == 1 || input.rows.size() == 1) &&
        width == block.columns && is_whole_vectors(block, row_stride)) {
      const int64_t start = offset_of(input.rows, block.row) + block.column;
      return {reinterpret_cast<const float*>(input.values) + start, -1, row_stride};
    }
    gather<float>(input, block, spare, width);
  } else {
    dispatch<uint8_t, int8_t, uint16_t, int16_t, int32_t, int64_t, Float8E4M3, Float8E5M2>(
        stored_type(input.dtype),
        [&]<typename T>(T /*type*/) { gather<T>(input, block, spare, width); });
  }
  // The last vector must hold nothing that is slow to compute on.
  store(splat(1), spare + block.rows * width);
  return {spare, -1, width};
}

HWY_INLINE Argument fetch_first(const PointwiseDestination& to, const Region& block, float* spare,
                                int64_t width) {
  if (to.is_padded_input) {
    return {to.first_input, -1, block.rows == 1 ? width : to.first_input_stride};
  }
  const Extent rows{block.rows, to.first_input_stride};
  return fetch({reinterpret_cast<const std::byte*>(to.first_input), {&rows, 1}, 1, DType::Float32},
               {0, block.rows, 0, block.columns}, spare, width);
}

void run_block(const Pointwise& pointwise, const std::byte* const* sources, const Region& block,
               const PointwiseDestination& to) {
  alignas(64) float registers[PointwiseProgram::kMaxRegisters]
                             [kBlock + PointwiseProgram::kWidestVector];
  Argument slots[PointwiseProgram::kMaxInstructions];

  const int64_t width = to.is_padded_input ? round_up(block.columns, kLanes) : block.columns;
  const int64_t row_stride = block.rows == 1 ? width : to.row_stride;
  const bool writes_in_place = to.is_padded_input || (pointwise.result_type == DType::Float32 &&
                                                      is_whole_vectors(block, row_stride));
  auto* floats = reinterpret_cast<float*>(to.values);
  const std::vector<Instruction>& instructions = pointwise.program.instructions();
  const size_t last = instructions.size() - 1;
  for (size_t i = 0; i <= last; ++i) {
    const Instruction& instruction = instructions[i];
    float* spare = registers[instruction.result_register];
    if (instruction.opcode == Opcode::Constant) {
      slots[i] = {instruction.constant.data(), 0, 0};
    } else if (instruction.opcode == Opcode::Input) {
      const auto& [rows, column_stride, dtype] = pointwise.inputs[instruction.input];
      slots[i] = instruction.input == 0 && to.first_input != nullptr
                     ? fetch_first(to, block, spare, width)
                     : fetch({sources[instruction.input], rows, column_stride, dtype}, block, spare,
                             width);
    } else if (i == last && writes_in_place) {
      compute_all(instruction, slots, {floats + to.start, row_stride, block.rows, width});
      return;
    } else {
      compute_all(instruction, slots, {spare, width, block.rows, width});
      slots[i] = {spare, -1, width};
    }
  }
  dispatch<float, uint8_t, int8_t, uint16_t, int16_t, Float8E4M3, Float8E5M2>(
      stored_type(pointwise.result_type), [&]<typename T>(T /*type*/) {
        scatter(slots[last], block, reinterpret_cast<T*>(to.values) + to.start, row_stride);
      });
}

/// `to` is the destination of the region as a whole.
void run_region(const Pointwise& pointwise, const std::byte* const* sources, const Region& region,
                const PointwiseDestination& to) {
  const int64_t width = to.is_padded_input ? round_up(region.columns, kLanes) : region.columns;
  const int64_t rows_at_once = std::max<int64_t>(kBlock / width, 1);
  for (int64_t row = 0; row < region.rows; row += rows_at_once) {
    for (int64_t column = 0; column < region.columns; column += kBlock) {
      PointwiseDestination part = to;
      part.start += row * to.row_stride + column;
      if (to.first_input != nullptr) {
        part.first_input += row * to.first_input_stride + column;
      }
      run_block(pointwise, sources,
                {region.row + row, std::min(rows_at_once, region.rows - row),
                 region.column + column, std::min(kBlock, region.columns - column)},
                part);
    }
  }
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

namespace {

/// Hands a FusedActivation as many rows at a time as lie evenly in all its operands.
void activate(const Pointwise& pointwise, const FusedActivation& activation,
              const std::byte* const* sources, const Region& region,
              const PointwiseDestination& to) {
  const int64_t result_size = activation.levels ? 1 : sizeof(float);
  for (int64_t done = 0; done < region.rows;) {
    const int64_t row = region.row + done;
    FusedActivation::Block block{.rows = region.rows - done, .columns = region.columns};
    const auto operand_at = [&](PointwiseProgram::Slot slot) -> FusedActivation::Operand {
      const PointwiseProgram::Instruction& instruction = pointwise.program.instructions()[slot];
      if (instruction.opcode == Opcode::Constant) {
        return {instruction.constant.data(), 0, 0};
      }
      if (instruction.input == 0 && to.first_input != nullptr) {
        return {to.first_input + done * to.first_input_stride, -1, to.first_input_stride};
      }
      const auto& [rows, column_stride, dtype] = pointwise.inputs[instruction.input];
      if (rows.size() > 1) {
        block.rows = std::min(block.rows, rows.back().size - row % rows.back().size);
      }
      const auto* values = reinterpret_cast<const float*>(sources[instruction.input]);
      const int64_t index_mask = column_stride == 0 ? 0 : -1;
      return {values + offset_of(rows, row) + (region.column & index_mask), index_mask,
              rows.empty() ? 0 : rows.back().stride};
    };
    block.x = operand_at(activation.x);
    block.factor = activation.factor ? operand_at(*activation.factor) : FusedActivation::Operand();
    block.addend = activation.addend ? operand_at(*activation.addend) : FusedActivation::Operand();
    block.results = to.values + (to.start + done * to.row_stride) * result_size;
    block.result_stride = to.row_stride;
    activation.run(block);
    done += block.rows;
  }
}

}  // namespace

HWY_EXPORT(run_region);

void Pointwise::compile() {
  // It is started anew wherever an input's rows jump, which costs as much as so many elements.
  constexpr int64_t kShortestRun = 512;
  const auto is_readable = [this](const PointwiseInput& input) {
    return input.dtype == DType::Float32 &&
           (input.column_stride == 0 || input.column_stride == 1) &&
           (input.rows.size() <= 1 || input.rows.back().size * columns >= kShortestRun);
  };
  const std::optional<FusedActivation> found = FusedActivation::of(program);
  const bool gives_bytes = result_type == DType::UInt8 || result_type == DType::Int8;
  if (found && (found->levels ? gives_bytes : result_type == DType::Float32) &&
      std::ranges::all_of(inputs, is_readable) &&
      inputs[program.instructions()[found->x].input].column_stride == 1) {
    activation = found;
  }
}

void Pointwise::run(const std::byte* const* sources, const Region& region,
                    const PointwiseDestination& to) const {
  if (activation) {
    activate(*this, *activation, sources, region, to);
  } else {
    HWY_DYNAMIC_DISPATCH(run_region)(*this, sources, region, to);
  }
}

void Pointwise::run(const std::byte* const* sources, std::byte* result,
                    const Region& region) const {
  run(sources, region, {result, offset_in_result(region), columns + gap});
}

void Pointwise::run_in_place(const std::byte* const* sources, const PaddedRows& padded) const {
  run(sources, {padded.first_row, padded.rows, 0, columns},
      {reinterpret_cast<std::byte*>(padded.values), 0, padded.stride, padded.values, padded.stride,
       true});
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
