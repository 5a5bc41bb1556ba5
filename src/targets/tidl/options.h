#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/json.h"
#include "targets/tidl/settings.h"

namespace plumb::tidl {

/// The dictionary that edgeai-tidl-tools gives to TIDL's provider for ONNX Runtime, or to its
/// delegate for TFLite. A value is checked when it is asked for, and a failure names its key.
class Options {
 public:
  /// Messages call it `name`.
  Options(std::string name, std::string_view bytes);

  /// Text that starts with a brace is the dictionary itself, and any other names its file.
  static Options open(const std::string& path_or_text);

  const std::string& name() const { return name_; }

  /// With the defaults of edgeai-tidl-tools. `is_asymmetric` overrides the scale type, on which the
  /// calibration depends.
  Settings settings(std::optional<bool> is_asymmetric = {}) const;

  int scale_type() const;
  bool says_prequantized() const;
  size_t calibration_frames() const;

  /// On keys that TIDL would skip or overrule, and on those that plumb does not rehearse.
  std::vector<std::string> notes() const;

 private:
  int accuracy_level() const;
  unsigned calibration_flags(bool is_asymmetric) const;
  std::vector<std::string> overruled_keys() const;

  /// Nothing if the value is not a whole number.
  std::optional<int> whole_number(const char* key, int fallback) const;
  int choice(const char* key, int fallback, std::initializer_list<int> choices) const;
  bool is_on(const char* key, bool fallback) const;
  std::vector<std::string> names(const char* key) const;
  [[noreturn]] void refuse(const char* key, std::string_view expected) const;

  std::string name_;
  Json dict_;
};

}  // namespace plumb::tidl
