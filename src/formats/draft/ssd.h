#pragma once

// SSD's prior boxes and DetectionOutput, which Caffe defined and OpenVINO took over.

#include <functional>
#include <optional>
#include <span>

#include "ops/builder.h"

namespace plumb::ssd {

/// In pixels.
struct Size {
  float width = 0;
  float height = 0;
};

struct PriorGrid {
  int64_t rows = 0;
  int64_t columns = 0;
  Size image;
  Size step;
  float offset = 0.5F;      ///< Of the first centre, in steps.
  std::vector<Size> boxes;  ///< Around each centre.
  bool clips = false;
  std::vector<float> variances;  ///< Four, one for all, or none for the usual 0.1.

  /// Fails if there are too many.
  int64_t count() const;

  /// 2 x (4 * count): corners as shares of the image, and then variances.
  Tensor priors() const;
};

/// The distinct aspect ratios other than 1 and, with `flips`, their reciprocals.
std::vector<float> oblong_ratios(std::span<const float> given, bool flips);

enum class BoxCode { Corner, CentreSize, CornerSize };

struct Detector {
  int64_t images = 1;
  int64_t priors = 0;
  int64_t classes = 0;
  int64_t background = 0;
  bool shares_location = true;  ///< All classes have the same offsets.
  BoxCode code = BoxCode::Corner;
  bool has_variance_in_offsets = false;
  bool clips_before_nms = false;
  bool clips_after_nms = false;
  int64_t top_k = -1;       ///< For each class, before suppression. Negative for no limit.
  int64_t keep_top_k = -1;  ///< For each image, after it.
  float nms_threshold = 0;
  std::optional<float> confidence_threshold;

  /// Names a tensor after its role, for where a report may mention it.
  std::function<void(ValueId, std::string_view role)> label;
};

struct Detections {
  ValueId rows;   ///< Image, label, score and four corners, in order of image, label and score.
  ValueId count;  ///< Of rows, as a list of one size.
};

/// `priors` is as `PriorGrid` gives them, with a first axis of size 1. The caller has checked that
/// the three tensors have as many elements as `detector` says. Unlike Caffe, ONNX's suppression
/// puts a box's corners in order, where Caffe gives no area to a box that a CORNER code has turned
/// inside out.
Detections detect(GraphBuilder& graph, const Detector& detector, ValueId offsets, ValueId scores,
                  ValueId priors);

}  // namespace plumb::ssd
