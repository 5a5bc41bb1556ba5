#pragma once

// Near the best that a format can do for a model, every layer matters a little, and there is no
// culprit to find. So shrinking stops once several groups are all needed and each only rounds:
// narrowing it does mild harm, or its own results are as exact as the format allows and later
// layers magnify the error. Those groups make one finding, and any local fault beside them is still
// searched for.

#include <map>
#include <optional>
#include <string>

#include "compare/comparator.h"
#include "precision/mixed_model.h"

namespace plumb {

/// Layers whose narrowing leaves the outputs above this score do only mild harm: the outputs are
/// near the goal, or have lost only a few of the format's bits.
double mild_db(DType format, double goal_db);

/// Tells layers that merely round, even if later ones magnify that, from those in which accuracy is
/// lost. It compares every layer with float32 in one run, when it is first asked.
class RoundingSurvey {
 public:
  /// The layers of `wide` are in float32 for that run. The model and the comparator must outlive
  /// it.
  RoundingSurvey(const MixedModel& model, Comparator& comparator, LayerSet wide, size_t sample)
      : model_(model), comparator_(comparator), wide_(std::move(wide)), sample_(sample) {}

  /// Whether their results are all sound, and nearly all as exact as the format allows.
  bool is_ordinary(const LayerSet& layers);

 private:
  std::map<std::string, double> measure() const;

  const MixedModel& model_;
  Comparator& comparator_;
  LayerSet wide_;
  size_t sample_;
  std::optional<std::map<std::string, double>> db_by_node_;
};

}  // namespace plumb
