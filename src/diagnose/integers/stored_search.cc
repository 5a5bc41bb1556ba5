#include "diagnose/integers/stored_search.h"

#include <fmt/core.h>

#include "diagnose/integers/stored.h"
#include "diagnose/integers/written_out.h"
#include "passes/raise_opset.h"
#include "precision/quantized.h"

namespace plumb {
namespace {

/// A repair is chosen on a few samples. If it falls short on the rest, the next aims this much
/// higher.
constexpr double kStoredMarginDb = 3;
constexpr size_t kMostStoredProposals = 5;

Change change_at(const Effect& effect) {
  const Quantizer& quantizer = effect.quantizer;
  return {"float32",
          Cause::PrecisionLoss,
          quantizer.node,
          fmt::format("{} Rounding only this left the outputs at {}.",
                      quantizer.is_weights ? "Put back the reference's float weights."
                                           : fmt::format("Left '{}' unrounded.", quantizer.tensor),
                      describe_db(effect.score.db)),
          {quantizer.node}};
}

class StoredSearch final : public RepairSearch {
 public:
  StoredSearch(EngineUnderTest& model, std::function<const ModelPair&(const Verdict&)> pair,
               std::function<std::shared_ptr<ModelUnderTest>(Graph)> variant)
      : model_(model), pair_(std::move(pair)), variant_(std::move(variant)) {}

  std::optional<Proposal> propose(const Feedback& last) override {
    if ((last.verdict.passes() && last.is_acceptable) || ++proposal_count_ > kMostStoredProposals) {
      return std::nullopt;
    }
    if (!sensitivity_) {
      // A quantized output stays so, since the user's program reads it.
      quantizers_.emplace(with_pairs_written_out(model_.graph()), &pair_(last.verdict));
      sensitivity_.emplace(*quantizers_, model_.comparator(), last.verdict);
    }
    goal_db_ = std::max(goal_db_ + kStoredMarginDb, last.verdict.goal_db() + kStoredMarginDb / 2);
    const std::optional<Sites> spared = sensitivity_->culprits(goal_db_);
    if (!spared) {
      return std::nullopt;
    }
    Proposal proposal;
    Sites active;
    for (const Effect& effect : sensitivity_->effects()) {
      if (spared->contains(effect.position)) {
        proposal.changes.push_back(change_at(effect));
      } else {
        active.insert(effect.position);
      }
    }
    const Graph repaired = with_float_layers_kept(quantizers_->with_only(active));
    proposal.model = variant_(raise_opset(repaired, repaired.opset()));
    return proposal;
  }

  void explain_failure(CheckResult& result) override { model_.diagnose(result); }

 private:
  EngineUnderTest& model_;
  std::function<const ModelPair&(const Verdict&)> pair_;
  std::function<std::shared_ptr<ModelUnderTest>(Graph)> variant_;
  std::optional<StoredQuantizers> quantizers_;
  std::optional<Sensitivity> sensitivity_;
  double goal_db_ = kBrokenDb;
  size_t proposal_count_ = 0;
};

}  // namespace

std::unique_ptr<RepairSearch> search_stored_repairs(
    EngineUnderTest& model, std::function<const ModelPair&(const Verdict&)> pair,
    std::function<std::shared_ptr<ModelUnderTest>(Graph)> variant) {
  return std::make_unique<StoredSearch>(model, std::move(pair), std::move(variant));
}

}  // namespace plumb
