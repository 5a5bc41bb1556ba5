#include "compare/accuracy/decoding.h"

#include <algorithm>
#include <cmath>

#include "compare/accuracy/box_rows.h"
#include "support/error.h"

namespace plumb {
namespace {

// The limits with which the YOLO family's published figures are measured.
constexpr double kLeastYoloScore = 0.001;
constexpr size_t kMostCandidates = 30'000;
constexpr size_t kMostBoxes = 300;

bool is_finite(const Prediction& found) {
  const BoxEdges& box = found.box;
  return std::isfinite(found.score + box.left + box.top + box.right + box.bottom);
}

Predictions chosen_boxes(const BoxRows& rows, HeadKind head) {
  Predictions found;
  for (int64_t row = 0; row < rows.count() && !rows.ends_list(row); ++row) {
    if (head == HeadKind::Ssd && rows.at(row, 0) > 0) {
      fail(ErrorKind::Usage, "it has boxes for several pictures; give one picture a sample");
    }
    if (rows.is_chosen(row)) {
      found.push_back({std::llround(rows.label(row)), rows.score(row), rows.box(row)});
    }
  }
  return found;
}

Predictions candidate_boxes(const BoxRows& rows, HeadKind head) {
  const int64_t first_class = head == HeadKind::YoloV5 ? 5 : 4;
  Predictions found;
  for (int64_t row = 0; row < rows.count(); ++row) {
    const double objectness = head == HeadKind::YoloV5 ? rows.at(row, 4) : 1;
    for (int64_t column = first_class; column < rows.width(); ++column) {
      if (const double score = objectness * rows.at(row, column); score > kLeastYoloScore) {
        found.push_back({column - first_class, score, rows.box(row)});
      }
    }
  }
  return found;
}

Predictions suppressed(const Predictions& candidates, double most_overlap) {
  Predictions kept;
  for (size_t i = 0; i < std::min(candidates.size(), kMostCandidates) && kept.size() < kMostBoxes;
       ++i) {
    const auto hides_it = [&](const Prediction& better) {
      return better.label == candidates[i].label &&
             better.box.overlap(candidates[i].box) > most_overlap;
    };
    if (std::none_of(kept.begin(), kept.end(), hides_it)) {
      kept.push_back(candidates[i]);
    }
  }
  return kept;
}

/// Undoes `resample` along one axis.
struct AxisReturn {
  int64_t stored = 0;
  int64_t scaled = 0;
  int64_t wanted = 0;
  int64_t offset = 0;
  bool is_fraction = false;
  bool clips = false;

  double operator()(double at) const {
    const auto end = static_cast<double>(stored);
    const double pixel = is_fraction ? at * static_cast<double>(wanted) : at;
    const double place = (pixel + static_cast<double>(offset)) * end / static_cast<double>(scaled);
    return clips ? std::clamp(place, 0.0, end) : place;
  }
};

bool is_better(const Prediction& a, const Prediction& b) {
  return a.score != b.score ? a.score > b.score : a.label < b.label;
}

}  // namespace

Predictions best_classes(const Tensor& output) {
  Predictions all;
  for (const double score : output.to_doubles()) {
    if (std::isnan(score)) {
      return {};
    }
    all.push_back({.label = std::ssize(all), .score = score});
  }
  const auto end = all.begin() + std::min<int64_t>(5, std::ssize(all));
  std::partial_sort(all.begin(), end, all.end(), is_better);
  return {all.begin(), end};
}

Predictions decode_boxes(const Tensor& output, const Tensors& inputs, const SampleTruth& image,
                         const BoxDecoding& decoding) {
  const std::optional<PixelSize> wanted = input_size(inputs);
  if (!wanted) {
    fail(ErrorKind::Usage, "its boxes cannot be placed, since no input has a height and a width");
  }
  const HeadKind head = decoding.head;
  const BoxRows rows(output, head);
  Predictions found = is_dense(head) ? candidate_boxes(rows, head) : chosen_boxes(rows, head);
  std::erase_if(found, [](const Prediction& each) { return !is_finite(each); });
  std::stable_sort(found.begin(), found.end(), is_better);
  if (is_dense(head)) {
    found = suppressed(found, decoding.nms_overlap);
  }

  // Each family is scored as its authors do it: YOLO's boxes are clipped, and SSD's are not.
  const bool clips = head != HeadKind::Ssd;
  const bool is_fraction = rows.are_fractions();
  const PixelSize stored = image.width > 0 ? PixelSize{image.width, image.height} : *wanted;
  const PixelSize scaled = scaled_size(stored, *wanted, decoding.pictures);
  const auto along = [&](int64_t PixelSize::*side) {
    const int64_t offset = crop_offset(scaled.*side, *wanted.*side, decoding.pictures);
    return AxisReturn{stored.*side, scaled.*side, *wanted.*side, offset, is_fraction, clips};
  };
  const AxisReturn x = along(&PixelSize::width);
  const AxisReturn y = along(&PixelSize::height);
  for (Prediction& each : found) {
    each.box = {x(each.box.left), y(each.box.top), x(each.box.right), y(each.box.bottom)};
  }
  return found;
}

}  // namespace plumb
