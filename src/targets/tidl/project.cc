#include "targets/tidl/project.h"

#include <fmt/core.h>

#include <filesystem>

#include "data/paths.h"
#include "formats/text_file.h"
#include "support/files.h"
#include "support/text.h"
#include "targets/targets.h"
#include "targets/tidl/frames.h"
#include "targets/tidl/load_network.h"
#include "targets/tidl/scheme.h"
#include "targets/tidl/wide_layers.h"

namespace plumb::tidl {
namespace {

/// Config lines with absolute paths, for a copy at `path` where the relative ones would break.
std::vector<std::string> lines_for_moving(const Config& config, const std::string& path) {
  const auto folder = [](const std::string& file) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(file)).parent_path();
  };
  std::vector<std::string> lines;
  for (const auto& [key, file] : named_files(config)) {
    if (folder(path) != folder(config.path()) && !config.text(key).starts_with('/')) {
      lines.push_back(fmt::format("{} = \"{}\"", key,
                                  std::filesystem::absolute(file).lexically_normal().string()));
    }
  }
  return lines;
}

class ImportConfig final : public Project {
 public:
  explicit ImportConfig(Config config)
      : config_(std::move(config)), settings_(settings_of(config_)) {}

  const Target& target() const override { return tidl_target(); }

  /// The narrowest of int8, int12 and int16 that holds the config's weight bits.
  std::optional<NumberFormat> format() const override {
    for (const int bits : {8, 12, 16}) {
      if (settings_.weight_bits <= bits) {
        return NumberFormat::integer(bits);
      }
    }
    return std::nullopt;
  }

  bool has_data() const override { return names_frames(config_); }
  ImageOptions images() const override { return settings_.pictures; }

  Scheme scheme_for(const PrecisionRequest& precision, const QuantizerRequest& request,
                    const ImageOptions& images) const override {
    Settings settings = settings_;
    settings.pictures = images;
    return tidl::scheme_for(precision, request, std::move(settings));
  }

  bool is_own_name(const std::string& path) const override {
    return extension_of(path) == ".txt" || extension_of(path) == ".cfg";
  }

  std::string repaired(const IntegerPlan& plan, const std::string& path) const override {
    const std::string text = decode_text(MappedFile(config_.path()).text());
    std::vector<std::string> lines = {"", "# Added by plumb fix. TIDL takes a key's last value."};
    for (const auto& more : {config_lines(plan), lines_for_moving(config_, path)}) {
      lines.insert(lines.end(), more.begin(), more.end());
    }
    const std::string end = text.find("\r\n") == std::string::npos ? "\n" : "\r\n";
    return fmt::format("{0}{1}{2}{1}", trimmed(text), end, join(lines, end));
  }

 private:
  Config config_;
  Settings settings_;
};

}  // namespace

std::unique_ptr<Project> open_import_config(const std::string& path) {
  std::optional<Config> config = Config::read(path);
  return config && config->is_import() ? std::make_unique<ImportConfig>(std::move(*config))
                                       : nullptr;
}

}  // namespace plumb::tidl
