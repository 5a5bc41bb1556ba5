// Scores a language model on its own input: each position predicts the token after it.

#include <cmath>
#include <numeric>

#include "compare/accuracy/scoring_task.h"
#include "compare/kind_metrics.h"
#include "kernels/statistics.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

double perplexity_of(const TokenTally& tally) {
  return std::exp(tally.nats / static_cast<double>(tally.tokens));
}

class TokenSheet final : public MarkSheet {
 public:
  explicit TokenSheet(std::vector<TokenTally> tallies) : tallies_(std::move(tallies)) {
    for (const TokenTally& tally : tallies_) {
      samples_.push_back({tally.hits, tally.tokens - tally.hits});
    }
  }

  std::vector<AccuracyMetric> metrics() const override {
    const TokenTally all = sum(std::vector(tallies_.size(), 1));
    return {{"perplexity", "perplexity", perplexity_of(all), /*is_share=*/false},
            {"top1", "next token right",
             static_cast<double>(all.hits) / static_cast<double>(all.tokens)}};
  }

  double headline(std::span<const int> draws) const override { return perplexity_of(sum(draws)); }

 private:
  TokenTally sum(std::span<const int> draws) const {
    TokenTally all;
    for (size_t i = 0; i < draws.size(); ++i) {
      if (draws[i] > 0) {
        all.nats += draws[i] * tallies_[i].nats;
        all.tokens += draws[i] * tallies_[i].tokens;
        all.hits += draws[i] * tallies_[i].hits;
      }
    }
    return all;
  }

  std::vector<TokenTally> tallies_;
};

class TokenTask final : public ScoringTask {
 public:
  explicit TokenTask(const ScoringSetup& setup) : head_(setup.head) {}

  void read(const SampleRun& run, ModelAnswers& answers) override {
    const Tensor& ids = run.inputs[head_.token_input];
    const Tensor logits = run.outputs[head_.outputs.front()].converted(DType::Float32);
    if (ids.rank() != 2 || logits.rank() != 3 ||
        !std::equal(ids.shape().begin(), ids.shape().end(), logits.shape().begin())) {
      fail(ErrorKind::Usage, "it is {}, but perplexity needs logits for each of the {} tokens",
           to_string(logits.shape()), to_string(ids.shape()));
    }
    const std::vector<int64_t> tokens = ids.to_int64s();
    const std::vector<bool> is_kept = kept_tokens(run.inputs, ids.shape());
    const int64_t vocabulary = logits.shape().back();
    TokenTally& tally = answers.tokens.emplace_back();
    for (int64_t i = 0; i < ids.size(); ++i) {
      if ((i + 1) % ids.shape().back() != 0 && is_kept[i] && is_kept[i + 1]) {
        add(logits.values<float>().subspan(i * vocabulary, vocabulary), tokens[i + 1], tally);
      }
    }
  }

  void settle(const ModelAnswers& reference) override {
    const auto has_tokens = [](const TokenTally& tally) { return tally.tokens > 0; };
    if (std::none_of(reference.tokens.begin(), reference.tokens.end(), has_tokens)) {
      fail(ErrorKind::Usage, "no sample has two tokens, so there is nothing to predict");
    }
  }

  std::unique_ptr<MarkSheet> mark(const ModelAnswers& answers) const override {
    return std::make_unique<TokenSheet>(answers.tokens);
  }

  std::optional<ChangedSample> change(size_t sample, const ModelAnswers& before,
                                      const ModelAnswers& after) const override {
    constexpr double kNoticeable = 0.01;
    const double was = perplexity_of(before.tokens[sample]);
    const double is = perplexity_of(after.tokens[sample]);
    const double change = std::abs(std::log(is / was));
    if (before.tokens[sample].tokens == 0 || change < kNoticeable) {
      return std::nullopt;
    }
    return ChangedSample{
        .description = fmt::format("perplexity {} became {}", readable(was), readable(is)),
        .weight = {0, std::isnan(change) ? HUGE_VAL : change}};
  }

  double chance() const override { return 0; }

 private:
  /// With a cache, the mask also covers earlier tokens.
  std::vector<bool> kept_tokens(const Tensors& inputs, const Shape& shape) const {
    std::vector<bool> is_kept(static_cast<size_t>(element_count(shape)), true);
    const Tensor& mask = Inputs(inputs)[head_.mask_input];
    if (mask.rank() == 2 && mask.shape()[0] == shape[0] && mask.shape()[1] >= shape[1]) {
      const std::vector<int64_t> values = mask.to_int64s();
      for (int64_t i = 0; i < std::ssize(is_kept); ++i) {
        is_kept[i] = values[(i / shape[1] + 1) * mask.shape()[1] - shape[1] + i % shape[1]] != 0;
      }
    }
    return is_kept;
  }

  static void add(std::span<const float> logits, int64_t token, TokenTally& tally) {
    if (token < 0 || token >= std::ssize(logits)) {
      fail(ErrorKind::Usage, "it has logits for {}, but the sample holds token {}",
           counted(std::ssize(logits), "token"), token);
    }
    tally.nats += log_sum_exp(logits) - logits[token];
    tally.tokens += 1;
    tally.hits += position_of_largest(logits) == token ? 1 : 0;
  }

  const Head& head_;
};

}  // namespace

std::unique_ptr<ScoringTask> token_task(ScoringSetup& setup) {
  return std::make_unique<TokenTask>(setup);
}

}  // namespace plumb
