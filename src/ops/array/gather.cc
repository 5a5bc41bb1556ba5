// Operators that read or write at positions that another tensor names.

#include "ops/array/gather.h"

#include <algorithm>

#include "ops/array/family.h"
#include "ops/array/strided.h"
#include "ops/math/pointwise.h"
#include "support/error.h"

namespace plumb {
namespace {

Shape gathered_shape(Shape shape, size_t axis, const Shape& indices) {
  const auto place = shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis));
  shape.insert(place, indices.begin(), indices.end());
  return shape;
}

/// The elements of an index tensor. Only one that is negative or out of range costs a call. Out of
/// range, it is an error.
class IndexReader {
 public:
  IndexReader(const Tensor& indices, const Shape& indexed)
      : narrow_(indices.dtype() == DType::Int32 ? indices.values<int32_t>().data() : nullptr),
        wide_(indices.dtype() == DType::Int32 ? nullptr : indices.values<int64_t>().data()),
        shape_(indexed) {}

  int64_t at(int64_t position, size_t axis) const {
    const int64_t index = wide_ != nullptr ? wide_[position] : narrow_[position];
    return index >= 0 && index < shape_[axis] ? index : resolve_index(index, shape_, axis);
  }

 private:
  const int32_t* narrow_;
  const int64_t* wide_;
  const Shape& shape_;
};

void gather(const Tensor& x, size_t axis, const Tensor& indices, Tensor& y) {
  const AroundAxis around(x.shape(), axis);
  const ElementCopier copier(x, y);
  const IndexReader reader(indices, x.shape());
  for (int64_t row = 0, written = 0; written < y.size(); ++row) {
    for (int64_t i = 0; i < indices.size(); ++i, written += around.inner) {
      copier.copy((row * around.length + reader.at(i, axis)) * around.inner, written, around.inner);
    }
  }
}

/// How GatherElements and ScatterElements name positions: each index replaces one coordinate of
/// its own place.
class ElementIndexing {
 public:
  explicit ElementIndexing(OpReader& reader) : axis_(reader.get<int64_t>("axis", 0)) {}

  /// The shape of what `indices` names.
  Shape named_shape(const Shape& data, const Shape& indices) const {
    const size_t indexed = resolve_axis(axis_, data.size());
    bool is_inside = indices.size() == data.size();
    for (size_t axis = 0; is_inside && axis < data.size(); ++axis) {
      is_inside = axis == indexed || indices[axis] <= data[axis];
    }
    if (!is_inside) {
      fail(ErrorKind::BadShape,
           "indices of shape {} do not fit data of shape {}: they need its rank, and may be "
           "larger only on axis {}",
           to_string(indices), to_string(data), indexed);
    }
    return indices;
  }

  /// Calls `visit(offset in data, offset in what is named, count)` for each named run of elements.
  template <typename Visit>
  void for_each_run(const Shape& data, const Tensor& indices, const Visit& visit) const {
    const size_t indexed = resolve_axis(axis_, data.size());
    const PerAxis<int64_t> strides = dense_strides(data);
    StridedView view;
    for (size_t axis = 0; axis < data.size(); ++axis) {
      view.nest(indices.shape()[axis], axis == indexed ? 0 : strides[axis]);
    }
    const IndexReader reader(indices, data);
    const int64_t step = strides[indexed];
    Cursor cursor(view);
    for (int64_t done = 0; done < indices.size();) {
      const Cursor::Run run = cursor.run();
      const int64_t count = std::min(run.length, indices.size() - done);
      for (int64_t i = 0; i < count; ++i, ++done) {
        visit(run.first + i * run.stride + reader.at(done, indexed) * step, done, 1);
      }
      cursor.skip(count);
    }
  }

 private:
  int64_t axis_;
};

/// How GatherND and ScatterND name positions: the last axis of the indices holds coordinates.
class TupleIndexing {
 public:
  explicit TupleIndexing(OpReader& reader)
      : batch_rank_(reader.spec().type == "GatherND" ? reader.get<int64_t>("batch_dims", 0) : 0) {}

  Shape named_shape(const Shape& data, const Shape& indices) const {
    if (batch_rank_ < 0 || batch_rank_ >= std::ssize(indices) ||
        indices.back() > std::ssize(data) - batch_rank_ ||
        !std::equal(indices.begin(), indices.begin() + batch_rank_, data.begin())) {
      fail(ErrorKind::BadShape,
           "indices of shape {} do not fit data of shape {}: they must share {} batch axes, and "
           "end in no more coordinates than the data has further axes",
           to_string(indices), to_string(data), batch_rank_);
    }
    Shape shape(indices.begin(), indices.end() - 1);
    shape.insert(shape.end(), data.begin() + batch_rank_ + indices.back(), data.end());
    return shape;
  }

  template <typename Visit>
  void for_each_run(const Shape& data, const Tensor& indices, const Visit& visit) const {
    const auto first_axis = static_cast<size_t>(batch_rank_);
    const size_t end_axis = first_axis + static_cast<size_t>(indices.shape().back());
    const std::span<const int64_t> tuples = std::span(indices.shape()).first(indices.rank() - 1);
    const int64_t run = element_count(std::span(data).subspan(end_axis));
    const int64_t tuple_count = run == 0 ? 0 : element_count(tuples);
    const int64_t tuples_per_batch = element_count(tuples.subspan(first_axis));
    const IndexReader reader(indices, data);
    for (int64_t tuple = 0, read = 0; tuple < tuple_count; ++tuple) {
      int64_t place = first_axis == 0 ? 0 : tuple / tuples_per_batch;
      for (size_t axis = first_axis; axis < end_axis; ++axis) {
        place = place * data[axis] + reader.at(read++, axis);
      }
      visit(place * run, tuple * run, run);
    }
  }

