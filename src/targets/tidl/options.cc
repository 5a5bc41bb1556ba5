#include "targets/tidl/options.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "formats/text_file.h"
#include "support/error.h"
#include "support/files.h"
#include "support/parse_number.h"
#include "support/text.h"
#include "targets/tidl/config_text.h"
#include "targets/tidl/dict_text.h"
#include "targets/tidl/option_keys.h"

namespace plumb::tidl {
namespace {

constexpr int kUsualFrames = 20;
constexpr size_t kLongestValueShown = 200;

}  // namespace

Options::Options(std::string name, std::string_view bytes) : name_(std::move(name)) {
  if (bytes.size() > kLargestConfigBytes) {
    fail(ErrorKind::Limit, "{} has {} bytes, and a dictionary of options may have {}", name_,
         with_commas(std::ssize(bytes)), with_commas(kLargestConfigBytes));
  }
  dict_ = within(name_, [&] { return parse_dict(decode_text(bytes)); });
  if (dict_.contains("advanced_options")) {
    fail(ErrorKind::Malformed,
         "{}: only TVM takes advanced_options as a dictionary of its own; for ONNX Runtime and "
         "TFLite, write each of its keys as 'advanced_options:KEY'",
         name_);
  }
}

Options Options::open(const std::string& path_or_text) {
  if (trimmed(path_or_text).starts_with('{')) {
    return {"<<target-options>>", path_or_text};
  }
  const MappedFile file = within("<<target-options>>", [&] { return MappedFile(path_or_text); });
  return {path_or_text, file.text()};
}

void Options::refuse(const char* key, std::string_view expected) const {
  const Json& value = dict_.at(key);
  fail(ErrorKind::Malformed, "{}: {} must be {}; found {}{}", name_, key, expected,
       python_literal(value).substr(0, kLongestValueShown),
       value == true ? ", which reaches TIDL as the word True, and not as 1" : "");
}

/// The runtimes hand TIDL each value as text, so "8" is as good as 8. It reads a word as 0, which
/// suits False but not True.
std::optional<int> Options::whole_number(const char* key, int fallback) const {
  const Json value = dict_.value(key, Json(fallback));
  if (value == false) {
    return 0;
  }
  return parse_number<int>(
      trimmed(value.is_string() ? value.get<std::string>() : json_text(value)));
}

int Options::choice(const char* key, int fallback, std::initializer_list<int> choices) const {
  const std::optional<int> number = whole_number(key, fallback);
  if (!number || std::count(choices.begin(), choices.end(), *number) == 0) {
    refuse(key, fmt::format("{} or {}", fmt::join(choices.begin(), choices.end() - 1, ", "),
                            *(choices.end() - 1)));
  }
  return *number;
}

bool Options::is_on(const char* key, bool fallback) const {
  return choice(key, fallback ? 1 : 0, {0, 1}) == 1;
}

std::vector<std::string> Options::names(const char* key) const {
  const Json value = dict_.value(key, Json());
  if (!value.is_null() && !value.is_string() && !value.is_number_integer()) {
    refuse(key, "one string, with commas between the names");
  }
  // Older exporters number their tensors.
  return value.is_null() ? std::vector<std::string>()
                         : split(value.is_string() ? value.get<std::string>() : json_text(value),
                                 kNameSeparators);
}

int Options::scale_type() const {
  return choice(kScaleTypeKey, kFreeType,
                {kFreeType, kPowerOfTwoType, kQuantizedTfliteType, kAsymmetricType});
}

int Options::accuracy_level() const {
  return choice(kLevelKey, kUsualLevel, {kSimpleLevel, kUsualLevel, kExtremesLevel, kCustomLevel});
}

bool Options::says_prequantized() const {
  return is_on(kPrequantizedKey, false);
}

size_t Options::calibration_frames() const {
  const std::optional<int> frames = whole_number(kFramesKey, kUsualFrames);
  if (!frames || *frames < 1) {
    refuse(kFramesKey, "a whole number above 0");
  }
  return static_cast<size_t>(*frames);
}

unsigned Options::calibration_flags(bool is_asymmetric) const {
  const int level = accuracy_level();
  if (level == kExtremesLevel) {
    return kExtremesFlags;
  }
  // With asymmetric scales, TIDL replaces the flags of every other level.
  if (is_asymmetric) {
    return is_on(kBiasCalibrationKey, true) ? kBiasCalibration : 0U;
  }
  if (level != kCustomLevel) {
    return level == kSimpleLevel ? kSimpleFlags : kUsualFlags;
  }
  unsigned flags = 0;
  for (const auto& [flag, key] : kFlagKeys) {
    flags |= is_on(key, (kUsualFlags & flag) != 0) ? flag : 0U;
  }
  return flags;
}

Settings Options::settings(std::optional<bool> is_asymmetric) const {
  const int bits = choice(kTensorBitsKey, 8, {8, 16, 32});
  if (bits == 16 && is_on(kPrecisionModeKey, false)) {
    refuse(kPrecisionModeKey, "0 to be rehearsed, since plumb knows only TIDL's integers");
  }
  const int symmetric_style = scale_type() == kPowerOfTwoType ? kPowerOfTwoScales : kFreeScales;
  const int style =
      is_asymmetric.value_or(scale_type() == kAsymmetricType) ? kAsymmetric : symmetric_style;
  // The caller normalizes the input, so TIDL has no pixels, and no mean or scale to fold.
  return {.weight_bits = bits,
          .feature_bits = bits,
          .style = style,
          .calibration_flags = calibration_flags(style == kAsymmetric),
          .fold = choice(kFoldKey, 1, {0, 1, 2}),
          .wide_features = names(kWideFeaturesKey),
          .wide_weights = names(kWideWeightsKey),
          .has_byte_pixels = false,
          .options = std::optional<Json>(std::in_place, dict_)};
}

/// TI's examples list every flag at its default, whatever the level, so only others are reported.
std::vector<std::string> Options::overruled_keys() const {
  const unsigned flags = calibration_flags(scale_type() == kAsymmetricType);
  std::vector<std::string> keys;
  for (const auto& [flag, key] : kFlagKeys) {
    const int usual = (kUsualFlags & flag) != 0 ? 1 : 0;
    const int asked = whole_number(key, usual).value_or(usual);
    if (asked != usual && (asked != 0) != ((flags & flag) != 0)) {
      keys.emplace_back(key);
    }
  }
  return keys;
}

std::vector<std::string> Options::notes() const {
  std::vector<std::string> notes;
  for (const auto& entry : dict_.items()) {
    if (const std::optional<std::string> remark = remark_on(entry.key(), entry.value())) {
      notes.push_back(fmt::format("{}: {}", name_, *remark));
    }
  }
  if (const std::vector<std::string> keys = overruled_keys(); !keys.empty()) {
    notes.push_back(fmt::format("{}: TIDL heeds {} only with {} = {} and a symmetric scale type",
                                name_, listed(keys), kLevelKey, static_cast<int>(kCustomLevel)));
  }
  return notes;
}

}  // namespace plumb::tidl
