#pragma once

#include "engine/lowering.h"
#include "engine/vulkan/device_builder.h"
#include "engine/vulkan/formula_writer.h"

namespace plumb::vulkan {

/// A group that is being lowered for a device. Its tensors are of types and sizes that shaders can
/// bind, and its tail has few enough inputs for one launch.
struct Site {
  Lowering& lowering;
  DeviceBuilder& builder;
  const Group& group;

  const Trace& trace() const { return lowering.trace; }
  const Trace::Step& head() const { return *group.head; }
  const Operand& result() const { return trace()[group.last().outputs[0]]; }

  /// An input of the head, where shaders reach it. Absent if it is left out.
  View input(size_t position) const;

  /// Allocates the group's result, and defines it.
  View allocate_result(const AxisOrder& order) const;

  /// The same, channels last, and in the Concat that reads it if there is one.
  View allocate_image() const;

  /// Ends a formula whose value is the head's, unrounded.
  void finish_with_tail(FormulaWriter& formula, Value value) const;
};

}  // namespace plumb::vulkan
