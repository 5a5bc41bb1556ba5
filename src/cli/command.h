#pragma once

// How a command describes itself. One file a command fills in a `Command`; commands.h lists them.

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <memory>
#include "compare/outcome.h"
#include "report/json_file.h"
#include "report/terminal.h"
#include "support/file_guard.h"

namespace plumb::cli {

enum class ExitStatus : uint8_t {
  Done = 0,          ///< Done, or passed.
  Wrong = 1,         ///< Judged wrong, or no repair was found.
  NotDone = 2,       ///< The job could not be done.
  Inconclusive = 3,  ///< No fault was found, and none was ruled out.
};

constexpr ExitStatus status_of(Outcome outcome) {
  if (outcome == Outcome::Inconclusive) {
    return ExitStatus::Inconclusive;
  }
  return outcome == Outcome::Pass ? ExitStatus::Done : ExitStatus::Wrong;
}

struct Option {
  std::string name;   ///< "--threads", "-o", or "MODEL" for a positional argument.
  std::string value;  ///< What help calls its value, such as "N". Empty for a flag.
  std::string help;
  std::vector<std::string> choices;  ///< In lower case; the user's may be in any.
  bool repeatable = false;
  bool required = false;

  bool is_positional() const { return !name.starts_with('-'); }
  bool is_flag() const { return !is_positional() && value.empty() && choices.empty(); }
};

struct OptionGroup {
  std::string title;
  std::vector<Option> options;
};

/// What the user gave, by option name.
class Arguments {
 public:
  void add(const std::string& name, std::string value);

  /// Gives an option a value that comes from a config, unless the user has given it one.
  void imply(const std::string& name, std::string value);
  bool is_implied(const std::string& name) const { return implied_.contains(name); }

  bool has(const std::string& name) const { return values_.contains(name); }
  std::vector<std::string> all(const std::string& name) const;
  std::string text(const std::string& name, const std::string& fallback = "") const;

  /// These fail, naming the option, on anything but what they promise.
  std::optional<int64_t> integer(const std::string& name, int64_t least, int64_t most) const;
  std::optional<double> number(const std::string& name) const;

  /// Numbers between commas or spaces, each perhaps a fraction such as 1/255.
  std::vector<double> numbers(const std::string& name) const;

  const std::map<std::string, std::vector<std::string>>& values() const { return values_; }

  /// Every file that the arguments lead to is made known here. Copies of them share it.
  FileGuard& files() const { return *files_; }

 private:
  std::shared_ptr<FileGuard> files_ = std::make_shared<FileGuard>();
  std::map<std::string, std::vector<std::string>> values_;
  std::set<std::string> implied_;
};

/// One use of a command.
struct Invocation {
  const Arguments& arguments;
  Terminal& out;

  /// The object that `--json` writes, even if the command throws. It starts with "schema_version"
  /// and "command".
  Json& report;

  /// What `--html` draws beyond the report. Null unless it was asked for.
  Json* page = nullptr;
};

struct Example {
  std::string purpose;
  std::string command;
};

struct Command {
  std::string name;
  std::string summary;              ///< One line, for the list of commands.
  std::string description;          ///< A paragraph, for its own help.
  std::vector<OptionGroup> groups;  ///< Limits, `--json` and `--help` are added to every command.
  std::vector<Example> examples;
  ExitStatus (*run)(const Invocation&) = nullptr;
  bool has_page = false;  ///< Whether it takes `--html`.
};

}  // namespace plumb::cli
