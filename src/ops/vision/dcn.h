#pragma once

#include <vector>

#include "ops/trace.h"

namespace plumb {

/// The opset in which ONNX gained DeformConv.
inline constexpr int kDeformConvOpset = 19;

/// A plugin's node as ONNX's DeformConv.
struct DeformConvForm {
  Attributes attributes;
  std::vector<size_t> inputs;      ///< For each input of DeformConv, its position in the plugin.
  bool offsets_hold_mask = false;  ///< Their last third is the mask, before its sigmoid.
};

/// One of the spellings of modulated deformable convolution that predate DeformConv.
class DcnOp : public CompositeOp {
 public:
  using CompositeOp::CompositeOp;

  /// `constants` has those of the node's inputs that are known.
  virtual DeformConvForm standard_form(Inputs constants) const = 0;
};

}  // namespace plumb
