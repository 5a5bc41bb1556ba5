#include "buffers/regions.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "buffers/conversions.h"
#include "support/text.h"

namespace plumb::buffers {
namespace {

constexpr double kNegligibleError = 1e-3;  // of the typical magnitude
constexpr double kAboveNoise = 10;         // times the typical error
constexpr double kLeastFilling = 0.2;      // of a region, to be called wrong as a whole
constexpr int64_t kFewElements = 8;
constexpr int64_t kFewestAboveNoise = 32;
constexpr int64_t kWidestBorder = 16;

/// Statistics of the wrong elements, with their count at each index of each axis.
struct Damaged {
  int64_t count = 0;
  int64_t first = -1;
  int64_t last = -1;
  int64_t depth = 0;   ///< Their greatest distance from the image's edge.
  int64_t intact = 0;  ///< Elements that are right, and not merely zero.
  bool is_all_zero = true;
  std::array<std::vector<int64_t>, kMostAxes> along;
};

/// An element's distance from the nearest edge, counting from 1.
int64_t depth_of(const Frame& frame, const Index& index) {
  int64_t depth = INT64_MAX;
  for (const size_t axis : {frame.rows, frame.columns}) {
    if (axis != kNoAxis) {
      depth = std::min({depth, index[axis] + 1, frame.sizes[axis] - index[axis]});
    }
  }
  return depth;
}

Damaged find_damage(const Target& target, std::span<const float> actual, double threshold) {
  const Frame& frame = target.frame;
  const std::span<const float> expected = target.values.values<float>();
  Damaged damaged;
  for (size_t axis = 0; axis < frame.rank(); ++axis) {
    damaged.along[axis].resize(static_cast<size_t>(frame.sizes[axis]));
  }
  Index index{};
  for (size_t i = 0; i < actual.size(); ++i) {
    const bool is_same =
        actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]));
    if (is_same || std::abs(actual[i] - expected[i]) <= threshold) {
      damaged.intact += std::abs(expected[i]) > threshold ? 1 : 0;
    } else {
      damaged.last = static_cast<int64_t>(i);
      damaged.first = damaged.count++ == 0 ? damaged.last : damaged.first;
      damaged.depth = std::max(damaged.depth, depth_of(frame, index));
      damaged.is_all_zero = damaged.is_all_zero && actual[i] == 0;
      for (size_t axis = 0; axis < frame.rank(); ++axis) {
        ++damaged.along[axis][static_cast<size_t>(index[axis])];
      }
    }
    for (size_t axis = frame.rank(); axis-- > 0 && ++index[axis] == frame.sizes[axis];) {
      index[axis] = 0;
    }
  }
  return damaged;
}

/// "channels 1, 4 to 7 and 9".
std::string describe_indices(const std::string& noun, const std::vector<int64_t>& counts) {
  std::vector<std::string> runs;
  size_t total = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    const size_t start = i;
    while (i < counts.size() && counts[i] > 0) {
      ++i;
    }
    total += i - start;
    if (i > start) {
      runs.push_back(i == start + 1 ? std::to_string(start)
                                    : fmt::format("{} to {}", start, i - 1));
    }
  }
  return fmt::format("{}{} {}", noun, total == 1 ? "" : "s", listed(runs));
}

Finding located(std::string message, std::string remedy, const Damaged& damaged) {
  return {.message = std::move(message) + (damaged.is_all_zero ? " They are all zero." : ""),
          .remedy = std::move(remedy)};
}

std::optional<Finding> as_slices(const Frame& frame, const Damaged& damaged) {
  std::vector<std::string> parts;
  double size = 1;
  for (size_t axis = 0; axis < frame.rank(); ++axis) {
    const std::vector<int64_t>& counts = damaged.along[axis];
    const int64_t wrong = frame.sizes[axis] - std::count(counts.begin(), counts.end(), 0);
    size *= static_cast<double>(wrong);
    if (wrong < frame.sizes[axis]) {
      parts.push_back(describe_indices(frame.noun(axis), counts));
    }
  }
  if (parts.empty() || frame.rank() == 1 || size > 0.9 * static_cast<double>(frame.count) ||
      static_cast<double>(damaged.count) < kLeastFilling * size) {
    return std::nullopt;
  }
  return located(fmt::format("The differences are all in {}.", join(parts, "; ")),
                 "Look at the bounds and offsets of the loop that fills that part.", damaged);
}

std::optional<Finding> as_border(const Frame& frame, const Damaged& damaged) {
  if (frame.rows == kNoAxis || damaged.depth > kWidestBorder ||
      4 * damaged.depth > std::min(frame.sizes[frame.rows], frame.sizes[frame.columns]) + 1) {
    return std::nullopt;
  }
  return located(fmt::format("The differences are all in a border {} wide.",
                             counted(damaged.depth, "element")),
                 "Compare how the two pad and resize at the edges: with zeros before or after "
                 "normalization, with the mean, or by repeating pixels.",
                 damaged);
}

