#include "engine/observer.h"

#include "ops/evaluate.h"
#include "ops/registry.h"

namespace plumb {

Shape Observed::shape() const {
  Shape sizes(order.size());
  for (size_t axis = 0; axis < order.size(); ++axis) {
    sizes[static_cast<size_t>(order[axis])] = stored.shape()[axis];
  }
  return sizes;
}

Tensor Observed::reordered(const std::vector<int64_t>& wanted) const {
  if (wanted == order) {
    return stored.clone();
  }
  std::vector<int64_t> permutation;
  for (const int64_t axis : wanted) {
    permutation.push_back(std::find(order.begin(), order.end(), axis) - order.begin());
  }
  return evaluate(make_op({"Transpose", {{"perm", permutation}}}), {stored}).front();
}

}  // namespace plumb
