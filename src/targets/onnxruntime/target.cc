#include "support/text.h"
#include "targets/python_target.h"
#include "targets/python_text.h"
#include "targets/targets.h"

namespace plumb {
namespace {

class OnnxRuntimeTarget final : public PythonTarget {
 public:
  TargetTraits traits() const override {
    return {.name = "onnxruntime",
            .title = "ONNX Runtime",
            .runtime = "onnxruntime",
            .runtime_argument = "PROVIDER",
            .runs_in_python = true};
  }

  const Target& delegate(const std::string& provider) const override {
    return lowercase(provider).find("tensorrt") == std::string::npos ? *this : tensorrt_target();
  }

  std::vector<Exclusion> exclusions(const std::vector<std::string>& nodes) const override {
    return {{"ONNX Runtime", "quantize_static(..., nodes_to_exclude=" + python_list(nodes) + ")"}};
  }

 private:
  std::string note_on_floats(const Graph& typed) const override {
    return coarsest_type(typed) != DType::Float16
               ? ""
               : "ONNX Runtime's CPU provider runs most float16 nodes in float32, so it shows "
                 "neither a fault nor its repair; a GPU provider obeys the types, unless "
                 "trt_fp16_enable is set";
  }
};

}  // namespace

const Target& onnxruntime_target() {
  static const OnnxRuntimeTarget target;
  return target;
}

}  // namespace plumb