std::optional<Finding> as_stretch(const Frame& frame, const Damaged& damaged) {
  const int64_t length = damaged.last - damaged.first + 1;
  const int64_t slack = std::min<int64_t>(length / 16, 64);
  const bool is_tail = damaged.last + slack >= frame.count - 1;
  const bool is_dense =
      static_cast<double>(damaged.count) >= 2 * kLeastFilling * static_cast<double>(length);
  if (!is_dense || (is_tail && damaged.first <= slack)) {
    return std::nullopt;
  }
  const double percent =
      100.0 * static_cast<double>(damaged.first) / static_cast<double>(frame.count);
  if (!is_tail) {
    return located(fmt::format("Only elements {} to {} differ.", with_commas(damaged.first),
                               with_commas(damaged.last)),
                   "Look for something else that writes to this memory.", damaged);
  }
  return Finding{.message = fmt::format("The first {} ({}%) are right, and the tail is wrong.",
                                        counted(damaged.first, "element"), readable(percent)),
                 .remedy =
                     "Check the length of the copy, which counts bytes and not elements, and "
                     "that an asynchronous copy has finished."};
}

Finding as_scattered(const Target& target, std::span<const float> actual, const Damaged& damaged) {
  const auto first = static_cast<size_t>(damaged.first);
  return {.message = fmt::format("{} of {} differ{}. The first is {}, with {:.7g} for {:.7g}.",
                                 with_commas(damaged.count), counted(target.frame.count, "element"),
                                 damaged.count == 1 ? "s" : "",
                                 describe_index(target.values.shape(), damaged.first),
                                 actual[first], target.values.values<float>()[first]),
          .remedy = "Look at what computes those elements."};
}

std::optional<Finding> name_region(const Target& target, std::span<const float> actual,
                                   const Damaged& damaged) {
  const Frame& frame = target.frame;
  if (damaged.count == 0 ||
      (damaged.intact < frame.count / 100 && damaged.intact < damaged.count)) {
    return std::nullopt;
  }
  if (damaged.count <= kFewElements && damaged.count < frame.count) {
    return as_scattered(target, actual, damaged);
  }
  // Whole slices at the end also form a tail. Prefer naming the slices, which says more.
  const int64_t slice = frame.strides.front();
  const bool starts_with_slice = frame.rank() > 1 && damaged.first % slice <= slice / 64;
  std::optional<Finding> finding = starts_with_slice ? as_slices(frame, damaged) : std::nullopt;
  for (const auto& describe : {as_stretch, as_slices, as_border}) {
    finding = finding ? finding : describe(frame, damaged);
  }
  if (!finding && damaged.count < frame.count / 10) {
    return as_scattered(target, actual, damaged);
  }
  return finding;
}

/// Locates errors well above the background `noise`. If that finds no region, it retries with a
/// higher threshold, since noise has a long tail where channels differ in magnitude.
std::optional<Finding> locate_above_noise(const Target& target, std::span<const float> actual,
                                          double noise) {
  const std::span<const float> expected = target.values.values<float>();
  double largest = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    largest = std::max<double>(largest, std::abs(actual[i] - expected[i]));
  }
  for (const double bar : {noise, std::max(noise, largest / 4)}) {
    const Damaged damaged = find_damage(target, actual, bar);
    for (const auto& describe : {as_slices, as_border}) {
      if (std::optional<Finding> finding = describe(target.frame, damaged);
          finding && damaged.count > kFewestAboveNoise) {
        finding->message += " Elsewhere there is only much smaller noise.";
        return finding;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Finding> locate_differences(const Target& target, std::span<const float> actual) {
  const std::span<const float> expected = target.values.values<float>();
  std::vector<double> magnitudes;
  std::vector<double> errors;
  std::minstd_rand random;
  for (int i = 0; i < 4096; ++i) {
    const size_t at = random() % expected.size();
    if (expected[at] != 0 && std::isfinite(expected[at] - actual[at])) {
      magnitudes.push_back(std::abs(expected[at]));
      errors.push_back(std::abs(expected[at] - actual[at]));
    }
  }
  const double strict = is_float(target.dtype) ? kNegligibleError * median_of(magnitudes) : 0;
  const double noise = kAboveNoise * median_of(errors);
  std::optional<Finding> finding = name_region(target, actual, find_damage(target, actual, strict));
  if (finding || noise <= strict || noise > median_of(magnitudes)) {
    return finding;
  }
  return locate_above_noise(target, actual, noise);
}

}  // namespace plumb::buffers
