#include "cli/program.h"

#include <poll.h>
#include <unistd.h>
#include <csignal>

#include <algorithm>
#include <array>

#include "api/plugins.h"
#include "cli/help.h"
#include "cli/interrupts.h"
#include "cli/json_file.h"
#include "cli/parsing.h"
#include "cli/python.h"
#include "jobs/jobs.h"
#include "jobs/junit_file.h"
#include "jobs/writing.h"
#include "report/findings.h"
#include "report/inspection_report.h"
#include "report/junit.h"
#include "report/next_step.h"
#include "report/progress.h"
#include "report/render.h"
#include "support/files.h"

namespace plumb::cli {
namespace {

constexpr std::string_view kStandardOutput = "-";

// Indexed by ErrorKind.
constexpr std::array<std::string_view, 6> kErrorNames = {"malformed", "unsupported", "shape",
                                                         "limit",     "io",          "usage"};

/// Makes a closed pipe or a file size limit fail the write, and not kill the process before its
/// work is saved. A handler is used because child processes would inherit SIG_IGN.
void survive_failed_writes() {
  for (const int number : {SIGPIPE, SIGXFSZ}) {
    std::signal(number, [](int /*number*/) {});
  }
}

/// Whether writing to stdout failed, other than because a reader such as `head` closed the pipe.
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

/// A word such as `-` is no file's name, and is refused once the command line has been parsed.
std::string find_junit_path(std::span<const std::string> words) {
  const std::string path = find_value(words, "--junit");
  return path.starts_with('-') ? "" : path;
}

ExitStatus status_of(const Report& report, const jobs::Request& request) {
  if (report.reduction) {
    return report.reduction->files.empty() ? ExitStatus::Wrong : ExitStatus::Done;
  }
  if (request.output.force || report.outcome() == Outcome::Pass) {
    return ExitStatus::Done;
  }
  return report.outcome() == Outcome::Fail ? ExitStatus::Wrong : ExitStatus::Inconclusive;
}

/// One use of the program.
class Invocation {
 public:
  explicit Invocation(std::span<const std::string> words)
      : words_(words),
        json_path_(find_value(words, "--json")),
        junit_(find_junit_path(words)),
        report_{.command = words.front()} {}

  ExitStatus show_help() {
    return guarded([&] {
      const auto topic = std::find_if(words_.begin(), words_.end(), [](const std::string& word) {
        return word != "help" && !asks_for_help(word);
      });
      if (topic == words_.end()) {
        print_overview(commands_, stdout);
      } else {
        print_help(find_command(commands_, *topic));
      }
      return ExitStatus::Done;
    });
  }

  /// The JUnit report comes last, since it may be green only if all else has succeeded.
  ExitStatus run() {
    ExitStatus status = guarded([&] { return do_command(); });
    status = guarded([&] {
      write_json();
      if (has_lost_output()) {
        fail(ErrorKind::Io, "cannot write to standard output");
      }
      return status;
    });
    return guarded([&] {
      write_junit();
      return status;
    });
  }

 private:
  void parse() {
    try {
      parse_words(app_, words_.subspan(1));
    } catch (const Error& error) {
      fail(ErrorKind::Usage, "{}\n`plumb {} --help` lists the options, with examples.",
           error.what(), words_.front());
    }
    if (arguments_.json != json_path_) {
      fail(ErrorKind::Usage, "--json needs the name of a file, found '{}'", arguments_.json);
    }
    if (arguments_.junit.starts_with('-')) {
      fail(ErrorKind::Usage, "--junit needs the name of a file, found '{}'", arguments_.junit);
    }
  }

  void complete_request() {
    jobs::Request& request = arguments_.request;
    report_.redactor = {request.runtime.choice, request.runtime.settings};
    request.runtime.default_python = own_python();
    request.owns_process = true;
    request.shell_words = repeated_words(app_);
    request.listener.progress = std::bind_front(&Progress::update, &progress_);
    request.guard->will_read(arguments_.plugins);
    if (can_write_json_) {
      request.guard->will_write(json_path_, "--json");
    }
    junit_.guard(request);
    if (!arguments_.html.empty()) {
      if (arguments_.html.starts_with('-')) {
        fail(ErrorKind::Usage,
             "--html needs the name of a file, as in --html report.html; found '{}'",
             arguments_.html);
      }
      jobs::prepare_page_file(request, arguments_.html);
    }
    for (const std::string& path : arguments_.plugins) {
      add_plugin_file(request.plugins, path);
    }
  }

  ExitStatus do_command() {
    if (!json_path_.empty() && json_path_ != kStandardOutput) {
      prepare_json_file(json_path_);
      can_write_json_ = true;
    }
    junit_.prepare();
    const Command& command = find_command(commands_, words_.front());
    declare(command, app_, arguments_);
    parse();
    if (command.job == nullptr) {
      command.print(arguments_);
      return ExitStatus::Done;
    }
    return do_job(command);
  }

