#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "diagnose/check.h"

namespace plumb {

struct RepairOptions {
  bool allows_float32 = true;
  bool allows_edits = true;      ///< Stable rewrites, and clamping, raising or rescaling.
  bool allows_new_nodes = true;  ///< If not, an edit may only change constants.
  double headroom = 2;           ///< The factor by which narrow floats should stay below overflow.
  /// A further test of a typed graph, such as its accuracy.
  std::function<bool(const Graph&)> is_acceptable;
};

/// A variant of the model, with all that was changed to make it.
struct Proposal {
  std::shared_ptr<ModelUnderTest> model;
  std::vector<Change> changes;
};

/// How the last proposal fared or, at first, the model as it is.
struct Feedback {
  Verdict verdict;            ///< On the search's own samples only.
  bool is_acceptable = true;  ///< By the options' further test.
};

/// In dB above the pass mark.
struct RepairGoal {
  double enough_db = 0;  ///< A model that is this good is left alone.
  double aim_db = 0;     ///< A repair should be this good, to hold on other data and runtimes.
};

/// Chooses remedies for one kind of model. It only proposes: the repair loop verifies.
class RepairSearch {
 public:
  RepairSearch() = default;
  RepairSearch(const RepairSearch&) = delete;
  RepairSearch& operator=(const RepairSearch&) = delete;
  virtual ~RepairSearch() = default;

  virtual RepairGoal goal() const { return {}; }

  /// Whether a model that is good enough on its samples has a fault that they do not show.
  virtual bool finds_latent_fault(const ModelUnderTest& /*model*/) { return false; }

  /// Nothing, once it is satisfied or has no more to try.
  virtual std::optional<Proposal> propose(const Feedback& last) = 0;

  /// How the chosen model fares on inputs that were derived from the samples.
  virtual std::vector<StressResult> stress(const ModelUnderTest& /*repaired*/) { return {}; }

  /// What its user should know of the search, once a repair has been found.
  virtual std::vector<std::string> notes() const { return {}; }

  /// Adds findings that say why no proposal has passed.
  virtual void explain_failure(CheckResult& result) = 0;
};

/// A model that the repair loop has verified on all samples.
struct RepairStep {
  std::shared_ptr<ModelUnderTest> model;
  std::vector<std::string> methods;  ///< Of all its changes, each once.
  Verdict verdict;
};

struct Repaired {
  std::shared_ptr<ModelUnderTest> model;  ///< Null if no repair was found.
  CheckResult result;
  /// For a quantized model that passes in the end: the model as it was, and then the last proposal
  /// before each further method was needed. The last of them is `model`.
  std::vector<RepairStep> steps;
};

/// From this many samples on, every fourth is kept from the search.
inline constexpr size_t kSamplesToHoldOutOfSearch = 8;

/// Runs the model's repair search, and verifies each proposal on all samples. If the result does
/// not hold on the held-out samples, searches again with those included. The listener gets the
/// verdict before a search starts. If the budget runs out, the best proposal that has been verified
/// is the repair. If there is none, or it has a latent fault, a model that passes is in doubt and
/// is not given. Before the first verdict, this throws Stopped.
Repaired repair(const std::shared_ptr<ModelUnderTest>& model, const RepairOptions& options,
                const ResultListener& listener = {});

}  // namespace plumb
