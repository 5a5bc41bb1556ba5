#include "engine/vulkan/site.h"

#include "ops/half_arithmetic.h"

namespace plumb::vulkan {

View Site::input(size_t position) const {
  return builder.on_device(lowering.view(InputList<Term>(head().inputs)[position]));
}

View Site::allocate_result(const AxisOrder& order) const {
  // Half arithmetic is traced in float32, but what it has flushed is stored as the halves that it
  // is.
  const DType dtype = group.last().op->type() == kFlushToHalf ? DType::Float16 : result().dtype;
  View view = builder.allocate(dtype, result().shape, order);
  lowering.define(group.last().outputs[0], view);
  return view;
}

View Site::allocate_image() const {
  const Term term = group.last().outputs[0];
  const std::optional<View> place = lowering.concat_places.claim(term, builder);
  if (!place || !builder.can_bind(*place)) {
    return allocate_result(channels_last(result().rank()));
  }
  lowering.define(term, *place);
  return *place;
}

void Site::finish_with_tail(FormulaWriter& formula, Value value) const {
  formula.finish(formula.append_tail(lowering, value, head().outputs[0], group));
}

}  // namespace plumb::vulkan
