#pragma once

#include <functional>
#include <optional>

#include "candidates/runtime_candidate.h"
#include "diagnose/repair.h"

namespace plumb {

/// Judges a decoder at every step of its generations. The searches know only single samples, so a
/// step that fails becomes one more of them, with the reference's cache as its input.
class GenerationCheck {
 public:
  /// `continuations` are the samples of the comparator's workspace. Without them nothing is judged.
  GenerationCheck(Continuations* continuations, Comparator& comparator)
      : continuations_(continuations), comparator_(comparator) {}

  /// Each comes before the ordinary check or repair of the same model.
  void measure(const ModelUnderTest& model);
  void measure(const ExportedModel& model, RuntimeSession& session);

  const std::optional<GenerationVerdict>& verdict() const { return last_; }

  /// Gives the result the last measurement, and a finding if nothing else explains its failure.
  void add_to(CheckResult& result) const;

  /// Calls `attempt` until its model passes every step too, or it finds none. Each step that fails
  /// on the way is among the samples of the next attempt.
  Repaired repair(const std::function<Repaired()>& attempt);

 private:
  void judge(const StepLogits& actual);
  void take(GenerationVerdict verdict);

  Continuations* continuations_;
  Comparator& comparator_;
  std::optional<GenerationVerdict> last_;
};

}  // namespace plumb
