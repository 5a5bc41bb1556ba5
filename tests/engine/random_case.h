#pragma once

#include <functional>
#include <random>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "helpers/graph_builder.h"

namespace plumb::testing {

/// A graph under construction, with inputs for it, all drawn from one seed.
class RandomCase {
 public:
  /// With `has_specials`, some inputs hold NaN and infinities.
  RandomCase(unsigned seed, DType type, bool has_specials)
      : dtype(type), random_(seed), has_specials_(has_specials) {}

  /// From `low` to `high`, both included.
  int64_t number(int64_t low, int64_t high);
  bool chance(double probability);
  Shape shape(int64_t rank, int64_t longest);
  Shape permutation(size_t rank);

  template <typename T>
  T pick(const std::vector<T>& choices) {
    return choices[static_cast<size_t>(number(0, std::ssize(choices) - 1))];
  }

  Tensor values(const Shape& shape, float deviation = 1);
  ValueId input(const Shape& shape);
  ValueId given(const Tensor& tensor);
  ValueId weights(const Shape& shape, float deviation = 1);
  ValueId scalar(float value);

  /// A value that may be a transpose or a slice of an input, so that it has unusual strides.
  ValueId strided_input(const Shape& shape);

  /// The shape of a value, found by planning the graph so far.
  Shape shape_of(ValueId id);

  const DType dtype;
  GraphBuilder graph;
  Tensors inputs;

 private:
  std::mt19937 random_;
  bool has_specials_;
};

/// On every target of tested_device.h: each node agrees with its plain evaluation on the same
/// inputs, and the outputs have the same bits whether the run is observed, fused or threaded.
/// Winograd's method is off here and in `kernels_of`.
void expect_faithful(const Graph& graph, const Tensors& inputs);

/// Calls `expect_faithful` on graphs that `make` builds, which returns their outputs. They take
/// turns at float32, float16 and bfloat16, with and without special values.
void for_random_cases(int count, const std::function<std::vector<ValueId>(RandomCase&)>& make);

bool have_same_bits(const Tensor& a, const Tensor& b);

/// The kernel of each step of a run, in order.
std::vector<std::string> kernels_of(const Graph& graph, const Tensors& inputs, int threads = 1);

}  // namespace plumb::testing
