#include "engine/random_case.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <numeric>

#include "engine/tested_device.h"
#include "kernels/thread_pool.h"
#include "ops/evaluate.h"
#include "ops/trace.h"

namespace plumb::testing {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// A float32 sum errs by a few units in the last place of its largest terms, and a pointwise
/// function by a few of its own. A narrow result may then round to the neighbouring value, and
/// `roundings` of those may have been passed on to it from earlier nodes.
void expect_close(const Tensor& expected, const Tensor& actual, bool is_pointwise,
                  int roundings = 0) {
  ASSERT_EQ(expected.shape(), actual.shape());
  const std::vector<double> wanted = expected.to_doubles();
  const std::vector<double> found = actual.to_doubles();
  double scale = 1;
  for (const double value : wanted) {
    scale = std::isfinite(value) && !is_pointwise ? std::max(scale, std::abs(value)) : scale;
  }
  const DType dtype = expected.dtype();
  const double slack = is_float(dtype) ? (is_pointwise ? 5e-7 : 1e-5) * scale : 0;
  const double step =
      is_narrow_float(dtype) ? std::ldexp(2, -format_of(dtype).precision_bits) : 2e-6;
  const double passed_on = is_float(dtype) ? roundings * step * scale : 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const bool is_close =
        std::isfinite(wanted[i])
            ? std::abs(found[i] - wanted[i]) <= slack + passed_on + step * std::abs(wanted[i])
            : found[i] == wanted[i] || (std::isnan(found[i]) && std::isnan(wanted[i]));
    if (!is_close) {
      FAIL() << "element " << i << " of " << to_string(actual.shape()) << " is " << found[i]
             << ", not " << wanted[i];
    }
  }
}

/// A device sums in an order that follows its tiles and layouts, which fusion may change.
void expect_same_when_fused(const Tensor& observed, const Tensor& fused) {
  if (tested_backend()->is_cpu()) {
    EXPECT_TRUE(have_same_bits(observed, fused)) << "fusion changes an output";
  } else {
    expect_close(observed, fused, /*is_pointwise=*/false, /*roundings=*/4);
  }
}

/// Judges each node by its plain evaluation on the engine's own values.
class PlainJudge final : public Observer {
 public:
  PlainJudge(const Graph& graph, const Tensors& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      values_[graph.inputs()[i]] = inputs[i];
    }
  }

  void after_node(const Graph& graph, const Node& node, std::span<Observed> results) override {
    SCOPED_TRACE(describe(node));
    Tensors inputs;
    for (const ValueId id : node.inputs) {
      inputs.push_back(values_.contains(id) ? values_[id] : graph.constant(id));
    }
    const Tensors expected = evaluate(node.op, inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      std::vector<int64_t> axes(results[i].order.size());
      std::iota(axes.begin(), axes.end(), 0);
      const Tensor carried = results[i].reordered(axes);
      const Tensor actual = carried.converted(expected[i].dtype());
      EXPECT_TRUE(have_same_bits(actual.converted(carried.dtype()), carried)) << "not rounded";
      // Vulkan lets a device's own half functions be several places off.
      const bool is_native =
          node.op->spec().arithmetic == DType::Float16 && !tested_backend()->is_cpu();
      expect_close(expected[i], actual, node.op->traits().role == Role::Pointwise,
                   is_native ? 4 : 0);
      values_[node.outputs[i]] = actual;
    }
  }

 private:
  std::map<ValueId, Tensor> values_;
};

}  // namespace

int64_t RandomCase::number(int64_t low, int64_t high) {
  return std::uniform_int_distribution(low, high)(random_);
}

bool RandomCase::chance(double probability) {
  return std::bernoulli_distribution(probability)(random_);
}

Shape RandomCase::shape(int64_t rank, int64_t longest) {
  Shape sizes;
  for (int64_t axis = 0; axis < rank; ++axis) {
    sizes.push_back(number(1, chance(0.4) ? longest : std::min<int64_t>(longest, 4)));
  }
  return sizes;
}

Shape RandomCase::permutation(size_t rank) {
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::shuffle(axes.begin(), axes.end(), random_);
  return axes;
}

Tensor RandomCase::values(const Shape& shape, float deviation) {
  return random_tensor(shape, random_, deviation);
}

ValueId RandomCase::given(const Tensor& tensor) {
  inputs.push_back(tensor);
  return graph.input(fmt::format("x{}", inputs.size()), tensor.shape(), tensor.dtype());
}