  /// A job that could not be done writes no page, so an earlier one is kept.
  ExitStatus do_job(const Command& command) {
    complete_request();
    Terminal out(json_path_ == kStandardOutput ? stderr : stdout);
    if (arguments_.lists_operators) {
      print_operators(out);
      if (!arguments_.request.model.path.empty()) {
        out.note(report_.notes.emplace_back(
            "MODEL had no effect, since --operators lists only what plumb can run"));
      }
      return ExitStatus::Done;
    }
    if (command.name == "inspect" && arguments_.request.model.path.empty()) {
      inspect_without_model();
    }
    run_and_print(command, out);
    if (!arguments_.html.empty()) {
      report_.page["command_line"] = report_.redactor.command_line(words_);
      write_file(arguments_.html, to_html(report_, Audience::Shell));
      out.line();
      out.line("Wrote the report to " + arguments_.html + ".");
    }
    print_next_step(out, report_);
    return status_of(report_, arguments_.request);
  }

  /// The machine is then all there is to inspect, unless an option shows that a model was meant.
  void inspect_without_model() {
    for (const CLI::Option* option : app_.parse_order()) {
      if (option->get_name() != "--devices" && option->get_name() != "--json") {
        fail(ErrorKind::Usage, "MODEL is required: `plumb inspect model.onnx`");
      }
    }
    arguments_.request.lists_devices = true;
  }

  void run_and_print(const Command& command, Terminal& out) {
    jobs::Listener& listener = arguments_.request.listener;
    listener.on_report = [this, out](const Report& so_far) mutable {
      progress_.clear();
      print_so_far(out, so_far, printed_);
    };
    if (jobs::can_be_cut_short(command.name)) {
      defer_first_interrupt();
      listener.should_stop = was_interrupted;
    }
    report_ = command.job(arguments_.request);
    progress_.clear();
    print(out, report_, printed_);
  }

  void write_json() const {
    const auto text = [&] {
      return json_text(error_ ? *error_ : to_json(report_, Audience::Shell), 2) + "\n";
    };
    if (json_path_ == kStandardOutput) {
      std::fputs(text().c_str(), stdout);
    } else if (can_write_json_ && !arguments_.request.guard->has_refused(json_path_) &&
               (!error_ || may_hold_error(json_path_))) {
      write_file(json_path_, text());
    }
  }

  void write_junit() const {
    if (error_) {
      junit_.write_error(arguments_.request, error_message_);
    } else if (!arguments_.junit.empty()) {
      junit_.write(to_junit(report_, Audience::Shell));
    }
  }

  ExitStatus report_error(std::string_view kind, const std::string& message,
                          const std::vector<Finding>& findings = {}) {
    progress_.clear();
    Terminal errors(stderr);
    errors.error(message);
    print_shape_findings(errors, findings);
    error_ = error_json(report_, kind, message, findings);
    error_message_ = worded(message, Audience::Shell);
    return ExitStatus::NotDone;
  }

  /// What `action` throws is printed, and kept for the JSON and the JUnit report.
  ExitStatus guarded(const std::function<ExitStatus()>& action) {
    try {
      return action();
    } catch (const jobs::ShapeError& error) {
      return report_error("shape", error.what(), error.findings());
    } catch (const Error& error) {
      return report_error(kErrorNames.at(static_cast<size_t>(error.public_kind())), error.what());
    } catch (const FileChanged& error) {
      return report_error("io", error.what());
    } catch (const OutOfMemory& error) {
      return report_error("limit", error.what());
    } catch (const std::bad_alloc&) {
      return report_error(
          "limit", "there is not enough memory for this model and its inputs; try smaller inputs");
    } catch (const std::length_error&) {
      return report_error("limit",
                          "the model or its inputs ask for more memory than any machine has");
    } catch (const std::exception& error) {
      return report_error(
          "internal",
          fmt::format("plumb has met a fault of its own; please report it: {}", error.what()));
    }
  }

  const std::vector<Command> commands_ = all_commands();
  std::span<const std::string> words_;
  std::string json_path_;
  bool can_write_json_ = false;
  jobs::JunitFile junit_;
  CLI::App app_;
  Arguments arguments_;
  Progress progress_;
  Printed printed_;
  Report report_;
  std::optional<Json> error_;
  std::string error_message_;
};

}  // namespace

ExitStatus run_program(std::span<const std::string> words) {
  survive_failed_writes();
  if (words.empty()) {
    print_overview(all_commands(), stderr);
    return ExitStatus::NotDone;
  }
  if (words.front() == "--version") {
    Terminal(stdout).line(fmt::format("plumb {}", release()));
    return ExitStatus::Done;
  }
  const bool wants_help =
      words.front() == "help" || std::any_of(words.begin(), words.end(), asks_for_help);
  const ExitStatus status = wants_help ? Invocation(words).show_help() : Invocation(words).run();
  end_if_interrupted();
  return status;
}

}  // namespace plumb::cli
