#include "compare/comparator.h"

#include <algorithm>
#include <numeric>

#include "candidates/counterparts.h"
#include "candidates/engine_candidate.h"
#include "compare/metrics.h"
#include "support/error.h"

namespace plumb {
namespace {

/// References are kept, unasked, up to this size, which spares small models a second run.
constexpr size_t kSpareBytes = size_t{16} << 20U;

size_t byte_size(const Tensors& tensors) {
  size_t bytes = 0;
  for (const Tensor& tensor : tensors) {
    bytes += tensor.byte_size();
  }
  return bytes;
}

}  // namespace

Comparator::Comparator(Workspace& workspace, const Graph& reference, bool is_trusted,
                       Tolerance tolerance)
    : workspace_(workspace),
      is_trusted_(is_trusted),
      tolerance_(tolerance),
      probes_(choose_probes(reference)),
      reference_(std::make_unique<Engine>(
          workspace.build(with_reference_probes(reference), /*fuse=*/false))),
      context_(std::make_unique<Context>(*reference_, workspace.pool())),
      reruns_(workspace) {}

/// The outputs become the probes, followed by what each of their part maps needs.
Graph Comparator::with_reference_probes(Graph reference) {
  output_names_ = value_names(reference, reference.outputs());
  std::vector<ValueId> outputs;
  for (const Probe& probe : probes_) {
    outputs.push_back(reference.find_value(probe.tensor));
    parts_.push_back(probe.kind == ProbeKind::Values
                         ? PartMap::of(reference, outputs.back(), workspace_.pool())
                         : nullptr);
  }
  for (const std::unique_ptr<PartMap>& parts : parts_) {
    if (parts) {
      outputs.insert(outputs.end(), parts->needs().begin(), parts->needs().end());
    }
  }
  reference.set_outputs(std::move(outputs));
  return reference;
}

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
  for (const Probe& probe : probes_) {
    const ValueId id = find_probe(graph, probe);
    const bool is_renamed = id == kNone && probe.tensor == probe.output;
    ids.push_back(is_renamed ? renamed_output(graph, probe.output) : id);
  }
  return ids;
}

Verdict Comparator::empty_verdict() const {
  Verdict verdict{tolerance_};
  for (size_t i = 0; i < probes_.size(); ++i) {
    verdict.measurements.push_back({.probe = probes_[i], .tolerance = tolerance_});
    for (size_t part = 0; parts_[i] && part < parts_[i]->part_count(); ++part) {
      verdict.measurements.push_back(
          {.probe = probes_[i], .part = parts_[i]->part_name(part), .tolerance = tolerance_});
    }
  }
  return verdict;
}

Comparator::Expectation Comparator::expectation(size_t sample, bool keep) {
  if (const auto found = kept_.find(sample); found != kept_.end()) {
    if (const std::shared_ptr<const Expectation> kept = found->second.lock()) {
      return *kept;
    }
    kept_.erase(found);
  }
  Sample loaded = workspace_.samples().load(sample);
  const Tensors inputs = workspace_.feed(reference_->graph(), loaded);
  return expectation_from(sample, std::move(loaded), context_->run(inputs), keep);
}

Comparator::Expectation Comparator::expectation_from(size_t id, Sample sample,
                                                     std::span<const Tensor> outputs, bool keep) {
  Expectation expected{.sample = std::move(sample)};
  size_t next = probes_.size();
  for (size_t i = 0; i < probes_.size(); ++i) {
    expected.tensors.push_back(outputs[i].clone());
    const size_t needed = parts_[i] ? parts_[i]->needs().size() : 0;
    expected.labels.push_back(parts_[i] ? parts_[i]->label(outputs.subspan(next, needed))
                                        : Tensor());
    next += needed;
  }
  const size_t bytes =
      byte_size(expected.sample.inputs) + byte_size(expected.tensors) + byte_size(expected.labels);
  if ((keep || kept_bytes_ + bytes <= kSpareBytes) && !kept_.contains(id)) {
    kept_.try_emplace(id, std::make_shared<const Expectation>(expected), Remaking::Costly);
    kept_bytes_ += bytes;
  }
  return expected;
}

