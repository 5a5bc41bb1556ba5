#include "quantize/weights/saturation.h"

namespace plumb {

std::vector<TermPair> saturating_pairs(const MatrixShape& shape) {
  std::vector<TermPair> pairs;
  // Depthwise kernels widen their operands before they multiply.
  if (shape.groups > 1 && shape.run == 1 && shape.outputs_per_group() == 1) {
    return pairs;
  }
  // Kernels take the taps in turn, and for each tap its channels.
  const Eigen::Index length = shape.run * shape.taps;
  for (Eigen::Index first = 0; first < shape.terms(); first += length) {
    const auto term = [&](Eigen::Index place) {
      return first + place % shape.run * shape.taps + place / shape.run;
    };
    for (Eigen::Index place = 0; place + 1 < length; ++place) {
      // With an odd number of channels, OpenVINO pads each tap, and ONNX Runtime runs on into the
      // next.
      const Eigen::Index channel = place % shape.run;
      if (place % 2 == 0 || (channel % 2 == 0 && channel + 1 < shape.run)) {
        pairs.push_back({term(place), term(place + 1)});
      }
    }
  }
  return pairs;
}

}  // namespace plumb
