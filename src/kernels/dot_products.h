#pragma once

namespace plumb {

/// The extensions that add four products of bytes to a 32-bit lane. Highway 1.0 knows none of them.
struct DotProducts {
  bool avx512_vnni = false;
  bool avx_vnni = false;
  bool arm_sdot = false;
};

/// Those that this processor has.
const DotProducts& dot_products();

}  // namespace plumb
