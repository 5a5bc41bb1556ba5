#pragma once

// Decides whether a check needs a second run, with half arithmetic. It reads each sample's ranges,
// and the rows that enter a normalization. It suspects:
// - sums, squares and exponentials near the limit of float16;
// - faint tensors and weights, and subnormals that a large factor, a divisor or a logarithm would
//   magnify;
// - a long Softmax;
// - a result that loses too much to flushed subnormals, or to the cancellation in a Gelu or an Elu.
//   That loss is followed through factors, sums and pools as far as the next convolution or matrix
//   product (half_loss.h);
// - NonMaxSuppression, attention and recurrent nodes, since it cannot see inside them.
//
// It is an estimate, and a model that only just passes may fail by the further roundings alone. So
// a repair always runs both arithmetics. The float16 layers of an integer model are not screened.

#include <span>
#include <string>
#include <unordered_map>

#include "compare/range_statistics.h"
#include "compare/sample_observer.h"
#include "diagnose/floats/half_loss.h"

namespace plumb {

/// Watches a float16 run with float32 arithmetic for values that half arithmetic might break. It
/// errs towards suspicion, which costs only a second run, and that run decides.
class ArithmeticScreen final : public SampleObserver {
 public:
  void before_run(const Graph& graph, const Tensors& inputs, ThreadPool& pool) override;
  void after_node(const Graph& graph, const Node& node, std::span<Observed> results) override;
  std::unique_ptr<SampleObserver> fork() override;
  void hand_in() override;

  bool has_suspect() const { return has_suspect_; }

  /// The ranges of the narrow tensors.
  const RangeStatistics& ranges() const { return ranges_; }

 private:
  const TensorFacts& facts_of(const Graph& graph, ValueId id);
  HalfLoss loss_of(const Graph& graph, ValueId id);
  const TensorFacts& measure_given(const std::string& name, const Tensor& tensor);
  void screen_for_norms(const Graph& graph, ValueId id, const Observed& tensor);

  struct Given {
    TensorFacts facts;
    HalfLoss loss;
  };

  const Given* find_given(const std::string& name) const;

  ArithmeticScreen* parent_ = nullptr;
  ThreadPool* pool_ = nullptr;  // that of the present run
  RangeStatistics ranges_{/*only_narrow=*/true};
  const Graph* outermost_ = nullptr;
  std::unordered_map<std::string, Given> given_;      // of constants and inputs, by name
  std::unordered_map<std::string, HalfLoss> losses_;  // of results in the last run, by name
  bool has_suspect_ = false;
};

}  // namespace plumb
