#include "cli/program.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <new>

#include "api/workflow.h"
#include "cli/help.h"
#include "cli/idle_flags.h"
#include "cli/limit_options.h"
#include "cli/options.h"
#include "cli/output_files.h"
#include "cli/page_file.h"
#include "cli/parser.h"
#include "cli/redaction.h"
#include "cli/shape_errors.h"
#include "cli/tidl_options.h"
#include "data/paths.h"
#include "report/findings.h"
#include "support/error.h"
#include "support/files.h"
#include "support/memory.h"

namespace plumb::cli {
namespace {

constexpr std::string_view kStandardOutput = "-";

// Indexed by ErrorKind.
constexpr std::array<std::string_view, 6> kErrorNames = {"malformed", "unsupported", "shape",
                                                         "limit",     "io",          "usage"};

OptionGroup common_options(const Command& command) {
  OptionGroup group{
      "Reporting",
      {{.name = "--json",
        .value = "FILE",
        .help = "Also write the result, or the error, as JSON. With '-', JSON goes to standard "
                "output and text to standard error."},
       {.name = "--help", .help = "Show this help."}}};
  if (command.has_page) {
    const std::vector<Option> options = page_options(command);
    group.options.insert(group.options.begin(), options.begin(), options.end());
  }
  return group;
}

/// A closed pipe or a limit on file sizes then fails a write, where it would end the process before
/// the work is saved. Unlike ignoring them, a handler is not passed on to other programs.
void survive_failed_writes() {
  for (const int number : {SIGPIPE, SIGXFSZ}) {
    std::signal(number, [](int /*number*/) {});
  }
}

/// A reader that has seen enough, as `head` has, is no failure.
bool has_lost_output() {
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) {
    return false;
  }
  pollfd output{.fd = STDOUT_FILENO};
  return ::poll(&output, 1, 0) != 1 || (output.revents & (POLLERR | POLLHUP)) == 0;
}

bool asks_for_help(std::string_view word) {
  return word == "--help" || word == "-h";
}

/// Found without the parser, so that a mistake in another option is reported there too.
std::string find_json_path(std::span<const std::string> words) {
  constexpr std::string_view kJoined = "--json=";
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i] == "--json" && i + 1 < words.size() && !words[i + 1].starts_with("--")) {
      return words[i + 1];
    }
    if (words[i].starts_with(kJoined)) {
      return words[i].substr(kJoined.size());
    }
  }
  return "";
}

bool holds_annotations(const std::string& path) {
  const MappedFile file(path);
  return file.text().find("\"category_id\"") != std::string_view::npos &&
         file.text().find("\"schema_version\"") == std::string_view::npos;
}

/// A job that ends early has not met all its inputs, so the guard cannot vouch for other files.
bool may_hold_error(const std::string& path) {
  if (!is_file(path) || path.starts_with("/dev/")) {
    return true;
  }
  const MappedFile file(path);
  return file.text().empty() || file.text().find("\"plumb_version\"") != std::string_view::npos;
}

/// Fails before the work, not after it. Someone who takes --json for a flag and writes
/// `--json model.onnx` must not lose the model.
void prepare_json_file(const std::string& path) {
  make_folder(folder_of(path));
  if (is_file(path) && !path.starts_with("/dev/") && holds_annotations(path)) {
    fail(ErrorKind::Usage, "--json would overwrite the annotations in {}; give them to --labels",
         path);
  }
  if (is_file(path) && extension_of(path) != ".json") {
    const MappedFile existing(path);
    if (!existing.text().empty() && !existing.text().starts_with('{') &&
        !path.starts_with("/dev/")) {
      fail(ErrorKind::Usage,
           "--json would overwrite {}, which is not a report; name a file for it, as in "
           "--json report.json",
           path);
    }
  }
  if (!path_exists(path) || is_folder(path)) {
    const AtomicFile trial(path);
  }
}

