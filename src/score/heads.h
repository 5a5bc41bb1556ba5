#pragma once

// Reading a model's output as classes or boxes.

#include <optional>
#include <string_view>

#include "data/resample.h"
#include "graph/picture_options.h"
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

/// As --head spells it.
std::string_view head_name(HeadKind head);
std::optional<HeadKind> head_named(std::string_view name);

/// Of the first input that could hold a picture, whose channels are its shorter end.
std::optional<PixelSize> input_size(const Tensors& inputs);

/// What the shape and values of an output show it to be. Fails if they leave a doubt.
HeadKind recognize_head(const Tensor& output, const Tensors& inputs, const GroundTruth* truth);

/// Fails unless the output has the head's shape and, for a detector, scores of 0 to 1.
void require_head(const Tensor& output, HeadKind head);

/// The five best classes; of equals, the first. None if a score is NaN.
Predictions best_classes(const Tensor& output);

struct BoxDecoding {
  HeadKind head = HeadKind::Ssd;
  PictureOptions pictures;
  double nms_overlap = 0;
};

/// The boxes, after suppression, in the pixels of `picture`. Those that are not finite are dropped.
Predictions decode_boxes(const Tensor& output, const Tensors& inputs, const SampleTruth& picture,
                         const BoxDecoding& decoding);

}  // namespace plumb
