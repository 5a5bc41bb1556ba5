#include "jobs/junit_file.h"

#include "data/paths.h"
#include "jobs/writing.h"
#include "report/junit.h"
#include "support/files.h"

namespace plumb::jobs {
namespace {

bool holds_junit(const std::string& path) {
  return is_file(path) && is_junit(MappedFile(path).text());
}

/// The extension proves nothing, since an OpenVINO model is an .xml file too.
bool may_hold_junit(const std::string& path) {
  return !is_file(path) || MappedFile(path).text().empty() || holds_junit(path);
}

}  // namespace

void JunitFile::prepare() const {
  if (path_.empty()) {
    return;
  }
  require_room_for(path_);
  if (!may_hold_junit(path_)) {
    fail(ErrorKind::Usage,
         "<<junit>> would overwrite {}, which is not a JUnit report; name a file for it, as in "
         "<<junit junit.xml>>",
         path_);
  }
  if (holds_junit(path_)) {
    write(error_junit({}, "The check was started, and did not finish."));
  }
}

void JunitFile::guard(const Request& request) const {
  if (!path_.empty()) {
    request.guard->will_write(path_, "<<junit>>");
  }
}

void JunitFile::write(const std::string& xml) const {
  if (!path_.empty()) {
    write_file(path_, xml);
  }
}

void JunitFile::write_error(const Request& request, const std::string& message) const {
  if (!path_.empty() && !request.guard->has_refused(path_) && may_hold_junit(path_)) {
    write(error_junit({request.runtime.choice, request.runtime.settings}, message));
  }
}

}  // namespace plumb::jobs
