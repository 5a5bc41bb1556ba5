#include "kernels/requantization.h"

#include <algorithm>
#include <cmath>

#include "kernels/highway_config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/requantization.cc"
#include <hwy/foreach_target.h>

#include "kernels/byte_writer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

using Totals = hn::ScalableTag<int64_t>;
constexpr int64_t kTotalLanes = hn::MaxLanes(Totals());

HWY_INLINE auto load_few_totals(const int64_t* from) {
  const auto totals = hn::ConvertTo(hn::Rebind<double, Totals>(), hn::LoadU(Totals(), from));
  return hn::DemoteTo(hn::Rebind<float, Totals>(), totals);
}

HWY_INLINE Vec load_sums(const int64_t* from) {
#if HWY_TARGET == HWY_SCALAR
  return load_few_totals(from);
#else
  return hn::Combine(Floats(), load_few_totals(from + kTotalLanes), load_few_totals(from));
#endif
}

HWY_INLINE Vec load_sums(const int32_t* from) {
  return hn::ConvertTo(Floats(), hn::LoadU(Ints(), from));
}

/// One vector of columns, of which `count` are wanted, from the top of the block to its bottom.
template <typename Result, typename Sum>
HWY_INLINE void requantize_column(const Requantization& rule, const Sum* sums, SumBlock block,
                                  int64_t column, int64_t count) {
  const int64_t channel = block.first_channel + column;
  const Vec multiplier = load_some(rule.multipliers.data() + channel, count);
  const Vec bias = load_some(rule.biases.data() + channel, count);
  const Vec ceiling = load_some(rule.ceilings.data() + channel, count);
  const Vec floor = splat(rule.floor);
  const IntVec zero_point = hn::Set(Ints(), rule.zero_point);
  const Sum* from = sums + column;
  Result* to = reinterpret_cast<Result*>(block.results) + column;
  for (int64_t row = 0; row < block.rows; ++row) {
    const Vec value = clamp(fused_mul_add(load_sums(from), multiplier, bias), floor, ceiling);
    if constexpr (std::is_same_v<Result, float>) {
      store_some(value, to, count);
    } else {
      store_some_levels(rounded_level(value, zero_point), to, count);
    }
    from += block.stride;
    to += block.result_stride;
  }
}

template <typename Result, typename Sum>
void requantize_to(const Requantization& rule, const Sum* sums, const SumBlock& block) {
  int64_t column = 0;
  for (; column + kLanes <= block.columns; column += kLanes) {
    requantize_column<Result>(rule, sums, block, column, kLanes);
  }
  if (column < block.columns) {
    requantize_column<Result>(rule, sums, block, column, block.columns - column);
  }
}

template <typename Sum>
void requantize_any(const Requantization& rule, const Sum* sums, const SumBlock& block) {
  if (rule.dtype == DType::Float32) {
    requantize_to<float>(rule, sums, block);
  } else if (size_of(rule.dtype) == 1) {
    requantize_to<uint8_t>(rule, sums, block);
  } else {
    requantize_to<uint16_t>(rule, sums, block);
  }
}

void requantize_integers(const Requantization& rule, const int32_t* sums, const SumBlock& block) {
  requantize_any(rule, sums, block);
}

void requantize_totals(const Requantization& rule, const int64_t* totals, const SumBlock& block) {
  requantize_any(rule, totals, block);
}

void add_shifted(const int32_t* sums, int shift, const int64_t* starts, int64_t* totals,
                 const SumBlock& block) {
  const int64_t width = block.stride;
  const int64_t count = block.rows * width;
  for (int64_t row = 0; row < count; row += width) {
    const int64_t* so_far = starts != nullptr ? starts : totals + row;
    for (int64_t i = 0; i < width; i += kTotalLanes) {
      const auto sum = hn::LoadU(hn::Rebind<int32_t, Totals>(), sums + row + i);
      const auto term = hn::ShiftLeftSame(hn::PromoteTo(Totals(), sum), shift);
      hn::StoreU(hn::Add(hn::LoadU(Totals(), so_far + i), term), Totals(), totals + row + i);
    }
  }
}

/// Reads levels of either sign as their distance from the zero point. Flipping the sign bit makes
/// them unsigned, and written into the mantissa of 2^23 they need no conversion.
template <typename Bits>
class StepReader {
 public:
  HWY_INLINE StepReader(const QuantizedSum::Addend& addend, const std::byte* levels)
      : levels_(reinterpret_cast<const Bits*>(levels)) {
    const bool is_signed = addend.dtype == DType::Int8 || addend.dtype == DType::Int16;
    const int32_t sign = is_signed ? 1 << (8 * sizeof(Bits) - 1) : 0;
    flips_ = hn::Or(hn::BitCast(Ints(), splat(0x1p23F)), hn::Set(Ints(), sign));
    zero_ = splat(0x1p23F + static_cast<float>(addend.zero_point + sign));
  }

  HWY_INLINE Vec steps(int64_t index, int64_t count) const {
    const IntVec bits = hn::Xor(load_some_levels(levels_ + index, count), flips_);
    return hn::Sub(hn::BitCast(Floats(), bits), zero_);
  }

