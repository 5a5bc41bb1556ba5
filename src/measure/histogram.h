#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace plumb {

/// Counts of values in bins that are each 1/64 of an octave wide, from 2^-32 to 2^32 on both sides
/// of zero. So it needs no range beforehand, is as fine around an outlier as around the rest, and
/// takes the same memory for any amount of data. Zeros and non-finite values are not counted.
class Histogram {
 public:
  struct Bin {
    float inner;  ///< The edge nearer to zero.
    float outer;
    double count;

    double middle() const { return (static_cast<double>(inner) + outer) / 2; }
  };

  /// Makes a histogram from bins of any width, each of whose counts is spread evenly.
  class Spreader {
   public:
    Spreader();
    void add(const Bin& bin);
    Histogram finish() const;

   private:
    std::vector<double> steps_;  // how much each bin's count exceeds the one before
  };

  /// Counts every `stride`-th value from `first` on, each for `stride` values.
  void add(std::span<const float> values, size_t first = 0, size_t stride = 1);

  /// Those that are not empty, from the most negative to the most positive.
  std::vector<Bin> bins() const;

 private:
  std::vector<double> counts_;
};

}  // namespace plumb
