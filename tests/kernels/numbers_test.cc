// Rounding, the elementary functions and the statistics, swept over every kind of float.

#include <gtest/gtest.h>

#include <bit>
#include <cfloat>
#include <cmath>
#include <functional>
#include <random>
#include <vector>

#include "kernels/pointwise.h"
#include "kernels/rounding.h"
#include "kernels/statistics.h"
#include "kernels/targets.h"
#include "kernels/thread_pool.h"

namespace plumb {
namespace {

class OnEachTarget : public ::testing::TestWithParam<std::string> {
  ScopedSimdTarget chosen_{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Simd, OnEachTarget, ::testing::ValuesIn(simd_targets()),
                         [](const auto& test) { return test.param; });

bool are_same(float a, float b) {
  return std::isnan(a) ? std::isnan(b) : std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
}

/// Every float that lies on, or just beside, a half or a bfloat16 or a tie between two of them.
std::vector<float> rounding_edges() {
  constexpr uint32_t kHalfTie = 1U << 12U;
  std::vector<float> values;
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += kHalfTie) {
    const auto word = static_cast<uint32_t>(bits);
    const uint32_t beside = word % (3 * kHalfTie) == 0 ? word - 1 : word + 1;
    values.insert(values.end(), {std::bit_cast<float>(word), std::bit_cast<float>(beside)});
  }
  values.push_back(65519.996F);  // and an odd count
  return values;
}

TEST_P(OnEachTarget, RoundsAsTheScalarFormatsDo) {
  static const std::vector<float> values = rounding_edges();
  const size_t count = values.size();
  std::vector<float> rounded(count);
  std::vector<uint16_t> stored(count);
  std::vector<float> restored(count);
  for (const DType type : {DType::Float16, DType::BFloat16}) {
    round_floats(type, values.data(), rounded.data(), count);
    narrow_floats(type, values.data(), stored.data(), count);
    widen_floats(type, stored.data(), restored.data(), count);
    for (size_t i = 0; i < count; ++i) {
      const float expected = round_to(type, values[i]);
      if (!are_same(expected, rounded[i]) || !are_same(expected, restored[i])) {
        FAIL() << name_of(type) << " of " << values[i] << ": " << rounded[i] << ", " << restored[i];
      }
    }
  }
}

std::vector<float> computed(Opcode opcode, const std::vector<float>& values, float second) {
  Pointwise pointwise{.inputs = {{.column_stride = 1}}, .rows = 1, .columns = std::ssize(values)};
  PointwiseProgram& program = pointwise.program;
  program.finish(program.apply(opcode, program.input(0), program.constant(second)));
  std::vector<float> results(values.size());
  const auto* source = reinterpret_cast<const std::byte*>(values.data());
  ThreadPool pool(1);
  pointwise.run(&source, reinterpret_cast<std::byte*>(results.data()), pool);
  return results;
}

/// Runs a program of one input, from one element type to another.
template <typename To, typename From>
std::vector<To> through(Opcode opcode, const std::vector<From>& values) {
  Pointwise pointwise{.inputs = {{.column_stride = 1, .dtype = kDTypeOf<From>}},
                      .rows = 1,
                      .columns = std::ssize(values),
                      .result_type = kDTypeOf<To>};
  pointwise.program.finish(pointwise.program.apply(opcode, pointwise.program.input(0)));
  std::vector<To> results(values.size());
  const auto* source = reinterpret_cast<const std::byte*>(values.data());
  ThreadPool pool(1);
  pointwise.run(&source, reinterpret_cast<std::byte*>(results.data()), pool);
  return results;
}

template <typename Format>
void expect_as_scalar_float8(Opcode rounding) {
  static const std::vector<float> values = rounding_edges();
  const std::vector<float> rounded = through<float>(rounding, values);
  const std::vector<Format> stored = through<Format>(rounding, values);
  for (size_t i = 0; i < values.size(); ++i) {
    const Format expected(values[i]);
    if (!are_same(static_cast<float>(expected), rounded[i]) || expected.bits != stored[i].bits) {
      FAIL() << values[i] << " became " << rounded[i] << ", code " << int{stored[i].bits};
    }
  }
  std::vector<Format> codes(256);
  for (size_t i = 0; i < codes.size(); ++i) {
    codes[i].bits = static_cast<uint8_t>(i);
  }
  const std::vector<float> negated = through<float>(Opcode::Neg, codes);
  for (size_t i = 0; i < codes.size(); ++i) {
    EXPECT_TRUE(are_same(-static_cast<float>(codes[i]), negated[i])) << "code " << i;
  }
}

TEST_P(OnEachTarget, HoldsEightBitFloatsAsTheScalarFormatsDo) {
  expect_as_scalar_float8<Float8E4M3>(Opcode::RoundToE4M3);
  expect_as_scalar_float8<Float8E5M2>(Opcode::RoundToE5M2);
}

void expect_accurate(Opcode opcode, const std::function<double(double)>& exact,
                     double units_in_last_place = 3, float second = 0) {
  constexpr uint32_t kPrimeStep = 16411;
  std::vector<float> values = {0.0F,    -0.0F, INFINITY, -INFINITY, NAN,          FLT_MAX,
                               FLT_MIN, 1,     88.7228F, 88.7229F,  FLT_TRUE_MIN, -103.97F};
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += kPrimeStep) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  const std::vector<float> results = computed(opcode, values, second);
  for (size_t i = 0; i < values.size(); ++i) {
    const double wanted = exact(values[i]);
    const auto nearest = static_cast<float>(wanted);
    const double unit = std::nextafter(std::abs(nearest), INFINITY) - std::abs(nearest);
    const bool is_right = std::isfinite(nearest) && wanted != 0
                              ? std::abs(results[i] - wanted) <= units_in_last_place * unit
                              : are_same(nearest, results[i]);
    if (!is_right) {
      FAIL() << "at " << values[i] << ": " << results[i] << ", not " << nearest;
    }
  }
}

TEST_P(OnEachTarget, Exp) {
  expect_accurate(Opcode::Exp, [](double x) { return std::exp(x); });
}

TEST_P(OnEachTarget, Log) {
  expect_accurate(Opcode::Log, [](double x) { return std::log(x); });
}

TEST_P(OnEachTarget, Erf) {
  expect_accurate(Opcode::Erf, [](double x) { return std::erf(x); });
}

TEST_P(OnEachTarget, Tanh) {
  expect_accurate(Opcode::Tanh, [](double x) { return std::tanh(x); });
}

TEST_P(OnEachTarget, Sigmoid) {
  expect_accurate(Opcode::Sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); });
}

