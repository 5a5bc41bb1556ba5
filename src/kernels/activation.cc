#include "kernels/activation.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/highway_config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/activation.cc"
#include <hwy/foreach_target.h>

#include "kernels/byte_writer-inl.h"
#include "kernels/gates-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

using Function = FusedActivation::Function;
using Block = FusedActivation::Block;
using Operand = FusedActivation::Operand;

template <Function kFunction>
HWY_INLINE Vec activated(const Gate& gate, Vec x) {
  if constexpr (kFunction == Function::Sigmoid) {
    return sigmoid_of(x);
  } else if constexpr (kFunction == Function::Silu) {
    return hn::Mul(sigmoid_of(x), x);
  } else if constexpr (kFunction == Function::HardSwish) {
    const Vec line = hn::Add(hn::Mul(x, splat(gate.inner)), splat(gate.offset));
    return hn::Mul(x, clamp(line, splat(0), splat(gate.height)));
  } else if constexpr (kFunction == Function::Gelu) {
    return gated<Opcode::Erf>(gate, x, x);
  } else {
    return x;
  }
}

template <Function kFunction>
void apply_function(const Gate& given, const float* from, int64_t from_stride, float* to,
                    int64_t to_stride, const Region& part) {
  const Gate gate = given;
  const bool is_one_row = from_stride == part.columns && to_stride == part.columns;
  const int64_t rows = is_one_row ? 1 : part.rows;
  const int64_t columns = is_one_row ? part.rows * part.columns : part.columns;
  for (int64_t row = 0; row < rows; ++row, from += from_stride, to += to_stride) {
    int64_t i = 0;
    for (; i + kLanes <= columns; i += kLanes) {
      store(activated<kFunction>(gate, load(from + i)), to + i);
    }
    if (i < columns) {
      store_some(activated<kFunction>(gate, load_some(from + i, columns - i)), to + i, columns - i);
    }
  }
}

/// In the order of Function.
constexpr std::array kFunctions = {
    apply_function<Function::Identity>, apply_function<Function::Sigmoid>,
    apply_function<Function::Silu>, apply_function<Function::HardSwish>,
    apply_function<Function::Gelu>};

HWY_INLINE Operand part_of(const Operand& operand, const Region& part) {
  if (operand.values == nullptr) {
    return {};
  }
  return {operand.values + part.row * operand.row_stride + (part.column & operand.index_mask),
          operand.index_mask, operand.row_stride};
}

/// As many vectors as make one of bytes.
constexpr int kTogether = 4;

/// All that follows the function. It copies what it needs, which the compiler would otherwise read
/// again after each store.
template <typename Result>
class Finisher {
 public:
  HWY_INLINE Finisher(const FusedActivation& activation, const Block& block, const Region& part,
                      const float* x, int64_t x_stride)
      : x_{x, -1, x_stride},
        factor_(part_of(block.factor, part)),
        addend_(part_of(block.addend, part)),
        results_(reinterpret_cast<Result*>(block.results) + part.row * block.result_stride +
                 part.column),
        result_stride_(block.result_stride),
        rounds_earlier_(activation.earlier_levels.has_value()),
        earlier_(activation.earlier_levels.value_or(LevelMap())),
        counter_(activation.levels.value_or(LevelMap())),
        writer_(writer_of(activation.levels.value_or(LevelMap()))) {}

  /// Vectors of `count` lanes, one below another or, with `kAlong`, side by side.
  template <int kVectors, bool kAlong>
  HWY_INLINE void run(int64_t row, int64_t column, int64_t count) const {
    Vec x[kVectors];
    const auto with = [&](const Operand& operand, const auto& combine) PLUMB_INLINE_LAMBDA {
      const float* first =
          operand.values + row * operand.row_stride + (column & operand.index_mask);
      const int64_t step = kAlong ? kLanes & operand.index_mask : operand.row_stride;
      if (operand.index_mask == 0) {
        each<kVectors>([&](int v) PLUMB_INLINE_LAMBDA { combine(x[v], splat(first[v * step])); });
      } else {
        each<kVectors>(
            [&](int v) PLUMB_INLINE_LAMBDA { combine(x[v], load_some(first + v * step, count)); });
      }
    };
    with(x_, [](Vec& a, Vec b) PLUMB_INLINE_LAMBDA { a = b; });
    if (factor_.values != nullptr) {
      with(factor_, [](Vec& a, Vec b) PLUMB_INLINE_LAMBDA { a = hn::Mul(a, b); });
    }
    if (addend_.values != nullptr) {
      with(addend_, [](Vec& a, Vec b) PLUMB_INLINE_LAMBDA { a = hn::Add(a, b); });
    }
    Result* to = results_ + row * result_stride_ + column;
    write<kVectors, kAlong>(x, to, kAlong ? kLanes : result_stride_, count);
  }

