#include "kernels/along_axis.h"

#include <cmath>

#include "kernels/highway_config.h"
#include "kernels/parallel.h"
#include "kernels/softmax.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/along_axis.cc"
#include <hwy/foreach_target.h>

#include "kernels/extremes-inl.h"
#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plumb::HWY_NAMESPACE {
namespace {

// Longer sums are halved, so that their error grows with the logarithm of their length.
constexpr int64_t kLongestChain = 128;

template <Fold kFold>
HWY_INLINE Vec identity() {
  return splat(kFold == Fold::Max ? -kInfinity : kFold == Fold::Min ? kInfinity : 0);
}

template <Fold kFold>
HWY_INLINE Vec term_of(Vec x) {
  if constexpr (kFold == Fold::SumOfMagnitudes) {
    return hn::Abs(x);
  }
  return kFold == Fold::SumOfSquares ? hn::Mul(x, x) : x;
}

template <Fold kFold>
HWY_INLINE Vec combine(Vec a, Vec b) {
  if constexpr (kFold == Fold::Max) {
    return maximum(a, b);
  }
  return kFold == Fold::Min ? minimum(a, b) : hn::Add(a, b);
}

/// Folds `row[i] - centre` into the lanes of one vector.
template <Fold kFold>
Vec fold_into_lanes(const float* row, int64_t length, float centre) {
  if (length > 2 * kLongestChain * kLanes) {
    const int64_t half = round_up(length / 2, kLanes);
    return combine<kFold>(fold_into_lanes<kFold>(row, half, centre),
                          fold_into_lanes<kFold>(row + half, length - half, centre));
  }
  Vec even = identity<kFold>();
  Vec odd = even;
  int64_t i = 0;
  for (; i + 2 * kLanes <= length; i += 2 * kLanes) {
    even = combine<kFold>(even, term_of<kFold>(hn::Sub(load(row + i), splat(centre))));
    odd = combine<kFold>(odd, term_of<kFold>(hn::Sub(load(row + i + kLanes), splat(centre))));
  }
  for (; i < length; i += kLanes) {
    const Vec term = term_of<kFold>(hn::Sub(load_some(row + i, length - i), splat(centre)));
    even = combine<kFold>(
        even, hn::IfThenElse(first_lanes(std::min(length - i, kLanes)), term, identity<kFold>()));
  }
  return combine<kFold>(even, odd);
}

template <Fold kFold>
float fold_row(const float* row, int64_t length, float centre = 0) {
  const Vec lanes = fold_into_lanes<kFold>(row, length, centre);
  if constexpr (kFold == Fold::Max || kFold == Fold::Min) {
    if (!hn::AllFalse(Floats(), hn::IsNaN(lanes))) {
      return std::numeric_limits<float>::quiet_NaN();
    }
    return kFold == Fold::Max ? greatest_lane(lanes) : least_lane(lanes);
  }
  return sum_of_lanes(lanes);
}

constexpr int kStripVectors = 4;

/// Folds some vectors of columns side by side, so that none waits for its own last step. The last
/// has `last_lanes` in use.
template <Fold kFold, int kVectors>
void fold_columns(const float* first, int64_t length, int64_t stride, int64_t last_lanes,
                  Vec* results) {
  if (length > kLongestChain) {
    Vec rest[kVectors];
    const int64_t half = length / 2;
    fold_columns<kFold, kVectors>(first, half, stride, last_lanes, results);
    fold_columns<kFold, kVectors>(first + half * stride, length - half, stride, last_lanes, rest);
    for (int v = 0; v < kVectors; ++v) {
      results[v] = combine<kFold>(results[v], rest[v]);
    }
    return;
  }
  Vec totals[kVectors];
  PLUMB_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    totals[v] = identity<kFold>();
  }
  for (int64_t i = 0; i < length; ++i, first += stride) {
    PLUMB_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Vec value = load_some(first + v * kLanes, v + 1 < kVectors ? kLanes : last_lanes);
      totals[v] = combine<kFold>(totals[v], term_of<kFold>(value));
    }
  }
  PLUMB_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    results[v] = totals[v];
  }
}

