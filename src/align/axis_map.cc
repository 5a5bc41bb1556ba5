#include "align/axis_map.h"

#include <numeric>
#include <set>

#include "ops/evaluate.h"
#include "ops/registry.h"

namespace plumb {
namespace {

constexpr size_t kMostReorderedAxes = 6;

/// The last `count` axes of size 1, or as many as there are. A batch is the last to go.
std::vector<int64_t> unit_axes(const Shape& shape, size_t count) {
  std::vector<int64_t> axes;
  for (size_t axis = shape.size(); axis-- > 0 && axes.size() < count;) {
    if (shape[axis] == 1) {
      axes.insert(axes.begin(), static_cast<int64_t>(axis));
    }
  }
  return axes;
}

Shape without_axes(Shape shape, const std::vector<int64_t>& axes) {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    shape.erase(shape.begin() + *axis);
  }
  return shape;
}

}  // namespace

AxisMap AxisMap::inverse() const {
  AxisMap back{added, order, dropped};
  for (size_t axis = 0; axis < order.size(); ++axis) {
    back.order[order[axis]] = static_cast<int64_t>(axis);
  }
  return back;
}

Tensor AxisMap::apply(const Tensor& x) const {
  Tensor y = x.reshaped(without_axes(x.shape(), dropped));
  if (!order.empty()) {
    y = evaluate(make_op({"Transpose", {{"perm", order}}}), {y}).front();
  }
  Shape shape = y.shape();
  for (const int64_t axis : added) {
    shape.insert(shape.begin() + axis, 1);
  }
  return y.reshaped(shape);
}

ValueId AxisMap::apply(GraphBuilder& graph, ValueId x) const {
  x = dropped.empty() ? x : graph.apply("Squeeze", {x, graph.integers(dropped)});
  x = order.empty() ? x : graph.apply("Transpose", {x}, {{"perm", order}});
  return added.empty() ? x : graph.apply("Unsqueeze", {x, graph.integers(added)});
}

int64_t AxisMap::source_of(int64_t position, const Shape& from) const {
  if (order.empty()) {
    return position;
  }
  const Shape sizes = without_axes(from, dropped);
  const std::vector<int64_t> strides = strides_of(sizes);
  int64_t source = 0;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    source += position % sizes[*axis] * strides[*axis];
    position /= sizes[*axis];
  }
  return source;
}

std::vector<AxisMap> axis_maps(const Shape& from, const Shape& to) {
  const size_t rank = std::min(from.size(), to.size());
  const AxisMap plain{.dropped = unit_axes(from, from.size() - rank),
                      .added = unit_axes(to, to.size() - rank)};
  const Shape before = without_axes(from, plain.dropped);
  const Shape after = without_axes(to, plain.added);
  if (!std::is_permutation(before.begin(), before.end(), after.begin(), after.end())) {
    return {};
  }
  std::vector<AxisMap> maps;
  std::set<std::vector<int64_t>> seen;  // the orders of the axes that are longer than 1
  std::vector<int64_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  do {
    std::vector<int64_t> longer = order;
    std::erase_if(longer, [&](int64_t axis) { return before[axis] == 1; });
    const auto fits = [&](int64_t axis, int64_t size) { return before[axis] == size; };
    if (std::equal(order.begin(), order.end(), after.begin(), fits) && seen.insert(longer).second) {
      maps.push_back(plain);
      maps.back().order =
          std::is_sorted(order.begin(), order.end()) ? std::vector<int64_t>() : order;
    }
  } while (rank <= kMostReorderedAxes && std::next_permutation(order.begin(), order.end()));
  return maps;
}

}  // namespace plumb
