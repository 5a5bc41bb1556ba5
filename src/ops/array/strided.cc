#include "ops/array/strided.h"

namespace plumb {

PerAxis<int64_t> dense_strides(const Shape& shape) {
  PerAxis<int64_t> strides{};
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

StridedView StridedView::broadcasting(const Shape& from, const Shape& to) {
  const PerAxis<int64_t> strides = dense_strides(from);
  StridedView view;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const size_t from_end = to.size() - axis;
    const bool is_repeated = from_end > from.size() || from[from.size() - from_end] == 1;
    view.nest(to[axis], is_repeated ? 0 : strides[from.size() - from_end]);
  }
  return view;
}

void StridedView::nest(int64_t length, int64_t stride) {
  if (length == 1) {
    return;
  }
  if (depth_ > 0 && loops_[depth_ - 1].stride == length * stride) {
    loops_[depth_ - 1] = {loops_[depth_ - 1].length * length, stride};
  } else {
    loops_.at(depth_++) = {length, stride};
  }
}

int64_t StridedView::size() const {
  int64_t count = 1;
  for (const Loop& loop : loops()) {
    count *= loop.length;
  }
  return count;
}

Cursor::Cursor(const StridedView& view, int64_t position) : loops_(view.loops()) {
  for (size_t depth = loops_.size(); position > 0 && depth-- > 0;) {
    counters_[depth] = position % loops_[depth].length;
    position /= loops_[depth].length;
    offset_ += counters_[depth] * loops_[depth].stride;
  }
}

void copy_view(const Tensor& from, StridedView view, int64_t start, Tensor& to) {
  const ElementCopier copier(from, to);
  const StridedView::Loop row = view.take_innermost();
  Cursor rows(view);
  for (int64_t written = 0; written < to.size(); written += row.length) {
    const int64_t first = start + rows.next();
    if (row.stride == 1) {
      copier.copy(first, written, row.length);
      continue;
    }
    for (int64_t i = 0; i < row.length; ++i) {
      copier.copy(first + i * row.stride, written + i);
    }
  }
}

void copy_all(const Tensor& from, Tensor& to) {
  ElementCopier(from, to).copy(0, 0, to.size());
}

void fill(Tensor& tensor, int64_t first, int64_t count, const Tensor& value) {
  if (!value) {
    const auto size = static_cast<int64_t>(size_of(tensor.dtype()));
    std::fill_n(tensor.mutable_data() + first * size, count * size, std::byte{0});
    return;
  }
  const ElementCopier copier(value, tensor);
  for (int64_t i = 0; i < count; ++i) {
    copier.copy(0, first + i);
  }
}

}  // namespace plumb
