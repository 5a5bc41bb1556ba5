#include "engine/quantized_case.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/tested_device.h"
#include "kernels/thread_pool.h"
#include "ops/evaluate.h"

namespace plumb::testing {

void expect_near(const Tensor& written, const Tensor& actual) {
  ASSERT_EQ(written.shape(), actual.shape());
  const std::vector<double> wanted = written.to_doubles();
  const std::vector<double> found = actual.to_doubles();
  for (size_t i = 0; i < wanted.size(); ++i) {
    const double slack = is_float(written.dtype()) ? 2e-5 * (1 + std::abs(wanted[i])) : 1;
    if (!(std::abs(wanted[i] - found[i]) <= slack)) {
      FAIL() << "element " << i << " is " << found[i] << ", not " << wanted[i];
    }
  }
}

Tensor expect_exact(const Graph& graph, const Tensors& inputs) {
  ThreadPool one_thread(1);
  ThreadPool three_threads(3);
  const Engine plain(graph, {.kernels = false});
  Tensor defined = Context(plain, one_thread).run(inputs)[0];

  const auto cache = make_weight_cache();
  for_each_target([&] {
    const Engine engine(graph, {.weights = cache, .backend = tested_backend()});
    TypeRecorder recorder;
    EXPECT_TRUE(have_same_bits(defined, Context(engine, one_thread).run(inputs)[0]));
    EXPECT_TRUE(have_same_bits(defined, Context(engine, three_threads).run(inputs, &recorder)[0]));
  });
  return defined;
}

void for_quantized_cases(unsigned count, const std::string& kernel,
                         const std::function<ValueId(QuantizedCase&)>& make) {
  for (unsigned seed = 0; seed < cases_of(count) && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    QuantizedCase test(seed);
    const Graph graph = test.graph.finish({make(test)});
    expect_near(interpret(graph, test.inputs)[0], expect_exact(graph, test.inputs));
    EXPECT_THAT(kernels_of(graph, test.inputs), ::testing::Contains(::testing::StartsWith(kernel)));
  }
}

}  // namespace plumb::testing
