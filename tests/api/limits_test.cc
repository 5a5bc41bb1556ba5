#include <plumb/plumb_c.h>

#include "helpers/public_interface.h"

namespace plumb::testing {
namespace {

constexpr int64_t kRows = 1000;
constexpr int64_t kBytes = kRows * 3 * sizeof(float);

void run_with(const v1::Limits& limits) {
  const std::vector<float> values(kRows * 3);
  v1::Context(v1::load(source_of(squaring_file()), {.limits = limits}))
      .run({{"x", v1::view(values, {kRows, 3})}});
}

TEST(PublicLimits, HoldForEveryRunOfAnEngine) {
  EXPECT_NO_THROW(run_with({.max_tensor = kBytes}));
  EXPECT_THAT([] { run_with({.max_tensor = kBytes - 1}); },
              refuses("'Mul_0' (Mul): float32 of shape 1000x3 would take 12,000 bytes"));
  EXPECT_THAT([] { run_with({.max_memory = kBytes}); }, refuses("the whole run would take"));
}

TEST(PublicLimits, MustBeInRange) {
  EXPECT_THAT([] { run_with({.max_nesting = 257}); },
              refuses("`max_nesting`: expected a whole number from 1 to 256"));
  EXPECT_THAT([] { run_with({.max_iterations = -1}); }, refuses("`max_iterations`: expected"));
}

int32_t kind_of(plumb_error* error) {
  const int32_t kind = plumb_error_kind(error);
  plumb_error_free(error);
  return kind;
}

TEST(PublicLimits, CanBeSetFromC) {
  const std::string file = squaring_file();
  plumb_engine* engine = nullptr;
  plumb_load_options options{.max_tensor = 11};
  const auto load = [&] {
    return kind_of(
        plumb_engine_load_bytes_with_options(file.data(), file.size(), &options, &engine));
  };
  EXPECT_EQ(load(), PLUMB_ERROR_USAGE);
  options.struct_size = sizeof(options);
  ASSERT_EQ(load(), 0);

  plumb_context* context = nullptr;
  ASSERT_EQ(kind_of(plumb_context_create(engine, 1, &context)), 0);
  const std::vector<float> row(3);
  const Shape shape = {1, 3};
  const plumb_tensor input{"x", PLUMB_FLOAT32, 2, shape.data(), row.data(), 12};
  EXPECT_EQ(kind_of(plumb_context_run(context, &input, 1, nullptr, 0)), PLUMB_ERROR_LIMIT);
  plumb_context_free(context);
  plumb_engine_free(engine);
}

}  // namespace
}  // namespace plumb::testing
