#include "report/redactor.h"

#include <algorithm>

#include "support/text.h"

namespace plumb {
namespace {

constexpr std::string_view kExec = "exec:";
constexpr const char* kHidden = "...";

/// A shorter word, such as 0 or GPU, is no secret, and would turn up in any message by chance.
constexpr size_t kShortestPrivateWord = 4;

}  // namespace

Redactor::Redactor(const std::string& choice, const std::vector<std::string>& settings) {
  if (lowercase(choice).starts_with(kExec)) {
    add(choice, kExec.size());
  }
  for (const std::string& setting : settings) {
    if (const size_t equals = setting.find('='); equals != std::string::npos) {
      add(setting, equals + 1);
    }
  }
  std::erase_if(parts_, [](const std::string& part) { return part.size() < kShortestPrivateWord; });
  std::sort(parts_.begin(), parts_.end(),
            [](const std::string& a, const std::string& b) { return a.size() > b.size(); });
}

void Redactor::add(std::string value, size_t public_length) {
  for (const std::string& word : split(std::string_view(value).substr(public_length), " \t'\"")) {
    // A path stays whole, since its folders have everyday names.
    const bool is_url = word.find("://") != std::string::npos;
    const std::vector<std::string> pieces = split(word, is_url ? "@=:,/?&" : "@=:,");
    parts_.insert(parts_.end(), pieces.begin(), pieces.end());
  }
  std::string shown = value.substr(0, public_length) + kHidden;
  values_.push_back({std::move(value), std::move(shown)});
}

// Inside longer words too: OpenVINO, for one, runs a value into the next word of its message.
std::string Redactor::message(std::string text) const {
  for (const std::string& part : parts_) {
    text = replaced(text, part, kHidden);
  }
  return text;
}

std::string Redactor::command_line(std::span<const std::string> words) const {
  std::string line = "plumb";
  for (std::string word : words) {
    for (const auto& [value, shown] : values_) {
      word = replaced(word, value, shown);
    }
    line += " " + shell_word(word);
  }
  return line;
}

void Redactor::redact(Json& json, bool is_message) const {
  if (json.is_string()) {
    std::string text = json;
    for (const auto& [value, shown] : values_) {
      text = replaced(text, shell_word(value), shell_word(shown));
    }
    json = is_message ? message(std::move(text)) : text;
  } else if (json.is_structured()) {
    for (const auto& item : json.items()) {
      const std::string& key = item.key();
      redact(item.value(), is_message || key == "message" || key == "notes" || key == "runtime");
    }
  }
}

}  // namespace plumb