struct FoldFunctions {
  float (*row)(const float*, int64_t, float);
  void (*columns[kStripVectors])(const float*, int64_t, int64_t, int64_t, Vec*);
};

template <Fold kFold>
constexpr FoldFunctions kFunctionsOf{fold_row<kFold>,
                                     {fold_columns<kFold, 1>, fold_columns<kFold, 2>,
                                      fold_columns<kFold, 3>, fold_columns<kFold, 4>}};

// In the order of Fold.
constexpr FoldFunctions kFolds[] = {kFunctionsOf<Fold::Sum>, kFunctionsOf<Fold::SumOfMagnitudes>,
                                    kFunctionsOf<Fold::SumOfSquares>, kFunctionsOf<Fold::Max>,
                                    kFunctionsOf<Fold::Min>};

float reduce_row(const Reduction& reduction, const float* row, int64_t length) {
  const float total = kFolds[static_cast<int>(reduction.fold)].row(row, length, 0);
  return reduction.takes_root ? std::sqrt(total) : total / reduction.divisor;
}

void reduce_strip(const Reduction& reduction, const AxisSizes& sizes, const float* input,
                  float* output, int64_t columns) {
  const FoldFunctions& functions = kFolds[static_cast<int>(reduction.fold)];
  for (int64_t start = 0; start < columns; start += kStripVectors * kLanes) {
    const int64_t count = std::min(columns - start, kStripVectors * kLanes);
    const int64_t whole = (count - 1) / kLanes;
    Vec totals[kStripVectors];
    functions.columns[whole](input + start, sizes.length, sizes.inner, count - whole * kLanes,
                             totals);
    for (int64_t v = 0; v <= whole; ++v) {
      const Vec total = totals[v];
      store_some(reduction.takes_root ? hn::Sqrt(total) : hn::Div(total, splat(reduction.divisor)),
                 output + start + v * kLanes, count - v * kLanes);
    }
  }
}

void normalize_row(const RowNormalization& normalization, const float* input, float* output,
                   int64_t length) {
  const auto size = static_cast<float>(length);
  const float mean = fold_row<Fold::Sum>(input, length) / size;
  const float variance = fold_row<Fold::SumOfSquares>(input, length, mean) / size;
  const Vec factor = splat(1 / std::sqrt(variance + normalization.epsilon));
  const float* scale = normalization.scale;
  const float* bias = normalization.bias;
  for (int64_t i = 0; i < length; i += kLanes) {
    const int64_t count = length - i;
    const Vec standard = hn::Mul(hn::Sub(load_some(input + i, count), splat(mean)), factor);
    const Vec shift = bias == nullptr ? splat(0) : load_some(bias + i, count);
    store_some(hn::MulAdd(standard, load_some(scale + i, count), shift), output + i, count);
  }
}

// The two forms of resampling multiply and add separately, so that both give the same bits.

/// Outputs `begin` to `end` of one line of single elements. With a kWidth of 0, any width will do.
template <int64_t kWidth>
void resample_elements(const Resampling& resampling, const float* input, float* output,
                       int64_t begin, int64_t end) {
  const int64_t width = kWidth == 0 ? resampling.width : kWidth;
  const int64_t* indices = resampling.indices.data();
  const float* weights = resampling.weights.data();
  for (int64_t at = begin; at < end; ++at) {
    float sum = 0;
    for (int64_t tap = 0; kWidth != 1 && tap < width; ++tap) {
      sum += weights[at * width + tap] * input[indices[at * width + tap]];
    }
    output[at] = kWidth == 1 ? input[indices[at]] : sum;
  }
}

void resample_vectors(const Resampling& resampling, int64_t at, const float* input, float* output,
                      int64_t inner) {
  if (resampling.width == 1) {
    std::copy_n(input + resampling.indices[at] * inner, inner, output);
    return;
  }
  const int64_t width = resampling.width;
  const int64_t* indices = resampling.indices.data() + at * width;
  const float* weights = resampling.weights.data() + at * width;
  for (int64_t i = 0; i < inner; i += kLanes) {
    Vec sum = splat(0);
    for (int64_t tap = 0; tap < width; ++tap) {
      const Vec value = load_some(input + indices[tap] * inner + i, inner - i);
      sum = hn::Add(sum, hn::Mul(splat(weights[tap]), value));
    }
    store_some(sum, output + i, inner - i);
  }
}

