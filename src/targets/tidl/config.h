#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "targets/tidl/config_text.h"

namespace plumb::tidl {

/// An import or inference config, read as TIDL reads it: keys are case-sensitive, a line that is
/// not `key = value` is skipped, and the last assignment wins. A value is checked only when it is
/// asked for, and a failure names its line.
class Config {
 public:
  Config(std::string path, std::string_view bytes);

  /// Nothing, unless the path names a file that is such a config.
  static std::optional<Config> read(const std::string& path);

  const std::string& path() const { return path_; }

  /// Whether it is an import config: one that names a framework's model, not a compiled one.
  bool is_import() const;

  bool has(std::string_view key) const { return find(key) != nullptr; }
  std::string text(std::string_view key) const;
  int integer(std::string_view key, int fallback, int least, int most) const;
  std::vector<double> numbers(std::string_view key) const;

  /// The file that a key names, relative to the config's folder. Nothing if it does not exist. A
  /// backslash counts as a slash. TIDL itself starts from its working folder, which plumb cannot
  /// know.
  std::optional<std::string> find_file(std::string_view key) const;

  /// The same, but fails if there is none.
  std::string file(std::string_view key) const;

  /// Notes on lines that TIDL would skip or override, and on keys that plumb ignores.
  std::vector<std::string> notes() const;

  /// Fails, saying that the key's value is not `expected`.
  [[noreturn]] void refuse(std::string_view key, std::string_view expected) const;

 private:
  const ConfigLine* find(std::string_view key) const;
  std::optional<std::string> describe_typo(const ConfigLine& line) const;

  std::string path_;
  std::vector<ConfigLine> lines_;
};

}  // namespace plumb::tidl
