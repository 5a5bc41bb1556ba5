// Graphs of random layers, which mix layouts, views and fusions in ways that no one would write.

#include <gtest/gtest.h>

#include "engine/random_case.h"
#include "engine/tested_device.h"
#include "ops/bodies.h"
#include "ops/half_arithmetic.h"

namespace plumb::testing {
namespace {

class RandomNetwork {
 public:
  explicit RandomNetwork(RandomCase& test) : test_(test), graph_(test.graph) {
    add(test.input({test.number(1, 2), test.number(1, 20), test.number(2, 8), test.number(2, 9)}));
  }

  std::vector<ValueId> build(int layers) {
    for (int i = 0; i < layers; ++i) {
      const Known last = test_.chance(0.8) ? known_.back() : test_.pick(known_);
      x_ = last.id;
      shape_ = last.shape;
      const int64_t family = test_.number(0, 9);
      add(family < 4 ? pointwise() : family < 6 ? product() : family < 9 ? movement() : other());
    }
    return {known_.back().id, test_.pick(known_).id};
  }

 private:
  struct Known {
    ValueId id;
    Shape shape;
  };

  void add(ValueId id) {
    constexpr int64_t kMostElements = 6000;
    const Shape shape = test_.shape_of(id);
    if (element_count(shape) <= kMostElements) {
      known_.push_back({id, shape});
    }
  }

  int64_t any_axis() { return test_.number(0, 3); }

  /// An earlier value of the same shape, a constant, or one value for each channel.
  ValueId partner() {
    std::vector<ValueId> alike;
    for (const Known& known : known_) {
      if (known.shape == shape_) {
        alike.push_back(known.id);
      }
    }
    if (test_.chance(0.6)) {
      return test_.pick(alike);
    }
    return test_.weights(test_.pick<Shape>({{}, {shape_[3]}, {shape_[1], 1, 1}, shape_}));
  }

  ValueId pointwise() {
    switch (test_.number(0, 5)) {
      case 0:
      case 1:
        return graph_.op("Add", {partner(), x_});
      case 2:
        return graph_.op(test_.pick<std::string>({"Sub", "Max"}), {x_, partner()});
      case 3:
        return graph_.op("Mul", {x_, graph_.op("Sigmoid", {partner()})});
      case 4:
        return graph_.op("Clip", {x_, test_.scalar(-1), test_.scalar(2)});
      default:
        return graph_.op(test_.pick<std::string>({"Relu", "Relu", "Tanh", "Sin"}), {x_});
    }
  }

  ValueId product() {
    const int64_t channels = shape_[1];
    const Attributes padded = {{"pads", Shape{1, 1, 1, 1}}};
    switch (test_.number(0, 4)) {
      case 0:
        return graph_.op("Conv", {x_, test_.weights({channels, channels, 3, 3}, 0.1F)}, padded);
      case 1:
        return graph_.op("Conv",
                         {x_, test_.weights({channels, 1, 3, 3}, 0.3F), test_.weights({channels})},
                         {{"pads", Shape{1, 1, 1, 1}}, {"group", channels}});
      case 2:
        return graph_.op("Conv", {x_, test_.weights({test_.number(1, 33), channels, 1, 1}, 0.3F)});
      case 3:
        return graph_.op("ConvTranspose", {x_, test_.weights({channels, 3, 2, 2}, 0.3F)});
      default:
        return graph_.op(
            "MatMul", {x_, test_.weights({shape_[3], test_.chance(0.5) ? shape_[3] : 17}, 0.3F)});
    }
  }

  ValueId movement() {
    const int64_t axis = any_axis();
    switch (test_.number(0, 5)) {
      case 0:
        return graph_.op("Transpose", {x_}, {{"perm", test_.permutation(4)}});
      case 1:
        std::swap(shape_[axis], shape_[any_axis()]);
        return graph_.op("Reshape", {x_, graph_.integers(shape_)});
      case 2:
        return graph_.op("Slice", {x_, graph_.integers({shape_[axis] / 2}), graph_.integers({-99}),
                                   graph_.integers({axis}), graph_.integers({-1})});
      case 3:
        return graph_.op("Concat", {x_, graph_.op("Neg", {x_}), test_.weights(shape_)},
                         {{"axis", axis}});
      case 4:
        return graph_.op("Pad", {x_, graph_.integers({test_.number(1, 2), test_.number(-1, 1)}),
                                 test_.scalar(2), graph_.integers({axis})});
      default:
        return graph_.op("Expand",
                         {graph_.op("Gather", {x_, graph_.integers({-1})}, {{"axis", axis}}),
                          graph_.integers(shape_)});
    }
  }

  ValueId other() {
    switch (test_.number(0, 2)) {
      case 0:
        return graph_.op("Softmax", {x_}, {{"axis", any_axis()}});
      case 1:
        return graph_.op("Sub", {x_, graph_.op("ReduceMean", {x_, graph_.integers({any_axis()})})});
      default:
        return graph_.op("MaxPool", {x_},
                         {{"kernel_shape", Shape{3, 3}}, {"pads", Shape{1, 1, 1, 1}}});
    }
  }

  RandomCase& test_;
  GraphBuilder& graph_;
  std::vector<Known> known_;
  ValueId x_ = kNone;
  Shape shape_;
};

TEST(RandomGraphs, AgreeWithPlainEvaluationAndWithThemselves) {
  for_random_cases(150, [](RandomCase& test) { return RandomNetwork(test).build(12); });
}

TEST(RandomGraphs, DoSoWithHalfArithmetic) {
  for (unsigned seed = 0; seed < cases_of(40); ++seed) {
    SCOPED_TRACE(seed);
    RandomCase test(seed, DType::Float16, /*has_specials=*/seed % 4 == 3);
    const Graph graph = test.graph.finish(RandomNetwork(test).build(12));
    const auto in_half = [](const Graph& /*owner*/, const Node& node) {
      return with_arithmetic(node.op, DType::Float16);
    };
    expect_faithful(with_ops(graph, in_half), test.inputs);
  }
}

}  // namespace
}  // namespace plumb::testing
