#include "ops/math/reduce.h"

#include <cmath>
#include <limits>

#include "ops/array/strided.h"
#include "ops/math/family.h"
#include "ops/math/pointwise.h"
#include "ops/sum.h"

namespace plumb {
namespace {

constexpr auto kKinds = std::to_array<std::pair<std::string_view, ReduceKind>>({
    {"ReduceL1", ReduceKind::L1},
    {"ReduceL2", ReduceKind::L2},
    {"ReduceLogSum", ReduceKind::LogSum},
    {"ReduceLogSumExp", ReduceKind::LogSumExp},
    {"ReduceMax", ReduceKind::Max},
    {"ReduceMean", ReduceKind::Mean},
    {"ReduceMin", ReduceKind::Min},
    {"ReduceProd", ReduceKind::Prod},
    {"ReduceSum", ReduceKind::Sum},
    {"ReduceSumSquare", ReduceKind::SumSquare},
});

ReduceKind kind_named(std::string_view type) {
  return std::find_if(kKinds.begin(), kKinds.end(),
                      [&](const auto& entry) { return entry.first == type; })
      ->second;
}

int axes_input_since(ReduceKind kind) {
  return kind == ReduceKind::Sum ? 13 : 18;
}

/// Reduces groups of elements that lie as `group` says. T is float, double, int64 or uint64.
template <typename T>
class Reducer {
 public:
  using Wide = std::conditional_t<std::is_floating_point_v<T>, double, T>;

  Reducer(const ReduceOp& op, const StridedView& group)
      : op_(op), count_(group.size()), cursor_(group) {}

  Wide reduce(const T* first) {
    first_ = first;
    switch (op_.kind()) {
      case ReduceKind::Max:
        return extreme(PointwiseKind::Max);
      case ReduceKind::Min:
        return extreme(PointwiseKind::Min);
      case ReduceKind::Prod:
        return fold(PointwiseKind::Mul, 1, count_);
      case ReduceKind::Mean:
        return combine(PointwiseKind::Div, sum(itself), static_cast<Wide>(count_));
      case ReduceKind::L1:
        return sum(magnitude);
      case ReduceKind::SumSquare:
        return sum(square);
      case ReduceKind::Sum:
        return sum(itself);
      default:
        return reduce_reals();
    }
  }

 private:
  static Wide itself(Wide x) { return x; }
  static Wide square(Wide x) { return combine(PointwiseKind::Mul, x, x); }
  static Wide magnitude(Wide x) { return x > 0 ? x : combine(PointwiseKind::Sub, Wide{0}, x); }

  Wide next() { return first_[cursor_.next()]; }

  template <typename Term>
  Wide sum(const Term& term) {
    Sum<T> total(op_);
    for (int64_t i = 0; i < count_; ++i) {
      total.add(static_cast<typename Sum<T>::Wide>(term(next())));
    }
    return static_cast<Wide>(total.wide());
  }

  Wide fold(PointwiseKind kind, Wide result, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      result = combine(kind, result, next());
    }
    return result;
  }

  Wide extreme(PointwiseKind kind) { return fold(kind, next(), count_ - 1); }

  Wide reduce_reals() {
    if constexpr (std::is_floating_point_v<T>) {
      if (op_.kind() == ReduceKind::L2) {
        return std::sqrt(sum(square));
      }
      if (op_.kind() == ReduceKind::LogSum) {
        return std::log(sum(itself));
      }
      const double largest = extreme(PointwiseKind::Max);
      const double shift = std::isfinite(largest) ? largest : 0;
      return shift + std::log(sum([shift](double x) { return std::exp(x - shift); }));
    } else {
      detail::fail_for_type(kDTypeOf<T>);
    }
  }

