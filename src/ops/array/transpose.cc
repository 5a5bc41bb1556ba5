// Operators that read the whole of a tensor in another order, perhaps several times.

#include "ops/array/transpose.h"

#include "ops/array/family.h"
#include "ops/array/strided.h"
#include "ops/trace.h"
#include "support/error.h"

namespace plumb {
namespace {

class Expand final : public PlainOp {
 public:
  explicit Expand(OpReader& reader) : PlainOp(reader.spec()) {}

  Traits traits() const override { return {.role = Role::Picks, .shape_inputs = {1}}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_class(inputs, 1, TypeClass::Index);
    return {inputs[0]};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    const Shape wanted = inputs[1].value.to_int64s();
    element_count(wanted);
    return {broadcast(inputs[0].shape, wanted)};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    const StridedView view = StridedView::broadcasting(inputs[0].shape(), outputs[0].shape());
    copy_view(inputs[0], view, 0, outputs[0]);
  }
};

class Tile final : public PlainOp {
 public:
  explicit Tile(OpReader& reader) : PlainOp(reader.spec()) {}

  Traits traits() const override { return {.role = Role::Picks, .shape_inputs = {1}}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_class(inputs, 1, TypeClass::Index);
    return {inputs[0]};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    const std::vector<int64_t> repeats = inputs[1].value.to_int64s();
    const auto is_count = [](int64_t count) { return count >= 0 && count <= kMaxElements; };
    Shape shape = inputs[0].shape;
    if (repeats.size() != shape.size() || !std::all_of(repeats.begin(), repeats.end(), is_count)) {
      fail(ErrorKind::BadShape, "cannot tile {} by {}: each axis needs one count, from 0 to {}",
           to_string(shape), bracketed(repeats), kMaxElements);
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      shape[axis] *= repeats[axis];
    }
    return {shape};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    if (outputs[0].size() == 0) {
      return;
    }
    const Shape& shape = inputs[0].shape();
    const PerAxis<int64_t> strides = dense_strides(shape);
    StridedView view;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      view.nest(outputs[0].shape()[axis] / shape[axis], 0);
      view.nest(shape[axis], strides[axis]);
    }
    copy_view(inputs[0], view, 0, outputs[0]);
  }
};

/// What DepthToSpace and SpaceToDepth share.
class BlockShuffle : public CompositeOp {
 public:
  explicit BlockShuffle(OpReader& reader)
      : CompositeOp(reader.spec()), block_(reader.require<int64_t>("blocksize")) {
    if (block_ < 1 || block_ > kMaxElements) {
      fail(ErrorKind::Malformed, "attribute 'blocksize' is {}, but must be from 1 to {}", block_,
           kMaxElements);
    }
  }

  Traits traits() const override { return {.role = Role::Rearranges}; }

 protected:
  int64_t block() const { return block_; }

  /// The size of `axis` over `divisor`. Fails unless `shape` is an image's and that is whole.
  int64_t divided(const Shape& shape, size_t axis, int64_t divisor) const {
    if (shape.size() != 4 || shape[axis] % divisor != 0) {
      fail(ErrorKind::BadShape,
           "blocks of {} need a 4-D input whose axis {} is a multiple of {}, but its shape is {}",
           block_, axis, divisor, to_string(shape));
    }
    return shape[axis] / divisor;
  }

 private:
  int64_t block_;
};

class DepthToSpace final : public BlockShuffle {
 public:
  explicit DepthToSpace(OpReader& reader)
      : BlockShuffle(reader),
        depth_is_outermost_(reader.choice<bool>("mode", {{"DCR", false}, {"CRD", true}})) {}

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Shape& shape = trace.shape(inputs[0]);
    const int64_t depth = divided(shape, 1, block() * block());
    Term x = inputs[0];
    if (depth_is_outermost_) {
      x = trace.reshape(x, {shape[0], depth, block(), block(), shape[2], shape[3]});
      x = trace.transpose(x, {0, 1, 4, 2, 5, 3});
    } else {
      x = trace.reshape(x, {shape[0], block(), block(), depth, shape[2], shape[3]});
      x = trace.transpose(x, {0, 3, 4, 1, 5, 2});
    }
    return {trace.reshape(x, {shape[0], depth, shape[2] * block(), shape[3] * block()})};
  }

 private:
  bool depth_is_outermost_;
};

class SpaceToDepth final : public BlockShuffle {
 public:
  using BlockShuffle::BlockShuffle;

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Shape& shape = trace.shape(inputs[0]);
    const int64_t height = divided(shape, 2, block());
    const int64_t width = divided(shape, 3, block());
    Term x = trace.reshape(inputs[0], {shape[0], shape[1], height, block(), width, block()});
    x = trace.transpose(x, {0, 3, 5, 1, 2, 4});
    return {trace.reshape(x, {shape[0], shape[1] * block() * block(), height, width})};
  }
};

}  // namespace

TransposeOp::TransposeOp(OpReader& reader) : PlainOp(reader.spec()) {
  if (const auto axes = reader.get<std::vector<int64_t>>("perm", {}); !axes.empty()) {
    permutation_ = Tensor::vector(axes);
  }
}

PerAxis<size_t> TransposeOp::source_axes(size_t rank) const {
  PerAxis<size_t> axes = resolve_axes(permutation_, rank, rank);
  if (!permutation_) {
    std::reverse(axes.begin(), axes.begin() + rank);
  }
  return axes;
}

std::vector<size_t> TransposeOp::permutation(size_t rank) const {
  const PerAxis<size_t> axes = source_axes(rank);
  return {axes.begin(), axes.begin() + rank};
}

std::vector<Shape> TransposeOp::output_shapes(Operands inputs) const {
  if (permutation_ && permutation_.size() != std::ssize(inputs[0].shape)) {
    fail(ErrorKind::BadShape, "the permutation {} does not fit a tensor of shape {}",
         bracketed(permutation_.values<int64_t>()), to_string(inputs[0].shape));
  }
  Shape shape;
  for (const size_t axis : permutation(inputs[0].rank())) {
    shape.push_back(inputs[0].shape[axis]);
  }
  return {shape};
}

void TransposeOp::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& shape = inputs[0].shape();
  const PerAxis<int64_t> strides = dense_strides(shape);
  const PerAxis<size_t> axes = source_axes(shape.size());
  StridedView view;
  for (size_t i = 0; i < shape.size(); ++i) {
    view.nest(shape[axes[i]], strides[axes[i]]);
  }
  copy_view(inputs[0], view, 0, outputs[0]);
}

void add_transpose_ops(OpList& list) {
  list.add<TransposeOp>("Transpose");
  list.add<Expand>("Expand", {2, 2});
  list.add<Tile>("Tile", {2, 2});
  list.add<DepthToSpace>("DepthToSpace");
  list.add<SpaceToDepth>("SpaceToDepth");
}

}  // namespace plumb
