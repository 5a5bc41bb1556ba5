#include "cli/help.h"

#include <fmt/core.h>

#include "support/text.h"

namespace plumb::cli {
namespace {

constexpr size_t kLabelWidth = 28;
constexpr size_t kWidthWhenPiped = 100;

Terminal wrapping_terminal(std::FILE* stream) {
  TerminalTraits traits = detect_terminal(stream);
  if (traits.width == 0) {
    traits.width = kWidthWhenPiped;
  }
  return {stream, traits};
}

void print_heading(Terminal& out, const std::string& title) {
  out.line();
  out.line(styled(title + ":", Style::Bold));
}

std::string label_of(const Option& option) {
  if (option.is_flag() || option.is_positional()) {
    return option.name;
  }
  return option.name + " " + (option.choices.empty() ? option.value : join(option.choices, "|"));
}

void print_option(Terminal& out, const Option& option) {
  const std::string label = label_of(option);
  const std::string help = option.help + (option.repeatable ? " Repeatable." : "");
  if (label.size() + 2 > kLabelWidth) {
    out.line(label, kIndent);
    out.paragraph(help, kIndent + kLabelWidth);
  } else {
    out.paragraph(fmt::format("{:{}}{}", label, kLabelWidth, help), kIndent, kLabelWidth);
  }
}

std::string usage_of(const Command& command) {
  std::string positionals;
  std::string required;
  for (const OptionGroup& group : command.groups) {
    for (const Option& option : group.options) {
      if (option.required) {
        (option.is_positional() ? positionals : required) += " " + label_of(option);
      }
    }
  }
  return fmt::format("plumb {}{}{} [OPTIONS]", command.name, positionals, required);
}

}  // namespace

void print_overview(std::span<const Command> commands, std::FILE* stream) {
  Terminal out = wrapping_terminal(stream);
  out.paragraph(
      "plumb runs neural networks. When the numbers come out wrong, it names the layer, says why, "
      "and writes a repaired model.");
  out.line();
  out.line({styled("Usage:", Style::Bold), " plumb COMMAND [OPTIONS]"});

  print_heading(out, "Commands");
  Table table{.columns = {{}, {}}};
  for (const Command& command : commands) {
    table.rows.push_back({command.name, command.summary});
  }
  out.table(table, kIndent);

  print_heading(out, "Exit status");
  out.line("0  done, or passed", kIndent);
  out.line("1  the model was judged wrong, or no repair was found", kIndent);
  out.line("2  the job could not be done", kIndent);
  out.line("3  inconclusive: no fault was found, and none was ruled out", kIndent);
  out.line();
  out.line("`plumb COMMAND --help` gives options and examples, and `plumb --version` the version.");
}

void print_help(const Command& command, std::FILE* stream) {
  Terminal out = wrapping_terminal(stream);
  out.line({styled("Usage:", Style::Bold), " ", usage_of(command)});
  out.line();
  out.paragraph(command.description.empty() ? command.summary : command.description);
  if (!command.examples.empty()) {
    print_heading(out, "Examples");
  }
  for (const Example& example : command.examples) {
    out.paragraph(styled("# " + example.purpose, Style::Dim), kIndent);
    out.line(example.command, kIndent);
  }
  for (const OptionGroup& group : command.groups) {
    print_heading(out, group.title);
    for (const Option& option : group.options) {
      print_option(out, option);
    }
  }
}

}  // namespace plumb::cli
