#pragma once

// NVIDIA's GPUs, from Ampere on, by default round the factors of float32 products to TF32, which
// has the mantissa of float16. Such a run looks like float32, but a deep network misses its mark.

#include "align/aligner.h"

namespace plumb::traces {

/// The pass mark that allows for TF32, if the recorded outputs are about as far from `reference` as
/// that rounding takes them in plumb. Nothing, if they are much better or worse. The mark lies a
/// little under plumb's own figure, but never under that of float16. A single layer is still held
/// to that of float32.
std::optional<double> pass_mark_in_tf32(const Graph& graph, const Tensors& inputs,
                                        const TensorValues& reference,
                                        const std::vector<AlignedTensor>& aligned,
                                        ThreadPool& pool);

}  // namespace plumb::traces
