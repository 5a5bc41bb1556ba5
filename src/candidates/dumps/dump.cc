#include "candidates/dumps/dump.h"

#include <cctype>
#include <set>

#include "candidates/dumps/tidl_traces.h"
#include "candidates/dumps/trtexec_files.h"
#include "data/image.h"
#include "data/npy.h"
#include "data/npz.h"
#include "data/paths.h"
#include "data/polygraphy.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kSniffedBytes = 1024;
constexpr size_t kIndexDigits = 4;

bool has_extension(const std::string& path, std::initializer_list<std::string_view> extensions) {
  return std::find(extensions.begin(), extensions.end(), extension_of(path)) != extensions.end();
}

bool is_trtexec_json(std::string_view text) {
  const std::string_view start = text.substr(0, kSniffedBytes);
  return start.find('[') < start.find('{') && start.find("\"dimensions\"") != std::string::npos;
}

/// Whether a file in a folder holds whole samples. Other JSON, such as a report, does not.
bool holds_samples(const std::string& path) {
  if (!has_extension(path, {".json"})) {
    return has_extension(path, {".npz"});
  }
  const MappedFile file(path);
  return is_trtexec_json(file.text()) || is_polygraphy_json(file.text());
}

Tensor read_pixels(const std::string& path) {
  const Image image = read_image(path);
  return Tensor::of({image.height, image.width, image.channels}, image.samples)
      .converted(image.white > 255 ? DType::UInt16 : DType::UInt8);
}

DumpedTensor read_array(const std::string& path) {
  DumpedTensor array{.name = stem_of(path), .path = path};
  if (has_extension(path, {".npy"}) || MappedFile(path).text().starts_with(kNpyMagic)) {
    array.tensor = read_npy_file(path);
  } else if (has_extension(path, {".png", ".jpg", ".jpeg", ".bmp"})) {
    array.tensor = read_pixels(path);
  } else if (has_extension(path, {".pb"}) || parse_raw_binding(name_of_path(path))) {
    const NamedTensor named =
        has_extension(path, {".pb"}) ? read_named_tensor_proto(path) : read_raw_binding(path);
    array.name = named.name.empty() ? array.name : named.name;
    array.tensor = named.tensor;
  } else if (const std::optional<TidlTrace> trace = parse_tidl_trace(name_of_path(path))) {
    return read_tidl_trace(path, *trace);
  } else if (has_extension(path, {".txt", ".csv", ".pt", ".pth", ".pkl", ".h5", ".onnx"})) {
    fail(ErrorKind::Unsupported,
         "{}: {} files cannot be read as tensors; save the data with numpy.save, or as bare "
         "elements",
         path, extension_of(path));
  } else {
    array.tensor = map_bytes(path);
    array.typing = Typing::Bare;
  }
  return array;
}

DumpedTensors dumped(const NamedTensors& tensors, const std::string& path, Typing typing) {
  DumpedTensors result;
  for (const NamedTensor& each : tensors) {
    result.push_back({each.name, path, each.tensor, typing});
  }
  return result;
}

DumpedTensors read_archive(const std::string& path, const Limits& limits) {
  const NpzReader archive(path, limits);
  DumpedTensors tensors;
  for (size_t i = 0; i < archive.keys().size(); ++i) {
    tensors.push_back({archive.keys()[i], path, archive.read(i)});
  }
  return tensors;
}

/// trtexec and plumb number their files, as in "0007_conv1.npy", to keep them in running order.
DumpedTensors read_arrays(const std::vector<std::string>& paths) {
  DumpedTensors tensors(paths.size());
  std::transform(paths.begin(), paths.end(), tensors.begin(), read_array);
  for (DumpedTensor& each : tensors) {
    const size_t digits = each.name.find_first_not_of("0123456789");
    if (digits >= kIndexDigits && digits < each.name.size() - 1 && each.name[digits] == '_') {
      each.name.erase(0, digits + 1);
    }
  }
  return tensors;
}

class DumpFinder {
 public:
  explicit DumpFinder(const DumpOptions& options) : options_(options) {}

  Dump find(const std::string& path) && {
    tell_guard(path);
    if (is_folder(path)) {
      add_folders(path);
    } else if (has_extension(path, {".npz", ".json"})) {
      add_file_of_samples(path);
    } else {
      add(stem_of(path), [array = read_array(path)] { return DumpedTensors{array}; });
    }
    return std::move(dump_);
  }

 private:
  void add(std::string name, std::function<DumpedTensors()> load) {
    dump_.samples.push_back({std::move(name), std::move(load)});
  }

