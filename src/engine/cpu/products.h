#pragma once

// What the lowerings of MatMul, Conv and the pools share.

#include <string>

#include "engine/cpu/tail.h"
#include "kernels/gemm.h"
#include "kernels/sliding.h"
#include "ops/nn/window.h"

namespace plumb {

/// The left side of a MatMul, rounded if the product asks for that.
View left_of_product(Lowering& lowering, const Trace::Step& step);

/// The left side of a MatMul as a stack of `batch` matrices whose rows are contiguous.
View left_matrices(PlanBuilder& builder, View a, const Shape& batch);

struct PackedMatrices {
  View view;
  Extents matrices;  ///< For each batch index, which of the view's matrices to use.
};

/// The right side, packed. A matrix that the batch repeats is packed once.
PackedMatrices right_matrices(PlanBuilder& builder, View b, const Shape& batch);

/// Emits a group whose head is the product of `a` and the packed `b`.
void emit_gemm(Lowering& lowering, const Group& group, std::string kernel, GemmShape shape,
               const View& a, const View& b, const ProductResult& result);

/// A channels-last buffer, with the bias of `step` if it has one.
ProductResult conv_result(Lowering& lowering, const Trace::Step& step, const Shape& shape);

/// The same for a kernel that can leave gaps between its pixels, and so write into a Concat.
ProductResult conv_result_with_gaps(Lowering& lowering, const Group& group);

/// A convolution's weights as a Gemm reads them, and as a SlidingWindow does.
View packed_filters(PlanBuilder& builder, const View& weights, int64_t groups);
View filters_by_tap(PlanBuilder& builder, const View& weights);

/// `image` itself if its channels are contiguous, and otherwise a channels-last copy.
View with_contiguous_channels(PlanBuilder& builder, const View& image);

/// `window` has up to three axes, and `image` has contiguous channels.
SlidingWindow sliding_window(SlidingWindow::Kind kind, const Window& window, const View& image);

}  // namespace plumb
