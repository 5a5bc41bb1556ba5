#pragma once

// Every job is a function from a request to a report, and prints nothing.

#include <vector>

#include "jobs/request.h"
#include "report/report.h"
#include "support/error.h"

namespace plumb::jobs {

/// Is the model right at the precision, on the runtime or in the dump? If not, where and why?
Report check(const Request& request);

/// The cheapest verified repair.
Report fix(const Request& request);

/// The smallest model that the runtime still gets wrong, in a folder for its vendor.
Report reduce(const Request& request);

/// What became of a buffer, or of the tensors of a dump.
Report diff(const Request& request);

/// Accuracy on labelled data, beside float's.
Report eval(const Request& request);

/// An engine, which is checked if there is data.
Report build(const Request& request);

/// An engine at a float precision, which is not checked.
Report load(const Request& request);

/// ONNX: translated, cut, edited or at another precision. It is checked if there is data.
Report convert(const Request& request);

/// Each sample's outputs, in a folder.
Report run(const Request& request);

Report bench(const Request& request);

/// Bindings, layers and shapes, without running the model.
Report inspect(const Request& request);

/// What a job throws where shapes do not fit. The node at which that shows is rarely the one at
/// fault, so it carries the findings of an inspection, if one can tell.
class ShapeError : public Error {
 public:
  ShapeError(const Error& error, std::vector<Finding> findings)
      : Error(error), findings_(std::move(findings)) {}

  const std::vector<Finding>& findings() const { return findings_; }

 private:
  std::vector<Finding> findings_;
};

}  // namespace plumb::jobs