 private:
  const Bits* levels_;
  IntVec flips_;
  Vec zero_;
};

template <typename First, typename Second, typename Result>
void add_as(const QuantizedSum& sum, const std::byte* first, const std::byte* second,
            std::byte* results, int64_t begin, int64_t end) {
  const StepReader<First> a(sum.addends[0], first);
  const StepReader<Second> b(sum.addends[1], second);
  const Vec a_multiplier = splat(sum.addends[0].multiplier);
  const Vec b_multiplier = splat(sum.addends[1].multiplier);
  const Vec floor = splat(sum.floor);
  const Vec ceiling = splat(sum.ceiling);
  const IntVec zero_point = hn::Set(Ints(), sum.zero_point);
  const auto total = [&](int64_t i, int64_t count) PLUMB_INLINE_LAMBDA {
    const Vec other = hn::Mul(b.steps(i, count), b_multiplier);
    return fused_mul_add(a.steps(i, count), a_multiplier, other);
  };
  auto* to = reinterpret_cast<Result*>(results);
  int64_t i = begin;
  if constexpr (sizeof(Result) == 1) {
    const ByteWriter<4> writer(sum.dtype, sum.zero_point, sum.floor,
                               {ceiling, ceiling, ceiling, ceiling});
    const bool fits_int32 =
        std::abs(sum.addends[0].multiplier) + std::abs(sum.addends[1].multiplier) <= 0x1p14F;
    for (; fits_int32 && i + 4 * kLanes <= end; i += 4 * kLanes) {
      Vec totals[4];
      PLUMB_UNROLL
      for (int v = 0; v < 4; ++v) {
        totals[v] = total(i + v * kLanes, kLanes);
      }
      writer.write(totals, to + i, 4 * kLanes);
    }
  }
  for (; i < end; i += kLanes) {
    const Vec bounded = clamp(total(i, end - i), floor, ceiling);
    store_some_levels(rounded_level(bounded, zero_point), to + i, end - i);
  }
}

void add_levels(const QuantizedSum& sum, const std::byte* first, const std::byte* second,
                std::byte* results, int64_t begin, int64_t end) {
  using Byte = uint8_t;
  using Short = uint16_t;
  constexpr std::array kByWidths = {add_as<Byte, Byte, Byte>,   add_as<Byte, Byte, Short>,
                                    add_as<Byte, Short, Byte>,  add_as<Byte, Short, Short>,
                                    add_as<Short, Byte, Byte>,  add_as<Short, Byte, Short>,
                                    add_as<Short, Short, Byte>, add_as<Short, Short, Short>};
  size_t widths = 0;
  for (const DType type : {sum.addends[0].dtype, sum.addends[1].dtype, sum.dtype}) {
    widths = 2 * widths + size_of(type) - 1;
  }
  kByWidths[widths](sum, first, second, results, begin, end);
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {
namespace {

float bounded(float value, float floor, float ceiling) {
  value = value < floor ? floor : value;
  return value > ceiling ? ceiling : value;
}

}  // namespace

HWY_EXPORT(requantize_integers);
HWY_EXPORT(requantize_totals);
HWY_EXPORT(add_shifted);
HWY_EXPORT(add_levels);

float Requantization::result(int64_t sum, size_t channel) const {
  const auto rounded = static_cast<float>(static_cast<double>(sum));
  const float scaled = std::fma(rounded, multipliers[channel], biases[channel]);
  const float value = bounded(scaled, floor, ceilings[channel]);
  return dtype == DType::Float32 ? value : std::nearbyint(value) + static_cast<float>(zero_point);
}

bool Requantization::suits_registers() const {
  const auto are_within = [](const std::vector<float>& values, float limit) {
    return std::all_of(values.begin(), values.end(), [&](float x) { return std::abs(x) <= limit; });
  };
  return size_of(dtype) == 1 && are_within(multipliers, 0.5F) && are_within(biases, 0x1p29F);
}

void requantize(const Requantization& rule, const int32_t* sums, const SumBlock& block) {
  HWY_DYNAMIC_DISPATCH(requantize_integers)(rule, sums, block);
}

void requantize(const Requantization& rule, const int64_t* totals, const SumBlock& block) {
  HWY_DYNAMIC_DISPATCH(requantize_totals)(rule, totals, block);
}

void add_to_totals(const int32_t* sums, int shift, const int64_t* starts, int64_t* totals,
                   const SumBlock& block) {
  HWY_DYNAMIC_DISPATCH(add_shifted)(sums, shift, starts, totals, block);
}

float QuantizedSum::result(int32_t first, int32_t second) const {
  const auto& [a, b] = addends;
  const float total = std::fma(static_cast<float>(first - a.zero_point), a.multiplier,
                               static_cast<float>(second - b.zero_point) * b.multiplier);
  return std::nearbyint(bounded(total, floor, ceiling)) + static_cast<float>(zero_point);
}

void QuantizedSum::run(const std::byte* first, const std::byte* second, std::byte* results,
                       int64_t begin, int64_t end) const {
  HWY_DYNAMIC_DISPATCH(add_levels)(*this, first, second, results, begin, end);
}

}  // namespace plumb
#endif
