#include "kernels/caches.h"

#include <unistd.h>

#include <algorithm>

namespace plumb {

int64_t second_level_cache_bytes() {
  constexpr int64_t kTypical = int64_t{512} * 1024;
#ifdef _SC_LEVEL2_CACHE_SIZE
  static const int64_t reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return reported > 0 ? std::clamp(reported, kTypical / 2, kTypical * 4) : kTypical;
#else
  return kTypical;
#endif
}

}  // namespace plumb
