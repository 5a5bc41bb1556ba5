#include "compare/comparator.h"

#include <algorithm>

#include "candidates/counterparts.h"
#include "candidates/engine_candidate.h"
#include "candidates/real_candidate.h"
#include "compare/metrics.h"
#include "graph/lengths.h"
#include "support/error.h"

namespace plumb {
namespace {

/// Reference outputs are always cached up to this size, so that a small model's reference runs
/// once.
constexpr size_t kSpareBytes = size_t{16} << 20U;

Graph with_outputs(Graph graph, std::vector<ValueId> outputs) {
  graph.set_outputs(std::move(outputs));
  return graph;
}

/// A quantized model's error dwarfs what fusion and Winograd's method change, so its reference may
/// take the quickest kernels, as a calibration does.
Engine build_reference(const Workspace& workspace, Graph graph, const Tolerance& tolerance) {
  return tolerance.is_median ? workspace.build_as_shipped(std::move(graph))
                             : workspace.build(std::move(graph), /*fuse=*/false);
}

/// A length that has gone wrong may be one at which the model cannot run. The reference has run, so
/// that is a failure and no error: the candidate counts as having given empty tensors.
Tensors run_at_any_length(Candidate& candidate, size_t id, const Sample& sample,
                          const Tensors& expected) {
  try {
    return candidate.run(id, sample);
  } catch (const Error& error) {
    if (!may_be_of_length(error)) {
      throw;
    }
  }
  Tensors empty;
  for (const Tensor& tensor : expected) {
    empty.push_back(Tensor::of({0}, std::vector<float>()).converted(tensor.dtype()));
  }
  return empty;
}

}  // namespace

void report_comparison(const Workspace& workspace, std::string_view stage, const Verdict& so_far,
                       size_t total) {
  try {
    workspace.report(stage, so_far.origins.size(), total);
  } catch (const Stopped&) {
    throw StoppedComparison(so_far);
  }
}

Comparator::Comparator(Workspace& workspace, const Graph& reference, bool is_trusted,
                       Tolerance tolerance)
    : workspace_(workspace),
      tolerance_(tolerance.for_data(workspace.judging(), workspace.samples().is_random())),
      output_names_(value_names(reference, reference.outputs())),
      probes_(reference, choose_probes(reference), workspace, {.trusts_reference = is_trusted}),
      reference_(std::make_unique<Engine>(
          build_reference(workspace, with_outputs(reference, probes_.needs()), tolerance))),
      context_(std::make_unique<Context>(*reference_, workspace.pool())),
      known_(tolerance.is_median ? workspace.known_results(reference, probes_.needs()) : nullptr),
      has_lengths_(!find_length_deciders(reference).empty()),
      reruns_(workspace) {}

ValueId Comparator::renamed_output(const Graph& candidate, const std::string& name) const {
  const std::vector<size_t> places =
      find_counterparts(output_names_, value_names(candidate, candidate.outputs()));
  const auto named = std::find(output_names_.begin(), output_names_.end(), name);
  const size_t place = places[static_cast<size_t>(named - output_names_.begin())];
  if (place == kNone) {
    fail(ErrorKind::Usage,
         "the reference has an output '{}', which the model lacks; name the tensors to compare "
         "with <<output>>",
         name);
  }
  return candidate.outputs()[place];
}

std::vector<ValueId> Comparator::probes_in(const Graph& graph) const {
  std::vector<ValueId> ids;
  for (const Probe& probe : probes_.probes()) {
    const ValueId id = find_probe(graph, probe);
    const bool is_renamed = id == kNone && probe.tensor == probe.output;
    ids.push_back(is_renamed ? renamed_output(graph, probe.output) : id);
  }
  return ids;
}

Comparator::Expectation Comparator::expectation(size_t sample, bool keep) {
  if (const auto found = kept_.find(sample); found != kept_.end()) {
    if (const std::shared_ptr<const Expectation> kept = found->second.lock()) {
      return *kept;
    }
    kept_.erase(found);
  }
  Sample loaded = workspace_.load(sample);
  const Tensors inputs = workspace_.feed(reference_->graph(), loaded);
  const std::shared_ptr<const Tensors> known = known_ ? known_->find(inputs) : nullptr;
  return expectation_from(sample, std::move(loaded), known ? *known : context_->run(inputs), keep);
}

Comparator::Expectation Comparator::expectation_from(size_t id, Sample sample,
                                                     std::span<const Tensor> outputs, bool keep) {
  Tensors inputs = workspace_.feed(reference_->graph(), sample);
  Expectation expected{std::move(sample), probes_.expect(std::move(inputs), outputs)};
  size_t bytes = byte_size(expected.sample.inputs) + byte_size(expected.reference.tensors) +
                 byte_size(expected.reference.labels);
  for (const Tensors& operands : expected.reference.operands) {
    bytes += byte_size(operands);
  }
  if ((keep || kept_bytes_ + bytes <= kSpareBytes) && !kept_.contains(id)) {
    kept_.try_emplace(id, std::make_shared<const Expectation>(expected), Remaking::Costly);
    kept_bytes_ += bytes;
  }
  return expected;
}

Verdict Comparator::run(Candidate& given, const SampleIds& samples, const Pass& pass) {
  RealCandidate candidate(given);
  if (std::optional<RuntimeFailure> failure = candidate.prepare(probes_in(candidate.graph()))) {
    Verdict verdict{.tolerance = tolerance_, .failure = std::move(failure)};
    for (const size_t sample : samples) {
      verdict.origins.try_emplace(sample);
    }
    return verdict;
  }
  Verdict verdict{tolerance_};
  // The answers to a derived sample, such as one of zeros, mean nothing, and the user's own judge
  // may not expect them.
  const bool are_real = std::all_of(samples.begin(), samples.end(),
                                    [&](size_t id) { return id < workspace_.samples().size(); });
  verdict.tolerance.counts_answers = tolerance_.counts_answers && pass.counts_answers && are_real;
  verdict.tolerance.is_for_score = pass.is_for_score;
  for (const size_t sample : samples) {
    if (!pass.keeps_references) {
      report_comparison(workspace_, "Comparing with float32", verdict, samples.size());
    }
    Expectation expected = pass.reference_outputs ? Expectation{workspace_.load(sample)}
                                                  : expectation(sample, pass.keeps_references);
    Tensors actual =
        has_lengths_ && !pass.reference_outputs
            ? run_at_any_length(candidate, sample, expected.sample, expected.reference.tensors)
            : candidate.run(sample, expected.sample);
    if (pass.reference_outputs) {
      expected =
          expectation_from(sample, expected.sample, pass.reference_outputs(), /*keep=*/false);
    }
    if (!candidate.keeps_shapes()) {
      std::transform(actual.begin(), actual.end(), expected.reference.tensors.begin(),
                     actual.begin(), unflattened);
    }
    probes_.measure(sample, expected.reference, actual, verdict);
    verdict.origins[sample] = expected.sample.origin;
    if (pass.is_settled && pass.is_settled(verdict)) {
      break;
    }
  }
  return verdict;
}

Verdict Comparator::compare(Candidate& candidate, const SampleIds& samples,
                            const std::function<Tensors()>& reference_outputs) {
  // A single sample out of many is under diagnosis and will be needed again, so cache its
  // reference.
  const bool is_single = samples.size() == 1 && workspace_.samples().size() > 1;
  return run(candidate, samples,
             {.keeps_references = is_single, .reference_outputs = reference_outputs});
}

Verdict Comparator::compare(Graph typed, const SampleIds& samples, Observer* observer) {
  EngineCandidate candidate(std::move(typed), workspace_, {.observer = observer});
  return compare(candidate, samples);
}

Verdict Comparator::compare_variant(Graph typed, const SampleIds& samples, StopRule is_settled) {
  Budget::check();
  EngineCandidate candidate(std::move(typed), workspace_, {});
  return run(
      candidate, samples,
      {.keeps_references = true, .counts_answers = false, .is_settled = std::move(is_settled)});
}

Score Comparator::try_variant(Graph typed, const SampleIds& samples, double enough_db) {
  Budget::check();
  VariantCandidate candidate(std::move(typed), reruns_);
  // Integers always change a few answers, and which ones is too much a matter of chance to steer
  // by.
  Pass pass{
      .keeps_references = true, .counts_answers = !tolerance_.is_median, .is_for_score = true};
  if (enough_db > kBrokenDb) {
    pass.is_settled = [enough_db](const Verdict& so_far) { return so_far.score().db < enough_db; };
  }
  return run(candidate, samples, pass).score();
}

}  // namespace plumb
