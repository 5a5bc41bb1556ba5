#include "targets/tensorrt/file_formats.h"

#include <algorithm>

#include "candidates/dumps/write_dump.h"
#include "data/paths.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"
#include "targets/tensorrt/polygraphy.h"
#include "targets/tensorrt/trtexec_files.h"

namespace plumb {
namespace {

bool is_trtexec_json(std::string_view text) {
  const std::string_view start = text.substr(0, 1024);
  return start.find('[') < start.find('{') && start.find("\"dimensions\"") != std::string::npos;
}

DumpedTensors dumped(const NamedTensors& tensors, const std::string& path, Typing typing) {
  DumpedTensors result;
  for (const NamedTensor& each : tensors) {
    result.push_back({each.name, path, each.tensor, typing});
  }
  return result;
}

/// By default, ONNX Runtime's run is the reference, and the first other is the one under test.
const PolygraphyRun& choose_run(const std::vector<PolygraphyRun>& runs, const std::string& path,
                                const DumpOptions& options, std::vector<std::string>& notes) {
  std::vector<std::string> names(runs.size());
  std::transform(runs.begin(), runs.end(), names.begin(),
                 [](const PolygraphyRun& run) { return run.runner; });
  auto chosen = std::find_if(runs.begin(), runs.end(), [&](const PolygraphyRun& run) {
    return options.runner.empty() ? run.runner.starts_with("onnxrt") == options.is_reference
                                  : run.runner.find(options.runner) != std::string::npos;
  });
  if (chosen == runs.end() && !options.runner.empty()) {
    fail(ErrorKind::Usage, "{} has no runner named like '{}'; it has {}", path, options.runner,
         listed(names));
  }
  if (chosen == runs.end()) {
    chosen = options.is_reference ? runs.begin() : runs.end() - 1;
  }
  if (runs.size() > 1 && options.runner.empty()) {
    notes.push_back(
        fmt::format("of the {} runners in {}, {} was taken{}", runs.size(), path, chosen->runner,
                    options.is_reference ? " as EXPECTED" : "; <<runner>> chooses another"));
  }
  return *chosen;
}

class PolygraphyInputs final : public SampleFormat {
 public:
  bool holds_samples(const std::string& path) const override {
    return extension_of(path) == ".json" && is_polygraphy_json(MappedFile(path).text());
  }

  std::vector<NamedTensors> read_samples(const std::string& path) const override {
    std::vector<PolygraphyRun> runs = read_polygraphy(path);
    if (!runs.front().runner.empty()) {
      fail(ErrorKind::Usage,
           "{} holds Polygraphy's outputs; give it to <<traces>>, and the file of --save-inputs to "
           "<<input>>",
           path);
    }
    return std::move(runs.front().iterations);
  }
};

class TensorRtDumps final : public DumpFormat {
 public:
  std::string_view name() const override { return "polygraphy"; }
  std::string_view description() const override { return "the JSON of Polygraphy or trtexec"; }

  bool holds_tensor(std::string_view file_name) const override {
    return parse_raw_binding(file_name).has_value();
  }

  DumpedTensor read_tensor(const std::string& path) const override {
    const NamedTensor binding = read_raw_binding(path);
    return {binding.name.empty() ? stem_of(path) : binding.name, path, binding.tensor};
  }

  bool holds_samples(std::string_view json) const override {
    return is_trtexec_json(json) || is_polygraphy_json(json);
  }

  bool add_json(const std::string& path, const DumpOptions& options, Dump& dump) const override {
    if (!is_polygraphy_json(MappedFile(path).text())) {
      dump.samples.push_back({stem_of(path), [path] {
                                return dumped(read_trtexec_json(path), path, Typing::Printed);
                              }});
      return true;
    }
    const std::vector<PolygraphyRun> runs = read_polygraphy(path);
    const PolygraphyRun& run = choose_run(runs, path, options, dump.notes);
    for (size_t i = 0; i < run.iterations.size(); ++i) {
      DumpedTensors tensors = dumped(run.iterations[i], path, Typing::Typed);
      dump.samples.push_back(
          {fmt::format("iteration {}", i), [kept = std::move(tensors)] { return kept; }});
    }
    return true;
  }

  /// The samples share the folder, so none of its other files is stale.
  std::vector<std::string> write(const std::string& folder, const std::string& sample,
                                 const NamedTensors& tensors, FileGuard& guard) const override {
    DumpWriter(folder, guard).write(sample + ".json", polygraphy_outputs("plumb", tensors));
    return {};
  }
};

}  // namespace

const SampleFormat& polygraphy_input_format() {
  static const PolygraphyInputs format;
  return format;
}

const DumpFormat& tensorrt_dump_format() {
  static const TensorRtDumps format;
  return format;
}

}  // namespace plumb