 private:
  int64_t batch_rank_;
};

template <typename Indexing>
class GatherBy final : public PlainOp {
 public:
  explicit GatherBy(OpReader& reader) : PlainOp(reader.spec()), indexing_(reader) {}

  Traits traits() const override { return {.role = Role::Picks}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_class(inputs, 1, TypeClass::Index);
    return {inputs[0]};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    return {indexing_.named_shape(inputs[0].shape, inputs[1].shape)};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    if (inputs[0].dtype() == DType::Float32) {
      // With a size that the compiler knows, one element is one move.
      const float* from = inputs[0].values<float>().data();
      float* to = outputs[0].mutable_values<float>().data();
      indexing_.for_each_run(inputs[0].shape(), inputs[1],
                             [=](int64_t place, int64_t named, int64_t count) {
                               std::copy_n(from + place, count, to + named);
                             });
      return;
    }
    const ElementCopier copier(inputs[0], outputs[0]);
    indexing_.for_each_run(
        inputs[0].shape(), inputs[1],
        [&](int64_t place, int64_t named, int64_t count) { copier.copy(place, named, count); });
  }

 private:
  Indexing indexing_;
};

/// Combines `count` elements of `updates`, from `first` on, into those of `y` from `place` on.
void combine_into(Tensor& y, int64_t place, PointwiseKind kind, const Tensor& updates,
                  int64_t first, int64_t count) {
  const auto combine_as = [&]<typename T>(T /*type*/) {
    using Integer = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    using Wide = std::conditional_t<std::is_floating_point_v<T>, double, Integer>;
    T* targets = y.mutable_values<T>().data() + place;
    const T* terms = updates.values<T>().data() + first;
    for (int64_t i = 0; i < count; ++i) {
      targets[i] = static_cast<T>(combine(kind, Wide{targets[i]}, Wide{terms[i]}));
    }
  };
  if (y.dtype() == DType::Bool) {
    combine_as(bool{});
  } else {
    dispatch_number(y.dtype(), combine_as);
  }
}

/// Updates are applied in order, so where several name one position the last one stays.
template <typename Indexing>
class ScatterBy final : public PlainOp {
 public:
  using Reduction = std::optional<PointwiseKind>;

  explicit ScatterBy(OpReader& reader)
      : PlainOp(reader.spec()),
        indexing_(reader),
        reduction_(reader.choice<Reduction>("reduction", {{"none", std::nullopt},
                                                          {"add", PointwiseKind::Add},
                                                          {"mul", PointwiseKind::Mul},
                                                          {"max", PointwiseKind::Max},
                                                          {"min", PointwiseKind::Min}})) {}

  Traits traits() const override { return {.role = reduction_ ? Role::Computes : Role::Picks}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_class(inputs, 1, TypeClass::Index);
    require_same_type(inputs, 0, 2);
    return {inputs[0]};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    const Shape named = indexing_.named_shape(inputs[0].shape, inputs[1].shape);
    if (inputs[2].shape != named) {
      fail(ErrorKind::BadShape, "the updates have shape {}, but the indices call for {}",
           to_string(inputs[2].shape), to_string(named));
    }
    return {inputs[0].shape};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    copy_all(inputs[0], outputs[0]);
    if (reduction_ == PointwiseKind::Add && outputs[0].dtype() == DType::Float32) {
      add_floats(inputs, outputs[0].mutable_values<float>().data());
      return;
    }
    const ElementCopier copier(inputs[2], outputs[0]);
    const auto update = [&](int64_t place, int64_t named, int64_t count) {
      if (reduction_) {
        combine_into(outputs[0], place, *reduction_, inputs[2], named, count);
      } else {
        copier.copy(named, place, count);
      }
    };
    indexing_.for_each_run(inputs[0].shape(), inputs[1], update);
  }

 private:
  /// The reduction with which graph networks gather their messages.
  void add_floats(Inputs inputs, float* sums) const {
    const float* terms = inputs[2].values<float>().data();
    const auto add = [&](int64_t place, int64_t named, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        sums[place + i] += terms[named + i];
      }
    };
    indexing_.for_each_run(inputs[0].shape(), inputs[1], add);
  }

  Indexing indexing_;
  Reduction reduction_;
};

}  // namespace

GatherOp::GatherOp(OpReader& reader)
    : PlainOp(reader.spec()), axis_(reader.get<int64_t>("axis", 0)) {}

std::vector<DType> GatherOp::output_types(InputTypes inputs) const {
  require_class(inputs, 1, TypeClass::Index);
  return {inputs[0]};
}

std::vector<Shape> GatherOp::output_shapes(Operands inputs) const {
  return {gathered_shape(inputs[0].shape, axis(inputs[0].rank()), inputs[1].shape)};
}

void GatherOp::evaluate(Inputs inputs, Outputs outputs) const {
  gather(inputs[0], axis(inputs[0].rank()), inputs[1], outputs[0]);
}

Tensor take(const Tensor& x, size_t axis, const Tensor& indices) {
  Tensor y = Tensor::uninitialized(x.dtype(), gathered_shape(x.shape(), axis, indices.shape()));
  gather(x, axis, indices, y);
  return y;
}

void add_gather_ops(OpList& list) {
  list.add<GatherOp>("Gather", {2, 2});
  list.add<GatherBy<ElementIndexing>>("GatherElements", {2, 2});
  list.add<GatherBy<TupleIndexing>>("GatherND", {2, 2});
  list.add<ScatterBy<ElementIndexing>>("Scatter", {3, 3});
  list.add<ScatterBy<ElementIndexing>>("ScatterElements", {3, 3});
  list.add<ScatterBy<TupleIndexing>>("ScatterND", {3, 3});
}

}  // namespace plumb
