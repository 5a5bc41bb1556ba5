#pragma once

// Telling what kind of output a model has.

#include <optional>
#include <string_view>

#include "data/resample.h"
#include "score/answers.h"
#include "tensor/tensor.h"

namespace plumb {

enum class HeadKind : uint8_t {
  Classes,   ///< One score a class.
  Ssd,       ///< Rows of image, class, score and corners.
  YoloV5,    ///< For each box: centre, size, objectness and a score a class.
  YoloV8,    ///< The same without objectness.
  EndToEnd,  ///< Rows of corners, score and class.
};

/// Whether it gives every candidate box, with a score for each class, and has chosen none.
inline bool is_dense(HeadKind head) {
  return head == HeadKind::YoloV5 || head == HeadKind::YoloV8;
}

/// As --head spells it.
std::string_view head_name(HeadKind head);
std::optional<HeadKind> head_named(std::string_view name);

/// Of the first input that could hold a picture, whose channels are its shorter end.
std::optional<PixelSize> input_size(const Tensors& inputs);

/// What the shape and values of an output show it to be. Fails if they leave a doubt.
HeadKind recognize_head(const Tensor& output, const Tensors& inputs, const GroundTruth* truth);

/// Fails unless the output has the head's shape and, for a detector, scores of 0 to 1.
void require_head(const Tensor& output, HeadKind head);

}  // namespace plumb