void Comparator::add_metrics(Verdict& verdict, size_t sample, const Expectation& expected,
                             const Tensors& actual) const {
  std::vector<Metric> wholes(probes_.size());
  bool selections_agree = true;
  for (size_t i = 0; i < probes_.size(); ++i) {
    if (probes_[i].kind == ProbeKind::Indices && actual[i]) {
      wholes[i] = compare_indices(expected.tensors[i], actual[i]);
      selections_agree = selections_agree && wholes[i].agreement == 1.0;
    }
  }
  auto measurement = verdict.measurements.begin();
  const auto record = [&](Metric metric) {
    metric.sample = sample;
    (measurement++)->metrics.push_back(metric);
  };
  for (size_t i = 0; i < probes_.size(); ++i) {
    Tensor wanted = expected.tensors[i];
    Tensor found = actual[i];
    if (found && !probes_[i].reader.empty()) {
      leave_out_masked(wanted, found, selections_agree);
    }
    const bool is_alike = found && found.shape() == wanted.shape();
    if (probes_[i].kind == ProbeKind::Selected && !(selections_agree && is_alike)) {
      wholes[i] = compare_finiteness(wanted, found);
    } else if (probes_[i].kind != ProbeKind::Indices && found) {
      wholes[i] = compare_values(wanted, found, is_trusted_);
    }
    if (probes_[i].kind == ProbeKind::Selected) {
      wholes[i].agreement = match_boxes(wanted, found);
    }
    record(wholes[i]);
    if (parts_[i]) {
      const size_t count = parts_[i]->part_count();
      for (const Metric& metric : is_alike ? compare_parts(wanted, found, expected.labels[i], count)
                                           : std::vector<Metric>(count)) {
        record(metric);
      }
    }
  }
  verdict.origins[sample] = expected.sample.origin;
}

Verdict Comparator::run(Candidate& candidate, const SampleIds& samples, const Pass& pass) {
  if (std::optional<RuntimeFailure> failure = candidate.prepare(probes_in(candidate.graph()))) {
    Verdict verdict{.tolerance = tolerance_, .failure = std::move(failure)};
    for (const size_t sample : samples) {
      verdict.origins.try_emplace(sample);
    }
    return verdict;
  }
  Verdict verdict = empty_verdict();
  for (const size_t sample : samples) {
    if (!pass.keeps_references) {
      workspace_.report("Comparing with float32", verdict.origins.size(), samples.size());
    }
    Expectation expected = pass.reference_outputs ? Expectation{workspace_.samples().load(sample)}
                                                  : expectation(sample, pass.keeps_references);
    Tensors actual = candidate.run(sample, expected.sample);
    if (pass.reference_outputs) {
      expected =
          expectation_from(sample, expected.sample, pass.reference_outputs(), /*keep=*/false);
    }
    if (!candidate.keeps_shapes()) {
      std::transform(actual.begin(), actual.end(), expected.tensors.begin(), actual.begin(),
                     unflattened);
    }
    add_metrics(verdict, sample, expected, actual);
    if (pass.enough_db > kBrokenDb && verdict.score().db < pass.enough_db) {
      break;
    }
  }
  return verdict;
}

Verdict Comparator::compare(Candidate& candidate, const SampleIds& samples,
                            const std::function<Tensors()>& reference_outputs) {
  // One sample among many is being looked into, and will be asked for again.
  const bool is_single = samples.size() == 1 && workspace_.samples().size() > 1;
  return run(candidate, samples,
             {.keeps_references = is_single, .reference_outputs = reference_outputs});
}

Verdict Comparator::compare(Graph typed, const SampleIds& samples, Observer* observer) {
  EngineCandidate candidate(std::move(typed), workspace_, {.observer = observer});
  return compare(candidate, samples);
}

Score Comparator::try_variant(Graph typed, const SampleIds& samples, double enough_db) {
  VariantCandidate candidate(std::move(typed), reruns_);
  return run(candidate, samples, {.keeps_references = true, .enough_db = enough_db}).score();
}

}  // namespace plumb
