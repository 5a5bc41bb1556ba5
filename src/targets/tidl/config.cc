#include "targets/tidl/config.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <utility>

#include "support/error.h"
#include "support/files.h"
#include "support/parse_number.h"
#include "support/spelling.h"
#include "support/text.h"

namespace plumb::tidl {
namespace {

constexpr std::string_view kFrameKeys = "inData inFileFormat inElementType numFrames";

constexpr std::string_view kNetworkKeys =
    "modelType inputNetFile inputParamsFile outDataNamesList inWidth inHeight inNumChannels "
    "inDataFormat inDataNorm inMean inScale resizeWidth resizeHeight inResizeType numParamBits "
    "numFeatureBits quantizationStyle calibrationOption foldPreBnConv2D inDataPadInTIDL "
    "outputFeature16bitNamesList params16bitNamesList";

/// Valid keys that plumb does not act on. They are listed so as not to be reported as typos.
constexpr std::string_view kUnusedKeys =
    "outputNetFile outputParamsFile netBinFile ioConfigFile outData writeOutput postProcType "
    "debugTraceLevel writeTraceLevel padInBuffInTB perfSimConfig perfSimTool tidlStatsTool "
    "quantRoundAdd mixedPrecisionFactor percentileActRangeShrink inDataNamesList outElementType "
    "outFileFormat inLayout outLayout";

constexpr size_t kMostRemarks = 10;
constexpr size_t kMostListedKeys = 24;
constexpr size_t kLongestQuote = 200;

bool is_among(std::string_view keys, const std::string& key) {
  const std::vector<std::string> all = split_list(keys);
  return std::count(all.begin(), all.end(), key) > 0;
}

/// The known key that `key` is, or is a misspelling of.
std::optional<std::string> meant_key(const std::string& key) {
  static const std::vector<std::string> known =
      split_list(fmt::format("{} {} {}", kFrameKeys, kNetworkKeys, kUnusedKeys));
  const auto same = std::find_if(known.begin(), known.end(), [&](const std::string& each) {
    return each.size() == key.size() && lowercase(each) == lowercase(key);
  });
  return same != known.end() ? *same : nearest_spelling(key, known);
}

std::optional<double> number_in(std::string_view text) {
  text.remove_prefix(text.starts_with('+') ? 1 : 0);
  const std::optional<double> number = parse_number<double>(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

bool is_regular_file(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

}  // namespace

Config::Config(std::string path, std::string_view bytes)
    : path_(std::move(path)), lines_(parse_config(bytes)) {}

std::optional<Config> Config::read(const std::string& path) {
  if (!is_regular_file(path)) {
    return std::nullopt;
  }
  const MappedFile file(path);
  return is_config(file.text()) ? std::optional(Config(path, file.text())) : std::nullopt;
}

bool Config::is_import() const {
  return std::any_of(lines_.begin(), lines_.end(), [](const ConfigLine& line) {
    return lowercase(line.key) == "inputnetfile" || line.key == "outputNetFile";
  });
}

const ConfigLine* Config::find(std::string_view key) const {
  const auto found = std::find_if(lines_.rbegin(), lines_.rend(), [&](const ConfigLine& line) {
    return line.is_assignment && line.key == key;
  });
  return found == lines_.rend() ? nullptr : &*found;
}

std::string Config::text(std::string_view key) const {
  const ConfigLine* line = find(key);
  return line == nullptr ? "" : line->value;
}

int Config::integer(std::string_view key, int fallback, int least, int most) const {
  const std::vector<std::string> items = split_list(text(key));
  // Some keys have a value for each of the network's inputs, and plumb takes one for all.
  const bool is_one =
      !items.empty() && std::count(items.begin(), items.end(), items.front()) == std::ssize(items);
  const std::optional<double> number = is_one ? number_in(items.front()) : std::nullopt;
  if (has(key) &&
      !(number && *number >= least && *number <= most && *number == std::floor(*number))) {
    refuse(key, fmt::format("a whole number from {} to {}", least, with_commas(most)));
  }
  return number ? static_cast<int>(*number) : fallback;
}

std::vector<double> Config::numbers(std::string_view key) const {
  const std::string value = text(key);
  std::vector<double> numbers;
  for (const std::string& item : split_list(value)) {
    // A comma might be a decimal one, and TIDL would stop reading there.
    const std::optional<double> number = number_in(item);
    if (!number || value.find(',') != std::string::npos) {
      refuse(key, "decimal numbers such as 0.017, with spaces between them");
    }
    numbers.push_back(*number);
  }
  return numbers;
}

std::optional<std::string> Config::find_file(std::string_view key) const {
  const std::string path =
      std::filesystem::path(path_).parent_path() / replaced(text(key), "\\", "/");
  return has(key) && is_regular_file(path) ? std::optional(path) : std::nullopt;
}

std::string Config::file(std::string_view key) const {
  if (!has(key)) {
    for (const ConfigLine& line : lines_) {
      if (const auto typo = describe_typo(line); typo && meant_key(line.key) == key) {
        fail(ErrorKind::Malformed, "{}", *typo);
      }
    }
    fail(ErrorKind::Malformed, "{} has no {}; add a line such as {} = \"PATH\"", path_, key, key);
  }
  if (std::optional<std::string> path = find_file(key)) {
    return std::move(*path);
  }
  refuse(key, "a file that exists, by its full path or its path from the config's folder");
}

void Config::refuse(std::string_view key, std::string_view expected) const {
  const ConfigLine* line = find(key);
  fail(ErrorKind::Malformed, "{}{}: {} must be {}; found '{}'", path_,
       line == nullptr ? "" : fmt::format(", line {}", line->number), key, expected,
       text(key).substr(0, kLongestQuote));
}

std::optional<std::string> Config::describe_typo(const ConfigLine& line) const {
  const std::optional<std::string> meant = meant_key(line.key);
  if (line.is_assignment && meant.value_or(line.key) == line.key) {
    return std::nullopt;
  }
  const std::string advice =
      line.is_assignment
          ? fmt::format("there is no key '{}'; did you mean {}?", line.key, *meant)
          : fmt::format("it should read '{} = {}', with a space on each side of the =",
                        meant.value_or("KEY"),
                        line.value.empty() ? "VALUE" : line.value.substr(0, kLongestQuote));
  return fmt::format("{}, line {}, is skipped, as TIDL skips it without a word: {}", path_,
                     line.number, advice);
}

std::vector<std::string> Config::notes() const {
  std::vector<std::string> notes;
  std::vector<std::string> unused;
  std::map<std::string, const ConfigLine*> earlier;
  const bool imports = is_import();
  for (const ConfigLine& line : lines_) {
    if (notes.size() == kMostRemarks) {
      break;
    }
    if (std::optional<std::string> typo = describe_typo(line)) {
      notes.push_back(std::move(*typo));
      continue;
    }
    const ConfigLine* before = std::exchange(earlier[line.key], &line);
    if (!is_among(kFrameKeys, line.key) && !(imports && is_among(kNetworkKeys, line.key))) {
      unused.insert(unused.end(), before == nullptr ? 1 : 0, line.key.substr(0, kLongestQuote));
    } else if (before != nullptr && before->value != line.value) {
      notes.push_back(fmt::format("{}: {} is set on line {}, and again on line {}, which wins",
                                  path_, line.key, before->number, line.number));
    }
  }
  if (!unused.empty()) {
    notes.push_back(
        fmt::format("{}: keys without effect here: {}", path_, listed(unused, kMostListedKeys)));
  }
  return notes;
}

}  // namespace plumb::tidl
