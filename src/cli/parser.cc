// The only file that includes CLI11, which is slow to compile.

#include "cli/parser.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "support/error.h"
#include "support/spelling.h"
#include "support/text.h"

namespace plumb::cli {
namespace {

std::vector<Option> options_of(const Command& command) {
  std::vector<Option> options;
  for (const OptionGroup& group : command.groups) {
    options.insert(options.end(), group.options.begin(), group.options.end());
  }
  return options;
}

void declare(CLI::App& app, const Option& option) {
  if (option.is_flag()) {
    app.add_flag(option.name)->disable_flag_override();
  } else {
    app.add_option(option.name)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }
}

[[noreturn]] void fail_for_extra(const std::vector<std::string>& extras,
                                 const std::vector<Option>& options) {
  const auto unknown = std::find_if(extras.begin(), extras.end(),
                                    [](const std::string& word) { return word.starts_with('-'); });
  if (unknown == extras.end()) {
    fail(ErrorKind::Usage,
         "did not expect '{}'; an option takes one value, so repeat it to give several",
         extras.front());
  }
  std::vector<std::string> names(options.size());
  std::transform(options.begin(), options.end(), names.begin(),
                 [](const Option& option) { return option.name; });
  const std::string name = unknown->substr(0, unknown->find('='));
  fail(ErrorKind::Usage, "there is no option '{}'{}", name, suggestion(name, names));
}

std::string checked_choice(const Option& option, const std::string& given) {
  if (option.choices.empty()) {
    return given;
  }
  std::string choice = lowercase(given);
  if (std::find(option.choices.begin(), option.choices.end(), choice) == option.choices.end()) {
    fail(ErrorKind::Usage, "{}: expected one of {}, found '{}'", option.name,
         join(option.choices, ", "), given);
  }
  return choice;
}

Arguments parse(const std::vector<Option>& options, std::span<const std::string> words) {
  CLI::App app;
  app.set_help_flag();
  app.allow_extras();
  for (const Option& option : options) {
    declare(app, option);
  }
  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::ArgumentMismatch& error) {
    const std::string_view message = error.what();
    if (message.ends_with("missing")) {
      fail(ErrorKind::Usage, "{} needs a value", message.substr(0, message.find(':')));
    }
    fail(ErrorKind::Usage, "{}", message);
  } catch (const CLI::ParseError& error) {
    fail(ErrorKind::Usage, "{}", error.what());
  }
  std::vector<std::string> extras = app.remaining();
  std::erase(extras, "--");
  if (!extras.empty()) {
    fail_for_extra(extras, options);
  }

  Arguments arguments;
  for (const Option& option : options) {
    const std::vector<std::string>& given = app.get_option(option.name)->results();
    if (given.empty() && option.required) {
      fail(ErrorKind::Usage, "{}{}{} is required", option.name, option.value.empty() ? "" : " ",
           option.value);
    }
    if (given.size() > 1 && !option.repeatable && !option.is_flag()) {
      fail(ErrorKind::Usage, "{} may be given only once", option.name);
    }
    for (const std::string& value : given) {
      arguments.add(option.name, checked_choice(option, value));
    }
  }
  return arguments;
}

}  // namespace

Arguments parse_arguments(const Command& command, std::span<const std::string> words) {
  try {
    return parse(options_of(command), words);
  } catch (const Error& error) {
    fail(ErrorKind::Usage, "{}\n`plumb {} --help` lists the options, with examples.", error.what(),
         command.name);
  }
}

std::string suggestion(const std::string& word, std::span<const std::string> known) {
  const std::optional<std::string> nearest = nearest_spelling(word, known);
  return nearest ? fmt::format("; did you mean '{}'?", *nearest) : "";
}

}  // namespace plumb::cli
