// Runs that start part of the way, and runs that keep pace with each other, beside whole ones.

#include "candidates/reruns.h"

#include <gtest/gtest.h>

#include <cmath>

#include "compare/layers.h"
#include "diagnose/floats/damage.h"
#include "helpers/graph_builder.h"
#include "kernels/thread_pool.h"
#include "ops/evaluate.h"
#include "precision/mixed_model.h"

namespace plumb::testing {
namespace {

constexpr int64_t kWidth = 70;
constexpr int kBlocks = 16;

class TwoSamples final : public Samples {
 public:
  size_t size() const override { return 2; }

  Sample load(size_t index) const override {
    std::mt19937 random(index);
    return {.inputs = {random_tensor({3, kWidth}, random)}};
  }
};

/// Residual blocks, with an early output and a long skip, so that several tensors cross each cut.
Graph deep_network() {
  GraphBuilder graph;
  const ValueId first = graph.op("Tanh", {graph.input("x", {3, kWidth})});
  ValueId x = first;
  ValueId early = kNone;
  for (int block = 0; block < kBlocks; ++block) {
    const ValueId product = graph.op("MatMul", {x, graph.weights({kWidth, kWidth}, 0.05F)});
    const ValueId shaped = graph.op("Reshape", {product, graph.op("Shape", {first})});
    x = graph.op("Add", {x, graph.op("Relu", {shaped})});
    early = block == 2 ? x : early;
  }
  return graph.finish({graph.op("Mul", {x, first}), early});
}

class Variants : public ::testing::Test {
 protected:
  void expect_whole_runs_bits(const Graph& variant, size_t id) {
    const Sample sample = samples.load(id);
    const Tensors found = reruns.run(id, sample);
    const Engine engine(variant);
    const Tensors wanted = Context(engine, pool).run(sample.inputs);
    ASSERT_EQ(found.size(), wanted.size());
    for (size_t i = 0; i < found.size(); ++i) {
      EXPECT_EQ(found[i].to_doubles(), wanted[i].to_doubles());
    }
  }

  const Graph model = deep_network();
  TwoSamples samples;
  ThreadPool pool{1};
  Workspace workspace{model, samples, pool};
  const MixedModel subject{model, make_plan(model, {.format = DType::Float16}),
                           workspace.constants()};
  Reruns reruns{workspace};
};

TEST_F(Variants, GiveTheBitsOfWholeRuns) {
  std::mt19937 random(1);
  LayerSet wide;
  for (int trial = 0; trial < 40; ++trial) {
    const size_t layer = random() % subject.layers().size();
    wide = wide.contains(layer) ? without(wide, {layer}) : united(wide, {layer});
    const Graph variant = subject.lowered(wide);
    reruns.set_variant(variant);
    expect_whole_runs_bits(variant, random() % 2);
    expect_whole_runs_bits(variant, random() % 2);
  }
}

TEST_F(Variants, StartNearTheFirstChange) {
  const size_t last = subject.layers().size() - 1;
  reruns.set_variant(subject.lowered());
  reruns.run(0, samples.load(0));
  EXPECT_EQ(reruns.nodes_skipped(), 0);

  reruns.set_variant(subject.lowered({last}));
  reruns.run(0, samples.load(0));
  EXPECT_GT(reruns.nodes_skipped(), last * 3 / 4);
  reruns.run(1, samples.load(1));
  EXPECT_EQ(reruns.nodes_skipped(), 0);

  reruns.set_variant(subject.lowered({0}));
  reruns.run(0, samples.load(0));
  EXPECT_EQ(reruns.nodes_skipped(), 0);
}

TEST_F(Variants, TellOneDamageFromAnother) {
  const std::vector<Site> sites = {subject.sites_of(0).back()};
  const auto damaged = [&](Damage damage) {
    return with_damage(subject, subject.narrow_layers(), damage, sites);
  };
  for (const Damage damage : {Damage::Overflow, Damage::Rounding}) {
    reruns.set_variant(damaged(damage));
    expect_whole_runs_bits(damaged(damage), 0);
    EXPECT_LE(reruns.nodes_skipped(), 1);  // the one before the damage
  }
  reruns.set_variant(damaged(Damage::Rounding));
  expect_whole_runs_bits(damaged(Damage::Rounding), 0);
  EXPECT_GT(reruns.nodes_skipped(), 1);
}

TEST_F(Variants, LayerTableEndsInTheErrorOfWholeRuns) {
  double signal = 0;
  double noise = 0;
  const Engine narrow(subject.lowered());
  for (size_t id = 0; id < samples.size(); ++id) {
    const Tensors inputs = samples.load(id).inputs;
    const std::vector<double> wanted = interpret(model, inputs)[0].to_doubles();
    const std::vector<double> found = Context(narrow, pool).run(inputs)[0].to_doubles();
    for (size_t i = 0; i < wanted.size(); ++i) {
      signal += wanted[i] * wanted[i];
      noise += std::pow(wanted[i] - found[i], 2);
    }
  }
  const std::vector<LayerRow> rows = measure_layers(subject, workspace.build(subject.lowered()),
                                                    workspace.build(subject.widened()), workspace);
  EXPECT_NEAR(rows.back().sqnr_db.value_or(0), 10 * std::log10(signal / noise), 0.05);
  for (const LayerRow& row : rows) {
    // On the narrow run's own inputs, these two round nothing.
    const bool is_exact = row.op == "Relu" || row.op == "Reshape";
    EXPECT_EQ(row.local_db.value_or(0) > 100, is_exact) << row.node;
    EXPECT_GT(row.local_db.value_or(0), 60) << row.node;
  }
}

}  // namespace
}  // namespace plumb::testing
