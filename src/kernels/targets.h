#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace plumb {

/// The instruction sets that this processor has and that the kernels were built for, best first,
/// by Highway's names: "AVX3" (which is AVX-512), "AVX2", "NEON", and a portable one.
std::vector<std::string> simd_targets();

/// While it lives, the whole process uses the kernels of one of `simd_targets()`. It is for tests
/// and benchmarks: no kernel may be running when it is made or destroyed, and a context must be
/// used with one target only.
class ScopedSimdTarget {
 public:
  explicit ScopedSimdTarget(std::string_view name);
  ScopedSimdTarget(const ScopedSimdTarget&) = delete;
  ScopedSimdTarget& operator=(const ScopedSimdTarget&) = delete;
  ~ScopedSimdTarget();
};

}  // namespace plumb
