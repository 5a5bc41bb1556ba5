#include "compare/comparator.h"

#include <algorithm>
#include <numeric>

#include "candidates/counterparts.h"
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
                       Statistic statistic)
    : workspace_(workspace),
      is_trusted_(is_trusted),
      statistic_(statistic),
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
         "with --output",
         name);
  }
  return candidate.outputs()[place];
}

std::vector<ValueId> Comparator::probes_in(const Graph& candidate) const {
  std::vector<ValueId> ids;
  for (const Probe& probe : probes_) {
    const ValueId id = find_probe(candidate, probe);
    const bool is_renamed = id == kNone && probe.tensor == probe.output;
    ids.push_back(is_renamed ? renamed_output(candidate, probe.output) : id);
  }
  return ids;
}

Comparator::Positions Comparator::make_probes_outputs(Graph& candidate) const {
  std::vector<ValueId> outputs;
  Positions positions;
  for (const ValueId id : probes_in(candidate)) {
    positions.push_back(id == kNone ? kNone : outputs.size());
    if (id != kNone) {
      outputs.push_back(id);
    }
  }
  candidate.set_outputs(std::move(outputs));
  return positions;
}

Verdict Comparator::empty_verdict() const {
  Verdict verdict;
  for (size_t i = 0; i < probes_.size(); ++i) {
    verdict.measurements.push_back({.probe = probes_[i], .statistic = statistic_});
    for (size_t part = 0; parts_[i] && part < parts_[i]->part_count(); ++part) {
      verdict.measurements.push_back(
          {.probe = probes_[i], .part = parts_[i]->part_name(part), .statistic = statistic_});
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
                             const Positions& positions, const Tensors& outputs) const {
  const auto actual = [&](size_t i) {
    return positions[i] == kNone ? Tensor() : outputs[positions[i]];
  };
  std::vector<Metric> wholes(probes_.size());
  bool selections_agree = true;
  for (size_t i = 0; i < probes_.size(); ++i) {
    if (probes_[i].kind == ProbeKind::Indices && actual(i)) {
      wholes[i] = compare_indices(expected.tensors[i], actual(i));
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
    Tensor found = actual(i);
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
  ++verdict.samples;
}

Verdict Comparator::examine(Graph candidate, const SampleIds& samples, Observer* observer,
                            const std::function<Tensors()>& reference_outputs) {
  const Positions positions = make_probes_outputs(candidate);
  return examine_engine(workspace_.build(std::move(candidate)), positions, samples, observer,
                        reference_outputs);
}

Verdict Comparator::examine_as_shipped(Graph candidate) {
  const Positions positions = make_probes_outputs(candidate);
  const Engine engine(std::move(candidate), {.weights = reference_->options().weights});
  return examine_engine(engine, positions, workspace_.all_samples(), nullptr, {});
}

Verdict Comparator::examine_engine(const Engine& engine, const Positions& positions,
                                   const SampleIds& samples, Observer* observer,
                                   const std::function<Tensors()>& reference_outputs) {
  Context context(engine, workspace_.pool());
  Verdict verdict = empty_verdict();
  for (const size_t sample : samples) {
    workspace_.report("Comparing with float32", verdict.samples, samples.size());
    Expectation expected = reference_outputs ? Expectation{workspace_.samples().load(sample)}
                                             : expectation(sample, /*keep=*/false);
    const Tensors inputs = workspace_.feed(engine.graph(), expected.sample);
    const Tensors& outputs = context.run(inputs, observer);
    if (reference_outputs) {
      expected = expectation_from(sample, expected.sample, reference_outputs(), /*keep=*/false);
    }
    add_metrics(verdict, sample, expected, positions, outputs);
  }
  return verdict;
}

Verdict Comparator::examine_results(const SampleIds& samples,
                                    const std::function<Tensors(size_t)>& results_of) {
  Positions positions(probes_.size());
  std::iota(positions.begin(), positions.end(), 0);
  Verdict verdict = empty_verdict();
  for (const size_t sample : samples) {
    const Expectation expected = expectation(sample, /*keep=*/samples.size() == 1);
    Tensors results = results_of(sample);
    std::transform(results.begin(), results.end(), expected.tensors.begin(), results.begin(),
                   unflattened);
    add_metrics(verdict, sample, expected, positions, results);
  }
  return verdict;
}

Score Comparator::try_out(Graph candidate, const SampleIds& samples, double enough_db) {
  const Positions positions = make_probes_outputs(candidate);
  reruns_.set_variant(std::move(candidate));
  Verdict verdict = empty_verdict();
  for (const size_t sample : samples) {
    const Expectation expected = expectation(sample, /*keep=*/true);
    add_metrics(verdict, sample, expected, positions, reruns_.run(sample, expected.sample));
    if (verdict.score().db < enough_db) {
      break;
    }
  }
  reruns_.drop_variant();
  return verdict.score();
}

}  // namespace plumb
