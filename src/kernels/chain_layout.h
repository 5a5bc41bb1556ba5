#pragma once

// The sizes in a chain of layers that run together, and where to cut a long one.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace plumb {

inline constexpr size_t kLongestChain = 8;

/// One layer, as a producer of lines.
struct LinkShape {
  int64_t input_lines = 0;
  int64_t span = 1;  ///< The lines of the input that one window covers.
  int64_t stride = 1;
  int64_t pad = 0;

  int64_t lines = 0;  ///< Of the result, as the next two are.
  int64_t pixels = 0;
  int64_t channels = 0;

  int64_t weights = 0;  ///< Each is used once for a pixel.

  int64_t element_size = sizeof(float);  ///< Of the result, in bytes.
  int64_t weight_size = sizeof(float);

  int64_t line_size() const { return pixels * channels; }

  /// How many lines it computes at once.
  int64_t step() const;

  /// How many lines of its input it needs at once.
  int64_t lines_read() const;
};

/// Cuts layers, of which each feeds the next alone, into the chains that should be quickest.
/// Returns their lengths.
std::vector<size_t> chain_lengths(std::span<const LinkShape> links, int64_t images, int threads);

}  // namespace plumb
