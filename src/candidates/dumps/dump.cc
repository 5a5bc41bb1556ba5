#include "candidates/dumps/dump.h"

#include <cctype>
#include <set>

#include "data/image.h"
#include "data/npy.h"
#include "data/npz.h"
#include "data/paths.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kIndexDigits = 4;

bool has_extension(const std::string& path, std::initializer_list<std::string_view> extensions) {
  return std::find(extensions.begin(), extensions.end(), extension_of(path)) != extensions.end();
}

using DumpFormats = std::vector<const DumpFormat*>;

const DumpFormat* format_of_tensor(const std::string& path, const DumpFormats& formats) {
  const auto found = std::find_if(formats.begin(), formats.end(), [&](const DumpFormat* format) {
    return format->holds_tensor(name_of_path(path));
  });
  return found == formats.end() ? nullptr : *found;
}

/// Null for JSON that holds no samples, such as a report.
const DumpFormat* format_of_json(const std::string& path, const DumpFormats& formats) {
  const MappedFile file(path);
  const auto found = std::find_if(formats.begin(), formats.end(), [&](const DumpFormat* format) {
    return format->holds_samples(file.text());
  });
  return found == formats.end() ? nullptr : *found;
}

Tensor read_pixels(const std::string& path) {
  const Image image = read_image(path);
  return Tensor::of({image.height, image.width, image.channels}, image.samples)
      .converted(image.white > 255 ? DType::UInt16 : DType::UInt8);
}

DumpedTensor read_array(const std::string& path, const DumpFormats& formats) {
  DumpedTensor array{.name = stem_of(path), .path = path};
  if (has_extension(path, {".npy"}) || MappedFile(path).text().starts_with(kNpyMagic)) {
    array.tensor = read_npy_file(path);
  } else if (has_extension(path, {".png", ".jpg", ".jpeg", ".bmp"})) {
    array.tensor = read_pixels(path);
  } else if (has_extension(path, {".pb"})) {
    const NamedTensor named = read_named_tensor_proto(path);
    array.name = named.name.empty() ? array.name : named.name;
    array.tensor = named.tensor;
  } else if (const DumpFormat* format = format_of_tensor(path, formats)) {
    return format->read_tensor(path);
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

DumpedTensors read_archive(const std::string& path, const Limits& limits) {
  const NpzReader archive(path, limits);
  DumpedTensors tensors;
  for (size_t i = 0; i < archive.keys().size(); ++i) {
    tensors.push_back({archive.keys()[i], path, archive.read(i)});
  }
  return tensors;
}

/// Drops the numbers that keep files in running order, as in "0007_conv1.npy", from the names.
DumpedTensors read_arrays(const std::vector<std::string>& paths, const DumpFormats& formats) {
  DumpedTensors tensors(paths.size());
  std::transform(paths.begin(), paths.end(), tensors.begin(),
                 [&](const std::string& path) { return read_array(path, formats); });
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
      add(stem_of(path),
          [array = read_array(path, options_.formats)] { return DumpedTensors{array}; });
    }
    return std::move(dump_);
  }

 private:
  void add(std::string name, std::function<DumpedTensors()> load) {
    dump_.samples.push_back({std::move(name), std::move(load)});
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
      return;
    }
    const DumpFormat* known = format_of_json(path, options_.formats);
    for (const DumpFormat* format : options_.formats) {
      if ((known == nullptr || format == known) && format->add_json(path, options_, dump_)) {
        return;
      }
    }
    fail(ErrorKind::Unsupported, "{} is not a dump; expected {}", path, expected_files());
  }

  std::string expected_files() const {
    std::string text = ".npy, .npz or raw files";
    for (const DumpFormat* format : options_.formats) {
      text += fmt::format(", {}{}", format == options_.formats.back() ? "or " : "",
                          format->description());
    }
    return text;
  }

  /// Adds what lies in the folder itself.
  void add_folder(const std::string& folder) {
    for (const DumpFormat* format : options_.formats) {
      if (format->add_folder(folder, options_, dump_)) {
        return;
      }
    }
    std::vector<std::string> arrays;
    std::vector<std::string> bare;
    std::vector<std::string> archives;
    for (const std::string& name : list_folder(folder)) {
      const std::string path = join_path(folder, name);
      if (!is_file(path)) {
        continue;
      }
      if (has_extension(name, {".npy", ".pb"}) ||
          format_of_tensor(path, options_.formats) != nullptr) {
        arrays.push_back(path);
      } else if (has_extension(name, {".raw", ".bin", ".dat", ".y"})) {
        bare.push_back(path);
      } else if (has_extension(name, {".npz"}) ||
                 (has_extension(name, {".json"}) &&
                  format_of_json(path, options_.formats) != nullptr)) {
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
      add(std::move(name),
          [paths, formats = options_.formats] { return read_arrays(paths, formats); });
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
      fail(ErrorKind::Usage, "the folder {} holds no dump; expected {}, found {}", folder,
           expected_files(), names.empty() ? "nothing" : listed(names, 3));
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

std::string file_safe_name(std::string_view tensor_name) {
  std::string name(tensor_name);
  const auto is_replaced = [](char c) {
    const bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    return !is_letter && std::string_view("0123456789._-,").find(c) == std::string_view::npos;
  };
  std::replace_if(name.begin(), name.end(), is_replaced, '_');
  return name;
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
