#pragma once

// A sample of a few thousand elements of the expected tensor. Hypotheses are tested on the sample
// alone, so a search takes no longer for a larger tensor.

#include <span>
#include <vector>

#include "buffers/arrangement.h"
#include "buffers/elements.h"

namespace plumb::buffers {

/// An expected value, and what a hypothesis finds in its place.
struct Point {
  double expected = 0;
  double actual = 0;
};

/// Points by plane, in the order of their positions.
using Planes = std::vector<std::vector<Point>>;

class Landmarks {
 public:
  /// The frame and the values must outlive the landmarks.
  Landmarks(const Frame& frame, std::span<const float> expected);

  /// The absolute rank correlation, from 0 to 1, of the buffer with the expected values over
  /// sampled pairs. It is insensitive to scale, offset and outliers, and a wrong layout returns 0
  /// after about a dozen comparisons.
  double concordance(const Elements& elements, const Arrangement& arrangement) const;

  /// The same over pairs of adjacent elements only, on which merely similar images disagree.
  double fine_concordance(const Elements& elements, const Arrangement& arrangement) const;

  /// Pairs each sampled value with the buffer's, leaving out positions beyond the buffer's end.
  Planes gather(const Elements& elements, const Arrangement& arrangement) const;

  /// The stored index of each expected channel, found by correlation. Empty if the channels are in
  /// order, or if the buffer has no matching channels.
  std::vector<int64_t> match_channels(const Elements& elements, Arrangement arrangement) const;

 private:
  struct Spot {
    Index index{};
    float value = 0;
  };

  /// Two elements of one plane. The expected value at `high` exceeds that at `low` by `drop`.
  struct Slope {
    Index high{};
    Index low{};
    double drop = 0;
  };

  void choose_spots();
  void choose_slopes();
  double count_votes(const Elements& elements, const Arrangement& arrangement, size_t step) const;

  const Frame& frame_;
  std::span<const float> expected_;
  std::vector<std::vector<Spot>> spots_;
  // Even entries pair adjacent elements, and odd ones distant elements.
  std::vector<Slope> slopes_;
};

/// The middle value, or 0 if there is none.
double median_of(std::vector<double> values);

}  // namespace plumb::buffers
