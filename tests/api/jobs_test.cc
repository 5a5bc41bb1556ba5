#include <plumb/v1/inspect.h>
#include <plumb/v1/measure.h>

#include "helpers/public_interface.h"
#include "support/files.h"
#include "support/signals.h"

namespace plumb::testing {
namespace {

using ::testing::ElementsAre;

/// For squaring_file. The largest square of sample i is at i % 3.
v1::Data one_hot_rows() {
  const auto memory = std::make_shared<std::vector<float>>();
  return {4, [=](size_t index) -> v1::Tensors {
            memory->assign(3, 1);
            memory->at(index % 3) = -2;
            return {{"x", v1::view(*memory, {1, 3})}};
          }};
}

TEST(Inspect, GivesTheShapesAtTheSizeAskedFor) {
  const std::string file = squaring_file();
  const v1::Inspection found = v1::inspect(source_of(file), {}, {.shapes = {{"x", {5, 3}}}});
  EXPECT_TRUE(found.passed);
  ASSERT_EQ(found.layers.size(), 1);
  EXPECT_EQ(found.layers[0].op, "Mul");
  EXPECT_EQ(found.outputs.at(0).shape, v1::Shape({5, 3}));
  EXPECT_EQ(found.outputs.at(0).type, v1::ElementType::Float32);
}

TEST(ShapeError, CarriesTheFindingsOfAnInspection) {
  GraphBuilder net(17);
  const std::string file =
      file_of(net.finish({net.op("Add", {net.input("a", {-1}), net.input("b", {-1})})}));
  const v1::BuildOptions misfit = {.shapes = {{"a", {2}}, {"b", {3}}}};
  const v1::Inspection found = v1::inspect(source_of(file), {}, misfit);
  ASSERT_EQ(found.findings.size(), 1);
  try {
    v1::bench(source_of(file), {}, misfit);
    ADD_FAILURE() << "2 and 3 elements were added";
  } catch (const v1::ShapeError& error) {
    EXPECT_EQ(error.kind(), v1::ErrorKind::BadShape);
    EXPECT_EQ(error.findings().at(0).node, found.findings[0].node);
  }
}

TEST(Eval, ScoresAgainstLabelsInMemory) {
  const std::string file = squaring_file();
  const v1::Accuracy accuracy =
      v1::eval(source_of(file), one_hot_rows(), {.precision = v1::Precision::Fp16},
               {.scoring = {.label_values = {0, 1, 2, 2}}});
  EXPECT_EQ(accuracy.reference.at("top1"), 0.75);
  EXPECT_EQ(accuracy.engine.at("top1"), 0.75);
}

TEST(Bench, TakesAsManyRunsAsAskedFor) {
  const std::string file = squaring_file();
  EXPECT_EQ(v1::bench(source_of(file), one_hot_rows(), {}, {.runs = 7}).runs, 7);
  EXPECT_THAT([&] { v1::bench(source_of(file), {}, {}, {.runs = 0}); }, refuses("`runs`"));
}

TEST(Check, JudgesATraceAndWritesItsPage) {
  const TemporaryFolder folder;
  const std::string file = squaring_file();
  const std::string dump = folder.path() + "/dump";
  const std::string page = folder.path() + "/page.html";
  const v1::Summary ran =
      v1::run(source_of(file), one_hot_rows(), folder.path() + "/out", {}, {.trace = dump});
  EXPECT_EQ(ran.files.size(), 4);
  const v1::Report report = v1::check(source_of(file), {}, {}, {.traces = dump, .html = {page}});
  EXPECT_TRUE(report.passed) << report.text;
  EXPECT_THAT(report.files, ElementsAre(page));
  EXPECT_EQ(MappedFile(page).text(), report.html);
}

TEST(Reduce, WritesNothingWithoutARuntime) {
  const TemporaryFolder folder;
  const std::string file = squaring_file();
  EXPECT_THAT([&] { v1::reduce(source_of(file), one_hot_rows(), folder.path(), {}, {}); },
              refuses("`on`"));
}

TEST(Options, AreRefusedByAJobThatWouldIgnoreThem) {
  const std::string file = squaring_file();
  const v1::Source model = source_of(file);
  const v1::Data data = one_hot_rows();
  EXPECT_THAT([&] { v1::build(model, data, {}, {.on = {"onnxruntime"}}); }, refuses("`on`"));
  EXPECT_THAT([&] { v1::build(model, data, {}, {.html = {.charts = true}}); }, refuses("`html`"));
  EXPECT_THAT([&] { v1::fix(model, data, {}, {.traces = "dump"}); }, refuses("`traces`"));
  EXPECT_THAT([&] { v1::load(model, {.shapes = {{"x", {1, 3}}}}); }, refuses("`shapes`"));
  EXPECT_THAT([&] { v1::inspect(model, {}, {.precision = v1::Precision::Fp16}); },
              refuses("`precision`"));
}

}  // namespace
}  // namespace plumb::testing
