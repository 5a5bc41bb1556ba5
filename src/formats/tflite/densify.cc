#include "formats/tflite/densify.h"

#include "formats/draft/formulas.h"
#include "formats/tflite/file.h"
#include "ops/nn/layer_rules.h"
#include "support/error.h"

namespace plumb::tflite {
namespace {

[[noreturn]] void fail_for_sparsity(std::string_view what) {
  fail(ErrorKind::Malformed, "it is sparse, and {}. Convert the model again", what);
}

std::vector<int64_t> indices_of(wire::Indices kind, const void* table) {
  if (table != nullptr && kind == wire::Indices::Ints) {
    return elements_of<int64_t>(static_cast<const wire::Ints*>(table)->values());
  }
  if (table != nullptr && kind == wire::Indices::Shorts) {
    return elements_of<int64_t>(static_cast<const wire::Shorts*>(table)->values());
  }
  if (table != nullptr && kind == wire::Indices::Bytes) {
    return elements_of<int64_t>(static_cast<const wire::Bytes*>(table)->values());
  }
  fail_for_sparsity("a compressed axis has no indices");
}

/// The extent of each axis in storage, and its stride in the dense tensor: first the tensor's own
/// axes, counted in blocks, and then the axes inside a block.
struct BlockedLayout {
  Shape sizes;
  std::vector<int64_t> strides;
};

BlockedLayout blocked_layout(const wire::Sparsity& sparsity, const std::vector<int64_t>& traversal,
                             const Shape& shape) {
  BlockedLayout layout{shape, strides_of(shape)};
  for (const int64_t axis : elements_of<int64_t>(sparsity.blocked_axes())) {
    const auto level = std::find(traversal.begin(), traversal.end(), std::ssize(layout.sizes));
    const int64_t block = sparsity.axes()->Get(level - traversal.begin())->size();
    if (axis < 0 || axis >= std::ssize(shape) || block < 1 || layout.sizes[axis] % block != 0) {
      fail_for_sparsity("its blocks do not divide its shape");
    }
    layout.sizes.push_back(block);
    layout.strides.push_back(layout.strides[axis]);
    layout.sizes[axis] /= block;
    layout.strides[axis] *= block;
  }
  return layout;
}

/// The offsets in the dense tensor of what is stored under each of `outer`, one axis further in.
std::vector<int64_t> descend(const std::vector<int64_t>& outer, const wire::SparseAxis& axis,
                             int64_t size, int64_t stride) {
  std::vector<int64_t> inner;
  if (!axis.is_compressed()) {
    for (const int64_t offset : outer) {
      for (int64_t i = 0; i < size; ++i) {
        inner.push_back(offset + i * stride);
      }
    }
    return inner;
  }
  const std::vector<int64_t> segments = indices_of(axis.segments_type(), axis.segments());
  const std::vector<int64_t> positions = indices_of(axis.positions_type(), axis.positions());
  if (segments.size() != outer.size() + 1 || !std::is_sorted(segments.begin(), segments.end()) ||
      segments.front() < 0 || segments.back() > std::ssize(positions)) {
    fail_for_sparsity("its segments do not fit its indices");
  }
  for (size_t row = 0; row < outer.size(); ++row) {
    for (int64_t i = segments[row]; i < segments[row + 1]; ++i) {
      if (positions[i] < 0 || positions[i] >= size || i - segments[row] >= size) {
        fail_for_sparsity("an index lies outside it");
      }
      inner.push_back(outer[row] + positions[i] * stride);
    }
  }
  return inner;
}

}  // namespace

Tensor densify(const wire::Sparsity& sparsity, std::span<const std::byte> stored, DType dtype,
               const Shape& shape) {
  const std::vector<int64_t> traversal = elements_of<int64_t>(sparsity.traversal());
  const size_t blocked = sparsity.blocked_axes() != nullptr ? sparsity.blocked_axes()->size() : 0;
  const std::vector<int64_t> all = nn::counting(0, shape.size() + std::min(blocked, shape.size()));
  if (sparsity.axes() == nullptr || sparsity.axes()->size() != shape.size() + blocked ||
      all.size() != shape.size() + blocked || dtype == DType::Bool ||
      !std::is_permutation(all.begin(), all.end(), traversal.begin(), traversal.end())) {
    fail_for_sparsity("its axes do not fit its shape");
  }
  Tensor dense(dtype, shape);
  if (dense.size() == 0) {
    return dense;
  }
  const BlockedLayout layout = blocked_layout(sparsity, traversal, shape);
  std::vector<int64_t> offsets = {0};
  for (size_t level = 0; level < traversal.size(); ++level) {
    offsets = descend(offsets, *sparsity.axes()->Get(level), layout.sizes[traversal[level]],
                      layout.strides[traversal[level]]);
  }
  const size_t width = size_of(dtype);
  if (stored.size() < offsets.size() * width) {
    fail_for_sparsity("it has fewer elements than indices");
  }
  for (size_t i = 0; i < offsets.size(); ++i) {
    std::copy_n(stored.data() + i * width, width, dense.mutable_data() + offsets[i] * width);
  }
  return dense;
}

}  // namespace plumb::tflite
