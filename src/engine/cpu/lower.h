#pragma once

// The CPU's kernels, for the groups of a trace.

#include <vector>

#include "engine/lowering.h"

namespace plumb {

/// Emits a group, on a kernel if there is one and `kernels` allows.
void lower_group(Lowering& lowering, const Group& group, bool kernels);

void lower_attention(Lowering& lowering, const Group& group);
void lower_conv(Lowering& lowering, const Group& group);
void lower_matmul(Lowering& lowering, const Group& group);
void lower_pointwise(Lowering& lowering, const Group& group);
void lower_integer_layer(Lowering& lowering, const Group& group);
void lower_plainly(Lowering& lowering, const Trace::Step& step);

/// Emits an operator's plain evaluation on dense views, of which the last is its one result.
void emit_plainly(PlanBuilder& builder, const std::shared_ptr<const PlainOp>& op,
                  const std::vector<View>& views);

/// Whether a step asks for a narrow accumulator. Only the kernels of convolutions and matrix
/// products have one, so any other such step is left to the plain operator.
bool sums_narrowly(const Trace::Step& step);

/// Whether a step averages each channel of some 2-D images. It then sums each line, and then the
/// lines, so that a chain can take the first sums while it computes the images.
bool is_mean_of_images(const Lowering& lowering, const Trace::Step& step);

/// The rest of such a step. `sums` are dense, by image, line and channel.
void lower_mean_of_lines(Lowering& lowering, const Trace::Step& step, const View& sums);

// Each of these returns false, having done nothing, if the step is not one that it can lower.

bool lower_chain(Lowering& lowering, const Group& group);
bool lower_winograd(Lowering& lowering, const Group& group);
bool lower_weight_product(Lowering& lowering, const Group& group);
bool lower_lookup(Lowering& lowering, const Trace::Step& step);
bool lower_integer(Lowering& lowering, const Trace::Step& step);
bool lower_pool(Lowering& lowering, const Trace::Step& step);
bool lower_global_pool(Lowering& lowering, const Trace::Step& step, bool is_max);
bool lower_reduce(Lowering& lowering, const Trace::Step& step);
bool lower_arg_extreme(Lowering& lowering, const Trace::Step& step);
bool lower_softmax(Lowering& lowering, const Trace::Step& step);
bool lower_layer_norm(Lowering& lowering, const Trace::Step& step);
bool lower_resize(Lowering& lowering, const Trace::Step& step);

}  // namespace plumb
