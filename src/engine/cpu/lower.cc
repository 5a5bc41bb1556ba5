#include "engine/cpu/lower.h"

#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/quantized/integer_ops.h"

namespace plumb {
namespace {

bool lower_on_kernel(Lowering& lowering, const Trace::Step& step) {
  const Trace& trace = lowering.trace;
  if (lower_to_view(lowering, step) || lower_concat(lowering, step) || lower_pad(lowering, step) ||
      lower_integer(lowering, step) || lower_lookup(lowering, step)) {
    return true;
  }
  if (step.outputs.size() > 1 || !carries_floats(trace, step.inputs[0]) ||
      element_count(trace.shape(step.inputs[0])) == 0) {
    return false;
  }
  return lower_pool(lowering, step) || lower_reduce(lowering, step) ||
         lower_softmax(lowering, step) || lower_layer_norm(lowering, step) ||
         lower_resize(lowering, step) || lower_arg_extreme(lowering, step);
}

}  // namespace

void lower_group(Lowering& lowering, const Group& group, bool kernels) {
  if (!group.earlier.empty() && op_of<MatMul>(*group.head) != nullptr) {
    lower_attention(lowering, group);
    return;
  }
  if (group.head == nullptr) {
    lower_pointwise(lowering, group);
    return;
  }
  if (kernels && lower_chain(lowering, group)) {
    return;
  }
  const Trace::Step& step = *group.head;
  if (kernels && is_product(lowering.trace, step)) {
    (op_of<Conv>(step) != nullptr ? lower_conv : lower_matmul)(lowering, group);
  } else if (kernels && op_of<IntegerLayer>(step) != nullptr &&
             element_count(lowering.trace.shape(step.outputs[0])) > 0) {
    lower_integer_layer(lowering, group);
  } else if (!kernels || element_count(lowering.trace.shape(step.outputs[0])) == 0 ||
             !lower_on_kernel(lowering, step)) {
    lower_plainly(lowering, step);
  }
}

}  // namespace plumb
