#include "compare/comparator.h"

#include <algorithm>
#include <utility>

#include "candidates/counterparts.h"
#include "candidates/engine_candidate.h"
#include "candidates/real_candidate.h"
#include "compare/condense.h"
#include "compare/lanes.h"
#include "compare/metrics.h"
#include "graph/lengths.h"
#include "support/error.h"

namespace plumb {
namespace {

/// Reference outputs are always cached up to this size and number, so that a small model's
/// reference runs once.
constexpr size_t kSpareBytes = size_t{16} << 20U;
constexpr size_t kSpareSamples = 1024;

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

bool are_all(const SampleIds& ids, const Samples& samples) {
  return ids.size() == samples.size() && ids.back() + 1 == ids.size() &&
         std::is_sorted(ids.begin(), ids.end());
}

Tensors empty_like(const Tensors& tensors) {
  Tensors empty;
  for (const Tensor& tensor : tensors) {
    empty.push_back(Tensor::of({0}, std::vector<float>()).converted(tensor.dtype()));
  }
  return empty;
}

}  // namespace

void report_comparison(const Workspace& workspace, std::string_view stage, const Verdict& so_far,
                       size_t total) {
  try {
    workspace.report(stage, so_far.sample_count(), total);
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

std::shared_ptr<const Comparator::Expectation> Comparator::kept_expectation(size_t sample) {
  const auto found = kept_.find(sample);
  if (found == kept_.end()) {
    return nullptr;
  }
  std::shared_ptr<const Expectation> kept = found->second.lock();
  if (!kept) {
    kept_.erase(found);
  }
  return kept;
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
  const bool has_room = kept_bytes_ + bytes <= kSpareBytes && kept_.size() < kSpareSamples;
  if ((keep || has_room) && !kept_.contains(id)) {
    kept_.try_emplace(id, std::make_shared<const Expectation>(expected), Remaking::Costly);
    kept_bytes_ += bytes;
  }
  return expected;
}

/// What the lanes of one comparison share.
struct Comparator::Comparison {
  Candidate& candidate;
  const Pass& pass;
  bool has_twins;
  Verdict& verdict;
  std::optional<Condenser> condenser;
  bool is_context_taken = false;  // the comparator's own
};

/// Runs the reference and the candidate on a sample, and adds it to the verdict.
class Comparator::SampleLane final : public Lane {
 public:
  SampleLane(Comparator& owner, Comparison& shared)
      : owner_(owner),
        shared_(shared),
        observer_(shared.pass.observer != nullptr ? shared.pass.observer->fork() : nullptr),
        twin_(shared.has_twins ? shared.candidate.twin(observer_.get()) : nullptr),
        candidate_(twin_ ? *twin_ : shared.candidate),
        own_context_(std::exchange(shared.is_context_taken, true)
                         ? std::make_unique<Context>(*owner.reference_, owner.workspace_.pool())
                         : nullptr),
        followed_outputs_(shared.pass.reference_outputs) {
    if (observer_ && observer_->runs_reference()) {
      followed_outputs_ = [this] { return observer_->reference_outputs(); };
    }
  }

  ~SampleLane() override { shared_.is_context_taken = shared_.is_context_taken && own_context_; }

  void load(size_t id) override {
    held_ = {.id = id, .kept = followed_outputs_ ? nullptr : owner_.kept_expectation(id)};
    held_.sample = held_.kept ? held_.kept->sample : owner_.workspace_.load(id);
    if (!held_.kept && !followed_outputs_) {
      held_.inputs = owner_.workspace_.feed(owner_.reference_->graph(), held_.sample);
      held_.known = owner_.known_ ? owner_.known_->find(held_.inputs) : nullptr;
    }
  }

  void run() override {
    if (followed_outputs_) {
      held_.actual = candidate_.run(held_.id, held_.sample);
      held_.outputs = followed_outputs_();
      return;
    }
    if (!held_.kept) {
      Context& context = own_context_ ? *own_context_ : *owner_.context_;
      held_.outputs = held_.known ? *held_.known : context.run(held_.inputs);
    }
    held_.actual = run_at_any_length();
  }

  bool finish() override {
    Held held = std::exchange(held_, {});
    const Pass& pass = shared_.pass;
    const Expectation expected =
        held.kept ? *held.kept
                  : owner_.expectation_from(held.id, std::move(held.sample), held.outputs,
                                            pass.keeps_references && !followed_outputs_);
    Tensors actual = held.actual ? std::move(*held.actual) : empty_like(expected.reference.tensors);
    if (!candidate_.keeps_shapes()) {
      std::transform(actual.begin(), actual.end(), expected.reference.tensors.begin(),
                     actual.begin(), unflattened);
    }
    if (observer_) {
      observer_->hand_in();
    }
    Verdict& verdict = shared_.verdict;
    if (shared_.condenser) {
      shared_.condenser->make_room_in(verdict);
    }
    owner_.probes_.measure(held.id, expected.reference, actual, verdict);
    verdict.origins[held.id] = expected.sample.origin;
    return !pass.is_settled || !pass.is_settled(verdict);
  }

 private:
  struct Held {
    size_t id = 0;
    std::shared_ptr<const Expectation> kept;
    Sample sample;
    Tensors inputs;  // of the reference
    std::shared_ptr<const Tensors> known;
    Tensors outputs;  // of the reference
    std::optional<Tensors> actual;
  };

  /// A length that has gone wrong may be one at which the model cannot run. The reference has run,
  /// so that is a failure and no error: the candidate counts as having given empty tensors.
  std::optional<Tensors> run_at_any_length() {
    try {
      return candidate_.run(held_.id, held_.sample);
    } catch (const Error& error) {
      if (!owner_.has_lengths_ || !may_be_of_length(error)) {
        throw;
      }
      return std::nullopt;
    }
  }

  Comparator& owner_;
  Comparison& shared_;
  std::unique_ptr<SampleObserver> observer_;
  std::unique_ptr<Candidate> twin_;
  Candidate& candidate_;
  std::unique_ptr<Context> own_context_;
  std::function<Tensors()> followed_outputs_;
  Held held_;
};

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
  const bool has_twins = !pass.reference_outputs && candidate.twin(nullptr) != nullptr;
  Comparison comparison{candidate, pass, has_twins, verdict};
  if (condenses_ && !pass.keeps_references && are_all(samples, workspace_.samples())) {
    comparison.condenser.emplace();
  }
  const auto announce = [&] {
    if (!pass.keeps_references) {
      report_comparison(workspace_, "Comparing with float32", verdict, samples.size());
    }
  };
  // Samples that run beside the one that settles a comparison would be wasted.
  run_in_lanes(samples, workspace_.pool(),
               {.make_lane = [&] { return std::make_unique<SampleLane>(*this, comparison); },
                .allows_several = has_twins && !pass.is_settled,
                .announce = announce});
  return verdict;
}

/// A single sample out of many will be needed again, so its reference is worth keeping.
bool Comparator::is_under_diagnosis(const SampleIds& samples) const {
  return samples.size() == 1 && workspace_.samples().size() > 1;
}

Verdict Comparator::compare(Candidate& candidate, const SampleIds& samples,
                            const std::function<Tensors()>& reference_outputs) {
  return run(
      candidate, samples,
      {.keeps_references = is_under_diagnosis(samples), .reference_outputs = reference_outputs});
}

Verdict Comparator::compare(Graph typed, const SampleIds& samples, SampleObserver& observer) {
  EngineCandidate candidate(std::move(typed), workspace_, {});
  return run(candidate, samples,
             {.keeps_references = is_under_diagnosis(samples), .observer = &observer});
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
