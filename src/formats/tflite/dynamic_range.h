#pragma once

// The layers of a dynamic-range model have int8 weights and take floats. LiteRT rounds each row or
// picture of such an input to 8 bits by its own range, and multiplies integers. So do these.

#include "formats/draft/draft.h"

namespace plumb::tflite {

struct HybridWeights {
  QuantizedConstant stored;  ///< Symmetric, with one scale or one for each channel of the result.
  bool is_input_symmetric = false;  ///< Whether the input's range is made to centre on 0.
};

/// `x` times matrices of weights.
ValueId hybrid_product(Draft& draft, ValueId x, const HybridWeights& weights);

/// Both are in ONNX's layout.
ValueId hybrid_convolution(Draft& draft, ValueId x, const HybridWeights& weights,
                           const Attributes& attributes);

/// Pictures rounded in that way, as floats again, for a layer that ONNX has only for floats.
ValueId rounded_pictures(Draft& draft, ValueId x);

}  // namespace plumb::tflite
