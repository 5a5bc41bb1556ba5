// What needs only a formula: pointwise steps, and moving elements by a table of positions.

#include <algorithm>

#include "engine/vulkan/lower.h"
#include "ops/evaluate.h"

namespace plumb::vulkan {
namespace {

/// A formula's values are float32, which holds positions up to this exactly.
constexpr int64_t kMostPositions = int64_t{1} << 24;

bool only_picks_elements(const Op& op) {
  return op.is_any({"Gather", "GatherElements", "GatherND", "Tile", "DepthToSpace", "SpaceToDepth",
                    "ReverseSequence"}) ||
         (op.is("Pad") && op.attribute<std::string>("mode", "constant") != "constant");
}

/// Where each element of a view lies in its buffer.
Tensor positions_of(const View& view) {
  const Extents extents = view.extents(0, view.rank());
  Tensor positions = Tensor::uninitialized(DType::Float32, view.shape);
  int64_t index = 0;
  for (float& position : positions.mutable_values<float>()) {
    position = static_cast<float>(view.offset + offset_of(extents, index++));
  }
  return positions;
}

int64_t last_position(const View& view) {
  int64_t last = view.offset;
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    last += std::max<int64_t>(view.strides[axis], 0) * (view.shape[axis] - 1);
  }
  return last;
}

}  // namespace

void lower_pointwise(const Site& site) {
  FusedFormula fused(site.lowering);
  fused.add(site.group.tail);
  const View result = site.allocate_result(fused.natural_order(site.result().shape));
  site.builder.launch(
      pointwise_launch("pointwise", result, fused.sources(),
                       [&](FormulaWriter& formula) { return formula.append(fused); }));
}

/// The plain operator moves the elements' positions once, and the shader then looks them up.
bool lower_by_positions(const Site& site) {
  const Trace::Step& step = site.head();
  const View data = site.lowering.view(step.inputs[0]);
  const auto is_known = [&](Term term) { return !term || site.trace()[term].value; };
  if (!only_picks_elements(*step.op) || !site.builder.is_on_device(data) ||
      !std::all_of(step.inputs.begin() + 1, step.inputs.end(), is_known) ||
      std::max({last_position(data), data.size(), element_count(site.result().shape)}) >=
          kMostPositions) {
    return false;
  }
  Tensors inputs = {positions_of(data)};
  for (size_t i = 1; i < step.inputs.size(); ++i) {
    // A Pad's value has the type of its data, and these modes do not read it.
    inputs.push_back(step.op->is("Pad") && i == 2 ? Tensor() : site.trace()[step.inputs[i]].value);
  }
  const View positions = site.builder.constant(evaluate(step.op, inputs).front());
  const View result = site.allocate_result(
      positions.rank() == data.rank() ? data.order() : row_major(positions.rank()));
  const View buffer = View::dense(data.buffer, data.dtype, {1}, {0});
  site.builder.launch(pointwise_launch("gather", result, {}, [&](FormulaWriter& formula) {
    return formula.lookup(buffer, formula.input(positions));
  }));
  return true;
}

}  // namespace plumb::vulkan
