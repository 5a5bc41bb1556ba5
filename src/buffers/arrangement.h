#pragma once

#include <functional>
#include <vector>

#include "buffers/frame.h"

namespace plumb::buffers {

/// The memory layout of a tensor in a buffer. Strides and offsets are in elements.
struct Arrangement {
  /// Row-major, without gaps.
  static Arrangement plain(const Frame& frame);

  /// What `index` along `axis` adds to an element's position in the buffer.
  int64_t offset_along(const Frame& frame, size_t axis, int64_t index) const;
  int64_t position_of(const Frame& frame, const Index& index) const;

  /// The stored size of an axis, without padding. For blocked channels, the number of blocks.
  int64_t extent(const Frame& frame, size_t axis) const;

  /// Whether the axes are in another order, or the channels in blocks.
  bool is_transposed(const Frame& frame) const;
  bool has_other_channel_order(const Frame& frame) const;
  int flip_count(const Frame& frame) const;  ///< Flipped axes, not counting the channel axis.

  /// Whether anything lies before or between the elements.
  bool has_gaps(const Frame& frame) const;

  std::array<size_t, kMostAxes> order{};  ///< The frame's axes, outermost first.
  Index strides{};
  Index before{};  ///< The padding that precedes index 0, in steps along each axis.
  std::array<bool, kMostAxes> is_flipped{};
  int64_t header = 0;

  /// If above 1, channels are interleaved in blocks of this size, as in NC/4HW4, and the channel
  /// stride is from block to block.
  int64_t block = 1;

  /// The stored index of each channel. Empty if the channels are in order or simply reversed.
  std::vector<int64_t> channels;
};

using VisitArrangement = std::function<void(const Arrangement&)>;

/// Every permutation of the axes, and every blocked layout, that has no gaps. Row-major is first.
std::vector<Arrangement> dense_arrangements(const Frame& frame);

/// Visits the usual padded layouts for a buffer of `count` elements: gaps after rows, planes or
/// channels, borders, a header and a tail. Layouts with one kind of gap come first.
void visit_padded(const Frame& frame, int64_t count, int64_t element_bytes,
                  const VisitArrangement& visit);

/// The arrangement itself, and then with channels, rows and columns reversed in every combination.
void visit_flips(const Frame& frame, Arrangement arrangement, const VisitArrangement& visit);

}  // namespace plumb::buffers
