#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace plumb {

/// A buffer that is in use from one step to another, both included.
struct Lifetime {
  size_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
};

struct ArenaLayout {
  std::vector<size_t> offsets;  ///< One for each buffer, aligned to a cache line.
  size_t bytes = 0;
};

/// Places buffers so that those in use at the same time do not overlap, in O(n log n).
ArenaLayout lay_out_arena(std::span<const Lifetime> buffers);

/// Uninitialized memory, aligned to a cache line. A large block is put on huge pages where the
/// system allows, which spares kernels that stream through it most of their TLB misses.
std::shared_ptr<std::byte> allocate_block(size_t bytes);

}  // namespace plumb
