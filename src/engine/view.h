#pragma once

// Inside a plan, every value is a strided view of a buffer. Rearranging a value changes only its
// view; elements move when a kernel needs them in an order that the view does not have.
//
// Convolutions and pools write channels last, and pointwise steps, Concat, Pad and Resize follow
// their input. So an image network transposes only at its ends, and the transposes of an attention
// vanish into its products.

#include <optional>
#include <vector>

#include "kernels/extents.h"
#include "kernels/strided_copy.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace plumb {

using BufferId = size_t;

/// A value's axes in the order in which they lie in memory, outermost first.
using AxisOrder = std::vector<size_t>;

AxisOrder row_major(size_t rank);

/// The order that convolutions keep: batch, the spatial axes, channels.
AxisOrder channels_last(size_t rank);

/// `order` with `axes` moved to its end.
AxisOrder ending_in(AxisOrder order, const AxisOrder& axes);

/// Absent by default, as an omitted input is.
struct View {
  BufferId buffer = 0;
  DType dtype = DType::Undefined;  ///< As it is stored. Only a device stores narrow floats.
  int64_t offset = 0;              ///< In elements, as the strides are.
  Shape shape;
  std::vector<int64_t> strides;

  static View dense(BufferId buffer, DType dtype, const Shape& shape, const AxisOrder& order);

  explicit operator bool() const { return dtype != DType::Undefined; }
  bool operator==(const View&) const = default;

  size_t rank() const { return shape.size(); }
  int64_t size() const { return element_count(shape); }
  Extent extent(size_t axis) const { return {shape[axis], strides[axis]}; }
  Extents extents(size_t begin, size_t end) const;

  /// Whether neighbours along `axis` are neighbours in memory.
  bool is_contiguous(size_t axis) const { return shape[axis] == 1 || strides[axis] == 1; }
  bool is_dense(const AxisOrder& order) const;

  /// The axis order that best matches the strides. An axis of size 1, or a broadcast one, keeps its
  /// position.
  AxisOrder order() const;

  /// Axis i of the result is axis `axes[i]`.
  View permuted(const AxisOrder& axes) const;
  View sliced(size_t axis, int64_t start, int64_t length, int64_t step = 1) const;
  View broadcast_to(const Shape& wanted) const;

  /// This view, which ends in a matrix, broadcast to `batch` before that.
  View in_batch(Shape batch) const;
  View with_new_axis(size_t axis) const;

  /// Nothing if the strides do not allow it.
  std::optional<View> reshaped(const Shape& wanted) const;

  /// An order in which a dense copy can be reshaped, and that moves the axes as little as it may.
  AxisOrder order_for_reshape(const Shape& wanted) const;
};

/// The copy between two views of one shape and type, counted from their first elements.
StridedCopy copy_between(const View& from, const View& to);

}  // namespace plumb
