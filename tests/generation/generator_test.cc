#include "generation/generator.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "helpers/small_decoder.h"
#include "kernels/targets.h"
#include "kernels/thread_pool.h"
#include "support/error.h"

namespace plumb::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;

std::vector<int64_t> some_tokens(size_t count) {
  std::vector<int64_t> tokens(count);
  for (size_t i = 0; i < count; ++i) {
    tokens[i] = static_cast<int64_t>(i * i + 7 * i) % SmallDecoder::kVocabulary;
  }
  return tokens;
}

Tensor row_of(std::span<const int64_t> tokens) {
  return Tensor::of({1, std::ssize(tokens)}, std::vector(tokens.begin(), tokens.end()));
}

Tensors prompt_of(std::span<const int64_t> tokens) {
  return {row_of(tokens), {}, {}};
}

std::vector<float> floats_of(const Tensor& logits) {
  return {logits.values<float>().begin(), logits.values<float>().end()};
}

/// The logits after `tokens`, of which the last `singly` are given one by one.
std::vector<float> logits_by_steps(const Engine& engine, int threads,
                                   const GeneratorOptions& options, std::span<const int64_t> tokens,
                                   size_t singly) {
  ThreadPool pool(threads);
  Generator generator(engine, pool, options);
  Tensor logits = generator.start(prompt_of(tokens.first(tokens.size() - singly)));
  EXPECT_EQ(generator.keeps_cache(), options.keeps_cache);
  for (const int64_t token : tokens.last(singly)) {
    logits = generator.append(row_of({&token, 1}));
  }
  return floats_of(logits);
}

TEST(Generator, GivesTheLogitsOfOneRunOnEveryTarget) {
  for (const SmallDecoder model : {SmallDecoder{2, 8}, SmallDecoder{3, 5}, SmallDecoder{1, 80}}) {
    for (const size_t length : {4, 64, 65, 131}) {
      const std::vector<int64_t> tokens = some_tokens(length);
      const std::vector<float> expected = model.logits_after(tokens);
      for (const std::string& target : simd_targets()) {
        const ScopedSimdTarget chosen(target);
        EXPECT_THAT(logits_by_steps(Engine(model.graph()), 2, {}, tokens, 3),
                    Pointwise(FloatNear(1e-4F), expected))
            << target << ", heads of " << model.head_size << ", length " << length;
      }
    }
  }
}

TEST(Generator, ChunksThreadsAndTheKindOfCacheChangeNoBit) {
  const Engine engine(SmallDecoder().graph());
  const std::vector<int64_t> tokens = some_tokens(100);
  const std::vector<float> copied = logits_by_steps(engine, 1, {.keeps_cache = false}, tokens, 5);
  EXPECT_EQ(logits_by_steps(engine, 1, {}, tokens, 0), copied);
  EXPECT_EQ(logits_by_steps(engine, 3, {.chunk = 7}, tokens, 40), copied);
}

TEST(Generator, ASecondPromptSeesNothingOfTheFirst) {
  const SmallDecoder model;
  const Engine engine(model.graph());
  ThreadPool pool(1);
  Generator generator(engine, pool);
  generator.start(prompt_of(some_tokens(90)));
  const std::vector<int64_t> tokens = {5, 1, 5};
  EXPECT_THAT(floats_of(generator.start(prompt_of(tokens))),
              Pointwise(FloatNear(1e-4F), model.logits_after(tokens)));
}

TEST(Generator, ATokenOutsideTheVocabularyLeavesTheSequenceAsItWas) {
  const SmallDecoder model;
  const Engine engine(model.graph());
  ThreadPool pool(1);
  Generator generator(engine, pool, {.chunk = 2});
  generator.start(prompt_of(std::vector<int64_t>{1, 2}));
  EXPECT_THROW(generator.append(row_of(std::vector<int64_t>{3, 4, 4000})), Error);
  EXPECT_EQ(generator.length(), 2);
  EXPECT_THAT(floats_of(generator.append(row_of(std::vector<int64_t>{9}))),
              Pointwise(FloatNear(1e-4F), model.logits_after({1, 2, 9})));
}

TEST(LikeliestTokens, AreTheFirstOfTheLargestAndNeverFromANan) {
  const Tensor logits = Tensor::of<float>({2, 3}, {1, 4, 4, -INFINITY, -2, -3});
  EXPECT_THAT(likeliest_tokens(logits).to_int64s(), ElementsAre(1, 1));
  EXPECT_THROW(likeliest_tokens(Tensor::of<float>({1, 2}, {1, NAN})), Error);
}

}  // namespace
}  // namespace plumb::testing
