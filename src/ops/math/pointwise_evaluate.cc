// Pointwise operators over whole tensors. Elements are widened, a block at a time, to double, int64
// or uint64, so each function is compiled three times and not once for every element type.

#include <algorithm>
#include <array>
#include <functional>

#include "ops/array/strided.h"
#include "ops/math/pointwise.h"

namespace plumb {
namespace {

using Kind = PointwiseKind;

constexpr int64_t kBlockSize = 256;

template <typename Action>
void dispatch_stored(DType type, const Action& action) {
  if (type == DType::Bool) {
    action(bool{});
  } else {
    dispatch_number(type, action);
  }
}

/// Applies `function` to two tensors of T, with no conversion on the way.
template <typename T, typename Result, typename Function>
void combine_directly(Inputs inputs, Tensor& result, const Function& function) {
  const std::array views = {StridedView::broadcasting(inputs[0].shape(), result.shape()),
                            StridedView::broadcasting(inputs[1].shape(), result.shape())};
  std::array cursors = {Cursor(views[0]), Cursor(views[1])};
  Result* target = result.mutable_values<Result>().data();
  for (int64_t remaining = result.size(); remaining > 0;) {
    const Cursor::Run left = cursors[0].run();
    const Cursor::Run right = cursors[1].run();
    const int64_t count = std::min({remaining, left.length, right.length});
    const T* a = inputs[0].values<T>().data() + left.first;
    const T* b = inputs[1].values<T>().data() + right.first;
    for (int64_t i = 0; i < count; ++i) {
      *target++ = static_cast<Result>(function(a[i * left.stride], b[i * right.stride]));
    }
    cursors[0].skip(count);
    cursors[1].skip(count);
    remaining -= count;
  }
}

/// The commonest functions of indices, each in a loop of its own. False for any other.
template <typename T>
bool combine_indices(Kind kind, Inputs inputs, Tensor& result) {
  const auto numbers = [&](const auto& function) {
    combine_directly<T, T>(inputs, result, function);
    return true;
  };
  const auto truths = [&](const auto& function) {
    combine_directly<T, bool>(inputs, result, function);
    return true;
  };
  switch (kind) {
    case Kind::Add:
      return numbers(std::plus<uint64_t>());
    case Kind::Sub:
      return numbers(std::minus<uint64_t>());
    case Kind::Mul:
      return numbers(std::multiplies<uint64_t>());
    case Kind::Div:
      return numbers([](int64_t a, int64_t b) { return b > 0 ? a / b : combine(Kind::Div, a, b); });
    case Kind::Min:
      return numbers([](T a, T b) { return std::min(a, b); });
    case Kind::Max:
      return numbers([](T a, T b) { return std::max(a, b); });
    case Kind::Equal:
      return truths(std::equal_to());
    case Kind::Less:
      return truths(std::less());
    case Kind::LessOrEqual:
      return truths(std::less_equal());
    case Kind::Greater:
      return truths(std::greater());
    case Kind::GreaterOrEqual:
      return truths(std::greater_equal());
    default:
      return false;
  }
}

bool combine_any_indices(Kind kind, Inputs inputs, Tensor& result) {
  const DType type = inputs[0].dtype();
  return inputs.size() == 2 &&
         ((type == DType::Int64 && combine_indices<int64_t>(kind, inputs, result)) ||
          (type == DType::Int32 && combine_indices<int32_t>(kind, inputs, result)));
}

/// Consecutive elements of a result, in a wide type.
template <typename Wide>
class Block {
 public:
  Block(const Tensor& result, int64_t first)
      : Block(result.shape(), first,
              static_cast<size_t>(std::min(kBlockSize, result.size() - first))) {}

  std::span<Wide> values() { return {values_.data(), size_}; }

  void load(const Tensor& input) {
    const StridedView view = StridedView::broadcasting(input.shape(), shape_);
    Cursor cursor(view, first_);
    dispatch_stored(input.dtype(), [&]<typename T>(T /*type*/) {
      const T* elements = input.values<T>().data();
      for (Wide *value = values_.data(), *end = value + size_; value < end;) {
        const Cursor::Run run = cursor.run();
        const int64_t count = std::min<int64_t>(run.length, end - value);
        for (int64_t i = 0; i < count; ++i) {
          *value++ = static_cast<Wide>(+elements[run.first + i * run.stride]);
        }
        cursor.skip(count);
      }
    });
  }

  void combine_with(Kind kind, const Tensor& input) {
    Block other(shape_, first_, size_);
    other.load(input);
    for (size_t i = 0; i < size_; ++i) {
      values_[i] = combine(kind, values_[i], other.values_[i]);
    }
  }

  void store(Tensor& result) {
    dispatch_stored(result.dtype(), [&]<typename T>(T /*type*/) {
      T* elements = result.mutable_values<T>().data() + first_;
      for (size_t i = 0; i < size_; ++i) {
        elements[i] = static_cast<T>(values_[i]);
      }
    });
  }

