#pragma once

#include <CLI/CLI.hpp>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "jobs/request.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::cli {

/// What the words of a command line ask for.
struct Arguments {
  jobs::Request request;
  std::vector<std::string> plugins;
  std::string json;
  std::string html;
  std::string junit;
  std::string shell;
  bool lists_operators = false;
};

/// An option, as its user is told of it.
struct OptionInfo {
  std::string name;
  std::string value;  ///< What help calls it, such as "N". Empty for a switch or a positional.
  std::string help;
  std::string group;
  std::vector<std::string>
      choices;  ///< What a shell may offer. If there are none, it offers files.
  bool is_positional = false;
  bool is_required = false;
  bool is_repeatable = false;

  std::string label() const { return value.empty() ? name : name + " " + value; }
};

/// Declares options on a command, each bound to its place in the arguments.
class Options {
 public:
  Options(CLI::App& app, Arguments& arguments)
      : app_(app), arguments_(arguments), request_(arguments.request) {}

  Arguments& arguments() const { return arguments_; }
  jobs::Request& request() const { return request_; }

  /// The heading under which help lists the options that follow.
  Options& group(std::string title) {
    group_ = std::move(title);
    return *this;
  }

  /// `value` is what help calls it, such as "N". An option that fills a vector may be repeated.
  template <typename T>
  CLI::Option* add(const std::string& name, const std::string& value, T& target,
                   const std::string& help) {
    CLI::Option* option = app_.add_option(name, target, help)->allow_extra_args(false);
    if constexpr (std::is_assignable_v<T&, int> && !std::is_assignable_v<T&, const char*>) {
      option->transform(without_leading_zeros);
    }
    return declared(option, value);
  }

  /// Sets `target` to `value` if it is given.
  CLI::Option* flag(const std::string& name, bool& target, const std::string& help,
                    bool value = true);

  /// `parse` turns the user's word into the target's type, or fails.
  template <typename T, typename Parse>
  CLI::Option* parsed(const std::string& name, const std::string& value, T& target, Parse parse,
                      const std::string& help) {
    const auto store = [&target, name, parse](const std::string& word) {
      target = within(name, [&] { return parse(word); });
    };
    return declared(app_.add_option_function<std::string>(name, store, help), value);
  }

  /// Accepts one of `words`, ignoring case. `parse` gets the spelling in `words`.
  template <typename T, typename Parse>
  CLI::Option* choice(const std::string& name, const std::vector<std::string>& words, T& target,
                      Parse parse, const std::string& help) {
    const std::string value = name.starts_with('-') ? join(words, "|") : "";
    return offering(words, parsed(name, value, target, parse, help))
        ->transform(CLI::IsMember(words, CLI::ignore_case));
  }

  /// The same for an enumeration, or a bool, whose values are indices into `names`.
  template <typename T, typename Names>
  CLI::Option* choice(const std::string& name, const Names& names, std::optional<T>& target,
                      const std::string& help) {
    const std::vector<std::string> words(names.begin(), names.end());
    const auto place = [words](const std::string& word) {
      return static_cast<T>(std::find(words.begin(), words.end(), word) - words.begin());
    };
    return choice(name, words, target, place, help);
  }

  /// Those that have been declared, in their order.
  std::vector<OptionInfo> described() const;

  // The groups that several commands share.
  void model(bool is_required = true);
  void precision();
  void quantizer();
  void target();
  void target_options();
  void reference();
  void verdict();
  void data();
  void runtime(bool is_required = false);
  void device();
  void dumps();
  void scoring();
  void generation(const std::string& help);
  void product(const std::string& file, const std::string& more_help = "");
  void force();
  void threads();
  void time_limit();
  void page(bool has_images = true);
  void limits_and_reporting();

 private:
  /// CLI11 would read 017 as octal.
  static std::string without_leading_zeros(const std::string& number);

  CLI::Option* declared(CLI::Option* option, const std::string& value);
  CLI::Option* offering(std::vector<std::string> choices, CLI::Option* option);

  CLI::App& app_;
  Arguments& arguments_;
  jobs::Request& request_;
  std::string group_;
  std::map<const CLI::Option*, std::vector<std::string>> choices_;
};

/// The options that say what is checked, as the user gave them, for a command to suggest.
std::string repeated_words(const CLI::App& app);

}  // namespace plumb::cli
