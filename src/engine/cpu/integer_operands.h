#pragma once

// Puts the operands of the integer kernels into the forms that they read.

#include <functional>
#include <optional>
#include <vector>

#include "engine/cpu/tail.h"
#include "engine/weight_cache.h"
#include "kernels/integer_images.h"
#include "kernels/integer_results.h"
#include "kernels/integer_weights.h"
#include "ops/nn/window.h"
#include "ops/quantized/integer_ops.h"

namespace plumb {

/// The quantized integer of type `dtype` at `operand`, or 0 if that is null.
int32_t level_at(const std::byte* operand, DType dtype);

/// The sliding windows over a channels-last image, which is copied to add explicit padding.
class StagedWindows {
 public:
  /// `form` gives the type, offset and padding of the copy. No copy is made if the image is already
  /// in that form, unless the kernel `overreads` its end. `late_zero` is a zero point that is known
  /// only at run time; if present, it is added to the padding value.
  StagedWindows(PlanBuilder& builder, const View& image, Window window, Staging form,
                bool overreads, const View& late_zero = {});

  const View& image() const { return image_; }

  /// Where each window starts.
  Extents starts() const;

  /// The offset of each kernel tap from a window's start. With `by_lines`, only the first tap of
  /// each kernel row.
  std::vector<int64_t> taps(bool by_lines = false) const;

  /// Whether the taps of a kernel row, with their channels, are contiguous in memory.
  bool taps_touch() const;

 private:
  int64_t stride(size_t axis) const;

  View image_;
  Window window_;
};

/// A dense copy of `rows` in that form, which may be read a little beyond its end.
View staged_rows(PlanBuilder& builder, const View& rows, Staging form);

/// The filters of a convolution, with a run for each tap.
IntegerMatrices filter_matrices(const IntegerLayer::Parameters& layer, const View& weights,
                                int64_t groups);

/// For the product of levels of type `input` with the matrices that start at `weights`.
IntegerScheme choose_scheme(PlanBuilder& builder, const IntegerLayer::Parameters& layer,
                            DType input, const View& weights, const IntegerMatrices& matrices,
                            bool by_channel = false);

/// The result of a group that an integer operator heads, and the tail that leads to it.
class IntegerOutput {
 public:
  /// Allocates and defines the result, and appends to `operands` what the kernel will need for it.
  IntegerOutput(Lowering& lowering, const Group& group, const Shape& shape, const AxisOrder& order,
                std::vector<View>& operands);

  IntegerResults results(const StepArguments& arguments) const {
    return {arguments.operands[operand_], tail_ ? tail_->epilogue(arguments) : Epilogue()};
  }

 private:
  size_t operand_;
  std::optional<Tail> tail_;
};

/// Packs the matrices that start at `view`. It emits a step to do so, unless they are constant.
View packed_levels(PlanBuilder& builder, const View& view, const IntegerScheme& scheme,
                   IntegerMatrices source);

Tensor packed_now(const IntegerPacker& packer, const std::byte* levels, ThreadPool& pool);

/// A derived form of a constant view, from the weight cache. `details` must identify the form.
Tensor cached_form(PlanBuilder& builder, const View& view, WeightCache::Form form,
                   std::vector<int64_t> details, const std::function<Tensor()>& make);

}  // namespace plumb
