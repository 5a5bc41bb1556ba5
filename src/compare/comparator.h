#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "candidates/reruns.h"
#include "candidates/workspace.h"
#include "compare/parts.h"
#include "compare/verdict.h"
#include "support/cached.h"

namespace plumb {

/// Compares typed graphs with one float32 reference.
class Comparator {
 public:
  /// `is_trusted` is false for a reference that was only widened from a narrow model.
  Comparator(Workspace& workspace, const Graph& reference, bool is_trusted,
             Statistic statistic = {});

  Workspace& workspace() const { return workspace_; }
  const Engine& reference() const { return *reference_; }

  /// Runs `candidate` on the samples. The observer, if there is one, watches those runs. If it
  /// also runs `reference()` on each, `reference_outputs` saves the comparator from doing so again.
  Verdict examine(Graph candidate, const SampleIds& samples, Observer* observer = nullptr,
                  const std::function<Tensors()>& reference_outputs = {});

  /// Runs `candidate` on all samples as `run` would: unobserved, and with every fast kernel.
  Verdict examine_as_shipped(Graph candidate);

  /// The score of one of many variants, on a few samples whose references are kept. It stops at the
  /// first sample under `enough_db`. What the variant before it has computed is not computed again.
  Score try_out(Graph candidate, const SampleIds& samples, double enough_db = kBrokenDb);

  /// The values of `candidate` on which a verdict rests, with kNone for those that it lacks.
  std::vector<ValueId> probes_in(const Graph& candidate) const;

  /// Judges results from elsewhere: for a sample, a tensor for each of those values, or an absent
  /// one.
  Verdict examine_results(const SampleIds& samples,
                          const std::function<Tensors(size_t)>& results_of);

 private:
  /// A sample, with the reference's tensor and its part labels for each probe.
  struct Expectation {
    Sample sample;
    Tensors tensors;
    Tensors labels;
  };

  /// For each probe, its place among a candidate's outputs, or kNone.
  using Positions = std::vector<size_t>;

  Graph with_reference_probes(Graph reference);
  ValueId renamed_output(const Graph& candidate, const std::string& name) const;
  Positions make_probes_outputs(Graph& candidate) const;
  Verdict empty_verdict() const;
  Verdict examine_engine(const Engine& engine, const Positions& positions, const SampleIds& samples,
                         Observer* observer, const std::function<Tensors()>& reference_outputs);
  Expectation expectation(size_t sample, bool keep);
  Expectation expectation_from(size_t id, Sample sample, std::span<const Tensor> outputs,
                               bool keep);
  void add_metrics(Verdict& verdict, size_t sample, const Expectation& expected,
                   const Positions& positions, const Tensors& outputs) const;

  Workspace& workspace_;
  bool is_trusted_;
  Statistic statistic_;
  std::vector<std::string> output_names_;
  std::vector<Probe> probes_;
  std::vector<std::unique_ptr<PartMap>> parts_;
  std::unique_ptr<const Engine>
      reference_;  // stays put for the context when the comparator is moved
  std::unique_ptr<Context> context_;
  Reruns reruns_;
  std::map<size_t, Cached<const Expectation>> kept_;
  size_t kept_bytes_ = 0;
};

}  // namespace plumb
