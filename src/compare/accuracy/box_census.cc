#include "compare/accuracy/box_census.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "compare/accuracy/box_rows.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr int64_t kEnoughBoxes = 1000;

// In fractions of the input. Boxes that are not clipped may well reach past its edges.
constexpr double kFarthestCentre = 0.75;  // from the middle
constexpr double kLargestSide = 2;
constexpr double kCorner = 1.0 / 32;

/// Even with the right head, some of the lowest-scoring boxes are implausible.
constexpr double kMostFlawedShare = 1.0 / 3;

/// A box's width and height exceed its centre's coordinates only near the top left. A dense head
/// covers the whole input, so if nearly all its rows are like that, they hold corners.
constexpr double kMostCornerLikeShare = 0.95;

BoxEdges divided(const BoxEdges& box, PixelSize unit) {
  const auto width = static_cast<double>(unit.width);
  const auto height = static_cast<double>(unit.height);
  return {box.left / width, box.top / height, box.right / width, box.bottom / height};
}

}  // namespace

std::optional<BoxCensus::Flaw> BoxCensus::flaw_of(const BoxEdges& box, bool is_in_pixels) {
  if (box.right < box.left || box.bottom < box.top) {
    return kInsideOut;
  }
  const auto is_astray = [](double from, double to) {
    return std::abs((from + to) / 2 - 0.5) > kFarthestCentre || to - from > kLargestSide;
  };
  if (is_astray(box.left, box.right) || is_astray(box.top, box.bottom)) {
    return kAstray;
  }
  const bool is_in_corner = is_in_pixels && box.right < kCorner && box.bottom < kCorner;
  return is_in_corner ? std::optional(kInCorner) : std::nullopt;
}

void BoxCensus::add(const Tensor& output, HeadKind head, PixelSize input) {
  const BoxRows rows(output, head);
  const bool is_in_pixels = !rows.are_fractions();
  for (int64_t row = 0; row < rows.count() && !rows.ends_list(row); ++row) {
    const BoxEdges box = divided(rows.box(row), is_in_pixels ? input : PixelSize{1, 1});
    const bool is_padding =
        !is_dense(head) ? !rows.is_chosen(row) : box.left == box.right && box.top == box.bottom;
    if (is_padding || !std::isfinite(box.left + box.top + box.right + box.bottom)) {
      continue;
    }
    ++boxes_;
    if (const std::optional<Flaw> flaw = flaw_of(box, is_in_pixels)) {
      ++flawed_[*flaw];
    }
    if (is_dense(head) && rows.at(row, 2) >= rows.at(row, 0) &&
        rows.at(row, 3) >= rows.at(row, 1)) {
      ++like_corners_;
    }
  }
}

bool BoxCensus::has_seen_enough() const {
  return boxes_ >= kEnoughBoxes;
}

std::optional<std::string> BoxCensus::nonsense() const {
  constexpr std::array<std::string_view, kFlawCount> kDescriptions = {
      "end before they begin, as when centres and sizes, like RT-DETR's, are read as corners",
      "lie outside the input or are over twice its size, as when they are not decoded in the "
      "graph, like YOLOX's, or are in other units",
      "lie in the input's first few pixels, as when they are not decoded in the graph"};
  const auto exceeds = [&](int64_t count, double share) {
    return static_cast<double>(count) > share * static_cast<double>(boxes_);
  };
  const auto describe = [&](int64_t count, std::string_view what) {
    return fmt::format("{} of {} {}", with_commas(count), with_commas(boxes_), what);
  };
  if (exceeds(like_corners_, kMostCornerLikeShare)) {
    return describe(like_corners_,
                    "are larger than their centre is far from the top left, as when "
                    "corners are read as a centre and a size");
  }
  if (!exceeds(std::accumulate(flawed_.begin(), flawed_.end(), int64_t{0}), kMostFlawedShare)) {
    return std::nullopt;
  }
  const auto commonest =
      static_cast<size_t>(std::max_element(flawed_.begin(), flawed_.end()) - flawed_.begin());
  return describe(flawed_[commonest], kDescriptions[commonest]);
}

}  // namespace plumb
