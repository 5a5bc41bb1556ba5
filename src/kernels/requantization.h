#pragma once

// How exact integer sums become results. Every step is one IEEE operation on float32, so every
// processor gives the same bits.

#include <array>
#include <cstddef>
#include <vector>

#include "tensor/dtype.h"

namespace plumb {

/// For each channel: the sum is rounded to float32 (by way of double), scaled and shifted with one
/// fused multiply-add, raised to `floor` and lowered to the channel's ceiling. That is the result
/// if `dtype` is float32. Otherwise it is rounded to the nearest integer, ties to even, and
/// `zero_point` is added; the bounds must then be whole numbers that keep it within the type.
struct Requantization {
  DType dtype = DType::Float32;
  int32_t zero_point = 0;
  float floor = 0;
  std::vector<float> multipliers;
  std::vector<float> biases;
  std::vector<float> ceilings;

  /// The definition, which the kernels must match.
  float result(int64_t sum, size_t channel) const;

  /// Whether it gives 8-bit levels, and keeps any int32 sum within int32 before it is bounded. A
  /// kernel can then finish its sums without storing them.
  bool suits_registers() const;
};

/// Rows of sums, each a whole number of vectors long, and where their results go.
struct SumBlock {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;
  int64_t first_channel = 0;
  std::byte* results = nullptr;
  int64_t result_stride = 0;  ///< In elements.
};

void requantize(const Requantization& rule, const int32_t* sums, const SumBlock& block);
void requantize(const Requantization& rule, const int64_t* totals, const SumBlock& block);

/// Adds each sum, times 2^shift, to its total. If `starts` is not null, it is one row that every
/// row of the totals starts from, whatever they held.
void add_to_totals(const int32_t* sums, int shift, const int64_t* starts, int64_t* totals,
                   const SumBlock& block);

/// The sum of two quantized tensors on a third grid. The second term is rounded to float32, and the
/// first joins it in a fused multiply-add. The total is then bounded and rounded as a
/// Requantization's is.
struct QuantizedSum {
  struct Addend {
    DType dtype = DType::UInt8;
    int32_t zero_point = 0;
    float multiplier = 1;
  };

  std::array<Addend, 2> addends;
  DType dtype = DType::UInt8;
  int32_t zero_point = 0;
  float floor = 0;
  float ceiling = 0;

  /// The definition, which `run` must match.
  float result(int32_t first, int32_t second) const;

  /// Computes the elements from `begin` up to `end`.
  void run(const std::byte* first, const std::byte* second, std::byte* results, int64_t begin,
           int64_t end) const;
};

}  // namespace plumb
