// Verdicts on candidates whose errors are known.

#include <gmock/gmock.h>
#include <cmath>

#include "compare/comparator.h"
#include "helpers/graph_builder.h"
#include "kernels/thread_pool.h"
#include "measure/discrepancy.h"

namespace plumb {
namespace {

constexpr size_t kSamples = 6;

/// Sample i has i + 1 in every place.
class Ramp final : public Samples {
 public:
  size_t size() const override { return kSamples; }
  Sample load(size_t index) const override {
    return {"",
            "sample " + std::to_string(index),
            {Tensor::of({2, 4}, std::vector(8, static_cast<float>(index + 1)))}};
  }
};

struct Quirks {
  bool is_device = false;
  std::optional<RuntimeFailure> failure;
};

/// Gives what a function makes of the right output, which is the input.
class FakeCandidate final : public Candidate {
 public:
  using Output = std::function<Tensor(size_t sample, const Tensor& right)>;

  FakeCandidate(const Graph& graph, Output output, Quirks quirks)
      : graph_(graph), output_(std::move(output)), quirks_(std::move(quirks)) {}

  const Graph& graph() const override { return graph_; }
  std::optional<RuntimeFailure> prepare(const std::vector<ValueId>& /*values*/) override {
    return quirks_.failure;
  }
  Tensors run(size_t id, const Sample& sample) override {
    return {output_(id, sample.inputs.front())};
  }
  bool keeps_shapes() const override { return !quirks_.is_device; }

 private:
  const Graph& graph_;
  Output output_;
  Quirks quirks_;
};

Tensor times(const Tensor& tensor, float factor) {
  Tensor result = tensor.clone();
  for (float& value : result.mutable_values<float>()) {
    value *= factor;
  }
  return result;
}

Graph relu() {
  testing::GraphBuilder net;
  return net.finish({net.op("Relu", {net.input("x", {2, 4})})});
}

class Comparing : public ::testing::Test {
 protected:
  Verdict verdict_of(FakeCandidate::Output output, const NumberFormat& format = DType::Float16,
                     const Quirks& quirks = {}) {
    FakeCandidate candidate(graph_, std::move(output), quirks);
    return Comparator(workspace_, graph_, /*is_trusted=*/true, Tolerance::of(format))
        .compare(candidate, workspace_.all_samples());
  }

 private:
  Graph graph_ = relu();
  Ramp samples_;
  ThreadPool pool_{1};
  Workspace workspace_{graph_, samples_, pool_};
};

TEST_F(Comparing, FloatsGoByTheWorstSampleAndIntegersByTheMedian) {
  // Errors of 10% and 1% are 20 and 40 dB.
  const auto output = [](size_t sample, const Tensor& right) {
    return times(right, sample == 4 ? 1.1F : 1.01F);
  };
  const Verdict floats = verdict_of(output);
  EXPECT_FALSE(floats.passes());
  EXPECT_NEAR(floats.score().db, 20, 0.01);
  EXPECT_EQ(floats.origins.at(floats.score().sample), "sample 4");
  EXPECT_NEAR(floats.only({0, 1, 5}).score().db, 40, 0.01);

  const Verdict integers = verdict_of(output, DType::Int16);
  EXPECT_TRUE(integers.passes());
  EXPECT_NEAR(integers.score().db, 40, 0.01);
}

TEST_F(Comparing, NoMedianHidesANaN) {
  const Verdict verdict =
      verdict_of([](size_t sample,
                    const Tensor& right) { return times(right, sample == 2 ? std::nanf("") : 1); },
                 DType::Int8);
  EXPECT_FALSE(verdict.passes());
  EXPECT_EQ(verdict.score().sample, 2);
  EXPECT_EQ(verdict.count_ruined(), 1);
}

TEST_F(Comparing, OnlyADeviceMayGiveAFlatBuffer) {
  const auto flat = [](size_t /*sample*/, const Tensor& right) { return right.reshaped({8}); };
  EXPECT_FALSE(verdict_of(flat).passes());
  EXPECT_EQ(verdict_of(flat, DType::Float16, {.is_device = true}).sqnr_db(), kExactDb);
}

TEST_F(Comparing, ATensorThatIsAbsentHasNoRatio) {
  EXPECT_EQ(verdict_of([](size_t, const Tensor&) { return Tensor(); }).sqnr_db(), std::nullopt);
}

TEST_F(Comparing, ACandidateThatCannotRunFailsOnAnyPartOfTheSamples) {
  const Verdict verdict =
      verdict_of(nullptr, DType::Float16, {.failure = RuntimeFailure{"crashed", "", 3}});
  EXPECT_FALSE(verdict.passes());
  EXPECT_FALSE(verdict.only({0}).passes());
  EXPECT_EQ(verdict.samples().size(), kSamples);
  EXPECT_EQ(verdict.sqnr_db(), std::nullopt);
}

TEST(KnownResults, ServeAsTheReferenceOnlyForTheSameGraphAndSample) {
  const Ramp samples;
  ThreadPool pool(1);
  const Graph graph = relu();
  Workspace workspace(graph, samples, pool);
  // A result that is twice the right one shows where it is used: the error is then 6 dB.
  const Tensors inputs = samples.load(0).inputs;
  const auto known = std::make_shared<KnownResults>(graph, graph.outputs());
  known->add(inputs, Tensors{times(inputs.front(), 2)});
  workspace.set_known_results(known);
  const auto db_of = [&](const Graph& reference, size_t sample) {
    return Comparator(workspace, reference, /*is_trusted=*/true, Tolerance::of(DType::Int8))
        .compare(reference, {sample})
        .score()
        .db;
  };
  EXPECT_NEAR(db_of(relu(), 0), 6.02, 0.01);
  EXPECT_EQ(db_of(relu(), 1), kExactDb);

  testing::GraphBuilder older(13);
  EXPECT_EQ(db_of(older.finish({older.op("Relu", {older.input("x", {2, 4})})}), 0), kExactDb);
}

}  // namespace

}  // namespace plumb
