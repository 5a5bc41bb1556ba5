#include "candidates/session.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <functional>
#include <set>
#include <utility>

#include "data/npy.h"
#include "data/npz.h"
#include "data/paths.h"
#include "formats/onnx/save_onnx.h"
#include "formats/source_file.h"
#include "graph/rewrite.h"
#include "ops/registry.h"
#include "passes/raise_opset.h"
#include "support/error.h"
#include "support/files.h"
#include "support/json.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kMostQuotedLines = 6;
constexpr size_t kLongestQuotedLine = 500;

/// What a shell answers for a command that it cannot run or find.
constexpr int kNotExecutableStatus = 126;
constexpr int kNotFoundStatus = 127;

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  for (const std::string& line : split(text, "\r\n")) {
    if (!trimmed(line).empty()) {
      lines.emplace_back(line.substr(0, kLongestQuotedLine));
    }
  }
  return lines;
}

/// The lines to quote from a log: its first errors if it marks them as trtexec does, or else its
/// end.
std::string last_words(std::vector<std::string> lines) {
  const auto is_error = [](const std::string& line) {
    return line.find("[E]") != std::string::npos;
  };
  std::erase_if(lines, [](const std::string& line) {
    return line.starts_with(kRuntimeLine) || line.starts_with(kFallbackLine);
  });
  if (std::any_of(lines.begin(), lines.end(), is_error)) {
    std::erase_if(lines, std::not_fn(is_error));
    lines.resize(std::min(lines.size(), kMostQuotedLines));
  }
  return join(std::span(lines).last(std::min(lines.size(), kMostQuotedLines)), "\n");
}

/// Nothing unless it is a positive number, with "ms" or no unit.
std::optional<double> read_milliseconds(std::string_view text) {
  double number = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  const std::string_view unit = trimmed(text.substr(static_cast<size_t>(end - text.data())));
  const bool is_time = std::isfinite(number) && number > 0 && (unit.empty() || unit == "ms");
  return is_time ? std::optional(number) : std::nullopt;
}

bool could_run_nothing(const ProcessExit& ending) {
  return ending.kind == ProcessExit::Kind::Exited &&
         (ending.code == kCannotRunStatus || ending.code == kNotExecutableStatus ||
          ending.code == kNotFoundStatus);
}

std::string sample_file(const std::string& folder, size_t sample) {
  return fmt::format("{}/sample_{:06}.npz", folder, sample);
}

std::map<std::string, Tensor> read_runtime_outputs(const std::string& path, const Limits& limits,
                                                   const RuntimeSession::OutputBindings& outputs) {
  const NpzReader reader(path, limits);
  std::map<std::string_view, size_t> positions;
  for (const std::string& key : reader.keys()) {
    positions.emplace(key, &key - reader.keys().data());
  }
  std::map<std::string, Tensor> tensors;
  within("the runtime's outputs", [&] {
    for (const auto& [name, binding] : outputs) {
      if (const auto found = positions.find(binding.name); found != positions.end()) {
        tensors[name] = binding.converted(reader.read(found->second));
      }
    }
  });
  return tensors;
}

/// Each of the file's inputs once, though the graph may have it in two layouts.
void write_runtime_inputs(const std::string& path, const std::vector<FileBinding>& bindings,
                          const Tensors& tensors) {
  NamedTensors named;
  std::set<std::string_view> seen;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i] && seen.insert(bindings[i].name).second) {
      named.push_back({bindings[i].name, bindings[i].converted(tensors[i])});
    }
  }
  write_npz(path, named);
}

}  // namespace

Graph with_portable_bindings(const Graph& graph) {
  Rewrite rewrite(graph);
  const auto cast_to = [&](DType type) {
    Attributes attributes = {{"to", static_cast<int64_t>(type)}};
    if (type == DType::Float8E5M2) {
      attributes.set("saturate", int64_t{0});  // so that an infinity stays one
    }
    return make_op({"Cast", std::move(attributes), graph.opset()});
  };
  std::vector<ValueId> inputs = graph.inputs();
  for (ValueId& id : inputs) {
    if (const DType type = graph.value(id).dtype; numpy_type(type) != type) {
      const ValueId narrow = std::exchange(id, rewrite.add_copy(id, numpy_type(type)));
      rewrite.insert_before(0, {.op = cast_to(type), .inputs = {id}, .outputs = {narrow}});
    }
  }
  std::vector<ValueId> outputs = graph.outputs();
  for (ValueId& id : outputs) {
    if (const DType type = graph.value(id).dtype; numpy_type(type) != type) {
      const ValueId narrow = std::exchange(id, rewrite.add_copy(id, numpy_type(type)));
      rewrite.insert_before(graph.nodes().size(),
                            {.op = cast_to(numpy_type(type)), .inputs = {narrow}, .outputs = {id}});
    }
  }
  rewrite.set_inputs(std::move(inputs));
  rewrite.set_outputs(std::move(outputs));
  return std::move(rewrite).finish();
}

SavedModel save_for_runtime(const Graph& graph, const SourceFile* source, const std::string& path,
                            const ModelInfo& info, FileGuard* guard) {
  if (source != nullptr) {
    const std::string own_path =
        source->extension() == ".onnx"
            ? path
            : std::filesystem::path(path).replace_extension(source->extension()).string();
    if (std::optional<FileBindings> bindings = source->save_cut(graph, own_path)) {
      return {own_path, std::move(*bindings)};
    }
  }
  save_onnx({.graph = raise_opset(graph, required_opset(graph)), .info = info}, path,
            {.guard = guard});
  return {path, FileBindings::of(graph)};
}

