#pragma once

#include <optional>
#include <vector>

#include "compare/comparator.h"
#include "diagnose/integers/suspect.h"
#include "diagnose/search.h"

namespace plumb {

/// An integer model whose quantizers can be switched off one by one.
class Quantizers {
 public:
  virtual ~Quantizers() = default;

  virtual const std::vector<Quantizer>& all() const = 0;

  /// The graph to which the quantizers' node and tensor names refer.
  virtual const Graph& graph() const = 0;

  /// The model with those at these positions on, and all others off.
  virtual Graph with_only(const Sites& active) const = 0;

  /// The model with only the quantizer at `position` enabled, and `edit` applied to it.
  virtual Graph with_edited(size_t position, const QuantizerEdit& edit) const = 0;

  /// The data that cause rules need about one quantizer; `Sensitivity::suspect` adds its score and
  /// the experiment. `ranges` are measured with every quantizer disabled.
  virtual Suspect describe(size_t position, const RangeStatistics& ranges,
                           Workspace& workspace) const = 0;
};

/// Measures what each quantizer does to the outputs, on a few of the samples.
class Sensitivity {
 public:
  /// Measures on a few of the samples of `verdict`, always including the worst.
  Sensitivity(const Quantizers& quantizers, Comparator& comparator, const Verdict& verdict);

  const Quantizers& quantizers() const { return quantizers_; }

  /// Worst first.
  const std::vector<Effect>& effects() const { return effects_; }

  Score score(Graph variant) const;
  double db_without(const Sites& spared) const;

  /// A minimal set of the most harmful quantizers that, disabled, lets the model reach the goal.
  /// Nothing, if it misses the goal even with all disabled.
  std::optional<Sites> culprits(double goal_db) const;

  /// The result must not outlive this object.
  Suspect suspect(const Effect& effect) const;

 private:
  const Quantizers& quantizers_;
  Comparator& comparator_;
  SampleIds all_samples_;
  size_t worst_sample_;
  SampleIds samples_;
  std::vector<Effect> effects_;
  mutable std::optional<RangeStatistics> ranges_;
};

/// The node that gives a value or, for an input, the first that reads it.
Quantizer quantizer_of(const Graph& graph, ValueId id, int bits);

}  // namespace plumb
