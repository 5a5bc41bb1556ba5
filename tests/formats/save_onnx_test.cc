#include "formats/onnx/save_onnx.h"

#include <gmock/gmock.h>

#include "formats/load_model.h"
#include "helpers/expect_error.h"
#include "helpers/graph_builder.h"
#include "helpers/scratch_folder.h"
#include "ops/evaluate.h"

namespace plumb {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Model two_layers(DType accumulator = DType::Float32) {
  testing::GraphBuilder net;
  ValueId x = net.input("x", {1, 19});
  for (int layer = 0; layer < 2; ++layer) {
    x = net.op({.type = "MatMul", .accumulator = accumulator}, {x, net.weights({19, 19})}, 1)[0];
  }
  return {.graph = net.finish({x})};
}

TEST(SaveOnnx, LargeWeightsGoBesideTheModelAndAreMappedBack) {
  const testing::ScratchFolder folder;
  const Model model = two_layers();
  const std::string path = folder.path("model.onnx");
  EXPECT_THAT(save_onnx(model, path, {.most_embedded_bytes = 100}),
              ElementsAre(HasSubstr("model.onnx.data")));
  EXPECT_LT(MappedFile(path).bytes().size(), 1000U);

  const Graph loaded = load_model(path).graph;
  std::mt19937 random(1);
  const Tensors inputs = {testing::random_tensor({1, 19}, random)};
  EXPECT_EQ(interpret(loaded, inputs)[0].to_doubles(),
            interpret(model.graph, inputs)[0].to_doubles());

  // Both lie in one mapping, each at a multiple of 64 bytes.
  const auto weights = [&](NodeId id) { return loaded.constant(loaded.node(id).inputs[1]).data(); };
  EXPECT_EQ(weights(1) - weights(0), 1472);
}

TEST(SaveOnnx, SaysThatAHalfAccumulatorIsLost) {
  const testing::ScratchFolder folder;
  EXPECT_THAT(save_onnx(two_layers(DType::Float16), folder.path("model.onnx")),
              ElementsAre(HasSubstr("2 nodes sum in half")));
}

TEST(SaveOnnx, TheSecondFileSparesOneThatIsBeingRead) {
  const testing::ScratchFolder folder;
  const std::string weights = folder.write("model.onnx.data", "the source's");
  FileGuard guard;
  guard.will_read(weights);
  const SaveOptions options{.most_embedded_bytes = 0, .guard = &guard};
  EXPECT_THAT([&] { save_onnx(two_layers(), folder.path("model.onnx"), options); },
              testing::fails_saying("which is being read"));
  EXPECT_EQ(MappedFile(weights).text(), "the source's");
  EXPECT_FALSE(std::filesystem::exists(folder.path("model.onnx")));
}

TEST(SaveOnnx, AFailureLeavesTheOldFile) {
  const testing::ScratchFolder folder;
  const std::string path = folder.write("model.onnx", "earlier");
  std::filesystem::create_directory(path + ".data");
  EXPECT_THAT([&] { save_onnx(two_layers(), path, {.most_embedded_bytes = 0}); },
              testing::fails_saying("cannot write"));
  EXPECT_EQ(MappedFile(path).text(), "earlier");
}

}  // namespace
}  // namespace plumb
