#pragma once

// What the importers share that spell another framework's layers in ONNX's operators.

#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "ops/registry.h"

namespace plumb {

using ValueIds = std::vector<ValueId>;

/// ONNX Runtime, OpenVINO and TensorRT 8.6 all load it.
inline constexpr int kTranslationOpset = 17;

/// An operator of the default domain, in that opset. Fails if an attribute is wrong.
inline OpPtr make_standard_op(std::string_view type, Attributes attributes = {},
                              size_t output_count = 1) {
  return make_op({.type = std::string(type),
                  .attributes = std::move(attributes),
                  .opset = kTranslationOpset,
                  .output_count = output_count});
}

}  // namespace plumb