TEST_P(OnEachTarget, Softplus) {
  expect_accurate(Opcode::Softplus,
                  [](double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); });
}

TEST_P(OnEachTarget, SinAndCos) {
  expect_accurate(Opcode::Sin, [](double x) { return std::sin(x); });
  expect_accurate(Opcode::Cos, [](double x) { return std::cos(x); });
}

TEST_P(OnEachTarget, Atan) {
  expect_accurate(Opcode::Atan, [](double x) { return std::atan(x); });
}

TEST_P(OnEachTarget, FractionalPowers) {
  for (const float y : {0.75F, -0.3333F, 3.9F}) {
    expect_accurate(
        Opcode::FractionalPower, [y](double x) { return std::pow(x, y); }, 6, y);
  }
}

TEST_P(OnEachTarget, SqrtAndRoundingsToIntegers) {
  expect_accurate(
      Opcode::Round, [](double x) { return std::nearbyint(x); }, 0.1);
  expect_accurate(Opcode::Sqrt, [](double x) { return std::sqrt(x); });
  expect_accurate(Opcode::Floor, [](double x) { return std::floor(x); });
  expect_accurate(Opcode::Ceil, [](double x) { return std::ceil(x); });
}

TEST_P(OnEachTarget, SummarizesTheFiniteValues) {
  std::vector<float> values(37, 2);
  values[3] = NAN;
  values[20] = -INFINITY;
  values[21] = FLT_TRUE_MIN;
  values[35] = INFINITY;
  values[36] = FLT_MAX;
  const ValueSummary summary = summarize(values.data(), values.size());
  EXPECT_EQ(summary.min, FLT_TRUE_MIN);
  EXPECT_EQ(summary.max, FLT_MAX);
  EXPECT_EQ(summary.smallest_magnitude, FLT_TRUE_MIN);
  EXPECT_DOUBLE_EQ(summary.sum_of_squares, double{FLT_MAX} * FLT_MAX);
  EXPECT_EQ(summary.nans, 1);
  EXPECT_EQ(summary.infinities, 2);

  const std::vector<float> few = {0, -3, -0.5F};
  EXPECT_EQ(summarize(few.data(), 3).smallest_magnitude, 0.5F);
  EXPECT_EQ(summarize(few.data(), 3).sum_of_squares, 9.25);
  EXPECT_EQ(summarize(few.data() + 1, 2).max, -0.5F);
  EXPECT_EQ(summarize(few.data(), 0).min, INFINITY);
}

