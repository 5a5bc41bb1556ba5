#pragma once

// The transforms of IntegerWinograd that run on every image.

#include <array>

#include "kernels/integer_winograd.h"

namespace plumb {

/// Where each pixel under one tile lies, by row and column.
using WinogradPatch = std::array<const std::byte*, IntegerWinograd::kPoints>;

/// Writes the channels of each point `plane` after those of the point before. There must be two
/// vectors of them.
void transform_levels(const SquareWindows& shape, const WinogradPatch& patch, int16_t* points,
                      int64_t plane);

/// From `products` by point, tile and column, to `sums` by line of a tile, tile, pixel and column.
/// `width` is a whole number of vectors.
void transform_products(const int32_t* products, int64_t tiles, int64_t width, int32_t* sums);

}  // namespace plumb
