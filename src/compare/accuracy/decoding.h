#pragma once

// Reading an output as its best classes, or as boxes.

#include "compare/accuracy/heads.h"
#include "graph/image_options.h"

namespace plumb {

/// The five best classes; of equals, the first. None if a score is NaN.
Predictions best_classes(const Tensor& output);

struct BoxDecoding {
  HeadKind head = HeadKind::Ssd;
  ImageOptions pictures;
  double nms_overlap = 0;
};

/// The boxes, after suppression, in the pixels of `image`. Those that are not finite are dropped.
Predictions decode_boxes(const Tensor& output, const Tensors& inputs, const SampleTruth& image,
                         const BoxDecoding& decoding);

}  // namespace plumb
