#include "ops/nn/pool.h"

#include <cmath>
#include <limits>

#include "ops/nn/family.h"
#include "ops/nn/layer_rules.h"
#include "ops/registry.h"
#include "ops/sum.h"
#include "support/error.h"

namespace plumb {
namespace {

PoolKind kind_named(std::string_view type) {
  if (type.ends_with("MaxPool")) {
    return PoolKind::Max;
  }
  return type.ends_with("LpPool") ? PoolKind::Lp : PoolKind::Average;
}

/// The offset of the first NaN, or else of the first greatest value; -1 if there are no taps.
template <typename T>
int64_t find_greatest(const T* plane, const std::vector<WindowTap>& taps) {
  int64_t best = -1;
  for (const WindowTap& tap : taps) {
    if (std::isnan(plane[tap.offset])) {
      return tap.offset;
    }
    if (best < 0 || plane[tap.offset] > plane[best]) {
      best = tap.offset;
    }
  }
  return best;
}

template <typename T>
double total(const Op& op, const T* plane, const std::vector<WindowTap>& taps) {
  Sum<T> sum(op);
  for (const WindowTap& tap : taps) {
    sum.add(plane[tap.offset]);
  }
  return sum.wide();
}

template <typename T>
double norm(const Op& op, const T* plane, const std::vector<WindowTap>& taps, double power) {
  Sum<T> sum(op);
  for (const WindowTap& tap : taps) {
    sum.add(std::pow(std::abs(static_cast<double>(plane[tap.offset])), power));
  }
  return std::pow(sum.wide(), 1 / power);
}

int64_t to_column_major(const Window& window, int64_t offset) {
  int64_t result = 0;
  for (size_t axis = window.size(); axis-- > 0;) {
    result = result * window[axis].input + offset % window[axis].input;
    offset /= window[axis].input;
  }
  return result;
}

}  // namespace

Pool::Pool(OpReader& reader)
    : PlainOp(reader.spec()), kind_(kind_named(type())), is_global_(type().starts_with("Global")) {
  if (kind_ == PoolKind::Lp) {
    power_ = nn::read_size(reader, "p", 2);
  }
  if (is_global_) {
    return;
  }
  rule_ = WindowRule::read(reader);
  rule_.ceil_mode = reader.flag("ceil_mode");
  if (rule_.kernel.empty()) {
    fail(ErrorKind::Malformed, "the required attribute 'kernel_shape' is missing");
  }
  count_include_pad_ = kind_ == PoolKind::Average && reader.flag("count_include_pad");
  column_major_indices_ = kind_ == PoolKind::Max && reader.flag("storage_order");
}

Window Pool::window(const Shape& input) const {
  if (!is_global_) {
    return rule_.over(input, rule_.kernel);
  }
  nn::require_least_rank("the input", input, 2);
  Window whole;
  for (const int64_t size : nn::axes_from(input, 2)) {
    whole.push_back({.input = size, .kernel = size});
  }
  return whole;
}

int64_t Pool::counted_taps(const WindowAxis& axis, int64_t at) const {
  if (is_sum_) {
    return 1;
  }
  return count_include_pad_
             ? axis.taps_between(at, -axis.pad_begin, axis.input + axis.pad_end).size()
             : axis.taps_inside(at).size();
}

double Pool::divisor(const Window& window, int64_t at) const {
  int64_t count = 1;
  for (size_t axis = window.size(); axis-- > 0;) {
    count *= counted_taps(window[axis], at % window[axis].output);
    at /= window[axis].output;
  }
  return static_cast<double>(count);
}

Tensor Pool::divisors(const Window& window) const {
  Tensor all = Tensor::uninitialized(DType::Float32, sizes_of(window, &WindowAxis::output));
  int64_t at = 0;
  for (float& each : all.mutable_values<float>()) {
    each = static_cast<float>(divisor(window, at++));
  }
  return all;
}

std::vector<DType> Pool::output_types(InputTypes inputs) const {
  const bool is_byte = inputs[0] == DType::Int8 || inputs[0] == DType::UInt8;
  if (kind_ != PoolKind::Max || !is_byte) {
    nn::require_floats(inputs, {0});
  }
  return {inputs[0], DType::Int64};
}

std::vector<Shape> Pool::output_shapes(Operands inputs) const {
  const Shape& input = inputs[0].shape;
  const Window axes = window(input);
  for (const WindowAxis& axis : axes) {
    const int64_t padding = std::max(axis.pad_begin, axis.pad_end);
    if (padding > 0 && padding >= axis.extent()) {
      fail(ErrorKind::BadShape, "the padding is {}, but must be less than the window's span of {}",
           padding, axis.extent());
    }
  }
  const Shape shape = nn::concatenated({input[0], input[1]}, sizes_of(axes, &WindowAxis::output));
  return {shape, shape};
}

template <typename T>
void Pool::pool(const Tensor& input, Tensor& output, int64_t* indices) const {
  const Window axes = window(input.shape());
  const int64_t plane_size = volume_of(axes, &WindowAxis::input);
  const int64_t positions = volume_of(axes, &WindowAxis::output);
  const T* x = input.values<T>().data();
  T* y = output.mutable_values<T>().data();
  std::vector<WindowTap> taps;
  for (int64_t at = 0; at < positions; ++at) {
    find_taps(axes, at, taps);
    const double count = divisor(axes, at);
    for (int64_t channel = 0; channel < output.size() / positions; ++channel) {
      const T* plane = x + channel * plane_size;
      const int64_t target = channel * positions + at;
      if (kind_ == PoolKind::Average) {
        y[target] = static_cast<T>(total(*this, plane, taps) / count);
      } else if (kind_ == PoolKind::Lp) {
        y[target] = static_cast<T>(norm(*this, plane, taps, static_cast<double>(power_)));
      } else {
        const int64_t best = find_greatest(plane, taps);
        y[target] = best < 0 ? -std::numeric_limits<T>::infinity() : plane[best];
        if (indices != nullptr && best < 0) {
          indices[target] = -1;
        } else if (indices != nullptr) {
          indices[target] =
              channel * plane_size + (column_major_indices_ ? to_column_major(axes, best) : best);
        }
      }
    }
  }
}

void Pool::evaluate(Inputs inputs, Outputs outputs) const {
  Tensor& output = outputs[0];
  if (output.size() == 0) {
    return;
  }
  int64_t* indices = outputs.size() > 1 ? outputs[1].mutable_values<int64_t>().data() : nullptr;
  if (is_float(output.dtype())) {
    dispatch_float(output.dtype(),
                   [&]<typename T>(T /*type*/) { pool<T>(inputs[0], output, indices); });
    return;
  }
  Tensor real = Tensor::uninitialized(DType::Float32, output.shape());
  pool<float>(inputs[0].converted(DType::Float32), real, indices);
  convert_elements(real, output);
}

void add_pool_ops(OpList& list) {
  list.add<Pool>("MaxPool", {.most_outputs = 2});
  list.add<Pool>("SumPool", {}, kInternalDomain);
  for (const std::string_view type :
       {"AveragePool", "LpPool", "GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"}) {
    list.add<Pool>(type);
  }
}

}  // namespace plumb
