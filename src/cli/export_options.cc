#include "cli/export_options.h"

#include "cli/options.h"
#include "cli/output_files.h"
#include "cli/precision_options.h"
#include "diagnose/runtimes/tensorrt_form.h"
#include "precision/tensorrt.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::cli {
namespace {

constexpr int64_t kEarliestOpset = 7;

std::vector<std::string> pinning_flags(const Graph& graph, DType format) {
  if (!is_narrow_float(format)) {
    return {};
  }
  std::vector<std::string> flags = trtexec_pins(graph);
  flags.insert(flags.begin(), fmt::format("--{}", flag_name_of(format)));
  return flags;
}

void advise_on_tensorrt(const Graph& graph, const Invocation& invocation,
                        std::vector<std::string>& notes) {
  const std::string path = invocation.arguments.text("-o");
  const DType format = coarsest_type(graph);
  const std::string typed = trtexec_command(path, graph, {"--stronglyTyped"});
  invocation.out.line();
  invocation.out.line("TensorRT 10 and later, which then obey the model's types:");
  invocation.out.line(typed, 2);
  Json& commands = invocation.report["trtexec"];
  commands = Json::object({{"strongly_typed", typed}, {"layer_precisions", Json()}});
  if (const std::vector<std::string> loose = unpinnable_nodes_of(graph);
      is_narrow_float(format) && !loose.empty()) {
    notes.push_back(fmt::format(
        "there is no command for TensorRT 8, where trtexec cannot keep {} in float32: it pins "
        "layers by name, so each node must become one layer, with no comma, star or quote in its "
        "name",
        listed(loose, 3)));
  } else {
    const std::string by_layer = trtexec_command(path, graph, pinning_flags(graph, format));
    invocation.out.line("TensorRT 8.4 to 10, which choose types themselves:");
    invocation.out.line(by_layer, 2);
    commands["layer_precisions"] = by_layer;
  }
  if (const std::string advice = advice_on_shapes(graph); !advice.empty()) {
    invocation.out.paragraph(advice);
  }
  std::vector<std::string> bindings;
  for (const std::vector<ValueId>* ids : {&graph.inputs(), &graph.outputs()}) {
    for (const ValueId id : *ids) {
      bindings.push_back(
          fmt::format("{} as {}", graph.value(id).name, name_of(graph.value(id).dtype)));
    }
  }
  invocation.out.paragraph(fmt::format("Your program binds {}.", listed(bindings)));
}

}  // namespace

OptionGroup export_options(const std::string& file) {
  return {
      "Result",
      {{.name = "-o", .value = file, .help = "The model to write.", .required = true},
       {.name = "--opset",
        .value = "N",
        .help = "The ONNX opset. Default: the source's, raised only if the precision needs it."},
       {.name = "--for",
        .help = "The runtime whose limits the quantizer keeps, and that will load the model. For "
                "tensorrt, the trtexec commands are printed. In float16, openvino ignores float32 "
                "nodes, so fix uses none.",
        .choices = {"tensorrt", "openvino", "onnxruntime", "tidl"}},
       {.name = "--calibration-cache",
        .value = "FILE",
        .help = "With --for tensorrt and int8, also write the scales as a calibration cache "
                "for the float model."}}};
}

void require_exportable(const Arguments& arguments, const std::vector<FileKind>& kinds) {
  const std::string path = arguments.text("-o");
  const FileKind kind = within("-o", [&] { return kind_to_write(path); });
  if (std::find(kinds.begin(), kinds.end(), kind) == kinds.end()) {
    fail(ErrorKind::Usage, "-o names '{}', but this command cannot write that; `plumb {}` does",
         path, kind == FileKind::Engine ? "build" : "convert");
  }
  if (kind == FileKind::Engine && arguments.has("--for")) {
    fail(ErrorKind::Usage, "only plumb runs an engine file; with --for, end the name with .onnx");
  }
  require_room_for(path);
  if (arguments.has("--calibration-cache")) {
    require_room_for(arguments.text("--calibration-cache"));
  }
}

Option force_option() {
  return {.name = "--force",
          .help = "Write the model even if it fails its check, and exit with 0."};
}

void say_not_written(Terminal& out) {
  out.paragraph("Nothing was written. To write a model that fails, add --force.");
}

bool may_write(Outcome outcome, const Invocation& invocation) {
  if (outcome != Outcome::Fail) {
    return true;
  }
  const bool is_forced = invocation.arguments.has("--force");
  if (is_forced) {
    invocation.out.warning("it failed its check, and is written only because of --force");
  } else {
    say_not_written(invocation.out);
  }
  return is_forced;
}

ExitStatus status_of_writing(Outcome outcome, const Arguments& arguments) {
  return arguments.has("--force") ? ExitStatus::Done : status_of(outcome);
}

void admit_no_check(const Invocation& invocation, const std::vector<std::string>& idle_options) {
  for (const std::string& option : idle_options) {
    if (invocation.arguments.has(option)) {
      fail(ErrorKind::Usage, "{} is for a check, which needs data; add --input PATH", option);
    }
  }
  say_unchecked(invocation.out, invocation.report, "To check it, add --input DATA.");
}

void record_origin(Model& model, const Arguments& arguments) {
  if (kind_to_write(arguments.text("-o")) == FileKind::Engine) {
    record_source(model);
    model.pictures = chosen_pictures(arguments, model);
  }
}

void choose_opset(Model& model, const Arguments& arguments) {
  if (const auto chosen = arguments.integer("--opset", kEarliestOpset, kLatestOpset)) {
    convert_opset(model, static_cast<int>(*chosen));
  } else {
    convert_opset_for(model, chosen_precision(arguments));
  }
}

void write_model(Model& model, const Invocation& invocation) {
  const std::string path = invocation.arguments.text("-o");
  for (std::string& note : save_model(model, path, invocation.arguments.files())) {
    model.notes.push_back(std::move(note));
  }
  invocation.report["file"] = path;
  invocation.report["opset"] = model.graph.opset();
}

void write_float_model(Model& model, const Invocation& invocation) {
  if (invocation.arguments.text("--for") == "tensorrt") {
    model.graph = in_tensorrt_form(model.graph);
  }
  write_model(model, invocation);
}

void advise_on_runtime(const Graph& graph, const Invocation& invocation,
                       std::vector<std::string>& notes) {
  const std::string runtime = invocation.arguments.text("--for");
  if (runtime == "tensorrt") {
    advise_on_tensorrt(graph, invocation, notes);
  } else if (runtime == "onnxruntime" && coarsest_type(graph) == DType::Float16) {
    notes.emplace_back(
        "ONNX Runtime's CPU provider runs most float16 nodes in float32, so it shows neither a "
        "fault nor its repair; a GPU provider obeys the types, unless trt_fp16_enable is set");
  } else if (runtime == "openvino" && coarsest_type(graph) != DType::Float32 &&
             !float32_nodes_of(graph).empty()) {
    notes.push_back(
        fmt::format("OpenVINO takes its precision from the device, and may not keep {} in float32",
                    listed(float32_nodes_of(graph), 3)));
  }
}

}  // namespace plumb::cli
