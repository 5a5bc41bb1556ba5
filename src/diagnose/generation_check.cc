#include "diagnose/generation_check.h"

#include <fmt/core.h>

#include "candidates/runtime_steps.h"
#include "diagnose/runtimes/runtime_under_test.h"

namespace plumb {
namespace {

/// Each round repairs the model again, with one more failing step among its samples.
constexpr int kMostGenerationRepairs = 3;

Finding explain_by_cache(const Graph& reference, const std::string& step) {
  const ValueId logits = require_decoder(reference).logits;
  const NodeId writer = reference.producer(logits);
  return {
      .node = writer == kNone ? reference.value(logits).name : reference.node(writer).name,
      .detail = "the output; no node is blamed",
      .message = fmt::format(
          "The generation fails at {}, but that step passes on the reference's cache, and so do "
          "all the tokens in one run. So the error builds up in the model's own cache.",
          step),
      .remedy =
          "Look at how the past and present tensors are stored and fed back, and at the "
          "nodes that write them.",
      .sample = step,
      .is_repairable = false};
}

}  // namespace

void GenerationCheck::measure(const ModelUnderTest& model) {
  if (const auto* on_runtime = dynamic_cast<const RuntimeUnderTest*>(&model)) {
    measure(on_runtime->exported(), on_runtime->setup().session);
  } else if (continuations_ != nullptr) {
    const Engine engine =
        comparator_.workspace().build_with(model.graph(), {.backend = model.backend()});
    judge(continuations_->run_on(engine));
  }
}

void GenerationCheck::measure(const ExportedModel& model, RuntimeSession& session) {
  if (continuations_ == nullptr) {
    return;
  }
  const auto run = run_steps_on(session, model, *continuations_, comparator_.workspace());
  if (const auto* failure = std::get_if<RuntimeFailure>(&run)) {
    take({continuations_->prompt_count(),
          continuations_->steps(),
          {.tolerance = comparator_.tolerance(), .failure = *failure}});
  } else {
    judge(std::get<StepLogits>(run));
  }
}

void GenerationCheck::judge(const StepLogits& actual) {
  const Engine reference = comparator_.workspace().build(comparator_.reference().graph());
  take(compare_generations(*continuations_, continuations_->run_on(reference), actual,
                           comparator_.tolerance(), comparator_.workspace()));
}

void GenerationCheck::take(GenerationVerdict verdict) {
  if (!verdict.passes()) {
    continuations_->add_step(verdict.failing_step(), comparator_.reference());
    // The many tokens that survive elsewhere must not excuse that one step.
    comparator_.hold_to_pass_mark();
  }
  last_ = std::move(verdict);
}

void GenerationCheck::add_to(CheckResult& result) const {
  if (!last_) {
    return;
  }
  // A quantized model's median is not moved by one more sample, which says nothing of its cache.
  if (!last_->passes() && !result.fails() && !comparator_.tolerance().is_median) {
    Finding finding = explain_by_cache(comparator_.reference().graph(),
                                       continuations_->origin_of(last_->failing_step()));
    if (result.device) {
      finding.remedy += " If the check passes without <<device>>, the fault is the device's.";
    }
    result.findings.insert(result.findings.begin(), std::move(finding));
  }
  result.generation = last_;
}

Repaired GenerationCheck::repair(const std::function<Repaired()>& attempt) {
  for (int round = 1;; ++round) {
    Repaired repaired = attempt();
    if (repaired.model && last_ && !repaired.result.repair.value().changes.empty()) {
      const Budget overtime;  // A repair that has been found is not given up unverified.
      measure(*repaired.model);
    }
    const bool holds = !repaired.model || !last_ || last_->passes();
    if (holds || round == kMostGenerationRepairs || Budget::is_spent() ||
        repaired.result.repair.value().changes.empty()) {
      add_to(repaired.result);
      if (!holds) {
        repaired.result.repair.value().is_found = false;
        return {nullptr, std::move(repaired.result)};
      }
      return repaired;
    }
  }
}

}  // namespace plumb
