#include <plumb/v1/convert.h>

#include "api/requests.h"
#include "api/results.h"
#include "jobs/junit_file.h"
#include "jobs/writing.h"
#include "report/junit.h"

namespace plumb {
namespace {

/// Makes the verdict inconclusive if a lowered precision was never checked. The command line only
/// prints "unchecked", but a program would take the verdict for a pass.
void doubt_unchecked(Report& report, const jobs::Request& request) {
  if (report.is_unchecked && !request.precision.changes_nothing()) {
    report.surgery.value().doubts.push_back({Doubt::Kind::NotCompared,
                                             "The precision was not checked.",
                                             "Give real samples as <<input>>."});
  }
}

void refuse_page(const v1::PageOptions& page) {
  if (!page.path.empty() || page.charts || page.pictures) {
    fail(ErrorKind::Usage, "this job has no page; give <<html>> to <<plumb check>>");
  }
}

void refuse_junit(const v1::CheckOptions& checking) {
  if (!checking.junit.empty()) {
    fail(ErrorKind::Usage, "this job has no JUnit report; give <<junit>> to <<plumb check>>");
  }
}

v1::Report check_and_write(const jobs::Request& request, const v1::CheckOptions& checking) {
  Report report = jobs::check(request);
  std::string junit = to_junit(report, Audience::Program);
  v1::Report result = api::result_of(std::move(report), request, checking.html.path);
  result.junit = std::move(junit);
  if (!checking.junit.empty()) {
    jobs::JunitFile(checking.junit).write(result.junit);
    result.files.push_back(checking.junit);
  }
  return result;
}

}  // namespace

v1::Engine v1::load(const Source& source, const BuildOptions& options) {
  return api::in_public([&] {
    if (!options.shapes.empty() || options.round_inputs) {
      fail(plumb::ErrorKind::Usage, "{} is for a job that reads data, such as <<plumb build>>",
           options.round_inputs ? "<<round-inputs>>" : "<<shape>>");
    }
    const jobs::Request request = api::request_of(source, options);
    plumb::Report report = jobs::load(request);
    return api::engine_of(report, request);
  });
}

v1::Report v1::check(const Source& model, const Data& data, const BuildOptions& options,
                     const CheckOptions& checking) {
  const jobs::JunitFile junit(checking.junit);
  api::in_public([&] { junit.prepare(); });
  jobs::Request request;
  try {
    return api::in_public([&] {
      request = api::request_of(model, data, options, checking);
      junit.guard(request);
      api::add_page(request, checking.html);
      return check_and_write(request, checking);
    });
  } catch (const std::exception& error) {
    api::in_public([&] { junit.write_error(request, error.what()); });
    throw;
  }
}

v1::Result v1::build(const Source& model, const Data& data, const BuildOptions& options,
                     const CheckOptions& checking) {
  return api::in_public([&] {
    refuse_page(checking.html);
    refuse_junit(checking);
    const jobs::Request request = api::request_of(model, data, options, checking);
    plumb::Report report = jobs::build(request);
    if (report.is_unchecked) {
      fail(plumb::ErrorKind::Usage, "an engine can be checked only on real data; give some");
    }
    return api::result_of(std::move(report), request);
  });
}

v1::Result v1::fix(const Source& model, const Data& data, const BuildOptions& options,
                   const CheckOptions& checking, const RepairOptions& repairs) {
  return api::in_public([&] {
    refuse_junit(checking);
    jobs::Request request = api::request_of(model, data, options, checking);
    request.repair = {repairs.allow_float32, repairs.allow_edits, std::nullopt, repairs.max_drop};
    if (repairs.headroom != RepairOptions().headroom) {
      request.repair.headroom = repairs.headroom;
    }
    request.output = {.path = repairs.path,
                      .opset = repairs.opset,
                      .calibration_cache = repairs.calibration_cache};
    if (request.scoring.is_given() || request.ignores_labels) {
      fail(plumb::ErrorKind::Usage, "a repair takes its `scoring` from its RepairOptions");
    }
    api::add_scoring(request, repairs.scoring);
    api::add_page(request, checking.html);
    return api::result_of(jobs::fix(request), request, checking.html.path);
  });
}

v1::Report v1::reduce(const Source& model, const Data& data, const std::string& folder,
                      const BuildOptions& options, const CheckOptions& checking,
                      const ReduceOptions& reducing) {
  return api::in_public([&]() -> Report {
    refuse_page(checking.html);
    refuse_junit(checking);
    jobs::Request request = api::request_of(model, data, options, checking);
    request.output = {.path = folder, .real_weights = reducing.real_weights};
    return api::result_of(jobs::reduce(request), request);
  });
}

v1::Report v1::convert(const Source& model, const std::string& path, const ConvertOptions& edits,
                       const BuildOptions& options) {
  return api::in_public([&]() -> Report {
    jobs::Request request = api::request_of(model, edits.data, options,
                                            {.reference = edits.reference,
                                             .min_sqnr_db = edits.min_sqnr_db,
                                             .threads = edits.threads,
                                             .progress = edits.progress,
                                             .force = edits.force,
                                             .judge = edits.judge});
    request.edits = {edits.added_outputs, edits.inputs, edits.replacements, edits.fold};
    for (const auto& [name, shape] : edits.shapes) {
      api::add_shape(request, name, shape);
    }
    jobs::kind_to_write(path);
    request.output.path = path;
    request.output.opset = edits.opset;
    request.output.calibration_cache = edits.calibration_cache;
    plumb::Report report = jobs::convert(request);
    doubt_unchecked(report, request);
    return api::result_of(std::move(report), request);
  });
}

}  // namespace plumb
