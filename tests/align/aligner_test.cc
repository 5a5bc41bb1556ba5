#include "align/aligner.h"

#include <gtest/gtest.h>

#include <cmath>

#include "align/name_index.h"
#include "helpers/graph_builder.h"
#include "kernels/thread_pool.h"

namespace plumb {
namespace {

/// y = exp(sin(x) + 1), whose tensors are worked out here without plumb.
class Alignment : public ::testing::Test {
 protected:
  Alignment() {
    testing::GraphBuilder net;
    sine = net.op("Sin", {net.input("x", {1, kCount})});
    sum = net.op("Add", {sine, net.scalar(1)});
    power = net.op("Exp", {sum});
    graph = net.finish({power});
  }

  template <typename Function>
  static Tensor tabulated(const Function& function) {
    std::vector<float> values(kCount);
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = function(static_cast<float>(i));
    }
    return Tensor::of({1, kCount}, values);
  }

  std::vector<AlignedTensor> aligned(const DumpedTensors& dumped) {
    const NameIndex index(graph);
    std::vector<ValueId> named;
    for (const DumpedTensor& each : dumped) {
      named.push_back(index.find(each.name));
    }
    const Tensor input = tabulated([](float x) { return x; });
    return align({graph, pool, dumped, named}, all_values(graph, {input}, pool));
  }

  static constexpr int64_t kCount = 256;
  ThreadPool pool{1};
  Graph graph;
  ValueId sine;
  ValueId sum;
  ValueId power;
};

TEST_F(Alignment, NamesMayBeMangledOrFused) {
  const NameIndex index(graph);
  const std::string& name = graph.value(sum).name;
  EXPECT_EQ(index.find("/" + name + ":0"), sum);
  EXPECT_EQ(index.find(graph.value(sine).name + " + " + name), sum);
  EXPECT_EQ(index.find("unknown"), kNone);
}

TEST_F(Alignment, NamelessTensorsAreKnownByTheirValuesInAnyOrder) {
  const auto found = aligned(
      {{.name = "a", .tensor = tabulated([](float x) { return std::exp(std::sin(x) + 1); })},
       {.name = "b", .tensor = tabulated([](float x) { return std::cos(7 * x); })},
       {.name = "c", .tensor = tabulated([](float x) { return std::sin(x); })}});
  ASSERT_EQ(found.size(), 2);
  EXPECT_EQ(std::pair(found[0].dumped, found[0].tensor), std::pair(size_t{2}, sine));
  EXPECT_EQ(std::pair(found[1].dumped, found[1].tensor), std::pair(size_t{0}, power));
  EXPECT_EQ(found[1].method, "values");
}

TEST_F(Alignment, ATensorIsRecognizedAfterAFault) {
  const auto wrong = [](float x) { return std::cos(7 * x); };
  const auto found =
      aligned({{.name = graph.value(sum).name, .tensor = tabulated(wrong)},
               {.name = "a", .tensor = tabulated([&](float x) { return std::exp(wrong(x)); })}});
  ASSERT_EQ(found.size(), 2);
  EXPECT_EQ(found[0].tensor, sum);
  EXPECT_EQ(found[1].tensor, power);
}

}  // namespace
}  // namespace plumb
