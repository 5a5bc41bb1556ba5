#include <plumb/plumb_c.h>
#include <plumb/v1/generate.h>

#include <algorithm>

#include "helpers/public_interface.h"
#include "helpers/small_decoder.h"

namespace plumb::testing {
namespace {

using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using Tokens = std::vector<int64_t>;

Tokens greedy_tokens(Tokens sequence, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const std::vector<float> logits = SmallDecoder().logits_after(sequence);
    sequence.push_back(std::ranges::max_element(logits) - logits.begin());
  }
  return {sequence.end() - static_cast<ptrdiff_t>(count), sequence.end()};
}

v1::Tensor public_row(const Tokens& tokens) {
  return {v1::ElementType::Int64, {1, std::ssize(tokens)}, tokens.data(), tokens.size() * 8};
}

TEST(PublicGenerator, OutlivesItsEngineAndKeepsWhatItGave) {
  const std::string file = file_of(SmallDecoder().graph());
  v1::Generator generator(v1::load(source_of(file)));
  const Tokens prompt = {3, 1, 4};
  const v1::Tensor first = generator.start({{"input_ids", public_row(prompt)}});
  generator.append(public_row({1, 5}));
  EXPECT_EQ(generator.length(), 5);
  EXPECT_THAT(std::vector(first.data<float>(), first.data<float>() + first.size()),
              Pointwise(FloatNear(1e-4F), SmallDecoder().logits_after(prompt)));

  const Tokens expected = greedy_tokens(prompt, 6);
  const v1::Tensor all = generator.generate({{"", public_row(prompt)}}, 6);
  EXPECT_EQ(Tokens(all.data<int64_t>(), all.data<int64_t>() + all.size()), expected);
  EXPECT_EQ(generator.generate({{"", public_row(prompt)}}, 6, {expected.front()}).size(), 1);
}

TEST(PublicGenerator, RefusesMisuse) {
  const std::string other = squaring_file();
  EXPECT_THAT([&] { return v1::Generator(v1::load(source_of(other))); },
              refuses("cannot generate"));
  const std::string file = file_of(SmallDecoder().graph());
  v1::Generator generator(v1::load(source_of(file)));
  EXPECT_THAT([&] { generator.append(public_row({1})); }, refuses("start one"));
  EXPECT_THAT([&] { generator.start({}); }, refuses("input_ids"));
  EXPECT_THAT([&] { generator.generate({{"", public_row({1})}}, 0); }, refuses("from 1"));
}

TEST(C, Generates) {
  const std::string file = file_of(SmallDecoder().graph());
  plumb_engine* engine = nullptr;
  plumb_generator* generator = nullptr;
  ASSERT_EQ(plumb_engine_load_bytes(file.data(), file.size(), &engine), nullptr);
  ASSERT_EQ(plumb_generator_create(engine, 1, &generator), nullptr);
  plumb_engine_free(engine);

  const Tokens ids = {3, 1, 4};
  const Tokens shape = {1, 3};
  const plumb_tensor prompt = {"input_ids", PLUMB_INT64, 2, shape.data(), ids.data(), 24};
  plumb_tensor result{};
  ASSERT_EQ(plumb_generator_generate(generator, &prompt, 1, 4, &result), nullptr);
  const auto* tokens = static_cast<const int64_t*>(result.data);
  EXPECT_EQ(Tokens(tokens, tokens + 4), greedy_tokens(ids, 4));

  ASSERT_EQ(plumb_generator_start(generator, &prompt, 1, &result), nullptr);
  ASSERT_EQ(plumb_generator_append(generator, &prompt, &result), nullptr);
  EXPECT_EQ(plumb_generator_length(generator), 6);
  const auto* logits = static_cast<const float*>(result.data);
  EXPECT_THAT(std::vector(logits, logits + SmallDecoder::kVocabulary),
              Pointwise(FloatNear(1e-4F), SmallDecoder().logits_after({3, 1, 4, 3, 1, 4})));

  plumb_error* error = plumb_generator_append(generator, nullptr, &result);
  EXPECT_THAT(plumb_error_message(error), HasSubstr("NULL"));
  plumb_error_free(error);
  plumb_generator_free(generator);
}

}  // namespace
}  // namespace plumb::testing