 private:
  template <int kVectors, typename Stage>
  static HWY_INLINE void each(const Stage& stage) {
    PLUMB_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      stage(v);
    }
  }

  static HWY_INLINE ByteWriter<kTogether> writer_of(const LevelMap& levels) {
    const Vec ceiling = splat(levels.highest - levels.zero_point);
    return {levels.lowest < 0 ? DType::Int8 : DType::UInt8,
            static_cast<int32_t>(levels.zero_point),
            levels.lowest - levels.zero_point,
            {ceiling, ceiling, ceiling, ceiling}};
  }

  template <int kVectors, bool kAlong>
  HWY_INLINE void write(Vec (&x)[kVectors], float* to, int64_t step, int64_t count) const {
    each<kVectors>([&](int v) PLUMB_INLINE_LAMBDA { store_some(x[v], to + v * step, count); });
  }

  template <int kVectors, bool kAlong>
  HWY_INLINE void write(Vec (&x)[kVectors], uint8_t* to, int64_t step, int64_t count) const {
    if (rounds_earlier_) {
      each<kVectors>([&](int v) PLUMB_INLINE_LAMBDA { x[v] = earlier_.rounded(x[v]); });
    }
    Vec steps[kTogether];
    each<kTogether>([&](int v) PLUMB_INLINE_LAMBDA { steps[v] = counter_.steps(x[v % kVectors]); });
    if constexpr (kAlong && kVectors == kTogether) {
      writer_.write(steps, to, kTogether * kLanes);
    } else {
      uint8_t levels[kTogether * kLanes];
      writer_.write(steps, levels, kTogether * kLanes);
      each<kVectors>([&](int v) PLUMB_INLINE_LAMBDA {
        copy_levels(levels + v * kLanes, to + v * step, count);
      });
    }
  }

  static HWY_INLINE void copy_levels(const uint8_t* from, uint8_t* to, int64_t count) {
    if (count >= kLanes) {
      std::memcpy(to, from, kLanes);
    } else {
      store_some_levels(load_levels(from), to, count);
    }
  }

  Operand x_;
  Operand factor_;
  Operand addend_;
  Result* results_;
  int64_t result_stride_;
  bool rounds_earlier_;
  StepCounter earlier_;
  StepCounter counter_;
  ByteWriter<kTogether> writer_;
};

/// Whether the factor, the addend and the results can be walked as one long row.
HWY_INLINE bool rows_touch(const Block& block, int64_t columns) {
  const auto touches = [&](const Operand& operand) {
    return operand.values == nullptr || operand.row_stride == (columns & operand.index_mask);
  };
  return block.result_stride == columns && touches(block.factor) && touches(block.addend);
}

/// Vectors go together along each row as far as they can, and those that are left go together down
/// their columns.
template <typename Result>
void finish_as(const FusedActivation& activation, const Block& block, const Region& part,
               const float* x, int64_t x_stride) {
  const Finisher<Result> finisher(activation, block, part, x, x_stride);
  const bool is_one_row = x_stride == part.columns && rows_touch(block, part.columns);
  const int64_t rows = is_one_row ? 1 : part.rows;
  const int64_t columns = is_one_row ? part.rows * part.columns : part.columns;
  const int64_t along = columns - columns % (kTogether * kLanes);
  for (int64_t row = 0; row < rows && along > 0; ++row) {
    for (int64_t column = 0; column < along; column += kTogether * kLanes) {
      finisher.template run<kTogether, true>(row, column, kLanes);
    }
  }
  for (int64_t column = along; column < columns; column += kLanes) {
    const int64_t count = columns - column;
    int64_t row = 0;
    for (; count >= kLanes && row + kTogether <= rows; row += kTogether) {
      finisher.template run<kTogether, false>(row, column, kLanes);
    }
    for (; row + kTogether <= rows; row += kTogether) {
      finisher.template run<kTogether, false>(row, column, count % kLanes);
    }
    for (; row < rows; ++row) {
      finisher.template run<1, false>(row, column, count);
    }
  }
}

// One loop through both the function and the quantization would be a longer chain of latencies than
// a processor hides. So they take turns, on parts that stay in the L1 cache.
void activate(const FusedActivation& activation, const Block& block) {
  const auto function = kFunctions[static_cast<size_t>(activation.function)];
  if (!activation.factor && !activation.addend && !activation.levels) {
    function(activation.gate, block.x.values, block.x.row_stride,
             reinterpret_cast<float*>(block.results), block.result_stride,
             {0, block.rows, 0, block.columns});
    return;
  }
  constexpr int64_t kPartSize = 2048;
  alignas(64) float values[kPartSize];
  const auto finish = activation.levels ? finish_as<uint8_t> : finish_as<float>;
  const int64_t fitting = std::max<int64_t>(kPartSize / block.columns, 1);
  const int64_t height = fitting < kTogether ? fitting : fitting - fitting % kTogether;
  for (int64_t row = 0; row < block.rows; row += height) {
    for (int64_t column = 0; column < block.columns; column += kPartSize) {
      const Region part{row, std::min(height, block.rows - row), column,
                        std::min(kPartSize, block.columns - column)};
      const float* x = block.x.values + row * block.x.row_stride + column;
      if (activation.function == Function::Identity) {
        finish(activation, block, part, x, block.x.row_stride);
      } else {
        function(activation.gate, x, block.x.row_stride, values, part.columns, part);
        finish(activation, block, part, values, part.columns);
      }
    }
  }
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(activate);

void FusedActivation::run(const Block& block) const {
  HWY_DYNAMIC_DISPATCH(activate)(*this, block);
}

}  // namespace plumb
#endif