 private:
  Block(const Shape& shape, int64_t first, size_t size)
      : shape_(shape), first_(first), size_(size) {}

  const Shape& shape_;
  int64_t first_;
  size_t size_;
  std::array<Wide, kBlockSize> values_;
};

template <typename Integer>
Integer apply_to_integer(Kind kind, Integer x) {
  constexpr Integer kZero = 0;
  switch (kind) {
    case Kind::Abs:
      return x > 0 ? x : combine(Kind::Sub, kZero, x);
    case Kind::Neg:
      return combine(Kind::Sub, kZero, x);
    case Kind::Sign:
      return combine(Kind::Greater, x, kZero) - combine(Kind::Less, x, kZero);
    case Kind::Not:
      return x == 0 ? 1 : 0;
    case Kind::BitwiseNot:
      return ~x;
    default:
      return combine(Kind::Max, x, kZero);  // Relu
  }
}

/// The step that needs no other input: a unary function, Clip's attributes, or Mean's division.
void finish(const PointwiseFunction& function, size_t input_count, std::span<double> values) {
  for (double& value : values) {
    if (is_unary(function.kind)) {
      value = apply(function, value);
    } else if (function.kind == Kind::Clip) {
      value = combine(Kind::Min, combine(Kind::Max, value, function.alpha), function.beta);
    } else if (function.kind == Kind::Mean) {
      value /= static_cast<double>(input_count);
    }
  }
}

template <typename Integer>
void finish(const PointwiseFunction& function, size_t /*input_count*/, std::span<Integer> values) {
  if (is_unary(function.kind)) {
    for (Integer& value : values) {
      value = apply_to_integer(function.kind, value);
    }
  }
}

template <typename Wide>
void compute(const PointwiseFunction& function, Inputs inputs, Tensor& result) {
  for (int64_t first = 0; first < result.size(); first += kBlockSize) {
    Block<Wide> block(result, first);
    block.load(inputs[0]);
    for (size_t i = 1; i < inputs.size(); ++i) {
      if (function.kind != Kind::Clip) {
        block.combine_with(function.kind, inputs[i]);
      } else if (inputs[i]) {
        block.combine_with(i == 1 ? Kind::Max : Kind::Min, inputs[i]);
      }
    }
    finish(function, inputs.size(), block.values());
    block.store(result);
  }
}

/// Where, for elements of `kSize` bytes.
template <int64_t kSize>
void choose(Inputs inputs, Tensor& result) {
  const auto view_of = [&](size_t position) {
    return StridedView::broadcasting(inputs[position].shape(), result.shape());
  };
  const std::array views = {view_of(0), view_of(1), view_of(2)};
  std::array cursors = {Cursor(views[0]), Cursor(views[1]), Cursor(views[2])};
  const bool* truths = inputs[0].values<bool>().data();
  const std::byte* if_true = inputs[1].data();
  const std::byte* if_false = inputs[2].data();
  std::byte* target = result.mutable_data();
  for (int64_t remaining = result.size(); remaining > 0;) {
    const Cursor::Run test = cursors[0].run();
    const Cursor::Run yes = cursors[1].run();
    const Cursor::Run no = cursors[2].run();
    const int64_t count = std::min({remaining, test.length, yes.length, no.length});
    for (int64_t i = 0; i < count; ++i, target += kSize) {
      const std::byte* source = truths[test.first + i * test.stride]
                                    ? if_true + (yes.first + i * yes.stride) * kSize
                                    : if_false + (no.first + i * no.stride) * kSize;
      std::memmove(target, source, kSize);
    }
    for (Cursor& cursor : cursors) {
      cursor.skip(count);
    }
    remaining -= count;
  }
}

/// Whether integer inputs pass through real numbers on their way to an integer result.
bool has_real_step(const PointwiseOp& op, Inputs inputs) {
  const bool has_real_bounds = op.kind() == Kind::Clip && op.spec().opset < kClipInputsSince;
  return op.kind() == Kind::Erf || op.kind() == Kind::Shrink || has_real_bounds ||
         is_float(inputs[1].dtype());
}

}  // namespace

void PointwiseOp::evaluate(Inputs inputs, Outputs outputs) const {
  if (kind() == Kind::Where) {
    dispatch_stored(outputs[0].dtype(),
                    [&]<typename T>(T /*type*/) { choose<sizeof(T)>(inputs, outputs[0]); });
  } else if (is_float(inputs[0].dtype())) {
    compute<double>(function_, inputs, outputs[0]);
  } else if (has_real_step(*this, inputs)) {
    Tensor reals = Tensor::uninitialized(DType::Float64, outputs[0].shape());
    compute<double>(function_, inputs, reals);
    convert_elements(reals, outputs[0]);
  } else if (inputs[0].dtype() == DType::UInt64) {
    compute<uint64_t>(function_, inputs, outputs[0]);
  } else if (!combine_any_indices(kind(), inputs, outputs[0])) {
    compute<int64_t>(function_, inputs, outputs[0]);
  }
}

}  // namespace plumb
