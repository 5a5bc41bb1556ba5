#pragma once

namespace plumb {

/// The extensions that add four products of bytes to a 32-bit lane. Highway 1.0 knows none of them.
struct DotProducts {
  bool avx512_vnni = false;
  bool avx_vnni = false;
  bool arm_sdot = false;
};

/// Those that this processor has. With `PLUMB_DOT_PRODUCTS=0` in the environment there are none, so
/// that the kernels for older processors can be tested and timed on a new one.
const DotProducts& dot_products();

}  // namespace plumb
