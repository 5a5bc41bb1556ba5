#include <fmt/core.h>

#include <algorithm>

#include "data/paths.h"
#include "support/text.h"
#include "targets/targets.h"
#include "targets/tensorrt/calibration_cache.h"
#include "targets/tensorrt/export_form.h"
#include "targets/tensorrt/file_formats.h"
#include "targets/tensorrt/float8.h"
#include "targets/tensorrt/modelopt.h"
#include "targets/tensorrt/trtexec.h"
#include "targets/tensorrt/trtexec_flags.h"

namespace plumb {
namespace {

void add_line(Advice& advice, std::string text, const char* key, const std::string& command) {
  advice.instructions.push_back({std::move(text), {command}});
  advice.json["trtexec"][key] = command;
}

void advise_on_floats(const Graph& graph, const std::string& path, Advice& advice) {
  add_line(advice, "TensorRT 10 and later, which then obey the model's types:", "strongly_typed",
           trtexec_command(path, graph, {"--stronglyTyped"}));
  const NumberFormat format = coarsest_type(graph);
  std::vector<std::string> flags;
  if (format.is_narrow_float()) {
    if (const std::vector<std::string> loose = unpinnable_nodes_of(graph); !loose.empty()) {
      advice.json["trtexec"]["layer_precisions"] = nullptr;
      advice.notes.push_back(
          fmt::format("there is no command for TensorRT 8, where trtexec cannot keep {} in "
                      "float32: it pins layers by name, so each node must become one layer, with "
                      "no comma, star or quote in its name",
                      listed(loose, 3)));
      return;
    }
    flags = trtexec_pins(graph);
    flags.insert(flags.begin(), "--" + format.name());
  }
  add_line(advice, "TensorRT 8.4 to 10, which choose types themselves:", "layer_precisions",
           trtexec_command(path, graph, flags));
}

void advise_on_integers(const Export& model, const std::string& path, Advice& advice) {
  if (model.plan->scheme.is_float8) {
    add_line(advice, "TensorRT 10 and later, on an Ada, Hopper or later GPU:", "strongly_typed",
             trtexec_command(path, model.graph, {"--stronglyTyped"}));
    advice.notes.emplace_back(
        "do not try this file in ONNX Runtime, whose optimizer deletes a ReLU before its FP8 "
        "nodes; "
        "without <<for>>, a file is written that runs there");
    return;
  }
  // An engine that is saved later keeps its int8 constants, which early releases of 8 refuse.
  add_line(advice,
           model.path.empty() || model.plan->scheme.is_weights_only
               ? "TensorRT 10 and later:"
               : "TensorRT 10 and later; for 8, use --int8 in place of --stronglyTyped:",
           "strongly_typed", trtexec_command(path, model.graph, {"--stronglyTyped"}));
  if (!model.calibration_cache.empty()) {
    const bool is_onnx = extension_of(model.source) == ".onnx";
    const std::string floats = is_onnx ? model.source : stem_of(model.source) + ".float.onnx";
    advice.instructions.push_back(
        {fmt::format("TensorRT 8 to 10, from the float model{} and the calibration cache:",
                     is_onnx ? "" : ", which <<plumb convert>> writes,"),
         {trtexec_command(floats, model.graph, {"--int8", "--calib=" + model.calibration_cache})}});
  }
}

std::string describe_bindings(const Graph& graph) {
  std::vector<std::string> bindings;
  for (const std::vector<ValueId>* ids : {&graph.inputs(), &graph.outputs()}) {
    for (const ValueId id : *ids) {
      bindings.push_back(
          fmt::format("{} as {}", graph.value(id).name, name_of(graph.value(id).dtype)));
    }
  }
  return fmt::format("Your program binds {}.", listed(bindings));
}

Scheme for_weights_only(Scheme scheme, const QuantizerRequest& request) {
  scheme.block_size = request.block_size.value_or(64);
  refuse_if(scheme.block_size != 64 && scheme.block_size != 128, "TensorRT",
            "INT4 blocks of other sizes than 64 and 128");
  refuse_if(scheme.rounds_inputs_in_blocks, "TensorRT", "8-bit activations with INT4 weights");
  scheme.packs_weights = false;
  scheme.allows_4_bit_tables = false;  // Its INT4 is only for matrix products.
  return scheme;
}

class TensorRtTarget final : public Target {
 public:
  TargetTraits traits() const override {
    return {.name = "tensorrt",
            .title = "TensorRT",
            .runtime = "trtexec",
            .runtime_argument = "PATH",
            .takes_calibration_cache = true};
  }

  Scheme scheme_for(const PrecisionRequest& precision,
                    const QuantizerRequest& request) const override {
    Scheme scheme = make_scheme(precision, request);
    const auto is_wide_integer = [](const LayerRule& rule) {
      return rule.format.type == DType::Int16;
    };
    refuse_if(request.symmetric == false, "TensorRT", "asymmetric activations");
    refuse_if(std::max(scheme.weight_bits, scheme.activation_bits) > 8 ||
                  std::any_of(scheme.layers.begin(), scheme.layers.end(), is_wide_integer),
              "TensorRT", "integers of more than 8 bits");
    if (scheme.is_weights_only) {
      return for_weights_only(std::move(scheme), request);
    }
    refuse_if(scheme.block_size > 0, "TensorRT",
              "block scales in a layer whose input is quantized");
    scheme.symmetric = true;
    scheme.allows_unsigned = false;
    scheme.allows_16_bits = false;
    scheme.allows_4_bit_type = false;  // Its INT4 is only for layers with float inputs.
    scheme.needs_float8_zero_points = true;
    scheme.sums_may_saturate = false;
    scheme.allows_transposed_per_channel = false;  // Its releases differ on which axis they want.
    if (scheme.is_float8) {
      scheme.device = std::make_shared<TensorRtFloat8>();
    }
    return scheme;
  }

  Graph export_form(Graph typed) const override { return in_tensorrt_form(typed); }

  Advice advise(const Export& model) const override {
    const std::string path = model.path.empty() ? "model.onnx" : model.path;
    Advice advice;
    if (model.plan == nullptr) {
      advise_on_floats(model.graph, path, advice);
    } else {
      advise_on_integers(model, path, advice);
    }
    if (std::string on_shapes = advice_on_shapes(model.graph); !on_shapes.empty()) {
      advice.instructions.push_back({std::move(on_shapes)});
    }
    advice.instructions.push_back({describe_bindings(model.graph)});
    return advice;
  }

  std::string calibration_cache(const IntegerPlan& plan) const override {
    return tensorrt_calibration_cache(plan);
  }

  std::unique_ptr<Runtime> open_runtime(const RuntimeOptions& options,
                                        const TemporaryFolder& scratch) const override {
    return open_trtexec(options.argument().empty() ? "trtexec" : options.argument(), options,
                        scratch);
  }

  std::vector<Exclusion> exclusions(const std::vector<std::string>& nodes) const override {
    return modelopt_exclusions(nodes);
  }

  const SampleFormat* sample_format() const override { return &polygraphy_input_format(); }
  const DumpFormat* dump_format() const override { return &tensorrt_dump_format(); }
};

}  // namespace

const Target& tensorrt_target() {
  static const TensorRtTarget target;
  return target;
}

}  // namespace plumb
