#include "cli/json_file.h"

#include "data/paths.h"
#include "jobs/writing.h"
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

bool may_hold_error(const std::string& path) {
  if (!is_file(path) || path.starts_with("/dev/")) {
    return true;
  }
  const MappedFile file(path);
  return file.text().empty() || file.text().find("\"plumb_version\"") != std::string_view::npos;
}

void prepare_json_file(const std::string& path) {
  jobs::require_room_for(path);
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
}

}  // namespace plumb::cli
