#pragma once

// Included before any Highway header. It leaves AVX-512, AVX2, NEON and the portable baseline,
// since each further target lengthens every build:
//
// - SSSE3 and SSE4 would help only processors without AVX2.
// - Of the extensions after AVX3 the kernels want only VNNI, which they choose for themselves at
//   run time (dot_products.h). None uses bfloat16 products, AMX or ARM's i8mm.
// - The kernels keep vectors in arrays, which SVE and RVV do not allow. An ARM processor with SVE
//   runs the NEON kernels.
//
// Highway 1.0 asks for AES with NEON, and no ARM core without it has been tried.
#define HWY_DISABLED_TARGETS                                                                 \
  ((HWY_AVX3 - 1) | HWY_SSE4 | HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | \
   HWY_RVV)
