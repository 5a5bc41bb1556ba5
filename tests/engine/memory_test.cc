// The arena, the weight cache, and runs that allocate nothing.

#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "engine/arena.h"
#include "engine/random_case.h"
#include "engine/weight_cache.h"
#include "kernels/thread_pool.h"

namespace {

std::atomic<int64_t>& allocations() {
  static std::atomic<int64_t> count = 0;
  return count;
}

}  // namespace

// A tensor's elements do not come from here, but the record of their owner does.
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations();
  return std::malloc(bytes == 0 ? 1 : bytes);
}

void* operator new(size_t bytes) {
  void* memory = operator new(bytes, std::nothrow);
  if (memory == nullptr) {
    throw std::bad_alloc();
  }
  return memory;
}

void operator delete(void* memory) noexcept {
  std::free(memory);
}

void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace plumb::testing {
namespace {

Graph small_network(RandomCase& test) {
  GraphBuilder& graph = test.graph;
  const Shape pads = {1, 1, 1, 1};
  ValueId x =
      graph.op("Conv", {test.input({1, 3, 40, 40}), test.weights({16, 3, 3, 3})}, {{"pads", pads}});
  x = graph.op("Conv", {graph.op("HardSwish", {x}), test.weights({16, 1, 3, 3})},
               {{"pads", pads}, {"group", int64_t{16}}});
  x = graph.op("Conv", {x, test.weights({16, 16, 3, 3})}, {{"pads", pads}});
  x = graph.op("AveragePool", {x}, {{"kernel_shape", Shape{4, 4}}, {"strides", Shape{4, 4}}});
  x = graph.op("Reshape", {x, graph.integers({16, 100})});
  x = graph.op("LayerNormalization", {x, test.weights({100})});
  x = graph.op("Softmax", {graph.op("MatMul", {x, graph.op("Transpose", {x})})});
  x = graph.op("Gather", {graph.op("Sin", {x}), graph.integers({3, 1})});
  return graph.finish({graph.op("Gemm", {x, test.weights({50, 16})}, {{"transB", int64_t{1}}})});
}

TEST(Memory, SteadyIntegerRunAllocatesNothing) {
  RandomCase test(0, DType::Float32, false);
  GraphBuilder& graph = test.graph;
  const auto pair = [&](ValueId x) {
    const ValueId scale = graph.scalar(0.1F);
    return graph.op("DequantizeLinear", {graph.op("QuantizeLinear", {x, scale}), scale});
  };
  ValueId x = graph.op("Conv", {pair(test.input({1, 3, 40, 40})), pair(test.weights({8, 3, 3, 3}))},
                       {{"pads", Shape{1, 1, 1, 1}}});
  x = graph.op("MaxPool", {pair(x)}, {{"kernel_shape", Shape{2, 2}}});
  x = pair(graph.op("Add", {x, pair(graph.op("Tanh", {x}))}));
  const Engine engine(graph.finish({graph.op("MatMul", {x, x})}));
  ThreadPool pool(2);
  Context context(engine, pool);
  context.run(test.inputs);
  const int64_t after_planning = allocations();
  context.run(test.inputs);
  EXPECT_EQ(allocations(), after_planning);
}

TEST(Memory, SteadyRunAllocatesNothing) {
  for (const DType type : {DType::Float32, DType::Float16}) {
    RandomCase test(0, type, false);
    const Engine engine(small_network(test));
    const Tensors other_inputs = {test.inputs[0].clone()};
    ThreadPool pool(2);
    Context context(engine, pool);
    const int64_t at_start = allocations();
    context.run(test.inputs);
    const int64_t after_planning = allocations();
    context.run(other_inputs);
    context.run(test.inputs);
    EXPECT_EQ(allocations(), after_planning);
    EXPECT_GT(after_planning, at_start);
  }
}

TEST(Memory, EnginesShareFormsOfWeightsUntilTheWeightsDie) {
  const std::shared_ptr<WeightCache> cache = make_weight_cache();
  {
    RandomCase test(0, DType::Float16, false);
    const Graph graph = small_network(test);
    const auto bytes_after_a_run = [&] {
      ThreadPool pool(1);
      const Engine engine(graph, {.weights = cache});
      Context(engine, pool).run(test.inputs);
      cache->drop_dead();
      return cache->bytes();
    };
    const size_t first = bytes_after_a_run();
    EXPECT_GE(first, (16 * 27 + 50 * 16) * sizeof(float));
    EXPECT_EQ(bytes_after_a_run(), first);
  }
  cache->drop_dead();
  EXPECT_EQ(cache->bytes(), 0);
}

TEST(Memory, FormIsMadeOnceAndNotForANewTensorInTheSamePlace) {
  WeightCache cache;
  const float element = 0;
  int made = 0;
  const auto form_of = [&](const Tensor& source) {
    return cache.get(source, WeightCache::Form::Packed, {}, [&] { return Tensor::scalar(++made); })
        .to_int64();
  };
  const auto new_tensor = [&] {
    return Tensor::borrow(DType::Float32, {}, &element, std::make_shared<int>());
  };
  Tensor source = new_tensor();
  EXPECT_EQ(form_of(source), 1);
  EXPECT_EQ(form_of(source), 1);
  source = new_tensor();
  EXPECT_EQ(form_of(source), 2);
}

TEST(Memory, SlicesThatDifferWithEachShapeDoNotPileUp) {
  constexpr int64_t kSize = 1 << 18;
  WeightCache cache;
  const Tensor table(DType::Float32, {kSize});
  const auto slice = [&](int64_t length) {
    return cache.get(table, WeightCache::Form::Reordered, {length},
                     [&] { return Tensor(DType::Float32, {length}); });
  };
  const Tensor in_use = slice(kSize);
  for (int64_t length = kSize - 40; length < kSize; ++length) {
    slice(length);
    EXPECT_LT(cache.bytes(), 8 * table.byte_size());
  }
  EXPECT_EQ(slice(kSize).data(), in_use.data());
}

TEST(Arena, LiveBuffersNeverOverlap) {
  std::mt19937 random(1);
  std::vector<Lifetime> buffers;
  for (int i = 0; i < 300; ++i) {
    const size_t first = random() % 100;
    buffers.push_back({random() % 5000, first, first + random() % 20});
  }
  const ArenaLayout layout = lay_out_arena(buffers);
  for (size_t a = 0; a < buffers.size(); ++a) {
    const size_t end = layout.offsets[a] + buffers[a].bytes;
    ASSERT_LE(end, layout.bytes);
    for (size_t b = 0; b < a; ++b) {
      const bool meet = buffers[a].first <= buffers[b].last && buffers[b].first <= buffers[a].last;
      ASSERT_TRUE(!meet || end <= layout.offsets[b] ||
                  layout.offsets[b] + buffers[b].bytes <= layout.offsets[a]);
    }
  }
}

TEST(Arena, ChainNeedsTwoBuffers) {
  std::vector<Lifetime> chain;
  for (size_t step = 0; step < 50; ++step) {
    chain.push_back({1024, step, step + 1});
  }
  EXPECT_EQ(lay_out_arena(chain).bytes, 2048);
}

}  // namespace
}  // namespace plumb::testing
