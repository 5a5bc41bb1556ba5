#include "cli/help.h"

#include <set>

#include "report/terminal.h"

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

void print_option(Terminal& out, const OptionInfo& option) {
  const std::string label = option.label();
  if (label.size() + 2 > kLabelWidth) {
    out.line(label, kIndent);
    out.paragraph(option.help, kIndent + kLabelWidth);
  } else {
    out.paragraph(fmt::format("{:{}}{}", label, kLabelWidth, option.help), kIndent, kLabelWidth);
  }
}

void print_group(Terminal& out, const std::string& group, std::span<const OptionInfo> options) {
  print_heading(out, group);
  for (const OptionInfo& option : options) {
    if (option.group == group) {
      print_option(out, option);
    }
  }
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

std::string usage_of(const Command& command) {
  std::string usage = "plumb " + command.name;
  for (const OptionInfo& option : options_of(command)) {
    if (option.is_required) {
      usage += " " + option.label();
    } else if (option.is_positional) {
      usage += " [" + option.label() + "]";
    }
  }
  return command.job == nullptr ? usage : usage + " [OPTIONS]";
}

void print_help(const Command& command) {
  Terminal out = wrapping_terminal(stdout);
  out.line({styled("Usage:", Style::Bold), " ", usage_of(command)});
  out.line();
  out.paragraph(command.description);
  print_heading(out, "Examples");
  for (const Example& example : command.examples) {
    out.paragraph(styled(fmt::format("# {}", example.purpose), Style::Dim), kIndent);
    out.line(std::string(example.command), kIndent);
  }
  const std::vector<OptionInfo> options = options_of(command);
  std::set<std::string> groups;
  for (const OptionInfo& first : options) {
    if (groups.insert(first.group).second) {
      print_group(out, first.group, options);
    }
  }
}

}  // namespace plumb::cli
