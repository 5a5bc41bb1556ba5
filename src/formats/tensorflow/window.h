#pragma once

#include "formats/tensorflow/step.h"

namespace plumb::tensorflow {

/// Reads `data_format`.
bool has_channels_last(Step& step);

/// The attributes that convolutions and pools share. Lists have a value for each spatial axis.
struct WindowSpec {
  /// Reads `data_format`, `padding` and `explicit_paddings`.
  WindowSpec(Step& step, size_t spatial_rank);

  /// A window over channels-last tensors, with strides and dilations of 1.
  WindowSpec(std::vector<int64_t> sizes, bool pads_to_same);

  /// The spatial values of a list that has one for each axis, in the order of `data_format`.
  std::vector<int64_t> spatial(std::string_view name, const std::vector<int64_t>& list) const;

  /// An input with its channels first.
  ValueId input(Step& step, Edge x) const;

  /// ONNX's attributes for a window over `x`. SAME becomes numbers wherever they are known, since
  /// runtimes differ in what they make of `auto_pad`.
  Attributes attributes(const Facts& x) const;

  size_t rank;  ///< Of the tensors, batch and channels included.
  bool is_channels_last;
  bool is_same = false;
  std::vector<int64_t> pads;  ///< All that go before, then all that go after.
  std::vector<int64_t> kernel;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
};

}  // namespace plumb::tensorflow
