#include "cli/private_words.h"

#include <algorithm>

#include "support/text.h"

namespace plumb::cli {
namespace {

struct Redaction {
  std::string value;
  std::string shown;
};

std::vector<Redaction> redactions_for(const Arguments& arguments) {
  std::vector<Redaction> redactions;
  if (const std::string runtime = arguments.text("--on"); lowercase(runtime).starts_with("exec:")) {
    redactions.push_back({runtime, "exec:..."});
  }
  for (const std::string& option : arguments.all("--runtime-option")) {
    if (const size_t equals = option.find('='); equals != std::string::npos) {
      redactions.push_back({option, option.substr(0, equals) + "=..."});
    }
  }
  return redactions;
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

Json redacted(const Json& json, const std::vector<Redaction>& redactions) {
  if (const auto* given = std::get_if<std::string>(&json.content())) {
    std::string text = *given;
    for (const auto& [value, shown] : redactions) {
      text = replaced(replaced(text, shell_word(value), shell_word(shown)), value, shown);
    }
    return text;
  }
  if (const auto* items = std::get_if<Json::Array>(&json.content())) {
    Json copy = Json::array();
    for (const Json& item : *items) {
      copy.push_back(redacted(item, redactions));
    }
    return copy;
  }
  if (const auto* given = std::get_if<Json::Object>(&json.content())) {
    Json::Object members;
    for (const auto& [key, value] : *given) {
      members.emplace_back(key, redacted(value, redactions));
    }
    return Json::object(std::move(members));
  }
  return json;
}

}  // namespace

Json without_private_words(const Json& report, const Arguments& arguments) {
  return redacted(report, redactions_for(arguments));
}

std::string shareable_command_line(std::span<const std::string> words, const Arguments& arguments) {
  const std::vector<Redaction> redactions = redactions_for(arguments);
  std::string line = "plumb";
  for (std::string word : words) {
    for (const auto& [value, shown] : redactions) {
      word = replaced(word, value, shown);
    }
    line += " " + shell_word(word);
  }
  return line;
}

}  // namespace plumb::cli
