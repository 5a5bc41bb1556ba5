#pragma once

#include <set>
#include <string>
#include <vector>

#include "compare/comparator.h"

namespace plumb {

/// One place where an integer model rounds: a layer's weights, or a tensor.
struct Quantizer {
  bool is_weights = false;
  std::string node;  ///< The layer, or the node that gives the tensor or first reads it.
  std::string op;
  std::string tensor;
  int bits = 8;
};

/// Positions among a model's roundings.
using QuantizerSet = std::set<size_t>;

/// An integer model whose roundings can be switched off one by one.
class Quantizers {
 public:
  virtual ~Quantizers() = default;

  virtual const std::vector<Quantizer>& all() const = 0;
  virtual Graph with_only(const QuantizerSet& active) const = 0;
};

/// The outputs, when one rounding alone is done.
struct Effect {
  size_t position = 0;
  Quantizer quantizer;
  Score score;
};

/// Measures what each rounding does to the outputs, on a few of the samples.
class Sensitivity {
 public:
  /// `worst_sample` is a sample that must be among them.
  Sensitivity(const Quantizers& quantizers, Comparator& comparator, size_t worst_sample);

  /// Worst first.
  const std::vector<Effect>& effects() const { return effects_; }

  Score score(Graph variant) const;
  double db_without(const QuantizerSet& spared) const;

  /// A set of the most harmful roundings without which the goal is reached, and from which none can
  /// be dropped. Nothing, if the goal is missed even without any.
  std::optional<QuantizerSet> culprits(double goal_db) const;

 private:
  QuantizerSet worst(size_t count) const;

  const Quantizers& quantizers_;
  Comparator& comparator_;
  SampleIds samples_;
  std::vector<Effect> effects_;
};

/// The node that gives a value or, for an input, the first that reads it.
Quantizer quantizer_of(const Graph& graph, ValueId id, int bits);

}  // namespace plumb
