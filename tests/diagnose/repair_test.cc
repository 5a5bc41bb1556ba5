// The repair loop, on models that are only a list of ratios.

#include <gmock/gmock.h>

#include "diagnose/repair.h"

namespace plumb {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr double kMarkDb = 30;
constexpr double kAimDb = 10;
constexpr double kGoodDb = 50;

using Ratios = std::vector<double>;  // by sample

/// What the searches of one test do, and what they have seen.
struct Script {
  Tolerance tolerance{kMarkDb};
  /// A proposal's ratios, from the last one's and the worst sample that the search can see.
  std::function<std::optional<Ratios>(Ratios, const Feedback&)> next;
  std::vector<SampleIds> seen;
  size_t measurements = 0;
  NumberFormat format = DType::Float16;
  std::vector<std::string> methods;  ///< Of the change that each proposal adds, if it matters.
};

class FakeModel final : public ModelUnderTest {
 public:
  FakeModel(Script& script, Ratios ratios) : script_(script), ratios_(std::move(ratios)) {}

  Verdict measure() override {
    ++script_.measurements;
    Verdict verdict{script_.tolerance, {{.tolerance = script_.tolerance}}};
    for (size_t sample = 0; sample < ratios_.size(); ++sample) {
      verdict.measurements.front().metrics.push_back(
          {.sample = sample, .sqnr_db = ratios_[sample], .count = 1000});
      verdict.origins[sample] = "sample " + std::to_string(sample);
    }
    return verdict;
  }

  NumberFormat format() const override { return script_.format; }
  void diagnose(CheckResult& /*result*/) override {}
  Graph graph() const override { return Graph(); }
  std::unique_ptr<RepairSearch> search_repairs(const SampleIds& samples,
                                               const RepairOptions& options) override;

 private:
  Script& script_;
  Ratios ratios_;
};

class FakeSearch final : public RepairSearch {
 public:
  FakeSearch(Script& script, Ratios ratios) : script_(script), ratios_(std::move(ratios)) {}

  RepairGoal goal() const override { return {0, kAimDb}; }

  std::optional<Proposal> propose(const Feedback& last) override {
    script_.seen.push_back(last.verdict.samples());
    const std::optional<Ratios> next = script_.next(ratios_, last);
    if (!next) {
      return std::nullopt;
    }
    ratios_ = *next;
    changes_.push_back(
        {.method = script_.methods.empty() ? "" : script_.methods.at(changes_.size()),
         .node = std::to_string(last.verdict.score().sample)});
    return Proposal{std::make_shared<FakeModel>(script_, ratios_), changes_};
  }

  void explain_failure(CheckResult& result) override {
    result.findings.push_back({.node = "obstacle"});
  }

