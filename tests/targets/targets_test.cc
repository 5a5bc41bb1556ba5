#include <gmock/gmock.h>

#include "helpers/expect_error.h"
#include "targets/targets.h"

namespace plumb {
namespace {

TEST(Targets, KeepTheirLimits) {
  EXPECT_THAT([] { tensorrt_target().scheme_for({DType::Int16}, {}); },
              testing::fails_saying("more than 8 bits"));
  EXPECT_EQ(activation_params({0, 1}, 8, tensorrt_target().scheme_for({}, {})).most, 127);

  const Scheme wide = tidl_target().scheme_for({}, {.activation_bits = 12});
  EXPECT_EQ(wide.weight_bits, 12);
  EXPECT_EQ(wide.activation_bits, 16);
  EXPECT_EQ(weight_params(1, 12, wide).scale, 0x1p-11F);
}

TEST(Targets, AreFoundByNameAndByRuntime) {
  for (const Target* target : vendor_targets()) {
    EXPECT_EQ(&target_named(target->traits().name), target);
  }
  EXPECT_EQ(target_running({"TRTexec:/opt/bin/trtexec"}), &tensorrt_target());
  EXPECT_EQ(target_running({"exec:./board.sh"}), nullptr);
  EXPECT_EQ(&onnxruntime_target().delegate("TensorrtExecutionProvider"), &tensorrt_target());
  EXPECT_EQ(&onnxruntime_target().delegate("CUDA"), &onnxruntime_target());
}

}  // namespace

}  // namespace plumb
