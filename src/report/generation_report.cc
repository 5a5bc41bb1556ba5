#include "report/generation_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/text.h"

namespace plumb {
namespace {

size_t index_of(const GenerationVerdict& generation, const StepRecord& record) {
  return static_cast<size_t>(&record - generation.records.data());
}

std::string describe_place(const GenerationVerdict& generation, size_t record) {
  return fmt::format("{} (position {})", generation.verdict.origins.at(record),
                     with_commas(generation.records[record].position));
}

/// Nothing if a step has none, since the mean of the others would flatter the model.
std::optional<double> divergence_of(const GenerationVerdict& generation) {
  const bool has_all = !generation.verdict.failure &&
                       std::ranges::all_of(generation.records, [](const StepRecord& step) {
                         return step.token.has_value();
                       });
  return has_all ? generation.verdict.measurements.front().distance() : std::nullopt;
}

std::string describe_agreement(const GenerationVerdict& generation) {
  const Answers total = generation.verdict.agreements.front().total();
  const std::string all = with_commas(std::ssize(generation.records));
  if (total.changed == 0) {
    return generation.records.size() == 1 ? "the token is the reference's"
                                          : fmt::format("all {} tokens are the reference's", all);
  }
  return fmt::format("{} of {} tokens are the reference's",
                     with_commas(std::llround(total.count - total.changed)), all);
}

std::string describe_first_difference(const GenerationVerdict& generation) {
  const StepRecord* first = generation.first_difference();
  if (first == nullptr) {
    return "";
  }
  const size_t index = index_of(generation, *first);
  const bool is_tie = generation.verdict.agreements.front().samples[index].ties > 0;
  return fmt::format(" The first to differ is {}, with {} in place of token {}{}.",
                     describe_place(generation, index),
                     first->token
                         ? fmt::format("token {}", *first->token)
                         : describe(generation.verdict.measurements.front().metrics[index]),
                     first->expected_token, is_tie ? ", by a near tie" : "");
}

std::string describe_logits(const GenerationVerdict& generation) {
  if (const std::optional<Decline>& decline = generation.decline) {
    return fmt::format(" The logits start at {}, and are {} from {} on.",
                       describe_db(decline->first_db), describe_db(decline->db),
                       describe_place(generation, decline->record));
  }
  const Measurement& logits = generation.verdict.measurements.front();
  const Metric* worst = logits.worst();
  if (worst == nullptr || worst->flaw != Flaw::None) {
    return "";
  }
  const bool is_median = logits.tolerance.is_median && worst == logits.median();
  return fmt::format(
      " The logits are {} at the {} step{}.", describe(*worst), is_median ? "median" : "worst",
      is_median || generation.passes() ? ""
                                       : ", which is " + describe_place(generation, worst->sample));
}

Json step_json(const GenerationVerdict& generation, size_t index) {
  const StepRecord& record = generation.records[index];
  return {{"sample", generation.verdict.origins.at(index)},
          {"prompt", record.id.prompt},
          {"step", record.id.step + 1},
          {"position", record.position},
          {"expected_token", record.expected_token},
          {"token", record.token},
          {"sqnr_db", generation.verdict.measurements.front().metrics[index].sqnr_db}};
}

}  // namespace

std::string gist_of(const GenerationVerdict& generation) {
  if (generation.verdict.failure) {
    return fmt::format("the runtime {} while it generates", generation.verdict.failure->what);
  }
  if (generation.passes()) {
    return describe_agreement(generation);
  }
  if (const Metric* worst = generation.verdict.measurements.front().worst();
      worst != nullptr && worst->flaw != Flaw::None) {
    return fmt::format("the logits have {} as it generates", describe(*worst));
  }
  return generation.verdict.lost_answers() != nullptr ? "only " + describe_agreement(generation)
                                                      : "the logits go wrong as it generates";
}

std::string summarize(const GenerationVerdict& generation) {
  const std::string heading =
      fmt::format("In {} after {}{}", counted(generation.steps, "step"),
                  generation.prompts > 1 ? "each of " : "",
                  counted(static_cast<int64_t>(generation.prompts), "prompt"));
  if (const std::optional<RuntimeFailure>& failure = generation.verdict.failure) {
    return fmt::format("{}, the runtime {} at step {}.", heading, failure->what,
                       generation.failing_step().step + 1);
  }
  const std::optional<double> divergence = divergence_of(generation);
  return fmt::format(
      "{}, {}{}.{}{}", heading, describe_agreement(generation),
      divergence > 0 ? fmt::format(", and the divergence is {:.2g} nats", *divergence) : "",
      describe_first_difference(generation), describe_logits(generation));
}

Json to_json(const GenerationVerdict& generation) {
  const Verdict& verdict = generation.verdict;
  const StepRecord* first = generation.first_difference();
  const bool has_failing = !verdict.failure && !generation.passes();
  return {{"prompts", generation.prompts},
          {"steps", generation.steps},
          {"passes", generation.passes()},
          {"agreement", verdict.agreement()},
          {"divergence", divergence_of(generation)},
          {"sqnr_db", verdict.sqnr_db()},
          {"first_difference",
           first == nullptr ? Json() : step_json(generation, index_of(generation, *first))},
          {"failing_step",
           has_failing ? step_json(generation, generation.decline ? generation.decline->record
                                                                  : verdict.score().sample)
                       : Json()},
          {"message", summarize(generation)}};
}

}  // namespace plumb