RuntimeSession::RuntimeSession(const RuntimeOptions& options, const RuntimeOpener& open)
    : runtime_(open(options, scratch_)),
      settings_(options.settings),
      description_(runtime_->name()) {}

std::string RuntimeSession::description() const {
  std::vector<std::string> names;
  for (const std::string& setting : settings_) {
    names.push_back(split_setting(setting).first);
  }
  return names.empty() ? description_
                       : fmt::format("{}, with {}", description_, listed(names, names.size()));
}

std::optional<RuntimeFailure> RuntimeSession::run(const Graph& graph, const SourceFile* source,
                                                  size_t count, const InputsOf& inputs_of,
                                                  std::vector<Feedback> feedback) {
  return run_as({precision_, false, std::move(feedback)}, graph, source, count, inputs_of);
}

std::optional<double> RuntimeSession::time(const Graph& graph, const SourceFile* source,
                                           const std::string& precision, const Tensors& inputs) {
  try {
    const auto inputs_of = [&](size_t /*sample*/) { return inputs; };
    return run_as({precision, true}, graph, source, 1, inputs_of) ? std::nullopt : latency_ms_;
  } catch (const Error&) {
    return std::nullopt;  // An NPU, for one, cannot be started in float32.
  }
}

void RuntimeSession::write_feedback(const std::string& folder,
                                    const std::vector<Feedback>& feedback) {
  Json list = Json::array();
  for (const auto& [output, input, is_settled] : feedback) {
    list.push_back({{"output", output}, {"input", input}, {"is_settled", is_settled}});
    outputs_.erase(output);
  }
  write_file(join_path(folder, std::string(kFeedbackFile)), json_text(list));
}

void RuntimeSession::read_announcements(const std::vector<std::string>& lines) {
  fallback_.clear();
  latency_ms_.reset();
  for (const std::string& line : lines) {
    if (line.starts_with(kRuntimeLine) && line.size() > kRuntimeLine.size() + description_.size()) {
      description_ = line.substr(kRuntimeLine.size());
    } else if (line.starts_with(kFallbackLine)) {
      fallback_ = line.substr(kFallbackLine.size());
    } else if (line.starts_with(kLatencyLine)) {
      latency_ms_ = read_milliseconds(trimmed(std::string_view(line).substr(kLatencyLine.size())));
    }
  }
}

std::optional<RuntimeFailure> RuntimeSession::run_as(const Mode& mode, const Graph& graph,
                                                     const SourceFile* source, size_t count,
                                                     const InputsOf& inputs_of) {
  const Graph bound = with_portable_bindings(graph);
  const std::string folder = join_path(scratch_.path(), "job");
  RuntimeJob job{bound,           folder + "/model.onnx", folder + "/in",
                 folder + "/out", mode.precision,         mode.is_timed};
  std::filesystem::remove_all(folder);
  make_folder(job.inputs);
  make_folder(job.outputs);
  outputs_folder_ = job.outputs;
  const SavedModel saved = save_for_runtime(bound, source, job.model);
  if (saved.path == job.model && !reads_onnx()) {
    return RuntimeFailure{.what = "can be given only what the model's own file has"};
  }
  job.model = saved.path;
  for (size_t sample = 0; sample < count; ++sample) {
    write_runtime_inputs(sample_file(job.inputs, sample), saved.bindings.inputs, inputs_of(sample));
  }
  outputs_.clear();
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    outputs_[graph.value(graph.outputs()[i]).name] = saved.bindings.outputs[i];
  }
  if (!mode.feedback.empty()) {
    write_feedback(job.inputs, mode.feedback);
  }

  limits_ = graph.limits();
  ++builds_;
  const ProcessExit ending = runtime_->run(job);
  const std::vector<std::string> lines = lines_of(ending.output);
  read_announcements(lines);
  if (could_run_nothing(ending)) {
    fail(ErrorKind::Usage, "{} could not be started: {}", name(),
         lines.empty() ? "it " + ending.describe() : last_words(lines));
  }
  std::optional<RuntimeFailure> failure = find_missing(count);
  if (!ending.succeeded()) {
    failure = {.what = ending.describe(), .sample = failure ? failure->sample : 0};
  }
  if (failure) {
    failure->message = last_words(lines);
  }
  return failure;
}

std::optional<RuntimeFailure> RuntimeSession::find_missing(size_t count) const {
  for (size_t sample = 0; sample < count; ++sample) {
    std::vector<std::string> keys;
    try {
      keys = NpzReader(sample_file(outputs_folder_, sample)).keys();
    } catch (const Error&) {
      return RuntimeFailure{.what = fmt::format("left no readable {} in OUT_DIR",
                                                name_of_path(sample_file(outputs_folder_, sample))),
                            .sample = sample};
    }
    std::sort(keys.begin(), keys.end());
    for (const auto& [own_name, binding] : outputs_) {
      if (!std::binary_search(keys.begin(), keys.end(), binding.name)) {
        return RuntimeFailure{.what = fmt::format("gave no output named '{}'", binding.name),
                              .sample = sample};
      }
    }
  }
  return std::nullopt;
}

std::map<std::string, Tensor> RuntimeSession::outputs(size_t sample) const {
  return read_runtime_outputs(sample_file(outputs_folder_, sample), limits_, outputs_);
}

std::function<std::map<std::string, Tensor>(size_t)> RuntimeSession::keep_outputs() {
  const std::string kept = fmt::format("{}/kept_{}", scratch_.path(), builds_);
  std::filesystem::rename(std::exchange(outputs_folder_, kept), kept);
  return [kept, limits = limits_, outputs = outputs_](size_t sample) {
    return read_runtime_outputs(sample_file(kept, sample), limits, outputs);
  };
}

}  // namespace plumb
