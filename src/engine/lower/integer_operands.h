#pragma once

// Puts the operands of the integer kernels into the forms that they read.

#include <functional>
#include <vector>

#include "engine/plan_builder.h"
#include "kernels/integer_images.h"
#include "kernels/integer_weights.h"
#include "ops/nn/window.h"

namespace plumb {

/// The level of this type that an operand holds, or 0 if it is absent.
int32_t level_at(const std::byte* operand, DType dtype);

/// The windows over a channels-last image whose padding is written out.
class StagedWindows {
 public:
  /// `form` gives the type, offset and padding of the copy. None is made if the image is already
  /// in that form, unless the kernel `overreads` it. The level in `late_zero`, if there is one, is
  /// added to the padding in each run.
  StagedWindows(PlanBuilder& builder, const View& image, Window window, Staging form,
                bool overreads, const View& late_zero = {});

  const View& image() const { return image_; }

  /// Where each window starts.
  Extents starts() const;

  /// Where each tap lies from there. With `by_lines`, only the first of each line counts.
  std::vector<int64_t> taps(bool by_lines = false) const;

  /// Whether a line of taps, with their channels, is one run in memory.
  bool taps_touch() const;

 private:
  int64_t stride(size_t axis) const;

  View image_;
  Window window_;
};

/// A dense copy of `rows` in that form, which may be read a little beyond its end.
View staged_rows(PlanBuilder& builder, const View& rows, Staging form);

/// The matrices that start at `view`, packed. That is a step, unless they are constant.
View packed_levels(PlanBuilder& builder, const View& view, const IntegerScheme& scheme,
                   IntegerMatrices source);

Tensor packed_now(const IntegerPacker& packer, const std::byte* levels, ThreadPool& pool);

/// A form of a constant view, through the weight cache. `details` must tell it from all others.
Tensor cached_form(PlanBuilder& builder, const View& view, std::vector<int64_t> details,
                   const std::function<Tensor()>& make);

}  // namespace plumb
