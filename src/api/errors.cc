#include "api/results.h"
#include "report/wording.h"

namespace plumb::v1 {

ShapeError::ShapeError(const std::string& message, std::vector<Finding> findings)
    : Error(ErrorKind::BadShape, message),
      findings_(std::make_shared<const std::vector<Finding>>(std::move(findings))) {}

ShapeError::~ShapeError() = default;

}  // namespace plumb::v1

namespace plumb::api {

void rethrow_in_public() {
  try {
    throw;
  } catch (const jobs::ShapeError& error) {
    std::string message = error.what();
    for (const Finding& finding : error.findings()) {
      message += fmt::format("\n\n{} at {}: {}\n{}", name_of(finding.cause), finding.node,
                             finding.message, finding.remedy);
    }
    throw v1::ShapeError(worded(message, Audience::Program), findings_of(error.findings()));
  } catch (const Error& error) {
    static_assert(static_cast<int>(ErrorKind::Usage) + 1 == static_cast<int>(v1::ErrorKind::Usage));
    throw v1::Error(static_cast<v1::ErrorKind>(static_cast<int>(error.public_kind()) + 1),
                    worded(error.what(), Audience::Program));
  } catch (const OutOfMemory& error) {
    throw v1::Error(v1::ErrorKind::Limit, worded(error.what(), Audience::Program));
  }
}

}  // namespace plumb::api
