#include "kernels/activation.h"

#include <array>
#include <utility>

#include "kernels/highway_config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/activation.cc"
#include <hwy/foreach_target.h>

#include "kernels/gates-inl.h"
#include "kernels/integer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

using Function = FusedActivation::Function;
using Block = FusedActivation::Block;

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

/// The latency of a whole activation is more than a processor hides, so this many vectors go
/// through each stage together.
constexpr int kTogether = kLanes == 1 ? 1 : 4;

/// It copies all that it needs, which the compiler would otherwise read again after each store.
template <Function kFunction, typename Result>
class Activator {
 public:
  HWY_INLINE Activator(const FusedActivation& activation, const Block& block)
      : block_(block),
        gate_(activation.gate),
        rounds_earlier_(activation.earlier_levels.has_value()),
        earlier_(activation.earlier_levels.value_or(LevelMap())),
        counter_(activation.levels.value_or(LevelMap())),
        zero_point_(hn::Set(
            Ints(), static_cast<int32_t>(activation.levels.value_or(LevelMap()).zero_point))) {}

  /// So many vectors of `count` lanes, one below another or, with `kAlong`, side by side.
  template <int kVectors, bool kAlong>
  HWY_INLINE void run(int64_t row, int64_t column, int64_t count) const {
    const auto offset = [&](int v, int64_t row_stride, int64_t mask) {
      return kAlong ? row * row_stride + ((column + v * kLanes) & mask)
                    : (row + v) * row_stride + (column & mask);
    };
    const auto read = [&](const FusedActivation::Operand& from, int v) PLUMB_INLINE_LAMBDA {
      const float* first = from.values + offset(v, from.row_stride, from.index_mask);
      return from.index_mask == 0 ? splat(*first) : load_some(first, count);
    };
    Vec x[kVectors];
    each<kVectors>([&](int v) PLUMB_INLINE_LAMBDA {
      x[v] = activated<kFunction>(
          gate_, load_some(block_.x.values + offset(v, block_.x.row_stride, -1), count));
    });
    if (block_.factor.values != nullptr) {
      each<kVectors>([&](int v)
                         PLUMB_INLINE_LAMBDA { x[v] = hn::Mul(x[v], read(block_.factor, v)); });
    }
    if (block_.addend.values != nullptr) {
      each<kVectors>([&](int v)
                         PLUMB_INLINE_LAMBDA { x[v] = hn::Add(x[v], read(block_.addend, v)); });
    }
    if (sizeof(Result) == 1 && rounds_earlier_) {
      each<kVectors>([&](int v) PLUMB_INLINE_LAMBDA { x[v] = earlier_.rounded(x[v]); });
    }
    auto* results = reinterpret_cast<Result*>(block_.results);
    each<kVectors>([&](int v) PLUMB_INLINE_LAMBDA {
      write(x[v], results + offset(v, block_.result_stride, -1), count);
    });
  }

 private:
  template <int kVectors, typename Stage>
  static HWY_INLINE void each(const Stage& stage) {
    PLUMB_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      stage(v);
    }
  }

  HWY_INLINE void write(Vec x, Result* to, int64_t count) const {
    if constexpr (sizeof(Result) == 1) {
      store_some_levels(rounded_level(counter_.steps(x), zero_point_), to, count);
    } else {
      store_some(x, to, count);
    }
  }

  Block block_;
  Gate gate_;
  bool rounds_earlier_;
  StepCounter earlier_;
  StepCounter counter_;
  IntVec zero_point_;
};

template <Function kFunction, typename Result>
void activate(const FusedActivation& activation, const Block& block) {
  const Activator<kFunction, Result> activator(activation, block);
  const int64_t rows = block.rows;
  const int64_t columns = block.columns;
  int64_t row = 0;
  for (; row + kTogether <= rows; row += kTogether) {
    int64_t column = 0;
    for (; column + kLanes <= columns; column += kLanes) {
      activator.template run<kTogether, false>(row, column, kLanes);
    }
    if (column < columns) {
      activator.template run<kTogether, false>(row, column, columns % kLanes);
    }
  }
  for (; row < rows; ++row) {
    int64_t column = 0;
    for (; column + kTogether * kLanes <= columns; column += kTogether * kLanes) {
      activator.template run<kTogether, true>(row, column, kLanes);
    }
    for (; column < columns; column += kLanes) {
      activator.template run<1, true>(row, column, columns - column);
    }
  }
}

/// In the order of Function.
template <typename Result>
constexpr std::array kByFunction = {
    activate<Function::Identity, Result>, activate<Function::Sigmoid, Result>,
    activate<Function::Silu, Result>, activate<Function::HardSwish, Result>,
    activate<Function::Gelu, Result>};

void activate_block(const FusedActivation& activation, const Block& block) {
  const auto& functions = activation.levels ? kByFunction<uint8_t> : kByFunction<float>;
  functions[static_cast<size_t>(activation.function)](activation, block);
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {

HWY_EXPORT(activate_block);

void FusedActivation::run(const Block& block) const {
  const auto rows_touch = [&](const Operand& operand) {
    return operand.values == nullptr || operand.row_stride == (block.columns & operand.index_mask);
  };
  Block joined = block;
  if (block.result_stride == block.columns && rows_touch(block.x) && rows_touch(block.factor) &&
      rows_touch(block.addend)) {
    joined.columns *= std::exchange(joined.rows, 1);
  }
  HWY_DYNAMIC_DISPATCH(activate_block)(*this, joined);
}

}  // namespace plumb
#endif
