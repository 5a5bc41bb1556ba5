#include "cli/report_files.h"

#include <filesystem>

#include "data/paths.h"
#include "jobs/writing.h"
#include "support/files.h"
#include "support/text.h"

namespace plumb::cli {
namespace {

bool holds_annotations(const std::string& path) {
  const MappedFile file(path);
  return file.text().find("\"category_id\"") != std::string_view::npos &&
         file.text().find("\"schema_version\"") == std::string_view::npos;
}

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

bool may_hold_error(const std::string& path) {
  if (!is_file(path) || path.starts_with("/dev/")) {
    return true;
  }
  const MappedFile file(path);
  return file.text().empty() || file.text().find("\"plumb_version\"") != std::string_view::npos;
}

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

void prepare_page_file(const std::string& path) {
  if (path.empty() || path.starts_with('-')) {
    fail(ErrorKind::Usage, "--html needs the name of a file, as in --html report.html; found '{}'",
         path);
  }
  jobs::require_room_for(path);
  if (is_file(path) && !is_replaceable(path)) {
    fail(ErrorKind::Usage,
         "--html would overwrite {}, which is not a web page; name a file for it, as in "
         "--html report.html",
         path);
  }
}

}  // namespace plumb::cli
