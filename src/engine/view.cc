#include "engine/view.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>

namespace plumb {

AxisOrder row_major(size_t rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

AxisOrder channels_last(size_t rank) {
  AxisOrder order = row_major(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

AxisOrder ending_in(AxisOrder order, const AxisOrder& axes) {
  std::erase_if(order, [&](size_t axis) { return std::ranges::count(axes, axis) > 0; });
  order.insert(order.end(), axes.begin(), axes.end());
  return order;
}

View View::dense(BufferId buffer, DType dtype, const Shape& shape, const AxisOrder& order) {
  View view{buffer, dtype, 0, shape, std::vector<int64_t>(shape.size())};
  int64_t stride = 1;
  for (size_t i = order.size(); i > 0; --i) {
    view.strides[order[i - 1]] = stride;
    stride *= shape[order[i - 1]];
  }
  return view;
}

Extents View::extents(size_t begin, size_t end) const {
  Extents result;
  for (size_t axis = begin; axis < end; ++axis) {
    result.push_back(extent(axis));
  }
  return result;
}

bool View::is_dense(const AxisOrder& order) const {
  int64_t stride = 1;
  for (size_t i = order.size(); i > 0; --i) {
    const size_t axis = order[i - 1];
    if (shape[axis] != 1 && strides[axis] != stride) {
      return size() == 0;
    }
    stride *= shape[axis];
  }
  return true;
}

AxisOrder View::order() const {
  AxisOrder places;
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != 0) {
      places.push_back(axis);
    }
  }
  AxisOrder sorted = places;
  std::sort(sorted.begin(), sorted.end(), [&](size_t a, size_t b) {
    return std::pair(-std::abs(strides[a]), a) < std::pair(-std::abs(strides[b]), b);
  });
  AxisOrder result = row_major(rank());
  for (size_t i = 0; i < places.size(); ++i) {
    result[places[i]] = sorted[i];
  }
  return result;
}

View View::permuted(const AxisOrder& axes) const {
  View result = *this;
  for (size_t i = 0; i < axes.size(); ++i) {
    result.shape[i] = shape[axes[i]];
    result.strides[i] = strides[axes[i]];
  }
  return result;
}

View View::sliced(size_t axis, int64_t start, int64_t length, int64_t step) const {
  View result = *this;
  result.offset += length == 0 ? 0 : start * strides[axis];
  result.shape[axis] = length;
  result.strides[axis] *= step;
  return result;
}

View View::broadcast_to(const Shape& wanted) const {
  View result{buffer, dtype, offset, wanted, std::vector<int64_t>(wanted.size(), 0)};
  for (size_t i = 1; i <= std::min(rank(), wanted.size()); ++i) {
    if (shape[rank() - i] != 1) {
      result.strides[wanted.size() - i] = strides[rank() - i];
    }
  }
  return result;
}

View View::in_batch(Shape batch) const {
  batch.insert(batch.end(), shape.end() - 2, shape.end());
  return broadcast_to(batch);
}

View View::with_new_axis(size_t axis) const {
  View result = *this;
  result.shape.insert(result.shape.begin() + static_cast<ptrdiff_t>(axis), 1);
  result.strides.insert(result.strides.begin() + static_cast<ptrdiff_t>(axis), 0);
  return result;
}

std::optional<View> View::reshaped(const Shape& wanted) const {
  View result{buffer, dtype, offset, wanted, std::vector<int64_t>(wanted.size(), 0)};
  if (size() == 0) {
    return result;
  }
  // Each new axis must be cut from one run of evenly spaced elements.
  Extents runs = merged(extents(0, rank()));
  for (size_t axis = wanted.size(); axis > 0; --axis) {
    const int64_t length = wanted[axis - 1];
    if (length == 1) {
      continue;
    }
    Extent& run = runs.back();
    if (run.size % length != 0) {
      return std::nullopt;
    }
    result.strides[axis - 1] = run.stride;
    run = {run.size / length, run.stride * length};
    if (run.size == 1) {
      runs.pop_back();
    }
  }
  return result;
}

AxisOrder View::order_for_reshape(const Shape& wanted) const {
  std::vector<int64_t> boundaries(wanted.size());
  std::partial_sum(wanted.begin(), wanted.end(), boundaries.begin(), std::multiplies());

  // Axes that the reshape mixes must stay together. Each such group goes where its finest one lies.
  std::vector<int64_t> finest(rank());
  int64_t elements = 1;
  int64_t least = std::numeric_limits<int64_t>::max();
  for (size_t axis = 0, first = 0; axis < rank(); ++axis) {
    elements *= shape[axis];
    if (shape[axis] > 1 && strides[axis] != 0) {
      least = std::min(least, std::abs(strides[axis]));
    }
    if (std::binary_search(boundaries.begin(), boundaries.end(), elements)) {
      for (; first <= axis; ++first) {
        finest[first] = least;
      }
      least = std::numeric_limits<int64_t>::max();
    }
  }
  AxisOrder result = row_major(rank());
  std::sort(result.begin(), result.end(), [&](size_t a, size_t b) {
    return std::pair(-finest[a], a) < std::pair(-finest[b], b);
  });
  return result;
}

StridedCopy copy_between(const View& from, const View& to) {
  std::vector<CopyAxis> axes;
  for (size_t axis = 0; axis < from.rank(); ++axis) {
    axes.push_back({from.shape[axis], from.strides[axis], to.strides[axis]});
  }
  return {size_of(from.dtype), std::move(axes)};
}

}  // namespace plumb
