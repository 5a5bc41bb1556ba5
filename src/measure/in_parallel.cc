#include "measure/in_parallel.h"

#include <vector>

#include "kernels/parallel.h"

namespace plumb {
namespace {

constexpr size_t kPiece = 8192;

/// Merges, in order, what `measure(start, count)` says of each piece.
template <typename Measure>
Comparison by_pieces(size_t size, ThreadPool& pool, const Measure& measure) {
  std::vector<Comparison> pieces((size + kPiece - 1) / kPiece);
  parallel_runs(pool, std::ssize(pieces), kPiece, [&](size_t begin, size_t end) {
    for (size_t piece = begin; piece < end; ++piece) {
      pieces[piece] = measure(piece * kPiece, std::min(kPiece, size - piece * kPiece));
    }
  });
  Comparison all;
  for (const Comparison& piece : pieces) {
    all.expected.merge(piece.expected);
    all.error.merge(piece.error);
  }
  return all;
}

}  // namespace

ValueSummary summarize(std::span<const float> values, ThreadPool& pool) {
  const auto measure = [&](size_t start, size_t count) {
    return Comparison{.expected = summarize(&values[start], count)};
  };
  return by_pieces(values.size(), pool, measure).expected;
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
    return Comparison{.error = sums};
  };
  return by_pieces(expected.size(), pool, measure).error;
}

}  // namespace plumb
