#include "measure/in_parallel.h"

#include <array>
#include <vector>

#include "kernels/parallel.h"
#include "kernels/rounding.h"

namespace plumb {
namespace {

constexpr size_t kPiece = 8192;

/// Merges, in order, what `measure(start, count)` says of each piece.
template <typename Measure>
auto by_pieces(size_t size, ThreadPool& pool, const Measure& measure) {
  using Result = decltype(measure(0, 0));
  std::vector<Result> pieces((size + kPiece - 1) / kPiece);
  parallel_runs(pool, std::ssize(pieces), kPiece, [&](size_t begin, size_t end) {
    for (size_t piece = begin; piece < end; ++piece) {
      pieces[piece] = measure(piece * kPiece, std::min(kPiece, size - piece * kPiece));
    }
  });
  Result all;
  for (const Result& piece : pieces) {
    all.merge(piece);
  }
  return all;
}

}  // namespace

ValueSummary summarize(std::span<const float> values, ThreadPool& pool) {
  return by_pieces(values.size(), pool,
                   [&](size_t start, size_t count) { return summarize(&values[start], count); });
}

SmallSums sum_below(std::span<const float> values, float limit, ThreadPool& pool) {
  return by_pieces(values.size(), pool, [&](size_t start, size_t count) {
    return sum_below(&values[start], count, limit);
  });
}

void HalfSummary::merge(const HalfSummary& more) {
  values.merge(more.values);
  small.merge(more.small);
}

HalfSummary summarize(std::span<const Float16> values, float limit, ThreadPool& pool) {
  return by_pieces(values.size(), pool, [&](size_t start, size_t count) {
    std::array<float, kPiece> floats;
    widen_floats(DType::Float16, &values[start], floats.data(), count);
    return HalfSummary{summarize(floats.data(), count), sum_below(floats.data(), count, limit)};
  });
}

Comparison summarize_and_compare(std::span<const float> expected, std::span<const float> actual,
                                 ThreadPool& pool) {
  return by_pieces(expected.size(), pool, [&](size_t start, size_t count) {
    return summarize_and_compare(&expected[start], &actual[start], count);
  });
}

ErrorSums compare_and_replace(std::span<float> expected, std::span<const float> actual,
                              ThreadPool& pool) {
  const auto measure = [&](size_t start, size_t count) {
    const ErrorSums sums = compare(&expected[start], &actual[start], count);
    std::copy_n(&actual[start], count, &expected[start]);
    return sums;
  };
  return by_pieces(expected.size(), pool, measure);
}

}  // namespace plumb
