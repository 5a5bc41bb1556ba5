#pragma once

// Included before any Highway header. It leaves AVX-512, AVX2, NEON and the portable baseline: each
// further target costs as much to compile and gains little, and the kernels keep vectors in arrays,
// which scalable ones do not allow.
#define HWY_DISABLED_TARGETS                                                                 \
  ((HWY_AVX3 - 1) | HWY_SSE4 | HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | \
   HWY_RVV)
