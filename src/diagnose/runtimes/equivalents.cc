#include "diagnose/runtimes/equivalents.h"

#include <algorithm>
#include <array>
#include <numbers>
#include <numeric>

#include "ops/evaluate.h"
#include "ops/nn/conv.h"
#include "ops/nn/pool.h"

namespace plumb {
namespace {

using Integers = std::vector<int64_t>;

constexpr int kFirstOneAxisSoftmax = 13;

Integers with_axes_swapped(size_t rank, size_t a, size_t b) {
  Integers order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[a], order[b]);
  return order;
}

/// Rewrites the node to work along the axis `wanted`, between two transposes.
bool through_axis(Splice& splice, int64_t own_axis, size_t wanted) {
  const size_t rank = splice.shape_of(splice.node().inputs[0]).size();
  if (wanted >= rank || resolve_axis(own_axis, rank) == wanted) {
    return false;
  }
  const Attributes swap = {{"perm", with_axes_swapped(rank, resolve_axis(own_axis, rank), wanted)}};
  std::vector<ValueId> inputs;
  for (const ValueId input : splice.node().inputs) {
    inputs.push_back(splice.apply("Transpose", {input}, swap));
  }
  splice.apply("Transpose", {splice.repeat(inputs, {{"axis", static_cast<int64_t>(wanted)}})},
               swap);
  return splice.finish();
}

bool concat_through_channels(Splice& splice) {
  return splice.node().op->is("Concat") &&
         through_axis(splice, splice.node().op->attribute<int64_t>("axis", 1), 1);
}

bool concat_through_last_axis(Splice& splice) {
  return splice.node().op->is("Concat") &&
         through_axis(splice, splice.node().op->attribute<int64_t>("axis", 1),
                      splice.shape_of(splice.node().inputs[0]).size() - 1);
}

bool softmax_through_last_axis(Splice& splice) {
  const Op& op = *splice.node().op;
  return (op.is("Softmax") || op.is("LogSoftmax")) && op.spec().opset >= kFirstOneAxisSoftmax &&
         through_axis(splice, splice.node().op->attribute<int64_t>("axis", -1),
                      splice.shape_of(splice.node().inputs[0]).size() - 1);
}

/// The window of a convolution or pool whose padding is the same for any input.
std::optional<Window> fixed_window(const Splice& splice) {
  const Node& node = splice.node();
  const Shape& input = splice.shape_of(node.inputs[0]);
  const bool is_automatic =
      splice.node().op->attribute("auto_pad", std::string()).starts_with("SAME");
  if (input.empty() || (is_automatic && !splice.has_fixed_map(node.inputs[0]))) {
    return std::nullopt;
  }
  if (const auto* conv = dynamic_cast<const Conv*>(node.op.get())) {
    return conv->window(input, splice.shape_of(node.inputs[1]));
  }
  const auto* pool = dynamic_cast<const Pool*>(node.op.get());
  return pool != nullptr && !pool->is_global() ? std::optional(pool->window(input)) : std::nullopt;
}

/// What each average over padded zeros has to be multiplied by, if padding is not to count.
Tensor average_correction(const Pool& pool, const Window& window) {
  std::vector<double> factors;
  for (int64_t row = 0; row < window[0].output; ++row) {
    for (int64_t column = 0; column < window[1].output; ++column) {
      const int64_t counted =
          pool.counted_taps(window[0], row) * pool.counted_taps(window[1], column);
      factors.push_back(static_cast<double>(volume_of(window, &WindowAxis::kernel)) /
                        static_cast<double>(counted));
    }
  }
  return Tensor::of({window[0].output, window[1].output}, factors);
}

bool pad_first(Splice& splice) {
  const Node& node = splice.node();
  const std::optional<Window> window = fixed_window(splice);
  const auto* pool = dynamic_cast<const Pool*>(node.op.get());
  const bool corrects = node.op->is("AveragePool") && !pool->count_include_pad();
  if (!window || (corrects && !splice.has_fixed_map(node.inputs[0]))) {
    return false;
  }
  Integers pads;
  for (const auto side : {&WindowAxis::pad_begin, &WindowAxis::pad_end}) {
    const Shape sizes = sizes_of(*window, side);
    pads.insert(pads.end(), 2, 0);
    pads.insert(pads.end(), sizes.begin(), sizes.end());
  }
  if (std::count(pads.begin(), pads.end(), 0) == std::ssize(pads)) {
    return false;
  }
  const DType type = splice.graph().value(node.inputs[0]).dtype;
  const double filling = node.op->is("MaxPool") ? -format_of(type).largest : 0;
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = splice.apply(
      "Pad", {inputs[0], splice.constant(Tensor::vector(pads)), splice.number(filling)});
  const ValueId result = splice.repeat(inputs, {}, {"pads", "auto_pad"});
  if (corrects) {
    splice.apply("Mul",
                 {result, splice.constant(average_correction(*pool, *window).converted(type))});
  }
  return splice.finish();
}

/// The matrix that applies the Resize along one spatial axis, with a row for each input position.
/// Each row is found by resizing an image that is one at that position and zero elsewhere; the
/// weights along the other axis sum to one, and so drop out.
Tensor resize_matrix(const Splice& splice, Tensors inputs, size_t axis) {
  const Shape& from = splice.shape_of(splice.node().inputs[0]);
  const Shape& to = splice.shape_of(splice.node().outputs[0]);
  std::vector<float> matrix;
  for (int64_t position = 0; position < from[axis]; ++position) {
    inputs[0] = Tensor(DType::Float32, {1, 1, from[2], from[3]});
    const std::span<float> map = inputs[0].mutable_values<float>();
    for (int64_t i = 0; i < std::ssize(map); ++i) {
      map[static_cast<size_t>(i)] = (axis == 2 ? i / from[3] : i % from[3]) == position ? 1 : 0;
    }
    const Tensor line = evaluate(splice.node().op, inputs)[0];
    for (int64_t i = 0; i < to[axis]; ++i) {
      matrix.push_back(line.values<float>()[static_cast<size_t>(axis == 2 ? i * to[3] : i)]);
    }
  }
  return Tensor::of({from[axis], to[axis]}, matrix);
}

bool resize_by_products(Splice& splice) {
  const Node& node = splice.node();
  if ((!node.op->is("Resize") && !node.op->is("Upsample")) ||
      !splice.has_fixed_map(node.inputs[0]) || !splice.has_fixed_map(node.outputs[0]) ||
      splice.shape_of(node.inputs[0])[1] != splice.shape_of(node.outputs[0])[1]) {
    return false;
  }
  Tensors inputs;
  for (const ValueId input : node.inputs) {
    inputs.push_back(splice.known_value(input));
  }
  if (Tensor& sizes = inputs.back(); sizes.dtype() == DType::Int64 && sizes.size() == 4) {
    sizes = Tensor::vector(Integers{1, 1, sizes.to_int64s()[2], sizes.to_int64s()[3]});
  }
  const DType type = splice.graph().value(node.inputs[0]).dtype;
  const Attributes swap = {{"perm", with_axes_swapped(4, 2, 3)}};
  ValueId result = node.inputs[0];
  for (const size_t axis : {3, 2}) {
    const ValueId matrix = splice.constant(resize_matrix(splice, inputs, axis).converted(type));
    result = splice.apply("Transpose", {splice.apply("MatMul", {result, matrix})}, swap);
  }
  return splice.finish();
}

void spell_softmax(Splice& splice, ValueId x) {
  const size_t rank = splice.shape_of(x).size();
  const bool has_one_axis = splice.node().op->spec().opset >= kFirstOneAxisSoftmax;
  const size_t first =
      resolve_axis(splice.node().op->attribute<int64_t>("axis", has_one_axis ? -1 : 1), rank);
  Integers axes(has_one_axis ? 1 : rank - first);
  std::iota(axes.begin(), axes.end(), first);
  const ValueId peak = splice.apply("ReduceMax", {x}, {{"axes", axes}});
  const ValueId shifted = splice.apply("Sub", {x, peak});
  const ValueId powers = splice.apply("Exp", {shifted});
  const ValueId sum = splice.apply("ReduceSum", {powers}, {{"axes", axes}});
  if (splice.node().op->is("LogSoftmax")) {
    splice.apply("Sub", {shifted, splice.apply("Log", {sum})});
  } else {
    splice.apply("Div", {powers, sum});
  }
}

/// Decomposes ReduceL1, ReduceL2, ReduceSumSquare or ReduceLogSum around a ReduceSum.
bool spell_reduction(Splice& splice, ValueId x) {
  const Node& node = splice.node();
  const bool squares = node.op->is("ReduceSumSquare") || node.op->is("ReduceL2");
  if (!squares && !node.op->is("ReduceL1") && !node.op->is("ReduceLogSum")) {
    return false;
  }
  Integers axes = splice.node().op->attribute("axes", Integers());
  if (node.input(1) != kNone) {
    if (!splice.graph().constant(node.inputs[1])) {
      return false;
    }
    axes = splice.graph().constant(node.inputs[1]).to_int64s();
  }
  Attributes attributes = {{"keepdims", splice.node().op->attribute<int64_t>("keepdims", 1)}};
  if (!axes.empty()) {
    attributes.set("axes", axes);
  } else if (splice.node().op->attribute<int64_t>("noop_with_empty_axes", 0) != 0) {
    return false;
  }
  ValueId terms = squares ? splice.apply("Mul", {x, x}) : x;
  terms = node.op->is("ReduceL1") ? splice.apply("Abs", {x}) : terms;
  const ValueId sum = splice.apply("ReduceSum", {terms}, attributes);
  if (node.op->is("ReduceL2") || node.op->is("ReduceLogSum")) {
    splice.apply(node.op->is("ReduceL2") ? "Sqrt" : "Log", {sum});
  }
  return true;
}

bool spell_clip(Splice& splice, ValueId x) {
  const std::vector<ValueId>& inputs = splice.node().inputs;
  ValueId result = x;
  for (size_t i = 1; i < inputs.size(); ++i) {
    result =
        inputs[i] == kNone ? result : splice.apply(i == 1 ? "Max" : "Min", {result, inputs[i]});
  }
  return result != x;
}

void spell_layer_normalization(Splice& splice, ValueId x) {
  const InputList<ValueId> inputs = splice.node().inputs;
  const size_t rank = splice.shape_of(x).size();
  const size_t first = resolve_axis(splice.node().op->attribute<int64_t>("axis", -1), rank);
  Integers axes(rank - first);
  std::iota(axes.begin(), axes.end(), first);
  const auto mean_of = [&](ValueId id) {
    return splice.apply("ReduceMean", {id}, {{"axes", axes}});
  };
  const ValueId centred = splice.apply("Sub", {x, mean_of(x)});
  const ValueId variance = mean_of(splice.apply("Mul", {centred, centred}));
  const ValueId epsilon = splice.number(splice.node().op->attribute("epsilon", 1e-5F));
  const ValueId deviation = splice.apply("Sqrt", {splice.apply("Add", {variance, epsilon})});
  const ValueId scaled =
      splice.apply("Mul", {splice.apply("Div", {centred, deviation}), inputs[1]});
  if (inputs.size() > 2) {
    splice.apply("Add", {scaled, inputs[2]});
  }
}

void spell_gemm(Splice& splice) {
  const std::vector<ValueId>& inputs = splice.node().inputs;
  const auto factor = [&](ValueId id, const char* flag) {
    return splice.node().op->attribute<int64_t>(flag, 0) != 0 ? splice.apply("Transpose", {id})
                                                              : id;
  };
  const auto scaled = [&](ValueId id, const char* name) {
    const float scale = splice.node().op->attribute(name, 1.F);
    return scale == 1 ? id : splice.apply("Mul", {id, splice.number(scale)});
  };
  const ValueId product = scaled(
      splice.apply("MatMul", {factor(inputs[0], "transA"), factor(inputs[1], "transB")}), "alpha");
  if (inputs.size() > 2) {
    splice.apply("Add", {product, scaled(inputs[2], "beta")});
  }
}

ValueId spell_hard_sigmoid(Splice& splice, ValueId x, double slope, double offset) {
  const ValueId line =
      splice.apply("Add", {splice.apply("Mul", {x, splice.number(slope)}), splice.number(offset)});
  return splice.apply("Min", {splice.apply("Max", {line, splice.number(0)}), splice.number(1)});
}

bool spell_activation(Splice& splice, ValueId x) {
  const Node& node = splice.node();
  if (node.op->is("Relu")) {
    splice.apply("Max", {x, splice.number(0)});
  } else if (node.op->is("LeakyRelu") || node.op->is("PRelu")) {
    const ValueId slope = node.inputs.size() > 1
                              ? node.inputs[1]
                              : splice.number(splice.node().op->attribute("alpha", 0.01F));
    const ValueId below = splice.apply("Mul", {splice.apply("Min", {x, splice.number(0)}), slope});
    splice.apply("Add", {splice.apply("Max", {x, splice.number(0)}), below});
  } else if (node.op->is("Clip")) {
    return spell_clip(splice, x);
  } else if (node.op->is("HardSigmoid")) {
    spell_hard_sigmoid(splice, x, splice.node().op->attribute("alpha", 0.2F),
                       splice.node().op->attribute("beta", 0.5F));
  } else if (node.op->is("HardSwish")) {
    splice.apply("Mul", {x, spell_hard_sigmoid(splice, x, 1.0 / 6, 0.5)});
  } else if (node.op->is("Mish")) {
    splice.apply("Mul", {x, splice.apply("Tanh", {splice.apply("Softplus", {x})})});
  } else if (node.op->is("Gelu") &&
             splice.node().op->attribute<std::string>("approximate", "") != "tanh") {
    const ValueId erf =
        splice.apply("Erf", {splice.apply("Div", {x, splice.number(std::numbers::sqrt2)})});
    const ValueId gate = splice.apply("Add", {erf, splice.number(1)});
    splice.apply("Mul", {splice.apply("Mul", {x, gate}), splice.number(0.5)});
  } else {
    return false;
  }
  return true;
}

constexpr std::array<Equivalent, 7> kEquivalents = {{
    {"resize", "as a Resize, with the reshapes around it, since they only repeat pixels",
     write_as_upsampling},
    {"channel-axis", "along the channel axis, between two transposes", concat_through_channels},
    {"last-axis", "along the last axis, between two transposes", concat_through_last_axis},
    {"last-axis", "along the last axis, between two transposes", softmax_through_last_axis},
    {"explicit-padding", "with its padding in a Pad node of its own", pad_first},
    {"products", "as two matrix products with constants", resize_by_products},
    {"spelled-out", "in simpler operators", spell_out},
}};

}  // namespace

bool spell_out(Splice& splice) {
  const Op& op = *splice.node().op;
  const ValueId x = splice.node().inputs[0];
  if ((op.is("Softmax") || op.is("LogSoftmax")) && !splice.shape_of(x).empty()) {
    spell_softmax(splice, x);
  } else if (op.is("LayerNormalization")) {
    spell_layer_normalization(splice, x);
  } else if (op.is("Gemm")) {
    spell_gemm(splice);
  } else if (op.is("GlobalAveragePool") && splice.shape_of(x).size() == 4) {
    splice.apply("ReduceMean", {x}, {{"axes", Integers{2, 3}}});
  } else if (!spell_reduction(splice, x) && !spell_activation(splice, x)) {
    return false;
  }
  return splice.finish();
}

std::span<const Equivalent> equivalents() {
  return kEquivalents;
}

}  // namespace plumb
