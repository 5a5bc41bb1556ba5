#pragma once

// Convolutions on small images, whose rewrites are judged against the plain operators.

#include <cmath>
#include <random>

#include <algorithm>
#include <cmath>
#include <vector>

#include "data/samples.h"
#include "helpers/graph_builder.h"
#include "ops/evaluate.h"

namespace plumb::testing {

inline constexpr int64_t kSide = 6;

inline Shape input_shape() {
  return {1, 2, kSide, kSide};
}

class Noise final : public Samples {
 public:
  size_t size() const override { return 4; }
  Sample load(size_t index) const override {
    std::mt19937 random(index);
    return {"noise", "noise", {testing::random_tensor(input_shape(), random, 3)}};
  }
};

inline ValueId conv(GraphBuilder& net, ValueId x, int64_t reads = 2) {
  return net.op("Conv", {x, net.weights({2, reads, 3, 3}), net.weights({2})},
                {{"pads", std::vector<int64_t>(4, 1)}});
}

/// The largest difference between two graphs' outputs, over the first's largest value. The outer
/// `margin` pixels are left out.
inline double difference(const Graph& expected, const Graph& actual, size_t margin = 0) {
  const Tensors inputs = Noise().load(9).inputs;
  const std::vector<double> a = interpret(expected, inputs).front().to_doubles();
  const std::vector<double> b = interpret(actual, inputs).front().to_doubles();
  const auto is_inner = [&](size_t at) { return at >= margin && at + margin < kSide; };
  double peak = 0;
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    peak = std::max(peak, std::abs(a[i]));
    if (is_inner(i % kSide) && is_inner(i / kSide % kSide)) {
      largest = std::max(largest, std::abs(a[i] - b[i]));
    }
  }
  return largest / peak;
}

}  // namespace plumb::testing
