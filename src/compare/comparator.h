#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "candidates/candidate.h"
#include "candidates/reruns.h"
#include "candidates/workspace.h"
#include "compare/probe_set.h"
#include "compare/sample_observer.h"
#include "compare/verdict.h"
#include "support/budget.h"
#include "support/cached.h"

namespace plumb {

/// A comparison that was stopped between two samples.
class StoppedComparison : public Stopped {
 public:
  explicit StoppedComparison(const Verdict& so_far)
      : so_far_(std::make_shared<const Verdict>(so_far)) {}

  const Verdict& so_far() const { return *so_far_; }

 private:
  std::shared_ptr<const Verdict> so_far_;  // so that copying cannot throw
};

/// Tells of progress before one of `total` samples. If that stops the job, the exception carries
/// the verdict on those before it.
void report_comparison(const Workspace& workspace, std::string_view stage, const Verdict& so_far,
                       size_t total);

/// Compares candidates with one float32 reference.
class Comparator {
 public:
  /// Whether the samples so far tell enough.
  using StopRule = std::function<bool(const Verdict& so_far)>;

  /// `is_trusted` is false for a reference that was only widened from a narrow model.
  Comparator(Workspace& workspace, const Graph& reference, bool is_trusted,
             Tolerance tolerance = {});

  Workspace& workspace() const { return workspace_; }
  const Tolerance& tolerance() const { return tolerance_; }
  const Engine& reference() const { return *reference_; }

  /// From now on, answers that survive excuse no ratio.
  void hold_to_pass_mark() { tolerance_.sure_agreement.reset(); }

  /// From now on, a verdict on all of very many samples is condensed: see `compare/condense.h`.
  void condense_verdicts() { condenses_ = true; }

  /// If whatever observes the candidate also runs `reference()` on each sample, `reference_outputs`
  /// saves the comparator from doing so again.
  Verdict compare(Candidate& candidate, const SampleIds& samples,
                  const std::function<Tensors()>& reference_outputs = {});

  /// The same for a typed graph in plumb's engine, whose runs the observer watches.
  Verdict compare(Graph typed, const SampleIds& samples, Observer* observer = nullptr);

  /// The same with an observer that, unlike that one, lets several samples run at once.
  Verdict compare(Graph typed, const SampleIds& samples, SampleObserver& observer);

  /// The score of one in a series of variants, on a few samples whose reference outputs are cached.
  /// Stops at the first sample under `enough_db`, and reuses tensors from the previous variant. In
  /// integers it is the ratio alone, to be held against `Verdict::goal_db`.
  Score try_variant(Graph typed, const SampleIds& samples, double enough_db = kBrokenDb);

  /// The ratios, without the answers, of one in a series of variants. Reference outputs are cached.
  Verdict compare_variant(Graph typed, const SampleIds& samples, StopRule is_settled = {});

  /// The values of `graph` on which a verdict rests, with kNone for those that it lacks.
  std::vector<ValueId> probes_in(const Graph& graph) const;

 private:
  struct Expectation {
    Sample sample;
    Expected reference;
  };

  struct Pass {
    bool keeps_references = false;
    bool counts_answers = true;
    bool is_for_score = false;
    StopRule is_settled;
    std::function<Tensors()> reference_outputs;
    SampleObserver* observer = nullptr;
  };

  struct Comparison;
  class SampleLane;

  ValueId renamed_output(const Graph& candidate, const std::string& name) const;
  Verdict run(Candidate& given, const SampleIds& samples, const Pass& pass);
  std::shared_ptr<const Expectation> kept_expectation(size_t sample);
  bool is_under_diagnosis(const SampleIds& samples) const;
  Expectation expectation_from(size_t id, Sample sample, std::span<const Tensor> outputs,
                               bool keep);

  Workspace& workspace_;
  Tolerance tolerance_;
  std::vector<std::string> output_names_;
  ProbeSet probes_;
  // On the heap, so that the context's reference to it survives a move of the comparator.
  std::unique_ptr<const Engine> reference_;
  std::unique_ptr<Context> context_;
  std::shared_ptr<const KnownResults> known_;  // null unless the reference was calibrated
  bool has_lengths_;                           // rounding decides a size
  Reruns reruns_;
  std::map<size_t, Cached<const Expectation>> kept_;
  size_t kept_bytes_ = 0;
  bool condenses_ = false;
};

}  // namespace plumb
