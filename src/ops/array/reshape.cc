#include "ops/array/reshape.h"

#include "ops/array/family.h"
#include "ops/array/strided.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

class Identity final : public ReshapingOp {
 public:
  explicit Identity(OpReader& reader) : ReshapingOp(reader.spec()) {}

  std::vector<Shape> output_shapes(Operands inputs) const override { return {inputs[0].shape}; }
};

class Reshape final : public ReshapingOp {
 public:
  explicit Reshape(OpReader& reader)
      : ReshapingOp(reader.spec()), zero_is_literal_(reader.flag("allowzero")) {}

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_class(inputs, 1, TypeClass::Index);
    return {inputs[0]};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    const Shape& from = inputs[0].shape;
    const std::vector<int64_t> wanted = inputs[1].value.to_int64s();
    const auto refuse = [&](std::string_view reason) {
      fail(ErrorKind::BadShape, "cannot reshape {} to {}: {}", to_string(from), bracketed(wanted),
           reason);
    };
    Shape shape = wanted;
    int64_t* open_size = nullptr;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 0 && !zero_is_literal_) {
        if (axis >= from.size()) {
          refuse("a 0 copies a size, but the input has no such axis");
        }
        shape[axis] = from[axis];
      } else if (shape[axis] == -1 && open_size == nullptr) {
        open_size = &shape[axis];
        *open_size = 1;
      } else if (shape[axis] < 0) {
        refuse("only one size may be negative, and it must be -1");
      }
    }
    const int64_t count = element_count(from);
    const int64_t given = element_count(shape);
    if (open_size != nullptr) {
      if (given == 0 || count % given != 0) {
        refuse(fmt::format("{} cannot be divided by {}", counted(count, "element"),
                           with_commas(given)));
      }
      *open_size = count / given;
    } else if (given != count) {
      refuse(fmt::format("it has {}, not {}", counted(count, "element"), with_commas(given)));
    }
    return {shape};
  }

 private:
  bool zero_is_literal_;
};

class Flatten final : public ReshapingOp {
 public:
  explicit Flatten(OpReader& reader)
      : ReshapingOp(reader.spec()), axis_(reader.get<int64_t>("axis", 1)) {}

  std::vector<Shape> output_shapes(Operands inputs) const override {
    const std::span<const int64_t> sizes = inputs[0].shape;
    const size_t axis =
        axis_ == std::ssize(sizes) ? sizes.size() : resolve_axis(axis_, sizes.size());
    return {Shape{element_count(sizes.first(axis)), element_count(sizes.subspan(axis))}};
  }

 private:
  int64_t axis_;
};

/// Without `axes` it drops every axis of size 1, and with an empty list it drops none.
class Squeeze final : public ReshapingOp {
 public:
  explicit Squeeze(OpReader& reader) : ReshapingOp(reader.spec()), axes_(reader, {"axes", 1, 13}) {}

  std::vector<DType> output_types(InputTypes inputs) const override {
    axes_.check(inputs);
    return {inputs[0]};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    const Shape& from = inputs[0].shape;
    const Tensor& axes = axes_.in(inputs);
    const PerAxis<bool> is_listed = listed_axes(axes, from.size());
    Shape shape;
    for (size_t axis = 0; axis < from.size(); ++axis) {
      if (is_listed[axis] && from[axis] != 1) {
        fail(ErrorKind::BadShape, "cannot squeeze axis {} of shape {}: its size is not 1", axis,
             to_string(from));
      }
      if (axes ? !is_listed[axis] : from[axis] != 1) {
        shape.push_back(from[axis]);
      }
    }
    return {shape};
  }

 private:
  IntegerList axes_;
};

class Unsqueeze final : public ReshapingOp {
 public:
  explicit Unsqueeze(OpReader& reader)
      : ReshapingOp(reader.spec()), axes_(reader, {"axes", 1, 13, true}) {}

  std::vector<DType> output_types(InputTypes inputs) const override {
    axes_.check(inputs);
    return {inputs[0]};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    const Tensor& axes = axes_.in(inputs);
    const size_t rank = inputs[0].rank() + static_cast<size_t>(axes.size());
    const PerAxis<bool> is_new = listed_axes(axes, rank);
    auto old_size = inputs[0].shape.begin();
    Shape shape;
    for (size_t axis = 0; axis < rank; ++axis) {
      shape.push_back(is_new[axis] ? 1 : *old_size++);
    }
    return {shape};
  }

 private:
  IntegerList axes_;
};

}  // namespace

void ReshapingOp::evaluate(Inputs inputs, Outputs outputs) const {
  copy_all(inputs[0], outputs[0]);
}

void add_reshape_ops(OpList& list) {
  list.add<Identity>("Identity");
  list.add<Identity>("OptionalGetElement");
  list.add<Reshape>("Reshape", {2, 2});
  list.add<Flatten>("Flatten");
  list.add<Squeeze>("Squeeze", {1, 2});
  list.add<Unsqueeze>("Unsqueeze", {1, 2});
}

}  // namespace plumb
