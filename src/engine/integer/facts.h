#pragma once

// What is known of a float tensor that is computed from quantized ones, and the integer operators
// that can compute it. A level is one of the integers in which a quantized tensor is stored.

#include <limits>
#include <optional>
#include <variant>
#include <vector>

#include "ops/quantized/integer_ops.h"
#include "ops/quantized/quantize.h"

namespace plumb::integer {

/// Whether dequantizing is finite and strictly increasing.
bool is_regular(const QuantParams& params);

/// The tensor is the levels in `term`, dequantized.
struct Dequantized {
  Term term;
  DType dtype = DType::UInt8;
  std::vector<float> scales;  ///< One, or one for each entry of `axis`.
  std::vector<int32_t> zeros;
  size_t axis = 0;

  /// Nothing unless one regular scale and one zero point serve the whole tensor.
  std::optional<QuantParams> per_tensor() const;
};

/// The tensor is exact integer sums with a scale and bias for each channel: the result of a Conv, a
/// MatMul or an average.
struct Layer {
  std::shared_ptr<const PlainOp> op;
  Terms levels;
  int32_t input_zero = 0;
  std::vector<int32_t> weight_zeros;
  size_t channel_axis = 1;
  std::vector<double> scales;
  std::vector<double> biases;
};

/// The tensor is the sum of two dequantized tensors.
struct Addition {
  std::array<Term, 2> levels;
  std::array<QuantParams, 2> params;
};

/// The tensor is a concatenation, whose parts can be quantized one by one.
struct Join {
  OpPtr op;
  Terms parts;
};

/// The tensor is an elementwise function of one quantized tensor, given by the fact's steps.
struct Function {
  Term levels;
  QuantParams params;
  bool only_bounds = true;
};

/// A clamp. The floor is applied first, and then the ceiling.
struct Bounds {
  static constexpr float kOpen = std::numeric_limits<float>::infinity();

  float floor = -kOpen;
  std::vector<float> ceilings{kOpen};  ///< One, or one for each channel.

  bool is_open() const { return floor == -kOpen && ceilings == std::vector{kOpen}; }

  /// Composes the two: the result clamps as these bounds did, and then as `next` does.
  void follow_with(const Bounds& next);
};

struct Fact {
  std::variant<Dequantized, Layer, Addition, Join, Function> form;
  std::vector<size_t> steps;  ///< The trace's steps that it replaces, in order.
  Bounds bounds;              ///< Applied last. Open for Dequantized and Function.
  bool is_shared = false;     ///< It has several readers, so none may absorb it.

  template <typename Form>
  const Form* as() const {
    return std::get_if<Form>(&form);
  }
};

// These give null if a factor does not fit float32.

/// Its result is quantized with `params`, or is float32 without them.
OpPtr integer_op(const Layer& layer, const Bounds& bounds,
                 const std::optional<QuantParams>& params);
OpPtr integer_op(const Addition& addition, const Bounds& bounds, const QuantParams& params);

/// The layer that a Conv or a MatMul is, without its bias. Nothing if the kernels cannot run it.
std::optional<Layer> product_layer(const Trace& trace, const Trace::Step& step,
                                   const Dequantized& input, const Dequantized& weights);

/// Whether a step is a pool that can run on levels.
bool pools_levels(const Trace& trace, const Trace::Step& step);

/// The layer that such a pool is, if it is an average that always counts the same number of taps.
std::optional<Layer> average_layer(const Trace& trace, const Trace::Step& step,
                                   const Dequantized& input);

}  // namespace plumb::integer