TEST_P(OnEachTarget, ComparesWhereBothAreFinite) {
  const std::vector<float> expected = {3, 1, 1, NAN, INFINITY, INFINITY, NAN, -INFINITY, -2};
  const std::vector<float> actual = {4, NAN, INFINITY, NAN, INFINITY, -INFINITY, 5, NAN, 0};
  const ErrorSums sums = compare(expected.data(), actual.data(), expected.size());
  EXPECT_EQ(sums.signal, 13);
  EXPECT_EQ(sums.noise, 5);
  EXPECT_EQ(sums.new_non_finite, 2);
  EXPECT_EQ(sums.changed_non_finite, 3);

  const std::vector<float> extremes = {FLT_MAX, -FLT_MAX};
  EXPECT_DOUBLE_EQ(compare(extremes.data(), extremes.data() + 1, 1).noise, 4.0 * FLT_MAX * FLT_MAX);
}

TEST_P(OnEachTarget, MeasuresLongArraysAsAPlainLoopDoes) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  for (const size_t count : {16, 2048, 2049, 7001}) {
    std::vector<float> expected(count);
    std::vector<float> actual(count);
    Comparison plain;
    for (size_t i = 0; i < count; ++i) {
      const float x = expected[i] = i == 5000 ? NAN : i % 3 == 0 ? 0 : normal(random);
      const float y = actual[i] = i == 3000 ? INFINITY : x + normal(random) / 100;
      if (std::isnan(x)) {
        ++plain.expected.nans;
        continue;
      }
      plain.expected.merge({x, x, x == 0 ? INFINITY : std::abs(x), double{x} * x});
      plain.error.merge(std::isinf(y) ? ErrorSums{.new_non_finite = 1}
                                      : ErrorSums{double{x} * x, std::pow(double{x} - y, 2)});
    }
    const Comparison both = summarize_and_compare(expected.data(), actual.data(), count);
    for (const ValueSummary& found : {both.expected, summarize(expected.data(), count)}) {
      EXPECT_EQ(found.min, plain.expected.min);
      EXPECT_EQ(found.max, plain.expected.max);
      EXPECT_EQ(found.smallest_magnitude, plain.expected.smallest_magnitude);
      EXPECT_NEAR(found.sum_of_squares, plain.expected.sum_of_squares, 1e-9);
      EXPECT_EQ(found.nans, plain.expected.nans);
    }
    for (const ErrorSums& found : {both.error, compare(expected.data(), actual.data(), count)}) {
      EXPECT_NEAR(found.signal, plain.error.signal, 1e-9);
      EXPECT_NEAR(found.noise, plain.error.noise, 1e-12);
      EXPECT_EQ(found.new_non_finite, plain.error.new_non_finite);
    }
  }
  const std::vector<float> zeros(64);
  EXPECT_EQ(summarize(zeros.data(), zeros.size()).smallest_magnitude, INFINITY);
}

}  // namespace
}  // namespace plumb
