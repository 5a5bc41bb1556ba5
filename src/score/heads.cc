#include "score/heads.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "data/resample.h"
#include "support/error.h"

namespace plumb {
namespace {

constexpr std::array<std::string_view, 5> kHeadNames = {"classes", "ssd", "yolov5", "yolov8",
                                                        "end-to-end"};

// The limits with which the YOLO family's published figures are measured.
constexpr double kLeastYoloScore = 0.001;
constexpr size_t kMostCandidates = 30'000;
constexpr size_t kMostBoxes = 300;

/// A head that has chosen its boxes has fewer rows than this, and one that has not has more.
constexpr int64_t kMostChosenRows = 1000;

/// Coordinates that all stay below this are fractions of the input, not pixels.
constexpr double kLargestFraction = 4;

/// The last two axes of an output, as one row for each box.
class BoxRows {
 public:
  BoxRows(const Tensor& output, HeadKind head)
      : wide_(output.converted(DType::Float32)), values_(wide_.values<float>()) {
    count_ = output.shape()[output.rank() - 2];
    width_ = output.shape().back();
    is_transposed_ = (head == HeadKind::YoloV5 || head == HeadKind::YoloV8) && count_ < width_;
    if (is_transposed_) {
      std::swap(count_, width_);
    }
  }

  int64_t count() const { return count_; }
  int64_t width() const { return width_; }

  double at(int64_t row, int64_t column) const {
    return values_[static_cast<size_t>(is_transposed_ ? column * count_ + row
                                                      : row * width_ + column)];
  }

  BoxEdges corners(int64_t row, int64_t first) const {
    return {at(row, first), at(row, first + 1), at(row, first + 2), at(row, first + 3)};
  }

  template <typename Test>
  bool all_in_column(int64_t column, const Test& test) const {
    for (int64_t row = 0; row < count_; ++row) {
      if (std::isfinite(at(row, column)) && !test(at(row, column))) {
        return false;
      }
    }
    return true;
  }

  bool is_whole(int64_t column) const {
    return all_in_column(column, [](double value) { return value == std::floor(value); });
  }

