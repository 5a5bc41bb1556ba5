#pragma once

// Q/DQ groups have two judges. The plain integer operators fix every bit. The graph as it is
// written, interpreted node by node, shows that those operators mean what the graph does.

#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "engine/observer.h"
#include "engine/random_case.h"
#include "ops/quantized/quantize.h"

namespace plumb::testing {

class TypeRecorder final : public Observer {
 public:
  void after_node(const Graph& /*graph*/, const Node& node,
                  std::span<Observed> /*results*/) override {
    types.push_back(node.op->type());
  }

  std::vector<std::string> types;
};

class QuantizedCase : public RandomCase {
 public:
  explicit QuantizedCase(unsigned seed) : RandomCase(seed, DType::Float32, false) {}

  /// Its levels span about `range`.
  QuantParams grid(double range) {
    auto grid = QuantParams::of(
        pick<DType>({DType::UInt8, DType::UInt8, DType::Int8, DType::UInt16, DType::Int16}));
    grid.scale = static_cast<float>(range * static_cast<double>(number(80, 120)) / 100 /
                                    (grid.most - grid.least));
    grid.zero_point = pick<int32_t>({grid.least, grid.most, middle_of(grid), middle_of(grid),
                                     static_cast<int32_t>(number(grid.least, grid.most))});
    return grid;
  }

  static int32_t middle_of(const QuantParams& grid) { return (grid.least + grid.most + 1) / 2; }

  /// Many of them are at the ends of the type.
  Tensor levels(const Shape& shape, const QuantParams& grid) {
    std::vector<int64_t> all(static_cast<size_t>(element_count(shape)));
    for (int64_t& level : all) {
      const int64_t draw = number(0, 7);
      level = draw == 0 ? grid.least : draw == 1 ? grid.most : number(grid.least, grid.most);
    }
    return Tensor::of(shape, all).converted(grid.type);
  }

  ValueId zero_of(const QuantParams& grid) {
    return graph.constant(Tensor::scalar(grid.zero_point).converted(grid.type));
  }

  ValueId quantize(ValueId x, const QuantParams& grid) {
    return graph.op("QuantizeLinear", {x, graph.scalar(grid.scale), zero_of(grid)});
  }

  ValueId dequantize(ValueId x, const QuantParams& grid) {
    return graph.op("DequantizeLinear", {x, graph.scalar(grid.scale), zero_of(grid)});
  }

  ValueId activation(const Shape& shape, const QuantParams& grid) {
    return dequantize(given(levels(shape, grid)), grid);
  }

  ValueId activation(const Shape& shape) { return activation(shape, grid(2)); }

  /// They are scaled so that a sum of `depth` terms stays near one.
  ValueId quantized_weights(const Shape& shape, int64_t axis, int64_t depth) {
    QuantParams whole = grid(2 / std::sqrt(static_cast<double>(depth)));
    const bool is_symmetric = chance(0.7);
    whole.zero_point = is_symmetric ? middle_of(whole) : whole.zero_point;
    if (chance(0.3)) {
      const ValueId stored = chance(0.5) ? graph.constant(levels(shape, whole))
                                         : quantize(weights(shape, 0.1F), whole);
      return dequantize(stored, whole);
    }
    std::vector<float> scales;
    std::vector<int64_t> zeros;
    for (int64_t i = 0; i < shape[static_cast<size_t>(axis)]; ++i) {
      scales.push_back(whole.scale * static_cast<float>(number(1, 20)) / 10);
      zeros.push_back(is_symmetric ? whole.zero_point : number(whole.least, whole.most));
    }
    return graph.op("DequantizeLinear",
                    {graph.constant(levels(shape, whole)), graph.constant(Tensor::vector(scales)),
                     graph.constant(Tensor::vector(zeros).converted(whole.type))},
                    {{"axis", axis}});
  }

  ValueId bias(int64_t channels) {
    if (chance(0.5)) {
      return weights({channels});
    }
    const Tensor steps = values({channels}, 1e5F).converted(DType::Int32);
    return graph.op("DequantizeLinear", {graph.constant(steps), graph.scalar(1e-5F)});
  }

  /// Perhaps bounds, and then perhaps a QuantizeLinear.
  ValueId ending(ValueId x, const Shape& per_channel, double chance_of_floats = 0.25) {
    x = chance(0.3) ? graph.op("Relu", {x}) : x;
    x = chance(0.2) ? graph.op("Min", {x, weights(per_channel)}) : x;
    x = chance(0.3) ? graph.op("Clip", {x, scalar(-0.7F), scalar(1.1F)}) : x;
    return chance(chance_of_floats) ? x : quantize(x, grid(6));
  }
};

/// Within a level, or within what float32 loses in the graph as it is written.
void expect_near(const Tensor& written, const Tensor& actual);

/// Every target gives the bits of the plain integer operators, on one thread and on several.
/// Returns those bits.
Tensor expect_exact(const Graph& graph, const Tensors& inputs);

/// Calls `expect_exact` on graphs that `make` builds, and holds them near to what they say as they
/// are written. Each must also run on a kernel whose name starts with `kernel`.
void for_quantized_cases(unsigned count, const std::string& kernel,
                         const std::function<ValueId(QuantizedCase&)>& make);

}  // namespace plumb::testing
