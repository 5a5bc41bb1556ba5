#pragma once

// Recognizes what kind of output a model has.

#include <optional>
#include <string_view>

#include "compare/accuracy/answers.h"
#include "data/resample.h"
#include "tensor/tensor.h"

namespace plumb {

enum class HeadKind : uint8_t {
  Classes,   ///< One score a class.
  Ssd,       ///< Rows of image, class, score and corners.
  YoloV5,    ///< For each box: centre, size, objectness and a score a class.
  YoloV8,    ///< The same without objectness.
  EndToEnd,  ///< Rows of corners, score and class.
};

/// Whether the head outputs every candidate box, with a score for each class, before suppression.
inline bool is_dense(HeadKind head) {
  return head == HeadKind::YoloV5 || head == HeadKind::YoloV8;
}

/// As --head spells it.
std::string_view head_name(HeadKind head);
std::optional<HeadKind> head_named(std::string_view name);

/// The size of the first input that could be an image. Of its last three axes, the smaller of the
/// first and the last is taken for the channels.
std::optional<PixelSize> input_size(const Tensors& inputs);

/// What the shape and values of an output show it to be. Fails if they leave a doubt.
HeadKind recognize_head(const Tensor& output, const Tensors& inputs, const GroundTruth* truth);

/// Fails unless the output has the head's shape.
void require_head_shape(const Tensor& output, HeadKind head);

/// Fails unless a detector's output, which has the head's shape, has scores of 0 to 1.
void require_head_scores(const Tensor& output, HeadKind head);

/// The overlap at which the head's authors suppress boxes when they measure accuracy: Ultralytics
/// does so at 0.7, and did at 0.6 for YOLOv5.
inline double usual_nms_overlap(HeadKind head) {
  return head == HeadKind::YoloV5 ? 0.6 : 0.7;
}

}  // namespace plumb
