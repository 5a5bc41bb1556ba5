#pragma once

// A step is measured on some of the calibration samples, and a first look at a few of them decides
// where it leaves no doubt. It is then left out at one place after another, and stays out where
// that clearly gains. A large model affords few such trials, so its places are tried in groups, or
// only when the whole step does harm.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compare/comparator.h"
#include "quantize/plan.h"

namespace plumb {

/// One adjustment that was tried.
struct TuningStep {
  std::string name;
  double gain_db = 0;  ///< On the outputs, averaged over calibration samples.
  bool is_kept = false;
  size_t places = 0;         ///< The layers or tensors where it was tried.
  size_t places_undone = 0;  ///< Those where it did harm, and was taken back.
};

/// An adjustment that can be made or left out at each of several places.
struct Adjustment {
  std::string name;
  size_t places = 1;
  std::function<IntegerPlan(const std::vector<bool>& is_made)> plan_with;

  /// What it must gain. Without one, it is expected to help, and is kept unless it does more harm
  /// than chance explains.
  std::optional<double> least_gain_db;
};

/// Measures adjustments of a plan on the outputs, as the verdict does, and keeps what helps.
class Tuner {
 public:
  /// `macs` is the cost of one run, and decides how many it affords.
  Tuner(IntegerPlan plan, Workspace& workspace, double macs);

  const IntegerPlan& plan() const { return current_.plan; }
  const std::vector<TuningStep>& steps() const { return steps_; }

  /// Whether the model is too large to search, and so accurate that a costly step is wasted.
  bool is_good_enough();

  /// Goes on from another plan.
  void restart(IntegerPlan plan) { current_ = {std::move(plan)}; }

  /// Gives the places where it was kept.
  std::vector<bool> attempt(const Adjustment& adjustment);

  /// The same for one that the present plan has already, at all its places.
  std::vector<bool> confirm(const Adjustment& adjustment);

 private:
  /// A plan is measured only on as many samples as its comparisons need.
  struct Trial {
    IntegerPlan plan;
    std::vector<double> dbs;  ///< For the first of the samples.
  };

  struct Gain;
  struct Search;

  void measure(Trial& trial, size_t count, const Comparator::StopRule& is_settled = {});
  Gain weigh(Trial& after, Trial& before, double mark_db);
  bool is_promising(Trial& after, Trial& before);
  std::vector<bool> decide(const Adjustment& adjustment, Trial all);
  void undo_harmful(Search& search, size_t first, size_t end);

  Workspace& workspace_;
  Comparator comparator_;
  SampleIds samples_;
  size_t screened_;  // how many of them a first look takes
  size_t trials_;
  Trial current_;
  std::vector<TuningStep> steps_;
};

/// The mean over samples of each sample's worst SQNR. It varies less than the median, and so is
/// better for comparing similar plans.
double mean_db(const Verdict& verdict);

}  // namespace plumb
