#include "compare/accuracy/answers.h"

#include <algorithm>

namespace plumb {

double BoxEdges::area() const {
  return std::max(right - left, 0.0) * std::max(bottom - top, 0.0);
}

double BoxEdges::area_shared_with(const BoxEdges& other) const {
  return BoxEdges{std::max(left, other.left), std::max(top, other.top),
                  std::min(right, other.right), std::min(bottom, other.bottom)}
      .area();
}

double BoxEdges::overlap(const BoxEdges& other) const {
  const double shared = area_shared_with(other);
  return shared > 0 ? shared / (area() + other.area() - shared) : 0;
}

}  // namespace plumb
