#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compare/parts.h"
#include "compare/verdict.h"

namespace plumb {

/// Compares the tensors of a set of probes with the reference's, and records the metrics in a
/// verdict.
class ProbeSet {
 public:
  struct Options {
    bool trusts_reference = true;  ///< False if it was only widened from a narrow model.
    /// False if a selection may differ without any probe showing it. What it selects is then never
    /// judged by value.
    bool sees_selections = true;
  };

  /// The reference's side of one sample: a tensor and its part labels for each probe.
  struct Expected {
    Tensors tensors;
    Tensors labels;
  };

  ProbeSet(const Graph& reference, std::vector<Probe> probes, ThreadPool& pool,
           const Options& options);

  const std::vector<Probe>& probes() const { return probes_; }

  /// The values of the reference that `expect` takes. The probes' own come first, in their order.
  const std::vector<ValueId>& needs() const { return needs_; }

  /// The result shares no memory with `needed`.
  Expected expect(std::span<const Tensor> needed);

  /// Adds one sample's metrics to the verdict, and a measurement for any probe that is new to it.
  /// `actual` has a tensor for each probe, absent where the candidate has none.
  void measure(size_t sample, const Expected& expected, const Tensors& actual,
               Verdict& verdict) const;

 private:
  /// The probe's measurement, added if it is new. Those of its parts follow it.
  std::vector<Measurement>::iterator measurements_of(size_t probe, Verdict& verdict) const;

  std::vector<Probe> probes_;
  Options options_;
  std::vector<std::unique_ptr<PartMap>> parts_;
  std::vector<ValueId> needs_;
};

}  // namespace plumb
