#pragma once

#include <functional>
#include <vector>

#include "buffers/frame.h"

namespace plumb::buffers {

/// Where in a buffer each element of a frame lies. All distances are in elements.
struct Arrangement {
  /// Row-major, without gaps.
  static Arrangement plain(const Frame& frame);

  /// What one index adds to an element's position.
  int64_t offset_along(const Frame& frame, size_t axis, int64_t index) const;
  int64_t position_of(const Frame& frame, const Index& index) const;

  /// The size of an axis as it is stored, without padding: for blocked channels, the blocks.
  int64_t extent(const Frame& frame, size_t axis) const;

  /// Whether the axes are in another order, or the channels in blocks.
  bool is_transposed(const Frame& frame) const;
  bool has_other_channel_order(const Frame& frame) const;
  int flip_count(const Frame& frame) const;  ///< The channels aside.

  /// Whether anything lies before or between the elements.
  bool has_gaps(const Frame& frame) const;

  std::array<size_t, kMostAxes> order{};  ///< The frame's axes, outermost first.
  Index strides{};
  Index before{};  ///< The padding that precedes index 0, in steps along each axis.
  std::array<bool, kMostAxes> is_flipped{};
  int64_t header = 0;

  /// Above 1, so many channels lie side by side, and their stride is from block to block.
  int64_t block = 1;

  /// Where each channel is, for any order other than the right one and its reverse.
  std::vector<int64_t> channels;
};

using VisitArrangement = std::function<void(const Arrangement&)>;

/// Every order of the axes without gaps, the plain one first, whatever the size of the buffer.
std::vector<Arrangement> dense_arrangements(const Frame& frame);

/// The usual ways to spread the frame over more than its size: gaps after rows, planes or
/// channels, borders, a header and a tail. Those with one kind of gap come first.
void visit_padded(const Frame& frame, int64_t count, int64_t element_bytes,
                  const VisitArrangement& visit);

/// The arrangement itself, and then with channels, rows and columns reversed in every combination.
void visit_flips(const Frame& frame, Arrangement arrangement, const VisitArrangement& visit);

}  // namespace plumb::buffers