void resample_range(const Resampling& resampling, const AxisSizes& sizes, const float* input,
                    float* output, int64_t begin, int64_t end) {
  const int64_t length = std::ssize(resampling.indices) / resampling.width;
  const auto elements = resampling.width == 1   ? resample_elements<1>
                        : resampling.width == 2 ? resample_elements<2>
                                                : resample_elements<0>;
  for (int64_t line = begin / length; line * length < end; ++line) {
    const float* from = input + line * sizes.length * sizes.inner;
    float* to = output + line * length * sizes.inner;
    const int64_t first = std::max<int64_t>(begin - line * length, 0);
    const int64_t last = std::min(end - line * length, length);
    if (sizes.inner == 1) {
      elements(resampling, from, to, first, last);
      continue;
    }
    for (int64_t at = first; at < last; ++at) {
      resample_vectors(resampling, at, from, to + at * sizes.inner, sizes.inner);
    }
  }
}

}  // namespace
}  // namespace plumb::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plumb {
namespace {

/// Calls `work(row, offset of the row)`.
template <typename Work>
void for_each_row(const AxisSizes& sizes, ThreadPool& pool, const Work& work) {
  parallel_runs(pool, sizes.outer, sizes.length, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      work(row, row * sizes.length);
    }
  });
}

}  // namespace

HWY_EXPORT(reduce_row);
HWY_EXPORT(reduce_strip);
HWY_EXPORT(normalize_row);
HWY_EXPORT(resample_range);

void reduce_rows(const Reduction& reduction, const AxisSizes& sizes, const float* input,
                 float* output, ThreadPool& pool) {
  for_each_row(sizes, pool, [&](int64_t row, int64_t offset) {
    output[row] = HWY_DYNAMIC_DISPATCH(reduce_row)(reduction, input + offset, sizes.length);
  });
}

void reduce_columns(const Reduction& reduction, const AxisSizes& sizes, const float* input,
                    float* output, ThreadPool& pool) {
  constexpr int64_t kStrip = 64;
  const int64_t strips = divide_up(sizes.inner, kStrip);
  parallel_runs(pool, sizes.outer * strips, sizes.length * kStrip, [&](int64_t begin, int64_t end) {
    const auto reduce = HWY_DYNAMIC_DISPATCH(reduce_strip);
    for (int64_t index = begin; index < end; ++index) {
      const int64_t outer = index / strips;
      const int64_t column = index % strips * kStrip;
      reduce(reduction, sizes, input + outer * sizes.length * sizes.inner + column,
             output + outer * sizes.inner + column, std::min(kStrip, sizes.inner - column));
    }
  });
}

void softmax_rows(const AxisSizes& sizes, bool takes_log, const float* input, float* output,
                  ThreadPool& pool) {
  parallel_runs(pool, sizes.outer, sizes.length, [&](int64_t begin, int64_t end) {
    const int64_t offset = begin * sizes.length;
    const auto run = takes_log ? log_softmax : softmax;
    run({end - begin, sizes.length, sizes.length}, input + offset, output + offset);
  });
}

void normalize_rows(const RowNormalization& normalization, const AxisSizes& sizes,
                    const float* input, float* output, ThreadPool& pool) {
  for_each_row(sizes, pool, [&](int64_t /*row*/, int64_t offset) {
    const auto normalize = HWY_DYNAMIC_DISPATCH(normalize_row);
    normalize(normalization, input + offset, output + offset, sizes.length);
  });
}

void resample(const Resampling& resampling, const AxisSizes& sizes, const float* input,
              float* output, ThreadPool& pool) {
  const int64_t length = std::ssize(resampling.indices) / resampling.width;
  parallel_runs(pool, sizes.outer * length, sizes.inner, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(resample_range)(resampling, sizes, input, output, begin, end);
  });
}

}  // namespace plumb
#endif
