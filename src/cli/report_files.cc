#include "cli/report_files.h"

#include "data/paths.h"
#include "support/error.h"
#include "support/files.h"

namespace plumb::cli {
namespace {

bool holds_annotations(const std::string& path) {
  const MappedFile file(path);
  return file.text().find("\"category_id\"") != std::string_view::npos &&
         file.text().find("\"schema_version\"") == std::string_view::npos;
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

}  // namespace plumb::cli
