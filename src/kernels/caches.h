#pragma once

#include <cstddef>
#include <cstdint>

namespace plumb {

inline constexpr int64_t kLineBytes = 64;
inline constexpr int64_t kLineFloats = kLineBytes / sizeof(float);

constexpr int64_t floats_in_whole_lines(size_t bytes) {
  return (static_cast<int64_t>(bytes) + kLineBytes - 1) / kLineBytes * kLineFloats;
}

/// The cache that one core has to itself, which is what kernels cut their work to fit.
int64_t second_level_cache_bytes();

/// Whether so many floats are too many to stay in that cache beside other data.
inline bool overflows_cache(int64_t floats) {
  return floats * int64_t{sizeof(float)} > second_level_cache_bytes() / 2;
}

}  // namespace plumb
