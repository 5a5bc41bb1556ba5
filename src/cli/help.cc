#include "cli/help.h"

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

std::string label_of(const CLI::Option& option) {
  return option.get_name() +
         (option.get_option_text().empty() ? "" : " " + option.get_option_text());
}

void print_option(Terminal& out, const CLI::Option& option) {
  const std::string label = label_of(option);
  if (label.size() + 2 > kLabelWidth) {
    out.line(label, kIndent);
    out.paragraph(option.get_description(), kIndent + kLabelWidth);
  } else {
    out.paragraph(fmt::format("{:{}}{}", label, kLabelWidth, option.get_description()), kIndent,
                  kLabelWidth);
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

void print_help(const Command& command, const CLI::App& app) {
  Terminal out = wrapping_terminal(stdout);
  std::string usage = " plumb " + command.name;
  for (const CLI::Option* option : app.get_options(&CLI::Option::get_required)) {
    usage += " " + label_of(*option);
  }
  out.line({styled("Usage:", Style::Bold), usage, " [OPTIONS]"});
  out.line();
  out.paragraph(command.description);
  print_heading(out, "Examples");
  for (const Example& example : command.examples) {
    out.paragraph(styled(fmt::format("# {}", example.purpose), Style::Dim), kIndent);
    out.line(std::string(example.command), kIndent);
  }
  for (const std::string& group : app.get_groups()) {
    print_heading(out, group);
    for (const CLI::Option* option :
         app.get_options([&](const CLI::Option* each) { return each->get_group() == group; })) {
      print_option(out, *option);
    }
  }
}

}  // namespace plumb::cli
