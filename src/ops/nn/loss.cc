#include "ops/nn/family.h"
#include "ops/nn/layer_rules.h"
#include "ops/registry.h"
#include "ops/sum.h"
#include "ops/trace.h"
#include "support/error.h"

namespace plumb {
namespace {

enum class Reduction { Mean, Total, None };

Reduction read_reduction(OpReader& reader) {
  return reader.choice<Reduction>(
      "reduction",
      {{"mean", Reduction::Mean}, {"sum", Reduction::Total}, {"none", Reduction::None}});
}

DType loss_type(InputTypes inputs) {
  nn::require_integers(inputs, {1});
  return nn::shared_float_type(inputs, {0, 2});
}

/// The inputs are log-probabilities, labels, and optional weights for the classes.
class NegativeLogLikelihoodLoss final : public PlainOp {
 public:
  explicit NegativeLogLikelihoodLoss(OpReader& reader)
      : PlainOp(reader.spec()),
        reduction_(read_reduction(reader)),
        ignored_label_(reader.find<int64_t>("ignore_index")) {}

  std::vector<DType> output_types(InputTypes inputs) const override { return {loss_type(inputs)}; }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    const Shape& scores = inputs[0].shape;
    nn::require_least_rank("the scores", scores, 2);
    nn::require_shape("the labels", inputs[1].shape,
                      nn::concatenated({scores[0]}, nn::axes_from(scores, 2)));
    if (inputs[2]) {
      nn::require_shape("the weights", inputs[2].shape, {scores[1]});
    }
    return {reduction_ == Reduction::None ? inputs[1].shape : Shape()};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    dispatch_float(outputs[0].dtype(), [&]<typename T>(T /*type*/) {
      compute(inputs, outputs[0].mutable_values<T>());
    });
  }

 private:
  template <typename T>
  void compute(Inputs inputs, std::span<T> output) const {
    const std::span<const T> scores = inputs[0].values<T>();
    const int64_t classes = inputs[0].shape()[1];
    const int64_t inner = element_count(nn::axes_from(inputs[0].shape(), 2));
    const std::vector<int64_t> labels = inputs[1].to_int64s();
    std::fill(output.begin(), output.end(), T{0});
    Sum<T> total(*this);
    Sum<T> total_weight(*this);
    for (int64_t i = 0; i < std::ssize(labels); ++i) {
      const int64_t label = labels[i];
      if (label == ignored_label_) {
        continue;
      }
      if (label < 0 || label >= classes) {
        fail(ErrorKind::BadShape, "a label is {}, but there are {} classes", label, classes);
      }
      const T weight = inputs[2] ? inputs[2].values<T>()[label] : 1;
      const T loss = -weight * scores[(i / inner * classes + label) * inner + i % inner];
      total.add(loss);
      total_weight.add(weight);
      if (reduction_ == Reduction::None) {
        output[i] = loss;
      }
    }
    if (reduction_ != Reduction::None) {
      const double divisor = reduction_ == Reduction::Mean ? total_weight.wide() : 1;
      output[0] = static_cast<T>(total.wide() / divisor);
    }
  }

  Reduction reduction_;
  std::optional<int64_t> ignored_label_;
};

class SoftmaxCrossEntropyLoss final : public CompositeOp {
 public:
  explicit SoftmaxCrossEntropyLoss(OpReader& reader) : CompositeOp(reader.spec()) {
    // The expansion hands both on; reading them here refuses a bad one early.
    read_reduction(reader);
    reader.find<int64_t>("ignore_index");
  }

  std::vector<DType> output_types(InputTypes inputs) const override {
    return {loss_type(inputs), inputs[0]};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Term logs = trace.apply("LogSoftmax", {inputs[0]}, {{"axis", int64_t{1}}});
    return {
        trace.apply("NegativeLogLikelihoodLoss", {logs, inputs[1], inputs[2]}, spec().attributes),
        logs};
  }
};

}  // namespace

void add_loss_ops(OpList& list) {
  list.add<NegativeLogLikelihoodLoss>("NegativeLogLikelihoodLoss", {2, 3});
  list.add<SoftmaxCrossEntropyLoss>("SoftmaxCrossEntropyLoss", {2, 3, 2});
}

}  // namespace plumb
