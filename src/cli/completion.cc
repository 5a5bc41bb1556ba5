#include "cli/completion.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "support/text.h"

namespace plumb::cli {
namespace {

// Bash splits words at = and :, so `--precision=fp` arrives as three.
constexpr std::string_view kBashScript = R"sh(# Completion for plumb, from `plumb completion bash`.
_plumb() {
  local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]}
  local flags= valued= operands= choices=
  if [[ $word == = ]]; then
    word=
  elif [[ $previous == = ]]; then
    previous=${COMP_WORDS[COMP_CWORD-2]}
  fi
  case ${COMP_WORDS[1]} in
@CASES@  esac
  if ((COMP_CWORD == 1)); then
    choices='@COMMANDS@ --help --version'
  elif [[ " $valued " != *" $previous "* ]]; then
    [[ $word == -* ]] && choices="$flags $valued --help" || choices=$operands
  fi
  if [[ -z $choices ]]; then
    compopt -o default
    COMPREPLY=()
    return
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
  if [[ ${COMPREPLY[*]} == *: ]]; then
    compopt -o nospace
  fi
}
complete -F _plumb plumb
)sh";

// It works both as a file on fpath and when it is sourced.
constexpr std::string_view kZshScript = R"sh(#compdef plumb
# Completion for plumb, from `plumb completion zsh`.
_plumb_choose() {
  local -a choices=(${=argv[-1]})
  compadd "${(@)argv[1,-2]}" -S '' -- ${(M)choices:#*:}
  compadd "${(@)argv[1,-2]}" -- ${choices:#*:}
}
_plumb() {
  if ((CURRENT == 2)); then
    local -a commands=(
@COMMANDS@      '--help:List the commands'
      '--version:Print the version'
    )
    _describe command commands
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
@CASES@  esac
}
if [[ $funcstack[1] == _plumb ]]; then
  _plumb "$@"
else
  compdef _plumb plumb
fi
)sh";

/// The first sentence, which is short enough for a menu.
std::string menu_text(const OptionInfo& option) {
  const std::string sentence = option.help.substr(0, option.help.find(". "));
  return sentence.ends_with('.') ? sentence.substr(0, sentence.size() - 1) : sentence;
}

std::string bash_case(const Command& command) {
  std::vector<std::string> flags;
  std::vector<std::string> valued;
  std::string operands;
  std::string choices;
  for (const OptionInfo& option : options_of(command)) {
    if (option.is_positional) {
      operands = join(option.choices, " ");
      continue;
    }
    (option.value.empty() ? flags : valued).push_back(option.name);
    if (!option.choices.empty()) {
      choices +=
          fmt::format("        {}) choices='{}' ;;\n", option.name, join(option.choices, " "));
    }
  }
  return fmt::format(
      "    {})\n      flags='{}'\n      valued='{}'\n      operands='{}'\n"
      "      case $previous in\n{}      esac ;;\n",
      command.name, join(flags, " "), join(valued, " "), operands, choices);
}

std::string bash_script(std::span<const Command> commands) {
  std::vector<std::string> names;
  std::string cases;
  for (const Command& command : commands) {
    names.push_back(command.name);
    cases += bash_case(command);
  }
  return replaced(replaced(kBashScript, "@COMMANDS@", join(names, " ")), "@CASES@", cases);
}

/// In the form that `_arguments` reads.
std::string zsh_specification(const OptionInfo& option) {
  const std::string action = option.choices.empty()
                                 ? "_files"
                                 : fmt::format("_plumb_choose \"{}\"", join(option.choices, " "));
  std::string value = ": :" + replaced(action, ":", "\\:");
  if (option.is_positional) {
    return value;
  }
  const bool joins_value = !option.value.empty() && option.name.starts_with("--");
  return fmt::format("{}{}{}[{}]{}", option.is_repeatable ? "*" : "", option.name,
                     joins_value ? "=" : "", replaced(menu_text(option), "]", "\\]"),
                     option.value.empty() ? "" : value);
}

std::string zsh_script(std::span<const Command> commands) {
  std::string names;
  std::string cases;
  for (const Command& command : commands) {
    names += fmt::format("      {}\n", shell_word(command.name + ":" + command.summary));
    cases += fmt::format("    {}) _arguments '--help[List the options]'", command.name);
    for (const OptionInfo& option : options_of(command)) {
      cases += " \\\n      " + shell_word(zsh_specification(option));
    }
    cases += " ;;\n";
  }
  return replaced(replaced(kZshScript, "@COMMANDS@", names), "@CASES@", cases);
}

std::string fish_line(const Command& command, const OptionInfo& option) {
  std::string line = fmt::format("complete -c plumb -n '__plumb_is {}'", command.name);
  if (!option.is_positional) {
    line += option.name.starts_with("--") ? " -l " + option.name.substr(2)
                                          : " -s " + option.name.substr(1);
    line += option.value.empty() ? "" : " -r";
  }
  line += option.choices.empty() ? "" : " -f -a " + shell_word(join(option.choices, " "));
  return line + " -d " + shell_word(menu_text(option)) + "\n";
}

std::string fish_script(std::span<const Command> commands) {
  std::string script = R"sh(# Completion for plumb, from `plumb completion fish`.
function __plumb_is
    set -l words (commandline -opc)
    test "$words[2]" = "$argv[1]"
end
complete -c plumb -l help -d 'List the commands or options'
complete -c plumb -n __plumb_is -l version -d 'Print the version'
)sh";
  for (const Command& command : commands) {
    script += fmt::format("complete -c plumb -n __plumb_is -f -a {} -d {}\n", command.name,
                          shell_word(command.summary));
    for (const OptionInfo& option : options_of(command)) {
      // Fish offers files wherever nothing else is said.
      script += option.is_positional && option.choices.empty() ? "" : fish_line(command, option);
    }
  }
  return script;
}

struct Shell {
  std::string_view name;
  std::string (*script)(std::span<const Command> commands);
};

constexpr auto kShells =
    std::to_array<Shell>({{"bash", bash_script}, {"zsh", zsh_script}, {"fish", fish_script}});

}  // namespace

std::vector<std::string> shell_names() {
  std::vector<std::string> names(kShells.size());
  std::transform(kShells.begin(), kShells.end(), names.begin(),
                 [](const Shell& shell) { return std::string(shell.name); });
  return names;
}

std::string completion_script(std::string_view shell, std::span<const Command> commands) {
  const auto is_named = [&](const Shell& each) { return each.name == shell; };
  return std::find_if(kShells.begin(), kShells.end(), is_named)->script(commands);
}

}  // namespace plumb::cli
