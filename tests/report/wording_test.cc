#include "report/wording.h"

#include <gtest/gtest.h>

namespace plumb {
namespace {

TEST(Wording, SpellsValuesAsPythonWritesThem) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"<<input PATH>>", "`data`"},
      {"<<output Relu_1>>", R"(`outputs="Relu_1"`)"},
      {"<<label-offset -1>>", "`label_offset=-1`"},
      {"<<mean 1,2.5,3>>", "`mean=(1, 2.5, 3)`"},
      {"<<shape x=1x3>>", R"(`shapes={"x": (1, 3)}`)"},
      {"<<layer-precision *norm*=fp32>>", R"(`layer_precisions={"*norm*": "fp32"}`)"},
      {"<<weight-scales per-tensor>>", "`per_channel=False`"},
      {"a <<b>> c", "a <<b>> c"}};
  for (const auto& [mention, spelled] : cases) {
    EXPECT_EQ(worded(mention, Audience::Program), spelled);
  }
}

}  // namespace
}  // namespace plumb