 private:
  Tensor wide_;
  std::span<const float> values_;
  int64_t count_ = 0;
  int64_t width_ = 0;
  bool is_transposed_ = false;
};

bool is_one_table(const Shape& shape) {
  return shape.size() >= 2 &&
         std::all_of(shape.begin(), shape.end() - 2, [](int64_t size) { return size == 1; });
}

bool is_one_vector(const Tensor& output) {
  const Shape& shape = output.shape();
  return output.size() > 1 && std::find(shape.begin(), shape.end(), output.size()) != shape.end();
}

/// YOLOv5 has three boxes for each cell of its grids, at strides of 8, 16, 32 and perhaps 64.
bool has_three_anchors(int64_t boxes, const Tensors& inputs) {
  const PixelSize size = input_size(inputs).value_or(PixelSize{});
  int64_t cells = 0;
  for (const int64_t stride : {8, 16, 32, 64}) {
    cells += (size.width / stride) * (size.height / stride);
    if (stride >= 32 && boxes == 3 * cells) {
      return true;
    }
  }
  return false;
}

std::optional<HeadKind> detector_of(const Tensor& output, const Tensors& inputs,
                                    int64_t categories) {
  const BoxRows rows(output, HeadKind::Ssd);
  if (output.rank() == 4) {
    const bool is_ssd = rows.width() == 7 && rows.is_whole(0) && rows.is_whole(1);
    return is_ssd ? std::optional(HeadKind::Ssd) : std::nullopt;
  }
  if (rows.width() == 6 && rows.count() <= kMostChosenRows && rows.is_whole(5)) {
    return HeadKind::EndToEnd;
  }
  if (output.rank() != 3 || std::min(rows.count(), rows.width()) < 5) {
    return std::nullopt;
  }
  if (rows.count() < rows.width()) {
    return categories > 0 && rows.count() == 5 + categories ? std::nullopt
                                                            : std::optional(HeadKind::YoloV8);
  }
  if (has_three_anchors(rows.count(), inputs) ||
      (categories > 0 && rows.width() == 5 + categories)) {
    return HeadKind::YoloV5;
  }
  return std::nullopt;
}

bool is_finite(const Prediction& found) {
  const BoxEdges& box = found.box;
  return std::isfinite(found.score + box.left + box.top + box.right + box.bottom);
}

/// Rows that pad the output have a negative class or no score.
Predictions chosen_boxes(const BoxRows& rows, HeadKind head) {
  const bool is_ssd = head == HeadKind::Ssd;
  Predictions found;
  for (int64_t row = 0; row < rows.count() && !(is_ssd && rows.at(row, 0) < 0); ++row) {
    if (is_ssd && rows.at(row, 0) > 0) {
      fail(ErrorKind::Usage, "it has boxes for several pictures; give one picture a sample");
    }
    const double label = rows.at(row, is_ssd ? 1 : 5);
    const double score = rows.at(row, is_ssd ? 2 : 4);
    if (label >= 0 && label < kMaxElements && score > 0) {
      found.push_back({std::llround(label), score, rows.corners(row, is_ssd ? 3 : 0)});
    }
  }
  return found;
}

Predictions candidate_boxes(const BoxRows& rows, HeadKind head) {
  const int64_t first_class = head == HeadKind::YoloV5 ? 5 : 4;
  Predictions found;
  for (int64_t row = 0; row < rows.count(); ++row) {
    const double objectness = head == HeadKind::YoloV5 ? rows.at(row, 4) : 1;
    const double x = rows.at(row, 0);
    const double y = rows.at(row, 1);
    const double across = rows.at(row, 2) / 2;
    const double down = rows.at(row, 3) / 2;
    for (int64_t column = first_class; column < rows.width(); ++column) {
      if (const double score = objectness * rows.at(row, column); score > kLeastYoloScore) {
        found.push_back(
            {column - first_class, score, {x - across, y - down, x + across, y + down}});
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
  bool is_fraction = false;
  bool clips = false;

  double operator()(double at) const {
    const int64_t offset = (scaled - wanted) / 2;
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

double BoxEdges::area() const {
  return std::max(right - left, 0.0) * std::max(bottom - top, 0.0);
}

double BoxEdges::area_shared_with(const BoxEdges& other) const {
  return BoxEdges{std::max(left, other.left), std::max(top, other.top),
                  std::min(right, other.right), std::min(bottom, other.bottom)}
      .area();
}

double BoxEdges::overlap(const BoxEdges& other) const {
  const double shared = area_shared_with(other);
  return shared > 0 ? shared / (area() + other.area() - shared) : 0;
}

std::optional<PixelSize> input_size(const Tensors& inputs) {
  for (const Tensor& input : inputs) {
    if ((input.rank() == 3 || input.rank() == 4) && input.size() > 0) {
      const auto sizes = std::span(input.shape()).last(3);
      return sizes[2] < sizes[0] ? PixelSize{sizes[1], sizes[0]} : PixelSize{sizes[2], sizes[1]};
    }
  }
  return std::nullopt;
}

std::string_view head_name(HeadKind head) {
  return kHeadNames.at(static_cast<size_t>(head));
}

std::optional<HeadKind> head_named(std::string_view name) {
  for (size_t i = 0; i < kHeadNames.size(); ++i) {
    if (kHeadNames[i] == name) {
      return static_cast<HeadKind>(i);
    }
  }
  return std::nullopt;
}

HeadKind recognize_head(const Tensor& output, const Tensors& inputs, const GroundTruth* truth) {
  if (truth != nullptr && !truth->has_boxes) {
    return HeadKind::Classes;
  }
  const int64_t categories = truth != nullptr ? std::ssize(truth->categories) : 0;
  if (is_one_table(output.shape()) && (output.rank() > 2 || !is_one_vector(output))) {
    if (const std::optional<HeadKind> head = detector_of(output, inputs, categories)) {
      return *head;
    }
  }
  if (truth == nullptr && is_one_vector(output)) {
    return HeadKind::Classes;
  }
  fail(ErrorKind::Usage,
       "its shape, {}, does not show how to read it; say so with --head classes, ssd, yolov5, "
       "yolov8 or end-to-end, or choose another tensor with --output",
       to_string(output.shape()));
}

void require_head(const Tensor& output, HeadKind head) {
  const auto refuse = [&](std::string_view expected) {
    fail(ErrorKind::Usage,
         "it is {}, but the head '{}' has {} for one sample; choose another with --head, or "
         "another tensor with --output",
         to_string(output.shape()), head_name(head), expected);
  };
  if (head == HeadKind::Classes) {
    if (!is_one_vector(output)) {
      refuse("a score for each of two or more classes");
    }
    return;
  }
  if (!is_one_table(output.shape())) {
    refuse("one table of boxes");
  }
  const BoxRows rows(output, head);
  if (head == HeadKind::Ssd ? rows.width() != 7 : head == HeadKind::EndToEnd && rows.width() != 6) {
    refuse(head == HeadKind::Ssd ? "rows of 7" : "rows of 6");
  }
  if (rows.width() < (head == HeadKind::YoloV5 ? 6 : 5)) {
    refuse("a box and its scores in each row");
  }
  // The margin is for models that are rounded. Rows that pad may have a score of -1.
  const bool is_dense = head == HeadKind::YoloV5 || head == HeadKind::YoloV8;
  const auto is_score = [&](double value) { return value < 1.1 && (value > -0.1 || !is_dense); };
  const int64_t first = head == HeadKind::Ssd ? 2 : 4;
  for (int64_t column = first; column < (is_dense ? rows.width() : first + 1); ++column) {
    if (!rows.all_in_column(column, is_score)) {
      refuse(fmt::format("scores of 0 to 1, unlike those in column {},", column));
    }
  }
}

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

Predictions decode_boxes(const Tensor& output, const Tensors& inputs, const SampleTruth& picture,
                         const BoxDecoding& decoding) {
  const std::optional<PixelSize> wanted = input_size(inputs);
  if (!wanted) {
    fail(ErrorKind::Usage, "its boxes cannot be placed, since no input has a height and a width");
  }
  const HeadKind head = decoding.head;
  const bool is_dense = head == HeadKind::YoloV5 || head == HeadKind::YoloV8;
  const BoxRows rows(output, head);
  Predictions found = is_dense ? candidate_boxes(rows, head) : chosen_boxes(rows, head);
  std::erase_if(found, [](const Prediction& each) { return !is_finite(each); });
  std::stable_sort(found.begin(), found.end(), is_better);
  if (is_dense) {
    found = suppressed(found, decoding.nms_overlap);
  }

  // Each family is scored as its authors do it: YOLO's boxes are clipped, and SSD's are not.
  const bool clips = head != HeadKind::Ssd;
  const bool is_fraction = !clips || rows.all_in_column(2, [](double value) {
    return std::abs(value) < kLargestFraction;
  });
  const PixelSize stored = picture.width > 0 ? PixelSize{picture.width, picture.height} : *wanted;
  const PixelSize scaled = scaled_size(stored, *wanted, decoding.pictures);
  const AxisReturn x{stored.width, scaled.width, wanted->width, is_fraction, clips};
  const AxisReturn y{stored.height, scaled.height, wanted->height, is_fraction, clips};
  for (Prediction& each : found) {
    each.box = {x(each.box.left), y(each.box.top), x(each.box.right), y(each.box.bottom)};
  }
  return found;
}

}  // namespace plumb
