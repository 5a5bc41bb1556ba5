#pragma once

// Weights whose sums cannot saturate on any processor.
//
// On x86 without VNNI, ONNX Runtime and OpenVINO multiply uint8 inputs by int8 weights and add the
// products in neighbouring pairs, which saturate at 16 bits. No pair can if its two weights add up
// to at most 128 in size, as kernels/matched_weights.h proves. So a channel needs a coarser scale
// only if it has two large neighbours of one sign, and few lose the whole bit that 7-bit weights
// would cost them all.

#include <array>
#include <vector>

#include "quantize/weights/weight_matrix.h"

namespace plumb {

inline constexpr float kMostPairSum = 128;

using TermPair = std::array<Eigen::Index, 2>;

/// The terms whose products a kernel may add in 16 bits.
std::vector<TermPair> saturating_pairs(const MatrixShape& shape);

}  // namespace plumb
