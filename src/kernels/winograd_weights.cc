#include <vector>

#include "kernels/winograd.h"

namespace plumb {
namespace {

constexpr int64_t kTaps = 9;

/// A block is wide enough that a transformed patch is used several times once it has been fetched.
Panels block_of(int64_t channels, int64_t filters) {
  constexpr int64_t kFiltersInBlock = 32;
  Panels panels = Panels::of(channels, filters);
  panels.columns = std::min(filters, round_up(kFiltersInBlock, panels.width));
  return panels;
}

/// The weights of some filters by tap, channel and filter, with zeros up to `width` filters.
std::vector<float> by_tap(const float* plain, int64_t channels, int64_t filters, int64_t width) {
  std::vector<float> taps(static_cast<size_t>(kTaps * channels * width));
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      float* row = &taps[static_cast<size_t>((tap * channels + channel) * width)];
      for (int64_t filter = 0; filter < filters; ++filter) {
        row[filter] = plain[(filter * channels + channel) * kTaps + tap];
      }
    }
  }
  return taps;
}

}  // namespace

WinogradWeights::WinogradWeights(const WinogradShape& shape, int64_t side)
    : tile(side),
      channels(shape.channels),
      filters(shape.filters),
      block(block_of(channels, filters)) {}

Panels WinogradWeights::panels(int64_t index) const {
  Panels result = block;
  result.columns = std::min(block.columns, filters - index * block.columns);
  return result;
}

void WinogradWeights::pack(const float* plain, float* packed, ThreadPool& pool) const {
  pool.parallel_for(blocks(), [&](int64_t index, int /*thread*/) {
    const Panels layout = panels(index);
    for (int64_t panel = 0; panel < layout.count(); ++panel) {
      const int64_t filter = index * block.columns + panel * layout.width;
      const int64_t width = layout.width_of(panel);
      const std::vector<float> taps =
          by_tap(plain + filter * channels * kTaps, channels, layout.columns_in(panel), width);
      transform_taps(tile, taps.data(), channels * width,
                     packed + offset(index) + layout.offset(panel), layout.size());
    }
  });
}

}  // namespace plumb
