#include "precision/rescale.h"

#include <gtest/gtest.h>

#include <functional>

#include "graph/rewrite.h"
#include "helpers/graph_builder.h"
#include "ops/evaluate.h"

namespace plumb {
namespace {

using testing::GraphBuilder;

constexpr int64_t kWidth = 4;

Tensor sample() {
  std::mt19937 random(3);
  return testing::random_tensor({kWidth, kWidth}, random);
}

std::vector<double> result_of(const Graph& graph) {
  return interpret(graph, {sample()}).front().to_doubles();
}

Exponents times(Exponents exponents, double multiple) {
  for (auto& entry : exponents) {
    entry.second *= multiple;
  }
  return exponents;
}

ValueId dense(GraphBuilder& builder, ValueId x) {
  const ValueId product = builder.op("MatMul", {x, builder.weights({kWidth, kWidth})});
  return builder.op("Add", {product, builder.weights({kWidth})});
}

/// Joins one or two of the values so far with an operator chosen at random.
ValueId random_node(GraphBuilder& builder, const std::vector<ValueId>& values,
                    std::mt19937& random) {
  const ValueId a = values[values.size() - 1 - random() % std::min<size_t>(values.size(), 2)];
  const ValueId b = values[random() % values.size()];
  const auto positive = [&] {
    return builder.op("Add", {builder.op("Abs", {a}), builder.scalar(0.5F)});
  };
  const std::vector<std::function<ValueId()>> makers = {
      [&] { return dense(builder, a); },
      [&] {
        return builder.op("Add", {a, b});
      },
      [&] {
        return builder.op("Mul", {a, b});
      },
      [&] {
        return builder.op("MatMul", {a, b});
      },
      [&] {
        return builder.op("Max", {a, b});
      },
      [&] {
        return builder.op("Div", {b, builder.op("Sqrt", {positive()})});
      },
      [&] { return builder.op("Reciprocal", {positive()}); },
      [&] {
        return builder.op("Pow", {a, builder.scalar(2)});
      },
      [&] {
        return builder.op("Clip", {a, builder.scalar(-1), builder.scalar(2)});
      },
      [&] {
        return builder.op("Where", {builder.op("Less", {a, b}), a, builder.scalar(1)});
      },
      [&] { return builder.op("Transpose", {builder.op("Relu", {a})}); },
      [&] { return builder.op("Tanh", {a}); },
      [&] {
        return builder.op("Einsum", {a, b}, {{"equation", std::string("ij,kj->ik")}});
      },
      [&] {
        return builder.op("Cast", {a}, {{"to", static_cast<int64_t>(DType::Float32)}});
      },
      [&] { return builder.op("Sign", {a}); },
      [&] {
        return builder.op("Sub", {a, builder.op("ReduceMean", {a, builder.integers({1})})});
      },
      [&] {
        return builder.op("Gemm", {a, b, builder.weights({kWidth})});
      },
      [&] {
        return builder.op("LayerNormalization",
                          {a, builder.weights({kWidth}), builder.weights({kWidth})},
                          {{"epsilon", 0.25F}});
      },
  };
  return makers[random() % makers.size()]();
}

Graph random_graph(std::mt19937& random) {
  GraphBuilder builder;
  std::vector<ValueId> values = {dense(builder, builder.input("x", {kWidth, kWidth}))};
  for (int i = 0; i < 7; ++i) {
    values.push_back(random_node(builder, values, random));
  }
  const Graph graph = builder.finish({dense(builder, values.back())});
  return Rewrite(graph).finish();
}

TEST(Rescale, MovesTheTensorAndKeepsEveryBitOfTheOutputs) {
  int rescaled_count = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const Graph graph = random_graph(random);
    const ValueId tensor = graph.node(random() % graph.nodes().size()).outputs[0];
    const std::optional<Exponents> direction = find_rescaling(graph, tensor, std::nullopt);
    if (!direction || graph.value(tensor).dtype != DType::Float32) {
      continue;
    }
    ++rescaled_count;
    const Rescaled result = rescale(graph, times(*direction, -8), std::nullopt, DType::Float32);
    EXPECT_EQ(result.nodes_added, 0U) << "seed " << seed;
    EXPECT_EQ(result_of(result.graph), result_of(graph)) << "seed " << seed;
    const std::vector<std::string> name = {graph.value(tensor).name};
    EXPECT_EQ(result_of(extract_outputs(result.graph, name))[0] * 256,
              result_of(extract_outputs(graph, name))[0])
        << "seed " << seed;
  }
  EXPECT_GT(rescaled_count, 80);
}

TEST(Rescale, MovesAConstant) {
  GraphBuilder builder;
  const ValueId divisor = builder.scalar(1e5F);
  const ValueId hidden = dense(builder, builder.input("x", {kWidth, kWidth}));
  const Graph graph = builder.finish({builder.op("Div", {hidden, divisor})});
  const Exponents exponents = times(find_rescaling(graph, divisor, std::nullopt).value(), -4);
  const Rescaled result = rescale(graph, exponents, std::nullopt, DType::Float16);
  EXPECT_EQ(result.graph.constant(divisor).to_double(), 6250);
  EXPECT_EQ(result_of(result.graph), result_of(graph));
}

TEST(Rescale, MovesTheValueThatAResizePutsOutsideItsInput) {
  GraphBuilder builder;
  const ValueId hidden = dense(builder, builder.input("x", {kWidth, kWidth}));
  const ValueId region = builder.constant(Tensor::vector<float>({0, 0, 1, 2}));
  const ValueId cropped =
      builder.op("Resize", {hidden, region, kNone, builder.integers({kWidth, kWidth})},
                 {{"coordinate_transformation_mode", std::string("tf_crop_and_resize")},
                  {"extrapolation_value", 3.0F}});
  const Graph graph = builder.finish({dense(builder, cropped)});
  const Exponents exponents = times(find_rescaling(graph, hidden, std::nullopt).value(), -4);
  const Rescaled result = rescale(graph, exponents, std::nullopt, DType::Float32);
  EXPECT_EQ(result_of(result.graph), result_of(graph));
}

TEST(Rescale, LetsAConstantVanishAfterAnAbsurdPower) {
  GraphBuilder builder;
  const ValueId hidden = dense(builder, builder.input("x", {kWidth, kWidth}));
  const ValueId factor = builder.scalar(2);
  const ValueId power = builder.op("Pow", {hidden, builder.scalar(1e30F)});
  const Graph graph = builder.finish({builder.op("Mul", {power, factor})});
  const Exponents exponents = find_rescaling(graph, hidden, std::nullopt).value();
  const Rescaled result = rescale(graph, exponents, std::nullopt, DType::Float32);
  EXPECT_EQ(result.graph.constant(factor).to_double(), 0);
}

TEST(Rescale, FindsNoWayThroughAnExponential) {
  GraphBuilder builder;
  const ValueId grown = builder.op("Exp", {dense(builder, builder.input("x", {kWidth, kWidth}))});
  EXPECT_FALSE(find_rescaling(builder.finish({dense(builder, grown)}), grown, std::nullopt));
}

TEST(Rescale, AddsMultiplicationsAroundAScope) {
  GraphBuilder builder;
  const ValueId x = builder.input("x", {kWidth, kWidth});
  const ValueId square = builder.op("Mul", {x, x});
  const Graph graph = builder.finish({builder.op("Sqrt", {square})});
  EXPECT_FALSE(find_rescaling(graph, square, std::nullopt));

  const RescaleScope scope = std::vector<NodeId>{0, 1};
  const Exponents exponents = times(find_rescaling(graph, square, scope).value(), -6);
  const Rescaled result = rescale(graph, exponents, scope, DType::Float16);
  EXPECT_EQ(result.nodes_added, 2U);
  EXPECT_EQ(result_of(result.graph), result_of(graph));
}

}  // namespace
}  // namespace plumb
