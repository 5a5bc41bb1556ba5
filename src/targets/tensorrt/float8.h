#pragma once

#include "quantize/device.h"

namespace plumb {

/// TensorRT has FP8 kernels only for convolutions without groups whose input and output channels
/// are multiples of 16. It would round the others' operands and then compute in floats, so they are
/// left unquantized. This limit has not been checked against TensorRT itself.
class TensorRtFloat8 final : public DeviceQuantizer {
 public:
  void configure(IntegerPlan& plan) const override;
  std::vector<std::string> notes(const IntegerPlan& plan) const override;
};

}  // namespace plumb