  const PolygraphyRun& choose_run(const std::vector<PolygraphyRun>& runs, const std::string& path) {
    std::vector<std::string> names(runs.size());
    std::transform(runs.begin(), runs.end(), names.begin(),
                   [](const PolygraphyRun& run) { return run.runner; });
    auto chosen = std::find_if(runs.begin(), runs.end(), [&](const PolygraphyRun& run) {
      return options_.runner.empty() ? run.runner.starts_with("onnxrt") == options_.is_reference
                                     : run.runner.find(options_.runner) != std::string::npos;
    });
    if (chosen == runs.end() && !options_.runner.empty()) {
      fail(ErrorKind::Usage, "{} has no runner named like '{}'; it has {}", path, options_.runner,
           listed(names));
    }
    if (chosen == runs.end()) {
      chosen = options_.is_reference ? runs.begin() : runs.end() - 1;
    }
    if (runs.size() > 1 && options_.runner.empty()) {
      dump_.notes.push_back(
          fmt::format("of the {} runners in {}, {} was taken{}", runs.size(), path, chosen->runner,
                      options_.is_reference ? " as EXPECTED" : "; <<runner>> chooses another"));
    }
    return *chosen;
  }

  void tell_guard(const std::string& path) const {
    if (options_.guard != nullptr) {
      options_.guard->will_read(path);
    }
  }

  void add_file_of_samples(const std::string& path) {
    tell_guard(path);
    if (has_extension(path, {".npz"})) {
      add(stem_of(path), [path, limits = options_.limits] { return read_archive(path, limits); });
    } else if (is_polygraphy_json(MappedFile(path).text())) {
      const std::vector<PolygraphyRun> runs = read_polygraphy(path);
      const std::vector<NamedTensors>& iterations = choose_run(runs, path).iterations;
      for (size_t i = 0; i < iterations.size(); ++i) {
        add(fmt::format("iteration {}", i),
            [tensors = dumped(iterations[i], path, Typing::Typed)] { return tensors; });
      }
    } else {
      add(stem_of(path), [path] { return dumped(read_trtexec_json(path), path, Typing::Printed); });
    }
  }

  /// Adds what lies in the folder itself.
  void add_folder(const std::string& folder) {
    if (has_tidl_traces(folder)) {
      add(name_of_path(folder), open_tidl_traces(folder, options_.layer_info, dump_.notes));
      return;
    }
    std::vector<std::string> arrays;
    std::vector<std::string> bare;
    std::vector<std::string> archives;
    for (const std::string& name : list_folder(folder)) {
      const std::string path = join_path(folder, name);
      if (!is_file(path)) {
        continue;
      }
      if (has_extension(name, {".npy", ".pb"}) || parse_raw_binding(name)) {
        arrays.push_back(path);
      } else if (has_extension(name, {".raw", ".bin", ".dat", ".y"})) {
        bare.push_back(path);
      } else if (holds_samples(path)) {
        archives.push_back(path);
      }
    }
    if (arrays.empty() && !archives.empty()) {
      for (const std::string& path : archives) {
        add_file_of_samples(path);
      }
      return;
    }
    add_arrays(name_of_path(folder), std::move(arrays), bare);
  }

  /// A tensor that was saved both with and without its type is read with it.
  void add_arrays(std::string name, std::vector<std::string> paths,
                  const std::vector<std::string>& bare) {
    std::set<std::string> stems;
    std::transform(paths.begin(), paths.end(), std::inserter(stems, stems.end()), stem_of);
    std::copy_if(bare.begin(), bare.end(), std::back_inserter(paths),
                 [&](const std::string& path) { return !stems.contains(stem_of(path)); });
    std::sort(paths.begin(), paths.end());
    for (const std::string& path : paths) {
      tell_guard(path);
    }
    if (!paths.empty()) {
      add(std::move(name), [paths] { return read_arrays(paths); });
    }
  }

  /// A folder without tensors of its own may have one folder for each sample.
  void add_folders(const std::string& folder) {
    add_folder(folder);
    const std::vector<std::string> names = list_folder(folder);
    if (dump_.samples.empty()) {
      for (const std::string& name : names) {
        add_sample_folder(join_path(folder, name));
      }
    }
    if (dump_.samples.empty()) {
      fail(ErrorKind::Usage,
           "the folder {} holds no dump; expected .npy, .npz or raw files, TIDL traces, or the "
           "JSON of Polygraphy or trtexec, found {}",
           folder, names.empty() ? "nothing" : listed(names, 3));
    }
  }

  void add_sample_folder(const std::string& path) {
    const size_t before = dump_.samples.size();
    if (is_folder(path)) {
      add_folder(path);
    }
    if (dump_.samples.size() == before + 1) {
      dump_.samples.back().name = name_of_path(path);
    }
  }

  const DumpOptions& options_;
  Dump dump_;
};

}  // namespace

Dump open_dump(const std::string& path, const DumpOptions& options) {
  return DumpFinder(options).find(path);
}

Tensor map_bytes(const std::string& path) {
  const auto file = std::make_shared<MappedFile>(path);
  return within(path, [&] {
    return Tensor::borrow(DType::UInt8, {std::ssize(file->bytes())}, file->bytes().data(), file);
  });
}

std::string plain_name(std::string_view name) {
  std::string plain;
  for (const char letter : lowercase(name)) {
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0) {
      plain += letter;
    } else if (!plain.empty() && plain.back() != '_') {
      plain += '_';
    }
  }
  if (plain.ends_with('_')) {
    plain.pop_back();
  }
  return plain;
}

}  // namespace plumb
