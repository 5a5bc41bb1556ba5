#include "cli/manual.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/help.h"
#include "report/terminal.h"
#include "support/text.h"

namespace plumb::cli {
namespace {

constexpr size_t kManualWidth = 110;

using CommandNames = std::vector<std::string>;

struct ManualEntry {
  OptionInfo option;
  CommandNames commands;  ///< Those that take it, with this very meaning.
};

using ManualEntries = std::vector<ManualEntry>;

ManualEntries entries_of(std::span<const Command> commands) {
  ManualEntries entries;
  for (const Command& command : commands) {
    for (const OptionInfo& option : options_of(command)) {
      auto entry = std::find_if(entries.begin(), entries.end(), [&](const ManualEntry& each) {
        return each.option.label() == option.label() && each.option.help == option.help;
      });
      if (entry == entries.end()) {
        entry = entries.insert(entry, {option, {}});
      }
      entry->commands.push_back(command.name);
    }
  }
  return entries;
}

/// Removes the entries that pass the test, and gives them in their order.
template <typename Test>
ManualEntries take_entries(ManualEntries& entries, const Test& test) {
  const auto rest = std::stable_partition(entries.begin(), entries.end(), test);
  ManualEntries taken(entries.begin(), rest);
  entries.erase(entries.begin(), rest);
  return taken;
}

/// Help uses backquotes as Markdown does, but means a star literally.
std::string as_markdown(const std::string& help) {
  return replaced(help, "*", "\\*");
}

void print_block(Terminal& out, const std::string& text) {
  out.line();
  out.paragraph(text);
}

void print_entries(Terminal& out, const ManualEntries& entries) {
  if (!entries.empty()) {
    out.line();
  }
  for (const ManualEntry& entry : entries) {
    out.paragraph(fmt::format("- `{}`: {}", entry.option.label(), as_markdown(entry.option.help)),
                  0, kIndent);
  }
}

/// Names the jobs that take an option, or those that do not if they are fewer.
std::string takers_of(const ManualEntry& entry, std::span<const Command> commands) {
  CommandNames takers;
  CommandNames others;
  for (const Command& command : commands) {
    if (command.job != nullptr) {
      const bool takes = std::count(entry.commands.begin(), entry.commands.end(), command.name) > 0;
      (takes ? takers : others).push_back("`" + command.name + "`");
    }
  }
  if (others.empty()) {
    return "For every job:";
  }
  return others.size() + 2 < takers.size()
             ? fmt::format("For every job but {}:", listed(others, others.size()))
             : fmt::format("For {}:", listed(takers, takers.size()));
}

void print_shared(Terminal& out, ManualEntries entries, std::span<const Command> commands) {
  while (!entries.empty()) {
    const std::string title = entries.front().option.group;
    ManualEntries group =
        take_entries(entries, [&](const ManualEntry& each) { return each.option.group == title; });
    print_block(out, "### " + title);
    while (!group.empty()) {
      const ManualEntry first = group.front();
      print_block(out, takers_of(first, commands));
      print_entries(out, take_entries(group, [&](const ManualEntry& each) {
                      return each.commands == first.commands;
                    }));
    }
  }
}

}  // namespace

void print_manual(std::span<const Command> commands) {
  Terminal out(stdout, {.width = kManualWidth});
  out.line("# Commands");
  print_block(out,
              "`plumb manual` prints this page, and `plumb COMMAND --help` adds examples. Every "
              "command but `completion` and `manual` is a job, and also takes "
              "[shared options](#shared-options).");
  ManualEntries entries = entries_of(commands);
  for (const Command& command : commands) {
    print_block(out, "## " + command.name);
    print_block(out, "`" + usage_of(command) + "`");
    print_block(out, as_markdown(command.description));
    print_entries(out, take_entries(entries, [&](const ManualEntry& each) {
                    return each.commands == CommandNames{command.name};
                  }));
  }
  print_block(out, "## Shared options");
  print_shared(out, std::move(entries), commands);
}

}  // namespace plumb::cli
