#include "buffers/explanation.h"

#include <algorithm>

namespace plumb::buffers {
namespace {

/// Calls `visit(position in the buffer, plane)` for each element of the frame, in row-major order.
template <typename Visit>
void walk(const Frame& frame, const Arrangement& arrangement, const Visit& visit) {
  const size_t last = frame.rank() - 1;
  const bool planes_alternate = frame.channel == last && frame.plane_count() > 1;
  const int64_t origin = arrangement.offset_along(frame, last, 0);
  for (int64_t start = 0; start < frame.count; start += frame.sizes[last]) {
    const Index index = frame.index_of(start);
    const int64_t base = arrangement.position_of(frame, index) - origin;
    const int64_t plane = frame.plane_of(index);
    for (int64_t i = 0; i < frame.sizes[last]; ++i) {
      visit(base + arrangement.offset_along(frame, last, i), planes_alternate ? i : plane);
    }
  }
}

}  // namespace

Target::Target(const Tensor& tensor)
    : dtype(tensor.dtype()), values(tensor.converted(DType::Float32)), frame(tensor.shape()) {}

Tensor restore(const Target& target, const Explanation& explanation) {
  Tensor restored = Tensor::uninitialized(DType::Float32, target.values.shape());
  float* next = restored.mutable_values<float>().data();
  const int64_t count = explanation.elements.count();
  walk(target.frame, explanation.arrangement, [&](int64_t position, int64_t plane) {
    const Line& line = explanation.scaling.line(static_cast<size_t>(plane));
    *next++ =
        position < count ? static_cast<float>(line.undo(explanation.elements[position])) : NAN;
  });
  return restored;
}

int64_t missing_count(const Target& target, const Explanation& explanation) {
  return std::max<int64_t>(0, target.frame.count - explanation.elements.count());
}

bool is_sized_for_other_type(const Target& target, const Elements& elements) {
  const DType meant = elements.taken_for == DType::Undefined ? target.dtype : elements.taken_for;
  return elements.byte_count() == target.frame.count * static_cast<int64_t>(size_of(meant));
}

bool is_padded(const Target& target, const Explanation& explanation) {
  const Elements& elements = explanation.elements;
  const bool has_tail = elements.byte_count() > target.frame.count * elements.width();
  return explanation.arrangement.has_gaps(target.frame) ||
         (has_tail && !is_sized_for_other_type(target, elements));
}

}  // namespace plumb::buffers
