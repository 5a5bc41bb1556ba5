#include <plumb/v1/diagnose.h>

#include <cmath>
#include <thread>

#include "helpers/public_interface.h"

namespace plumb::testing {
namespace {

using ::testing::HasSubstr;

const v1::BuildOptions kHalf = {.precision = v1::Precision::Fp16};

/// The square of 300 is beyond float16, though its root is not.
std::string magnitude_file() {
  GraphBuilder net(17);
  const ValueId x = net.input("x", {2});
  return file_of(net.finish({net.op("Sqrt", {net.op("Mul", {x, x})})}));
}

/// Every sample is made in the same memory.
v1::Data samples_around(float value) {
  const auto memory = std::make_shared<std::vector<float>>();
  return {4, [=, caller = std::this_thread::get_id()](size_t index) -> v1::Tensors {
            EXPECT_EQ(std::this_thread::get_id(), caller);
            memory->assign({value + static_cast<float>(index), 1});
            return {{"x", v1::view(*memory, {2})}};
          }};
}

TEST(Check, NamesTheNodeAndTheCause) {
  const std::string file = magnitude_file();
  const v1::Report report = v1::check(source_of(file), samples_around(300), kHalf);
  EXPECT_FALSE(report.passed);
  EXPECT_TRUE(std::isnan(report.sqnr_db));
  ASSERT_EQ(report.findings.size(), 1);
  EXPECT_EQ(report.findings[0].cause, "overflow");
  EXPECT_EQ(report.findings[0].node, "Mul_0");
  EXPECT_THAT(report.text, HasSubstr("overflow at Mul_0"));
  EXPECT_THAT(report.json, HasSubstr("\"verdict\": \"fail\""));
  EXPECT_TRUE(v1::check(source_of(file), samples_around(3), kHalf).passed);
}

TEST(Check, NamesThePartOfAModuleThatTheModelDiffersFrom) {
  const v1::Module cube_and_root = [](const v1::Tensors& inputs, bool with_layers) {
    std::vector<float> cubes;
    std::vector<float> roots;
    for (const float x : std::span(inputs.begin()->second.data<float>(), 2)) {
      cubes.push_back(x * x * x);
      roots.push_back(std::sqrt(cubes.back()));
    }
    std::vector<v1::ModuleTensor> tensors;
    if (with_layers) {
      tensors.push_back(
          {"cubes", "power", "Cube", v1::view(cubes, {2}).converted(v1::ElementType::Float32)});
    }
    tensors.push_back({.values = v1::view(roots, {2}).converted(v1::ElementType::Float32)});
    return tensors;
  };
  v1::CheckOptions options;
  options.reference = v1::Source::from_module(cube_and_root);
  const std::string file = magnitude_file();
  const v1::Report report = v1::check(source_of(file), samples_around(3), {}, options);
  ASSERT_EQ(report.findings.size(), 1);
  EXPECT_EQ(report.findings[0].cause, "model-difference");
  EXPECT_EQ(report.findings[0].node, "Mul_0");
  EXPECT_EQ(report.findings[0].reference_node, "power");
}

TEST(Check, IsInconclusiveOnMadeUpInputs) {
  const std::string file = magnitude_file();
  const v1::Report report = v1::check(source_of(file), {}, kHalf);
  EXPECT_FALSE(report.passed);
  EXPECT_EQ(report.verdict, v1::Outcome::Inconclusive);
  ASSERT_EQ(report.doubts.size(), 1);
  EXPECT_EQ(report.doubts[0].reason, "made-up-inputs");
}

TEST(Check, TakesAMetricOrADecoding) {
  const std::string file = magnitude_file();
  // Float16 has steps of 1/8 here, so 200.3 becomes 200.25.
  const auto tenths = [](const v1::Tensors& outputs) {
    const float first = outputs.begin()->second.data<float>()[0];
    return std::vector{std::to_string(std::floor(first * 10 + 0.1))};
  };
  const v1::Report decoded =
      v1::check(source_of(file), samples_around(200.3F), kHalf, {.judge = {.decode = tenths}});
  EXPECT_EQ(decoded.verdict, v1::Outcome::Fail);
  EXPECT_EQ(decoded.agreement, 0);
  const auto constant = [](const v1::Tensors& /*expected*/, const v1::Tensors& /*actual*/) {
    return 0.5;
  };
  EXPECT_TRUE(v1::check(source_of(file), samples_around(3), kHalf,
                        {.judge = {.min_agreement = 0.5, .metric = constant}})
                  .passed);
}

TEST(Build, GivesAFailingEngineOnlyByForce) {
  const std::string file = magnitude_file();
  EXPECT_FALSE(v1::build(source_of(file), samples_around(300), kHalf).engine);
  EXPECT_FALSE(
      v1::build(source_of(file), samples_around(0.3F), kHalf, {.min_sqnr_db = 150}).engine);
  const v1::Result coarse =
      v1::build(source_of(file), samples_around(0.3F), kHalf, {.min_sqnr_db = 150, .force = true});
  EXPECT_EQ(coarse.verdict, v1::Outcome::Fail);
  ASSERT_TRUE(coarse.engine);
  EXPECT_EQ(coarse.engine->serialize(), v1::load(source_of(file), kHalf).serialize());
}

TEST(Build, QuantizesOnTheCalibrationSamples) {
  GraphBuilder net(17);
  const ValueId x = net.input("x", {2});
  const std::string file = file_of(net.finish({net.op("Mul", {x, x})}));
  v1::BuildOptions int8 = {.precision = v1::Precision::Int8,
                           .quantizer = v1::QuantizerOptions{.quantize_all = true}};
  const v1::Result result = v1::build(source_of(file), samples_around(10), int8);
  ASSERT_TRUE(result.passed && result.engine);
  const std::vector<float> values = {12, 1};
  const v1::Tensors outputs = v1::Context(*result.engine).run({{"x", v1::view(values, {2})}});
  EXPECT_NEAR(outputs.begin()->second.data<float>()[0], 144, 2);

  int8.quantizer->calibrate = samples_around(1);
  EXPECT_FALSE(v1::check(source_of(file), samples_around(10), int8).passed);
  EXPECT_THAT([&] { v1::load(source_of(file), int8); }, refuses("call `build`"));
}

TEST(Fix, GivesAnEngineThatIsRight) {
  const std::string file = magnitude_file();
  const v1::Result result = v1::fix(source_of(file), samples_around(300), kHalf);
  ASSERT_TRUE(result.passed && result.engine);
  EXPECT_THAT(result.text, HasSubstr("FIXED"));
  const std::vector<float> loud = {-300, 1};
  const v1::Tensors outputs = v1::Context(*result.engine).run({{"x", v1::view(loud, {2})}});
  EXPECT_NEAR(outputs.begin()->second.data<float>()[0], 300, 0.3);
}

TEST(Fix, IsCancelledByAnExceptionAtAnyPoint) {
  struct Cancelled {};
  const std::string file = magnitude_file();
  size_t calls = 0;
  size_t last_call = 0;
  const v1::CheckOptions options = {.progress = [&](std::string_view, size_t, size_t) {
    if (++calls == last_call) {
      throw Cancelled();
    }
  }};
  v1::fix(source_of(file), samples_around(300), kHalf, options);
  const size_t total = calls;
  ASSERT_GT(total, 4);
  for (last_call = 1; last_call <= total; ++last_call) {
    calls = 0;
    EXPECT_THROW(v1::fix(source_of(file), samples_around(300), kHalf, options), Cancelled);
  }
}

TEST(Check, TellsItsVerdictFirstAndCanBeStoppedThere) {
  const std::string file = magnitude_file();
  std::vector<v1::Report> told;
  const v1::Report report =
      v1::check(source_of(file), samples_around(300), kHalf,
                {.should_stop = [&] { return !told.empty(); },
                 .on_report = [&](const v1::Report& so_far) { told.push_back(so_far); }});
  ASSERT_EQ(told.size(), 1);
  EXPECT_EQ(told[0].verdict, v1::Outcome::Fail);
  EXPECT_EQ(report.verdict, v1::Outcome::Fail);
  EXPECT_EQ(report.cut_short, "interrupt");
  EXPECT_TRUE(report.findings.empty());
  EXPECT_THAT([&] { v1::build(source_of(file), samples_around(3), kHalf, {.time_limit = 1}); },
              refuses("time_limit"));
}

TEST(Fix, RefusesRequestsThatMakeNoSense) {
  const std::string file = magnitude_file();
  const v1::Source model = source_of(file);
  const v1::Data data = samples_around(300);
  const std::vector<float> three = {1, 2, 3};
  const v1::Data misshapen(1, [&](size_t) -> v1::Tensors { return {{"x", v1::view(three, {3})}}; });
  EXPECT_THAT([&] { v1::fix(model, {}, kHalf); }, refuses("real data"));
  EXPECT_THAT([&] { v1::fix(model, data); }, refuses("precision"));
  EXPECT_THAT([&] { v1::fix(model, data, kHalf, {}, {.headroom = 0}); }, refuses("headroom"));
  EXPECT_THAT([&] { v1::fix(model, data, kHalf, {.min_sqnr_db = NAN}); }, refuses("min_sqnr_db"));
  EXPECT_THAT([&] { v1::fix(model, misshapen, kHalf); }, refuses("sample 0: data of shape 3"));
}

}  // namespace
}  // namespace plumb::testing
