#include "kernels/chain_layout.h"

#include <algorithm>
#include <limits>

#include "kernels/caches.h"
#include "kernels/gemm_tile.h"
#include "kernels/parallel.h"

namespace plumb {
namespace {

// Costs are in cycles, summed over the threads.

/// To write a float that the core's own cache cannot keep, and to read it back.
constexpr double kSpillCycles = 0.5;

/// For a thread to start on a step, and to wait for the others at its end.
constexpr double kHandOffCycles = 2000;

double real(int64_t count) {
  return static_cast<double>(count);
}

/// The room that so many elements of `size` bytes take, in floats.
double in_floats(int64_t count, int64_t size) {
  return real(count) * real(size) / sizeof(float);
}

/// How much of some data, which is used over and over, misses the cache.
double missing_share(double floats) {
  const double cache = real(second_level_cache_bytes()) / sizeof(float);
  return std::clamp(floats / cache - 0.5, 0.0, 1.0);
}

/// What it costs to run these as one step, beyond the arithmetic that they need in any case.
double overhead(std::span<const LinkShape> chain, int64_t images, int threads, double mac_cycles) {
  double footprint = 0;   // in floats
  double traffic = 0;     // through that footprint
  double arithmetic = 0;  // in cycles
  double repeated = 0;    // of that, by each thread that starts in the middle of an image
  int64_t overlap = 0;    // in lines
  for (size_t i = chain.size(); i-- > 0;) {
    const LinkShape& link = chain[i];
    // Narrow weights are about as much quicker as they are smaller.
    const double weights = in_floats(link.weights, link.weight_size);
    const double line_cycles = real(link.pixels) * weights * mac_cycles;
    arithmetic += line_cycles * real(images * link.lines);
    repeated += line_cycles * real(overlap);
    overlap = std::min(overlap * link.stride + std::max<int64_t>(link.span - link.stride, 0),
                       link.input_lines);
    footprint += weights;
    traffic += weights * real(images * divide_up(link.lines, link.step())) / 2;
    if (i + 1 < chain.size()) {
      footprint += in_floats(chain[i + 1].lines_read() * link.line_size(), link.element_size);
      traffic += in_floats(images * link.lines * link.line_size(), link.element_size);
    }
  }
  const int64_t lines = images * chain.back().lines;
  const double result = in_floats(lines * chain.back().line_size(), chain.back().element_size);
  const double for_result = kSpillCycles * result * missing_share(2 * result / threads) +
                            (threads > 1 ? kHandOffCycles * threads : 0);
  if (chain.size() == 1) {
    return for_result;
  }
  const double idle = arithmetic * real(round_up(lines, threads) - lines) / real(lines);
  return for_result + kSpillCycles * traffic * missing_share(footprint) +
         (threads > 1 ? repeated * threads : 0) + idle;
}

}  // namespace

int64_t LinkShape::step() const {
  // Enough for a product to use each panel of its weights many times. Integer layers take four
  // times as many, in about the same time and memory.
  constexpr int64_t kPixelsAtOnce = 96;
  const int64_t wanted = weight_size < int64_t{sizeof(float)} ? 4 * kPixelsAtOnce : kPixelsAtOnce;
  return std::min(divide_up(divide_up(wanted, pixels), stride * stride), lines);
}

int64_t LinkShape::lines_read() const {
  return std::min((step() - 1) * stride + span, input_lines);
}

std::vector<size_t> chain_lengths(std::span<const LinkShape> links, int64_t images, int threads) {
  const double mac_cycles = 0.5 / real(tile_kernels(false).lanes);
  // For the links from each one on: their least overhead, and the length of their first chain.
  std::vector<double> least(links.size() + 1);
  std::vector<size_t> first_length(links.size(), 1);
  for (size_t start = links.size(); start-- > 0;) {
    least[start] = std::numeric_limits<double>::infinity();
    for (size_t length = 1; length <= std::min(kLongestChain, links.size() - start); ++length) {
      const double cycles = overhead(links.subspan(start, length), images, threads, mac_cycles) +
                            least[start + length];
      if (cycles < least[start]) {
        least[start] = cycles;
        first_length[start] = length;
      }
    }
  }
  std::vector<size_t> lengths;
  for (size_t start = 0; start < links.size(); start += first_length[start]) {
    lengths.push_back(first_length[start]);
  }
  return lengths;
}

}  // namespace plumb
