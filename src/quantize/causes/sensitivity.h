#pragma once

#include <set>
#include <string>
#include <vector>

#include "diagnose/verdict/judge.h"

namespace plumb {

/// One place where an integer model rounds: a layer's weights, or a tensor.
struct Rounding {
  bool is_weights = false;
  std::string node;  ///< The layer, or the node that gives the tensor or first reads it.
  std::string op;
  std::string tensor;
  int bits = 8;
};

/// Positions among a model's roundings.
using RoundingSet = std::set<size_t>;

/// An integer model whose roundings can be switched off one by one.
class Roundings {
 public:
  virtual ~Roundings() = default;

  virtual const std::vector<Rounding>& all() const = 0;
  virtual Graph with_only(const RoundingSet& active) const = 0;
};

/// The outputs, when one rounding alone is done.
struct Effect {
  size_t position = 0;
  Rounding rounding;
  Score score;
};

/// Measures what each rounding does to the outputs, on a few of the samples.
class Sensitivity {
 public:
  /// `telling` is a sample that must be among them.
  Sensitivity(const Roundings& roundings, Judge& judge, size_t telling);

  /// Worst first.
  const std::vector<Effect>& effects() const { return effects_; }

  Score score(Graph variant) const;
  double db_without(const RoundingSet& spared) const;

  /// A set of the most harmful roundings without which the goal is reached, and from which none can
  /// be dropped. Nothing, if the goal is missed even without any.
  std::optional<RoundingSet> culprits(double goal_db) const;

 private:
  RoundingSet worst(size_t count) const;

  const Roundings& roundings_;
  Judge& judge_;
  SampleIds samples_;
  std::vector<Effect> effects_;
};

/// The node that gives a value or, for an input, the first that reads it.
Rounding rounding_of(const Graph& graph, ValueId id, int bits);

}  // namespace plumb