ValueId RandomCase::input(const Shape& shape) {
  Tensor tensor = values(shape);
  for (const float special : {kInfinity, -kInfinity, std::nanf("")}) {
    if (has_specials_ && tensor.size() > 0 && chance(0.6)) {
      tensor.mutable_values<float>()[static_cast<size_t>(number(0, tensor.size() - 1))] = special;
    }
  }
  return given(tensor.converted(dtype));
}

ValueId RandomCase::weights(const Shape& shape, float deviation) {
  return graph.constant(values(shape, deviation).converted(dtype));
}

ValueId RandomCase::scalar(float value) {
  return graph.constant(Tensor::scalar(value).converted(dtype));
}

ValueId RandomCase::strided_input(const Shape& shape) {
  if (shape.empty() || chance(0.4)) {
    return input(shape);
  }
  if (chance(0.3)) {
    const int64_t axis = number(0, std::ssize(shape) - 1);
    Shape larger = shape;
    larger[axis] = 2 * shape[axis] + 1;
    const bool backwards = chance(0.5);
    return graph.op("Slice", {input(larger), graph.integers({backwards ? -1 : 1}),
                              graph.integers({backwards ? 0 : shape[axis] + 1}),
                              graph.integers({axis}), graph.integers({backwards ? -2 : 1})});
  }
  const Shape axes = permutation(shape.size());
  Shape stored(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    stored[axes[axis]] = shape[axis];
  }
  return graph.op("Transpose", {input(stored)}, {{"perm", axes}});
}

Shape RandomCase::shape_of(ValueId id) {
  const Graph so_far = graph.finish({id});
  Trace trace;
  std::map<ValueId, Term> terms;
  for (size_t i = 0; i < inputs.size(); ++i) {
    terms[so_far.inputs()[i]] = trace.add({inputs[i].dtype(), inputs[i].shape()});
  }
  for (const Node& node : so_far.nodes()) {
    Terms arguments;
    for (const ValueId input : node.inputs) {
      const Tensor& constant = so_far.constant(input);
      arguments.push_back(constant ? trace.constant(constant) : terms[input]);
    }
    const Terms results = trace.apply(node.op, arguments);
    for (size_t i = 0; i < results.size(); ++i) {
      terms[node.outputs[i]] = results[i];
    }
  }
  return trace.shape(terms[id]);
}

bool have_same_bits(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) {
    return false;
  }
  const std::vector<double> left = a.to_doubles();
  const std::vector<double> right = b.to_doubles();
  // Which of two NaNs an instruction passes on depends on the order of its operands.
  return std::equal(left.begin(), left.end(), right.begin(), [](double x, double y) {
    return std::isnan(x) ? std::isnan(y) : x == y && std::signbit(x) == std::signbit(y);
  });
}

void expect_faithful(const Graph& graph, const Tensors& inputs) {
  ThreadPool one_thread(1);
  ThreadPool three_threads(3);
  for_each_target([&] {
    const Engine engine(graph, {.winograd = false, .backend = tested_backend()});
    Context context(engine, one_thread);
    PlainJudge judge(graph, inputs);
    const Tensors observed = context.run(inputs, &judge);
    const Tensors fused = context.run(inputs);
    const Tensors threaded = Context(engine, three_threads).run(inputs);
    for (size_t i = 0; i < observed.size(); ++i) {
      expect_same_when_fused(observed[i], fused[i]);
      EXPECT_TRUE(have_same_bits(fused[i], threaded[i])) << "threads change output " << i;
    }
  });
}

void for_random_cases(int count, const std::function<std::vector<ValueId>(RandomCase&)>& make) {
  constexpr std::array kTypes = {DType::Float32, DType::Float16, DType::Float32, DType::BFloat16,
                                 DType::Float32};
  for (unsigned seed = 0; seed < cases_of(count) && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    RandomCase test(seed, kTypes[seed % kTypes.size()], seed % 3 == 2);
    const std::vector<ValueId> outputs = make(test);
    expect_faithful(test.graph.finish(outputs), test.inputs);
  }
}

std::vector<std::string> kernels_of(const Graph& graph, const Tensors& inputs, int threads) {
  ThreadPool pool(threads);
  const Engine engine(graph, {.winograd = false});
  std::vector<std::string> kernels;
  for (const StepProfile& step : Context(engine, pool).profile(inputs)) {
    kernels.push_back(step.kernel);
  }
  return kernels;
}

}  // namespace plumb::testing