const Command& find_command(const std::vector<Command>& commands, const std::string& name) {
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

/// Runs `action`. What it throws is printed and put in the report.
template <typename Action>
ExitStatus guarded(Json& report, const Action& action) {
  std::string_view kind;
  std::string message;
  try {
    return action();
  } catch (const Error& error) {
    kind = kErrorNames.at(static_cast<size_t>(error.kind()));
    message = error.what();
  } catch (const OutOfMemory& error) {
    kind = "limit";
    message = error.what();
  } catch (const std::bad_alloc&) {
    kind = "limit";
    message = "there is not enough memory for this model and its inputs; try smaller inputs";
  } catch (const std::length_error&) {
    kind = "limit";
    message = "the model or its inputs ask for more memory than any machine has";
  } catch (const std::exception& error) {
    kind = "internal";
    message = fmt::format("plumb has met a fault of its own; please report it: {}", error.what());
  }
  Terminal(stderr).error(message);
  report["error"] = Json::object({{"kind", kind}, {"message", message}});
  return ExitStatus::NotDone;
}

/// The node at which shapes fail to fit is rarely the one at fault, so that one is looked for.
ExitStatus run_and_trace_shapes(const Command& command, const Invocation& invocation) {
  try {
    return command.run(invocation);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::BadShape) {
      throw;
    }
    const ExitStatus status = guarded(invocation.report, []() -> ExitStatus { throw; });
    const std::vector<Finding> findings = explain_shape_error(invocation.arguments);
    Terminal errors(stderr);
    print_findings(errors, findings);
    invocation.report["findings"] = to_json(findings);
    return status;
  }
}

/// A job that could not be done writes no page, so an earlier one is kept.
ExitStatus run_with_page(const Command& command, Invocation invocation,
                         std::span<const std::string> words) {
  Json page = Json::object();
  if (invocation.arguments.has("--html")) {
    prepare_page_file(invocation.arguments);
    invocation.page = &page;
  }
  const ExitStatus status = run_and_trace_shapes(command, invocation);
  if (status == ExitStatus::NotDone) {
    return status;
  }
  report_notes(invocation, notes_on_idle_flags(command, invocation.arguments));
  if (invocation.page != nullptr) {
    write_page_file(invocation, words);
  }
  return status;
}

ExitStatus run_with_report(const std::vector<Command>& commands,
                           std::span<const std::string> words) {
  const std::string json_path = find_json_path(words);
  Json report = start_report(words.front());
  bool can_write_file = false;
  Arguments arguments;
  const ExitStatus status = guarded(report, [&] {
    if (!json_path.empty() && json_path != kStandardOutput) {
      prepare_json_file(json_path);
      can_write_file = true;
    }
    const Command& command = find_command(commands, words.front());
    arguments = with_config_defaults(command, parse_arguments(command, words.subspan(1)));
    if (arguments.text("--json") != json_path) {
      fail(ErrorKind::Usage, "--json needs the name of a file, found '{}'",
           arguments.text("--json"));
    }
    guard_named_files(arguments);
    const MemoryScope memory(chosen_limits(arguments).memory_bytes, Counted::Process);
    Terminal out(json_path == kStandardOutput ? stderr : stdout);
    return run_with_page(command, {arguments, out, report}, words);
  });
  return guarded(report, [&] {
    const auto shareable = [&] { return redactor_for(arguments).report(report); };
    if (can_write_file && !arguments.files().has_refused(json_path) &&
        (status != ExitStatus::NotDone || may_hold_error(json_path))) {
      write_json_file(json_path, shareable());
    } else if (json_path == kStandardOutput) {
      std::fputs(shareable().dump().c_str(), stdout);
    }
    if (has_lost_output()) {
      fail(ErrorKind::Io, "cannot write to standard output");
    }
    return status;
  });
}

ExitStatus show_help(const std::vector<Command>& commands, std::span<const std::string> words) {
  const auto topic = std::find_if(words.begin(), words.end(), [](const std::string& word) {
    return word != "help" && !asks_for_help(word);
  });
  if (topic == words.end()) {
    print_overview(commands, stdout);
  } else {
    print_help(find_command(commands, *topic), stdout);
  }
  return ExitStatus::Done;
}

}  // namespace

ExitStatus run_program(std::vector<Command> commands, std::span<const std::string> words) {
  survive_failed_writes();
  for (Command& command : commands) {
    command.groups.push_back(limit_options());
    command.groups.push_back(common_options(command));
  }
  if (words.empty()) {
    print_overview(commands, stderr);
    return ExitStatus::NotDone;
  }
  if (words.front() == "--version") {
    Terminal(stdout).line(fmt::format("plumb {}", release()));
    return ExitStatus::Done;
  }
  if (words.front() == "help" || std::any_of(words.begin(), words.end(), asks_for_help)) {
    Json unused;
    return guarded(unused, [&] { return show_help(commands, words); });
  }
  return run_with_report(commands, words);
}

}  // namespace plumb::cli