  const ReduceOp& op_;
  int64_t count_;
  Cursor cursor_;  // back at the start after each pass over a group
  const T* first_ = nullptr;
};

/// What reducing no elements gives. In an integer type it saturates.
double identity_of(ReduceKind kind, DType type) {
  using Numbers = std::numeric_limits<double>;
  switch (kind) {
    case ReduceKind::Max:
      return type == DType::Bool ? 0 : -Numbers::infinity();
    case ReduceKind::LogSum:
    case ReduceKind::LogSumExp:
      return -Numbers::infinity();
    case ReduceKind::Min:
      return Numbers::infinity();
    case ReduceKind::Mean:
      return Numbers::quiet_NaN();
    case ReduceKind::Prod:
      return 1;
    default:
      return 0;
  }
}

DType working_type(ReduceKind kind, DType type) {
  if (is_float(type)) {
    return type;
  }
  if (kind == ReduceKind::L2 || kind == ReduceKind::LogSum || kind == ReduceKind::LogSumExp) {
    return DType::Float64;
  }
  return type == DType::UInt64 ? type : DType::Int64;
}

void reduce(const ReduceOp& op, const Tensor& x, const PerAxis<bool>& is_reduced, Tensor& y) {
  const PerAxis<int64_t> strides = dense_strides(x.shape());
  StridedView groups;
  StridedView group;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    (is_reduced[axis] ? group : groups).nest(x.shape()[axis], strides[axis]);
  }
  dispatch<float, double, int64_t, uint64_t>(x.dtype(), [&]<typename T>(T /*type*/) {
    Reducer<T> reducer(op, group);
    Cursor starts(groups);
    const T* elements = x.values<T>().data();
    for (T& result : y.mutable_values<T>()) {
      result = static_cast<T>(reducer.reduce(elements + starts.next()));
    }
  });
}

}  // namespace

ReduceOp::ReduceOp(OpReader& reader)
    : PlainOp(reader.spec()),
      kind_(kind_named(type())),
      axes_(reader, {"axes", 1, axes_input_since(kind_)}),
      keeps_dims_(reader.flag("keepdims", true)),
      no_axes_means_none_(reader.opset() >= axes_input_since(kind_) &&
                          reader.flag("noop_with_empty_axes")) {}

PerAxis<bool> ReduceOp::reduced_axes(const Tensor& axes, size_t rank) const {
  PerAxis<bool> is_reduced = listed_axes(axes, rank);
  if (axes.size() == 0) {
    is_reduced.fill(!no_axes_means_none_);
  }
  return is_reduced;
}

std::vector<size_t> ReduceOp::axes(Operands inputs) const {
  const PerAxis<bool> is_reduced = reduced_axes(axes_.in(inputs), inputs[0].rank());
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < inputs[0].rank(); ++axis) {
    if (is_reduced[axis]) {
      axes.push_back(axis);
    }
  }
  return axes;
}

std::vector<DType> ReduceOp::output_types(InputTypes inputs) const {
  const bool takes_bool = kind_ == ReduceKind::Max || kind_ == ReduceKind::Min;
  require_class(inputs, 0, takes_bool ? TypeClass::Any : TypeClass::Number);
  axes_.check(inputs);
  return {inputs[0]};
}

std::vector<Shape> ReduceOp::output_shapes(Operands inputs) const {
  const PerAxis<bool> is_reduced = reduced_axes(axes_.in(inputs), inputs[0].rank());
  Shape shape;
  for (size_t axis = 0; axis < inputs[0].rank(); ++axis) {
    if (!is_reduced[axis]) {
      shape.push_back(inputs[0].shape[axis]);
    } else if (keeps_dims_) {
      shape.push_back(1);
    }
  }
  return {shape};
}

void ReduceOp::evaluate(Inputs inputs, Outputs outputs) const {
  const Tensor& x = inputs[0];
  Tensor& y = outputs[0];
  const PerAxis<bool> is_reduced = reduced_axes(axes_.in(inputs), x.rank());
  const DType working = working_type(kind_, x.dtype());
  if (x.size() == 0) {
    fill(y, 0, y.size(), Tensor::scalar(identity_of(kind_, y.dtype())).converted(y.dtype()));
  } else if (working == x.dtype()) {
    reduce(*this, x, is_reduced, y);
  } else {
    Tensor wide = Tensor::uninitialized(working, y.shape());
    reduce(*this, x.converted(working), is_reduced, wide);
    convert_elements(wide, y);
  }
}

void add_reduce_ops(OpList& list) {
  for (const auto& entry : kKinds) {
    list.add<ReduceOp>(entry.first, {1, 2});
  }
}

}  // namespace plumb
