#include "cli/page_file.h"

#include <filesystem>

#include "cli/output_files.h"
#include "cli/redaction.h"
#include "data/paths.h"
#include "report/html/page.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace plumb::cli {
namespace {

/// A link is judged by the name of what it leads to, since that is what would be lost.
bool is_replaceable(const std::string& path) {
  std::error_code ignored;
  const std::string extension = extension_of(std::filesystem::canonical(path, ignored).string());
  if (extension == ".html" || extension == ".htm") {
    return true;
  }
  constexpr std::string_view kStart = "<!doctype html";
  const MappedFile existing(path);
  return existing.text().empty() || lowercase(existing.text().substr(0, kStart.size())) == kStart;
}

}  // namespace

std::vector<Option> page_options(const Command& command) {
  std::vector<Option> options = {
      {.name = "--html",
       .value = "FILE",
       .help = "Also write the result, with charts, as one web page that works offline."}};
  if (command.name != "check") {
    options.push_back(
        {.name = "--html-pictures", .help = "Put small copies of your pictures in that page."});
  }
  return options;
}

void prepare_page_file(const Arguments& arguments) {
  const std::string path = arguments.text("--html");
  if (path.empty() || path.starts_with('-')) {
    fail(ErrorKind::Usage, "--html needs the name of a file, as in --html report.html; found '{}'",
         path);
  }
  require_room_for(path);
  if (is_file(path) && !is_replaceable(path)) {
    fail(ErrorKind::Usage,
         "--html would overwrite {}, which is not a web page; name a file for it, as in "
         "--html report.html",
         path);
  }
}

void write_page_file(const Invocation& invocation, std::span<const std::string> words) {
  Json& details = *invocation.page;
  const Redactor redactor = redactor_for(invocation.arguments);
  details["command_line"] = redactor.command_line(words);
  details["subject"] =
      name_of_path(invocation.arguments.text("MODEL", invocation.arguments.text("ACTUAL")));
  const std::string path = invocation.arguments.text("--html");
  write_file(path, render_page(redactor.report(invocation.report), details));
  invocation.out.line();
  invocation.out.line("Wrote the report to " + path + ".");
}

}  // namespace plumb::cli
