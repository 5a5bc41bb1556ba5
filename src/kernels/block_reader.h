#pragma once

#include <memory>

#include "kernels/block_weights.h"
#include "kernels/weight_product.h"

namespace plumb {

/// For a product in floats. Each weight gets the bits that DequantizeLinear would give it.
std::shared_ptr<const WeightReader> read_blocks(const BlockLayout& layout);

}  // namespace plumb
