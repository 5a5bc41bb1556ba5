// A compiled program must give the bits that the interpreter gives.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>
#include <vector>

#include "kernels/pointwise.h"
#include "kernels/targets.h"
#include "kernels/thread_pool.h"

namespace plumb {
namespace {

using Function = FusedActivation::Function;
using Slot = PointwiseProgram::Slot;

Slot spell(Function function, PointwiseProgram& p, Slot x) {
  const auto with = [&](Opcode opcode, Slot a, float b) {
    return p.apply(opcode, a, p.constant(b));
  };
  switch (function) {
    case Function::Sigmoid:
      return p.apply(Opcode::Sigmoid, x);
    case Function::Silu:
      return p.apply(Opcode::Mul, x, p.apply(Opcode::Sigmoid, x));
    case Function::HardSwish: {
      const Slot line = with(Opcode::Add, with(Opcode::Mul, x, 1.0F / 6), 0.5F);
      return p.apply(Opcode::Mul, x, p.apply(Opcode::Clamp, line, p.constant(0), p.constant(1)));
    }
    case Function::Gelu: {
      const Slot erf = p.apply(Opcode::Erf, with(Opcode::Div, x, 1.4142135F));
      return with(Opcode::Mul, p.apply(Opcode::Mul, x, with(Opcode::Add, erf, 1)), 0.5F);
    }
    default:
      return x;
  }
}

/// For two images.
Pointwise random_program(Function function, std::mt19937& random) {
  const auto chance = [&] { return random() % 2 == 0; };
  const auto pixels = static_cast<int64_t>(1 + random() % 9);
  const auto columns = static_cast<int64_t>(1 + random() % (random() % 8 == 0 ? 2500 : 150));
  const PointwiseInput dense{{{2 * pixels, columns}}, 1};
  const PointwiseInput by_channel{{{2, columns}, {pixels, 0}}, 1};
  const PointwiseInput by_row{{{2 * pixels, 1}}, 0};
  Pointwise pointwise{.inputs = {dense, chance() ? by_channel : by_row, dense},
                      .rows = 2 * pixels,
                      .columns = columns,
                      .gap = chance() ? 3 : 0};
  PointwiseProgram& p = pointwise.program;
  Slot x = spell(function, p, p.input(0));
  x = chance() ? p.apply(Opcode::Mul, x, chance() ? p.input(1) : p.constant(-1.7F)) : x;
  x = chance() ? p.apply(Opcode::Add, p.input(2), x) : x;
  if (chance()) {
    const LevelMap earlier{0.013F, 21, 0, 255};
    x = chance() ? p.apply(Opcode::Dequantize, p.apply(Opcode::Quantize, x, earlier), earlier) : x;
    const bool is_signed = chance();
    x = p.apply(Opcode::Quantize, x,
                is_signed ? LevelMap{0.03125F, -3, -128, 127} : LevelMap{0.021F, 93, 0, 255});
    pointwise.result_type = is_signed ? DType::Int8 : DType::UInt8;
  }
  p.finish(x);
  return pointwise;
}

std::vector<float> random_values(int64_t count, std::mt19937& random) {
  const std::vector<float> specials = {NAN, INFINITY, -INFINITY, -0.0F,
                                       -95, 1e30F,    0.015625F, 1e-40F};
  std::normal_distribution<float> normal(0, 3);
  std::vector<float> values(count);
  for (float& value : values) {
    value = random() % 10 == 0 ? specials[random() % specials.size()] : normal(random);
  }
  return values;
}

/// The bits of the results and of the gaps between them. All NaNs are made one.
std::vector<uint32_t> results_of(const Pointwise& pointwise, const std::vector<float>& values) {
  const int64_t size = pointwise.rows * pointwise.columns;
  const auto* first = reinterpret_cast<const std::byte*>(values.data());
  const std::byte* sources[] = {first, first + size * sizeof(float),
                                first + 2 * size * sizeof(float)};
  std::vector<float> results(pointwise.rows * (pointwise.columns + pointwise.gap), 7);
  ThreadPool pool(1);
  pointwise.run(sources, reinterpret_cast<std::byte*>(results.data()), pool);
  std::vector<uint32_t> bits;
  for (const float result : results) {
    const bool is_nan = pointwise.result_type == DType::Float32 && std::isnan(result);
    bits.push_back(std::bit_cast<uint32_t>(is_nan ? NAN : result));
  }
  return bits;
}

TEST(FusedActivation, GivesTheInterpretersBits) {
  for (const std::string& target : simd_targets()) {
    const ScopedSimdTarget chosen(target);
    for (unsigned seed = 0; seed < 400; ++seed) {
      std::mt19937 random(seed);
      const auto function = static_cast<Function>(seed % 5);
      const Pointwise interpreted = random_program(function, random);
      Pointwise compiled = interpreted;
      compiled.activation = FusedActivation::of(compiled.program);
      ASSERT_TRUE(compiled.activation && compiled.activation->function == function)
          << "seed " << seed;
      const std::vector<float> values = random_values(3 * compiled.rows * compiled.columns, random);
      ASSERT_EQ(results_of(compiled, values), results_of(interpreted, values))
          << target << ", seed " << seed;
    }
  }
}

TEST(FusedActivation, LeavesAGateOfAnotherValueToTheInterpreter) {
  for (const bool is_hard : {false, true}) {
    PointwiseProgram p;
    const Slot other = p.input(1);
    const Slot gate = is_hard ? p.apply(Opcode::Clamp, other, p.constant(0), p.constant(1))
                              : p.apply(Opcode::Erf, other);
    p.finish(p.apply(Opcode::Mul, p.input(0), gate));
    EXPECT_FALSE(FusedActivation::of(p));
  }
}

}  // namespace
}  // namespace plumb
