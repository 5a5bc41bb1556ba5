// Single layers on one thread, on each SIMD target, and the time that planning takes.
//
//   cmake -B build -DPLUMB_BENCHMARKS=ON && cmake --build build --target layer_benchmark
//   build/benchmarks/layer_benchmark

#include <benchmark/benchmark.h>

#include <functional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "helpers/graph_builder.h"
#include "kernels/targets.h"
#include "kernels/thread_pool.h"

namespace plumb {
namespace {

using testing::GraphBuilder;

struct Layer {
  std::string name;
  Shape input;
  std::function<ValueId(GraphBuilder&, ValueId)> build;
};

/// A layer on a channels-last image, as it meets one inside a network.
Layer image_layer(std::string name, int64_t side, int64_t channels,
                  const std::function<ValueId(GraphBuilder&, ValueId)>& build) {
  return {std::move(name), {1, side, side, channels}, [build](GraphBuilder& graph, ValueId x) {
            const ValueId image = graph.op("Transpose", {x}, {{"perm", Shape{0, 3, 1, 2}}});
            return graph.op("Transpose", {build(graph, image)}, {{"perm", Shape{0, 2, 3, 1}}});
          }};
}

struct ConvSizes {
  int64_t side;
  int64_t channels;
  int64_t filters;
  int64_t kernel;
  int64_t stride = 1;
  int64_t groups = 1;
};

ValueId conv_and_relu(GraphBuilder& graph, ValueId x, const ConvSizes& sizes) {
  const ValueId weights =
      graph.weights({sizes.filters, sizes.channels / sizes.groups, sizes.kernel, sizes.kernel});
  const ValueId sums = graph.op("Conv", {x, weights, graph.weights({sizes.filters})},
                                {{"pads", Shape(4, sizes.kernel / 2)},
                                 {"strides", Shape(2, sizes.stride)},
                                 {"group", sizes.groups}});
  return graph.op("Relu", {sums});
}

Layer convs(std::string name, const std::vector<ConvSizes>& sequence) {
  return image_layer(std::move(name), sequence[0].side, sequence[0].channels,
                     [sequence](GraphBuilder& graph, ValueId x) {
                       for (const ConvSizes& sizes : sequence) {
                         x = conv_and_relu(graph, x, sizes);
                       }
                       return x;
                     });
}

Layer conv(std::string name, const ConvSizes& sizes) {
  return convs(std::move(name), {sizes});
}

Layer dense(std::string name, int64_t rows, int64_t depth, int64_t columns,
            const char* activation) {
  return {std::move(name), {rows, depth}, [=](GraphBuilder& graph, ValueId x) {
            const ValueId product = graph.op("MatMul", {x, graph.weights({depth, columns}, 0.05F)});
            return graph.op(activation, {graph.op("Add", {product, graph.weights({columns})})});
          }};
}

std::vector<Layer> layers() {
  return {
      conv("conv7x7_224x3x64", {224, 3, 64, 7, 2}),
      conv("conv3x3_56x64x64", {56, 64, 64, 3}),
      conv("conv3x3_14x256x256", {14, 256, 256, 3}),
      conv("conv3x3_stride2_56x64x128", {56, 64, 128, 3, 2}),
      conv("conv3x3_7x512x512", {7, 512, 512, 3}),
      conv("conv1x1_56x64x256", {56, 64, 256, 1}),
      conv("conv1x1_56x144x24", {56, 144, 24, 1}),
      conv("grouped3x3_28x256", {28, 256, 256, 3, 1, 32}),
      conv("depthwise3x3_28x192", {28, 192, 192, 3, 1, 192}),
      conv("depthwise5x5_28x240", {28, 240, 240, 5, 1, 240}),
      convs("bottleneck_112x16x96x24",
            {{112, 16, 96, 1}, {112, 96, 96, 3, 2, 96}, {56, 96, 24, 1}}),
      dense("matmul_197x1536x384", 197, 1536, 384, "Relu"),
      dense("matmul_gelu_197x384x1536", 197, 384, 1536, "Gelu"),
      dense("matmul_1x512x512", 1, 512, 512, "Relu"),
      image_layer("max_pool_112x64", 112, 64,
                  [](GraphBuilder& graph, ValueId x) {
                    return graph.op("MaxPool", {x},
                                    {{"kernel_shape", Shape{3, 3}}, {"strides", Shape{2, 2}}});
                  }),
      {"softmax_197x197",
       {197, 197},
       [](GraphBuilder& graph, ValueId x) { return graph.op("Softmax", {x}); }},
      {"layer_norm_197x384",
       {197, 384},
       [](GraphBuilder& graph, ValueId x) {
         return graph.op("LayerNormalization", {x, graph.weights({384}), graph.weights({384})});
       }},
      {"transpose_384x197",
       {384, 197},
       [](GraphBuilder& graph, ValueId x) { return graph.op("Transpose", {x}); }},
  };
}

void run_layer(benchmark::State& state, const Layer& layer, const std::string& target) {
  const ScopedSimdTarget chosen(target);
  GraphBuilder graph;
  const Engine engine(graph.finish({layer.build(graph, graph.input("x", layer.input))}));
  std::mt19937 random(1);
  const Tensors inputs = {testing::random_tensor(layer.input, random)};
  ThreadPool pool(1);
  Context context(engine, pool);
  double macs = 0;
  for (const StepProfile& step : context.profile(inputs)) {
    macs += static_cast<double>(step.macs);
  }
  while (state.KeepRunning()) {
    context.run(inputs);
  }
  if (macs > 0) {
    state.counters["MAC"] = {macs, benchmark::Counter::kIsIterationInvariantRate};
  }
}

/// A first run of a deep residual network of tiny layers, with the weights already packed.
void plan_nodes(benchmark::State& state) {
  constexpr int64_t kWidth = 32;
  GraphBuilder graph;
  ValueId x = graph.input("x", {1, kWidth});
  for (int64_t nodes = 0; nodes < state.range(0); nodes += 4) {
    const ValueId product = graph.op("MatMul", {x, graph.weights({kWidth, kWidth})});
    x = graph.op("Softmax", {graph.op("Add", {x, graph.op("Tanh", {product})})});
  }
  const Engine engine(graph.finish({x}));
  const Tensors inputs = {Tensor(DType::Float32, {1, kWidth})};
  ThreadPool pool(1);
  Context(engine, pool).run(inputs);
  while (state.KeepRunning()) {
    Context(engine, pool).run(inputs);
  }
}

}  // namespace
}  // namespace plumb

int main(int argc, char** argv) {
  for (const std::string& target : plumb::simd_targets()) {
    for (const plumb::Layer& layer : plumb::layers()) {
      benchmark::RegisterBenchmark((target + "/" + layer.name).c_str(), plumb::run_layer, layer,
                                   target)
          ->Unit(benchmark::kMicrosecond);
    }
  }
  benchmark::RegisterBenchmark("plan_nodes", plumb::plan_nodes)
      ->Arg(500)
      ->Arg(5000)
      ->Arg(50000)
      ->Unit(benchmark::kMillisecond);
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
