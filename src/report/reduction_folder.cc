#include "report/reduction_folder.h"

#include <fmt/format.h>

#include <cstdio>

#include "data/npz.h"
#include "data/paths.h"
#include "graph/spelling.h"
#include "report/terminal.h"
#include "support/files.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr const char* kModel = "model.onnx";
constexpr const char* kLargeWeights = "model.onnx.data";
constexpr const char* kInputs = "inputs/reduced.npz";
constexpr const char* kExpected = "expected/reduced.npz";
constexpr const char* kActual = "actual/reduced.npz";
constexpr const char* kRunner = "run_model.py";
constexpr const char* kReport = "README.md";

/// As a block of code, in which no name is taken for markup.
std::string verbatim(std::string_view text) {
  std::string block;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    block += "    " + printable(line) + "\n";
    text.remove_prefix(std::min(text.size(), line.size() + 1));
  }
  return block;
}

std::string list_nodes(const Graph& graph) {
  const auto names = [&](const std::vector<ValueId>& ids) {
    std::vector<std::string> words;
    for (const ValueId id : ids) {
      words.push_back(id == kNone ? "" : graph.value(id).name);
    }
    return join(words, ", ");
  };
  std::string text;
  for (const Node& node : graph.nodes()) {
    text += fmt::format("{} = {}({}", names(node.outputs), node.op->type(), names(node.inputs));
    for (const Attribute& attribute : node.op->spec().attributes) {
      text += fmt::format(", {}={}", attribute.name, spell(attribute.value));
    }
    text += ")\n";
  }
  return text;
}

std::string report_of(const ReducedModel& reduction, const ReportedRuntime& runtime,
                      const std::string& model) {
  const Graph& graph = reduction.trial.graph();
  const bool has_results = !reduction.trial.failure;
  std::string text = fmt::format(
      "# {} on a model of {}\n\nThe runtime:\n\n{}\nWhat happens:\n\n{}\nThe model, in ONNX opset "
      "{}{}:\n\n{}\n",
      has_results ? "A wrong result" : "A failure", counted(std::ssize(graph.nodes()), "node"),
      verbatim(runtime.description), verbatim(reduction.account), graph.opset(),
      reduction.has_random_weights ? ", with random weights and inputs" : "",
      verbatim(list_nodes(graph)));
  text += fmt::format(
      "| File | What it holds |\n|---|---|\n| `{}` | The model |\n| `{}` | Its inputs, as NumPy "
      "arrays by name |\n| `{}` | Its outputs by the ONNX specification, computed by plumb |\n",
      model, kInputs, kExpected);
  if (has_results) {
    text += fmt::format("| `{}` | What the runtime gave |\n", kActual);
  }
  if (model != kModel) {
    text +=
        "\nThe model is a cut of the user's file. The listing above, and the names, layouts and "
        "types of the recorded outputs, are those of plumb's reading of it.\n";
  }
  text += "\nplumb, which wrote this folder, is an independent implementation of ONNX.\n";
  if (!runtime.reproducer) {
    text += "To see the fault, run the model on those inputs and compare the outputs.\n";
  } else {
    text += fmt::format("\nTo run it again, with its outputs in `out/`:\n\n{}",
                        verbatim(fmt::format("python3 {} {} {} inputs out", kRunner,
                                             runtime.reproducer->arguments, model)));
  }
  return text;
}

/// `tensors` are in the order of `bindings`, whose names they get.
NamedTensors named_after(const std::vector<FileBinding>& bindings, const Tensors& tensors) {
  NamedTensors named;
  for (size_t i = 0; i < bindings.size(); ++i) {
    named.push_back({bindings[i].name, tensors[i]});
  }
  return named;
}

}  // namespace

std::vector<std::string> reduction_files(const std::string& folder) {
  std::vector<std::string> paths;
  for (const char* name : {kModel, "model.tflite", "model.xml", "model.bin", kLargeWeights, kInputs,
                           kExpected, kActual, kRunner, kReport}) {
    paths.push_back(join_path(folder, name));
  }
  return paths;
}

bool holds_reduction(const std::string& folder) {
  return is_file(join_path(folder, kExpected));
}

std::vector<std::string> write_reduction(const std::string& folder, const ReducedModel& reduction,
                                         const ReportedRuntime& runtime) {
  std::vector<std::string> written;
  const auto path_for = [&](const char* name) {
    make_folder(folder_of(written.emplace_back(join_path(folder, name))));
    return written.back();
  };
  const Trial& trial = reduction.trial;
  const Graph bound = with_portable_bindings(trial.graph());
  const auto outputs_in = [&](const Recording& recording) {
    return named_after(FileBindings::of(bound).outputs,
                       pick_recorded(trial.graph(), trial.graph().outputs(), recording));
  };

  const std::string model_path = path_for(kModel);
  const std::string inputs_path = path_for(kInputs);
  // Write this first: it marks the folder as a reduction, which a retry may then overwrite.
  write_npz(path_for(kExpected), outputs_in(reduction.expected));
  const SavedModel saved = save_for_runtime(bound, reduction.source, model_path);
  const std::vector<std::string> model_files =
      saved.path == model_path ? std::vector{model_path} : reduction.source->files_at(saved.path);
  written.insert(written.erase(written.begin()), model_files.begin(), model_files.end());
  Tensors inputs = trial.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = saved.bindings.inputs[i].converted(inputs[i]);
  }
  write_npz(inputs_path, named_after(saved.bindings.inputs, inputs));
  if (trial.failure) {
    std::remove(join_path(folder, kActual).c_str());  // It would be an earlier reduction's.
  } else {
    write_npz(path_for(kActual), outputs_in(trial.outputs));
  }
  if (runtime.reproducer) {
    write_file(path_for(kRunner), runtime.reproducer->source);
  }
  write_file(path_for(kReport), report_of(reduction, runtime, name_of_path(saved.path)));
  return written;
}

}  // namespace plumb
