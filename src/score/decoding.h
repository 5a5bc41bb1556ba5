#pragma once

// Reading an output as its best classes, or as boxes.

#include "graph/picture_options.h"
#include "score/heads.h"

namespace plumb {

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
