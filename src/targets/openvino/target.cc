#include <fmt/core.h>

#include "precision/plan.h"
#include "support/text.h"
#include "targets/python_target.h"
#include "targets/python_text.h"
#include "targets/targets.h"

namespace plumb {
namespace {

class OpenVinoTarget final : public PythonTarget {
 public:
  /// OpenVINO takes its precision from a hint, and not from the nodes' types.
  TargetTraits traits() const override {
    return {.name = "openvino",
            .title = "OpenVINO",
            .runtime = "openvino",
            .runtime_argument = "DEVICE",
            .runs_in_python = true,
            .own_format = ".xml",
            .obeys_node_types = false};
  }

  Scheme scheme_for(const PrecisionRequest& precision,
                    const QuantizerRequest& request) const override {
    Scheme scheme = make_scheme(precision, request);
    refuse_if(scheme.rounds_inputs_in_blocks, "OpenVINO",
              "way for a model with int4 weights to ask for 8-bit activations");
    scheme.packs_weights = false;
    return scheme;
  }

  std::vector<Exclusion> exclusions(const std::vector<std::string>& nodes) const override {
    return {{"NNCF", fmt::format("ignored_scope=nncf.IgnoredScope(names={})", python_list(nodes))}};
  }

 private:
  std::string note_on_floats(const Graph& typed) const override {
    const std::vector<std::string> pinned = float32_nodes_of(typed);
    if (coarsest_type(typed) == DType::Float32 || pinned.empty()) {
      return "";
    }
    return fmt::format(
        "OpenVINO takes its precision from the device, and may not keep {} in float32",
        listed(pinned, 3));
  }
};

}  // namespace

const Target& openvino_target() {
  static const OpenVinoTarget target;
  return target;
}

}  // namespace plumb
