#pragma once

#include <map>
#include <span>
#include <vector>

#include "engine/lowering.h"
#include "kernels/pointwise_program.h"

namespace plumb {

/// A run of pointwise steps as one program, and the views that are its inputs.
class FusedFormula {
 public:
  using Slot = PointwiseProgram::Slot;

  explicit FusedFormula(Lowering& lowering) : lowering_(lowering) {}

  /// `term` is what a kernel has just computed, and is not yet rounded. It becomes the first input.
  void start_from(Term term, const View& view);
  void add(std::span<const Trace::Step* const> steps);

  /// It is not finished, so each instruction is as it was spelled.
  const PointwiseProgram& program() const { return program_; }
  Slot result() const { return result_; }
  const std::vector<View>& sources() const { return sources_; }

  /// The type in which that input is stored, which is narrow only in a constant or on a device.
  DType stored_type(size_t input) const { return lowering_.builder.stored_type(sources_[input]); }

  /// The layout of the first full-sized input that is not a constant.
  AxisOrder natural_order(const Shape& shape) const;

 private:
  Slot read(const View& view);
  Slot slot_of(Term term);

  Lowering& lowering_;
  PointwiseProgram program_;
  std::vector<View> sources_;
  std::map<size_t, Slot> slots_;
  Slot result_ = 0;
};

/// How many of the innermost axes of `shape`, in that order, every view can walk as one.
size_t joint_axes(std::span<const View> views, const Shape& shape, const AxisOrder& order);

}  // namespace plumb
