#pragma once

// A few thousand well-chosen elements of the expected tensor. Hypotheses are tried on these alone,
// so a search takes no longer for a larger tensor.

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

  /// How well the buffer rises and falls with the expected values, from 0 to 1. No scale, offset
  /// or stray value changes that, and a wrong guess is given up after a dozen comparisons.
  double concordance(const Elements& elements, const Arrangement& arrangement) const;

  /// The same for neighbouring elements alone, which merely similar pictures do not share.
  double fine_concordance(const Elements& elements, const Arrangement& arrangement) const;

  /// Places beyond the buffer's end are left out.
  Planes gather(const Elements& elements, const Arrangement& arrangement) const;

  /// Where each channel is, by its likeness to those in the buffer. Empty if they are in order, or
  /// if the buffer has no such channels.
  std::vector<int64_t> match_channels(const Elements& elements, Arrangement arrangement) const;

 private:
  struct Spot {
    Index index{};
    float value = 0;
  };

  /// Two places of one plane, the first with the much greater value.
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
  std::vector<Slope> slopes_;  // between neighbours at even positions, and far apart at odd ones
};

/// The middle value, or 0 if there is none.
double median_of(std::vector<double> values);

}  // namespace plumb::buffers
