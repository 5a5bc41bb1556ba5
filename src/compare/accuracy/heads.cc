#include "compare/accuracy/heads.h"

#include <algorithm>
#include <array>

#include "compare/accuracy/box_rows.h"
#include "support/error.h"

namespace plumb {
namespace {

constexpr std::array<std::string_view, 5> kHeadNames = {"classes", "ssd", "yolov5", "yolov8",
                                                        "end-to-end"};

/// A head that outputs final detections has at most this many rows; a dense head has more.
constexpr int64_t kMostChosenRows = 1000;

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

[[noreturn]] void refuse_head(const Tensor& output, HeadKind head, std::string_view expected) {
  fail(ErrorKind::Usage,
       "it is {}, but the head '{}' has {} for one sample; choose another with <<head>>, or "
       "another tensor with <<output>>",
       to_string(output.shape()), head_name(head), expected);
}

}  // namespace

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
       "its shape, {}, does not show how to read it; say so with <<head classes>>, ssd, yolov5, "
       "yolov8 or end-to-end, or choose another tensor with <<output>>",
       to_string(output.shape()));
}

void require_head_shape(const Tensor& output, HeadKind head) {
  const auto refuse = [&](std::string_view expected) { refuse_head(output, head, expected); };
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
}

void require_head_scores(const Tensor& output, HeadKind head) {
  const BoxRows rows(output, head);
  // The margin allows for rounding in narrow or quantized models. Padding rows may score -1.
  const auto is_score = [&](double value) {
    return value < 1.1 && (value > -0.1 || !is_dense(head));
  };
  const int64_t first = head == HeadKind::Ssd ? 2 : 4;
  for (int64_t column = first; column < (is_dense(head) ? rows.width() : first + 1); ++column) {
    if (!rows.all_in_column(column, is_score)) {
      refuse_head(output, head,
                  fmt::format("scores of 0 to 1, unlike those in column {},", column));
    }
  }
}

}  // namespace plumb
