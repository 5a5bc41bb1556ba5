#include "cli/parsing.h"

#include <algorithm>

#include "support/spelling.h"

namespace plumb::cli {
namespace {

std::string suggestion(const std::string& word, std::span<const std::string> known) {
  const std::optional<std::string> nearest = nearest_spelling(word, known);
  return nearest ? fmt::format("; did you mean '{}'?", *nearest) : "";
}

[[noreturn]] void fail_for_extra(const CLI::App& app) {
  const std::vector<std::string> extras = app.remaining();
  const auto unknown = std::find_if(extras.begin(), extras.end(), [](const std::string& word) {
    return word.starts_with('-') && word != "--";
  });
  if (unknown == extras.end()) {
    fail(ErrorKind::Usage,
         "did not expect '{}'; an option takes one value, so repeat it to give several",
         extras.back());
  }
  std::vector<std::string> names;
  for (const CLI::Option* option : app.get_options()) {
    names.push_back(option->get_name());
  }
  const std::string name = unknown->substr(0, unknown->find('='));
  fail(ErrorKind::Usage, "there is no option '{}'{}", name, suggestion(name, names));
}

}  // namespace

const Command& find_command(std::span<const Command> commands, const std::string& name) {
  std::vector<std::string> names;
  for (const Command& command : commands) {
    if (command.name == name) {
      return command;
    }
    names.push_back(command.name);
  }
  fail(ErrorKind::Usage, "there is no command '{}'{}\n`plumb --help` lists the commands.", name,
       suggestion(name, names));
}

void parse_words(CLI::App& app, std::span<const std::string> words) {
  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    // Report unknown words first, since a misspelled option also causes other parse errors.
    if (app.remaining_size() > 0) {
      fail_for_extra(app);
    }
    const std::string_view message = error.what();
    if (error.get_name() == "ArgumentMismatch" && message.find(':') != std::string_view::npos) {
      fail(ErrorKind::Usage, "{} needs a value, and takes it only once",
           message.substr(0, message.find(':')));
    }
    fail(ErrorKind::Usage, "{}", message);
  }
}

std::string find_value(std::span<const std::string> words, const std::string& option) {
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i] == option && i + 1 < words.size() && !words[i + 1].starts_with("--")) {
      return words[i + 1];
    }
    if (words[i].starts_with(option + "=")) {
      return words[i].substr(option.size() + 1);
    }
  }
  return "";
}

}  // namespace plumb::cli
