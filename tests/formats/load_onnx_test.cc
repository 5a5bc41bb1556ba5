#include "formats/onnx/load_onnx.h"

#include <gmock/gmock.h>

#include <chrono>
#include <filesystem>
#include <fstream>

#include "formats/load_model.h"
#include "formats/onnx/save_onnx.h"
#include "helpers/graph_builder.h"
#include "helpers/scratch_folder.h"
#include "support/error.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

const Tensor& weights_of(const Graph& graph) {
  return graph.constant(graph.node(0).inputs[1]);
}

/// A saved model whose weights are large enough to stay in its file.
class WeightsInFile : public ::testing::Test {
 protected:
  WeightsInFile() {
    testing::GraphBuilder net;
    const ValueId x = net.input("x", {1, 40});
    const Model model{.graph = net.finish({net.op("MatMul", {x, net.weights({40, 40})})})};
    expected_ = weights_of(model.graph).to_doubles();
    save_onnx(model, path_);
    // A system's clock may not tick between this write and the test's own.
    fs::last_write_time(path_, fs::last_write_time(path_) - std::chrono::seconds(10));
  }

  Tensor load(FileAccess access = FileAccess::Map) const {
    return weights_of(load_model(path_, {.access = access}).graph);
  }

  void overwrite_in_place() const {
    std::fstream(path_, std::ios::in | std::ios::out | std::ios::binary).seekp(1000) << "other";
  }

  testing::ScratchFolder folder_;
  std::string path_ = folder_.path("model.onnx");
  std::vector<double> expected_;
};

TEST_F(WeightsInFile, OutliveItsRemovalOrReplacement) {
  const Tensor weights = load();
  EXPECT_TRUE(weights.is_deferred());
  write_file(path_, "another model");
  EXPECT_EQ(weights.to_doubles(), expected_);
  fs::remove(path_);
  EXPECT_EQ(weights.to_doubles(), expected_);
}

TEST_F(WeightsInFile, AreRefusedOnceItIsWrittenTo) {
  const Tensor weights = load();
  overwrite_in_place();
  const auto says_so = ThrowsMessage<FileChanged>(HasSubstr("model.onnx was changed"));
  EXPECT_THAT([&] { weights.in_passing(); }, says_so);
  EXPECT_THAT([&] { weights.data(); }, says_so);
}

TEST_F(WeightsInFile, AreRefusedOnceItIsCutShort) {
  const Tensor weights = load();
  const fs::file_time_type written = fs::last_write_time(path_);
  fs::resize_file(path_, 100);
  fs::last_write_time(path_, written);
  EXPECT_THROW(weights.data(), FileChanged);
}

TEST_F(WeightsInFile, AreCopiedForAModelThatMustOutliveIt) {
  const Tensor weights = load(FileAccess::Copy);
  fs::resize_file(path_, 0);
  EXPECT_EQ(weights.to_doubles(), expected_);
}

/// Protobuf's own parser, which is given the whole file, judges the one that skips the weights.
TEST_F(WeightsInFile, ChangeNothingOfWhatADamagedFileMeans) {
  const std::string whole(MappedFile(path_).text());
  const auto outcome = [&](FileAccess access) -> std::string {
    try {
      const std::optional<Model> model = load_onnx(path_, {.access = access});
      std::string bytes = model ? "constants: " : "no model";
      for (ValueId id = 0; model && id < model->graph.values().size(); ++id) {
        if (const Tensor& constant = model->graph.constant(id)) {
          bytes.append(reinterpret_cast<const char*>(constant.data()), constant.byte_size());
        }
      }
      return bytes;
    } catch (const Error& error) {
      return error.what();
    }
  };
  constexpr size_t kEnds = 150;  // All that is not weights lies this near an end.
  for (size_t i = 0; i < 2 * kEnds; ++i) {
    const size_t place = i < kEnds ? i : whole.size() - 2 * kEnds + i;
    std::vector<std::string> damaged = {whole.substr(0, place)};
    for (const char bits : {'\x01', '\x08', '\x80'}) {
      char& byte = damaged.emplace_back(whole)[place];
      byte = static_cast<char>(byte ^ bits);
    }
    for (const std::string& content : damaged) {
      std::ofstream(path_, std::ios::binary) << content;
      ASSERT_EQ(outcome(FileAccess::Map), outcome(FileAccess::Copy)) << "at byte " << place;
    }
  }
}

}  // namespace
}  // namespace plumb