 private:
  Script& script_;
  Ratios ratios_;
  std::vector<Change> changes_;
};

std::unique_ptr<RepairSearch> FakeModel::search_repairs(const SampleIds& /*samples*/,
                                                        const RepairOptions& /*options*/) {
  return std::make_unique<FakeSearch>(script_, ratios_);
}

/// It learns the samples by heart: each proposal cures only the worst that it can see.
std::optional<Ratios> cure_the_worst(Ratios ratios, const Feedback& last) {
  if (last.verdict.score().db >= kMarkDb + kAimDb) {
    return std::nullopt;
  }
  ratios[last.verdict.score().sample] = kGoodDb;
  return ratios;
}

std::optional<Ratios> cure_all(const Ratios& ratios, const Feedback& last) {
  return last.verdict.passes() ? std::nullopt : std::optional(Ratios(ratios.size(), kGoodDb));
}

Ratios failing_at(size_t count, const SampleIds& samples) {
  Ratios ratios(count, kGoodDb);
  for (const size_t sample : samples) {
    ratios[sample] = 0;
  }
  return ratios;
}

CheckResult repaired(Script& script, Ratios ratios, const RepairOptions& options = {}) {
  Repaired outcome = repair(std::make_shared<FakeModel>(script, std::move(ratios)), options);
  EXPECT_EQ(outcome.model == nullptr, outcome.result.fails());
  return std::move(outcome.result);
}

RepairSummary summary_of(const CheckResult& result) {
  return result.repair.value_or(RepairSummary());
}

TEST(Repair, LeavesAGoodModelAlone) {
  Script script{.next = cure_all};
  const CheckResult result = repaired(script, Ratios(8, kMarkDb));
  EXPECT_EQ(result.outcome(), Outcome::Pass);
  EXPECT_TRUE(summary_of(result).changes.empty());
  EXPECT_EQ(summary_of(result).held_out, 0);
  EXPECT_EQ(script.measurements, 1);
}

TEST(Repair, HidesEveryFourthSampleFromTheSearch) {
  for (const Tolerance& tolerance : {Tolerance::of(DType::Float16), Tolerance::of(DType::Int16)}) {
    Script script{tolerance, cure_all};
    const CheckResult result = repaired(script, Ratios(8, 0));
    EXPECT_THAT(script.seen, ::testing::Each(SampleIds{0, 1, 2, 4, 5, 6}));
    EXPECT_EQ(summary_of(result).held_out, 2);
    EXPECT_EQ(result.verdict.origins.size(), 8);
    EXPECT_EQ(result.verdict.sqnr_db(), kGoodDb);
    EXPECT_EQ(summary_of(result).before.sqnr_db(), 0);
  }
}

/// The worst ratio of each step, when each proposal gains 5 dB and only the last one passes.
Ratios step_ratios(const std::vector<std::string>& methods, NumberFormat format = DType::Int8) {
  const auto gain = [](const Ratios& ratios, const Feedback& last) {
    return last.verdict.passes() ? std::nullopt : std::optional(Ratios{ratios.front() + 5});
  };
  Script script{.next = gain, .format = format, .methods = methods};
  const Ratios first = {kMarkDb - 5 * static_cast<double>(methods.size())};
  Ratios ratios;
  for (const RepairStep& step : repair(std::make_shared<FakeModel>(script, first), {}).steps) {
    ratios.push_back(step.verdict.score().db);
  }
  return ratios;
}

TEST(Repair, KeepsTheLastStepBeforeEachFurtherMethod) {
  EXPECT_THAT(step_ratios({"a", "b", "b", "c", "b"}), ElementsAre(5, 10, 20, 30));
  EXPECT_THAT(step_ratios({"a", "b", "c", "d", "e", "f"}), ElementsAre(0, 5, 10, 15, 30));
  EXPECT_THAT(step_ratios({"a", "b"}, DType::Float16), ElementsAre());
}

TEST(Repair, HoldsNothingOutOfFewSamples) {
  Script script{.next = cure_all};
  EXPECT_EQ(summary_of(repaired(script, Ratios(7, 0))).held_out, 0);
  EXPECT_THAT(script.seen.front(), Contains(3));
}

TEST(Repair, SearchesAgainIfAHeldOutSampleStillFails) {
  for (const Tolerance& tolerance : {Tolerance::of(DType::Float16), Tolerance::of(DType::Int16)}) {
    Script script{tolerance, cure_the_worst};
    const CheckResult result = repaired(script, failing_at(8, {1, 7}));
    EXPECT_THAT(script.seen.front(), Not(Contains(7)));
    EXPECT_THAT(script.seen.back(), Contains(7));
    EXPECT_EQ(result.verdict.sqnr_db(), kGoodDb);
    EXPECT_EQ(summary_of(result).changes.size(), 2);
    EXPECT_EQ(summary_of(result).held_out, 0);
    EXPECT_THAT(result.notes, ElementsAre(HasSubstr("was held out of the search")));
  }
}

TEST(Repair, FindsAFaultThatOnlyAHeldOutSampleShows) {
  Script script{.next = cure_the_worst};
  const CheckResult result = repaired(script, failing_at(8, {3}));
  EXPECT_EQ(result.outcome(), Outcome::Pass);
  EXPECT_THAT(result.notes, ElementsAre(HasSubstr("sample 3 was held out")));
}

TEST(Repair, NeverAcceptsAHeldOutSampleJustUnderTheMark) {
  Script script{.next = [](Ratios ratios, const Feedback& last) -> std::optional<Ratios> {
    if (last.verdict.passes()) {
      return std::nullopt;
    }
    ratios.assign(ratios.size(), kMarkDb + 0.5);
    ratios[3] = last.verdict.origins.contains(3) ? kMarkDb : kMarkDb - 0.2;
    return ratios;
  }};
  EXPECT_EQ(repaired(script, Ratios(8, 0)).verdict.sqnr_db(), kMarkDb);
}

TEST(Repair, ReportsWhatStandsInTheWayWithoutASecondSearch) {
  Script script{.next = [](const Ratios&, const Feedback&) { return std::nullopt; }};
  const CheckResult result = repaired(script, Ratios(8, 0));
  EXPECT_EQ(result.outcome(), Outcome::Fail);
  ASSERT_EQ(result.findings.size(), 1);
  EXPECT_EQ(result.findings.front().node, "obstacle");
  EXPECT_EQ(script.seen.size(), 1);
}

TEST(Repair, KeepsAnEarlierProposalIfALaterOneIsWorse) {
  std::vector<double> levels = {35, 45, 20};  // from the back
  Script script{.next = [&](const Ratios& ratios, const Feedback&) -> std::optional<Ratios> {
    if (levels.empty()) {
      return std::nullopt;
    }
    const Ratios next(ratios.size(), levels.back());
    levels.pop_back();
    return next;
  }};
  const CheckResult result = repaired(script, Ratios(4, 0));
  EXPECT_EQ(result.verdict.sqnr_db(), 45);
  EXPECT_EQ(summary_of(result).changes.size(), 2);
}

TEST(Repair, RefusesWhatFailsTheFurtherTest) {
  Script script{.next = cure_all};
  const CheckResult result =
      repaired(script, Ratios(4, kGoodDb), {.is_acceptable = [](const Graph&) { return false; }});
  EXPECT_EQ(result.outcome(), Outcome::Fail);
}

}  // namespace

}  // namespace plumb
