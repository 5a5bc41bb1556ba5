#include "api/results.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "report/render.h"
#include "support/files.h"

namespace plumb::api {
namespace {

std::string for_program(const std::string& message) {
  return worded(message, Audience::Program);
}

std::vector<std::string> written_files(const Report& report, const jobs::Request& request) {
  std::vector<std::string> files;
  if (report.run) {
    files = report.run->files;
  } else if (report.reduction) {
    files = report.reduction->files;
  } else if (report.product) {
    files = {report.product->path, request.output.calibration_cache};
  } else if (report.inspection) {
    files = {report.inspection->listing_path};
  }
  std::erase(files, "");
  return files;
}

void take_repair(const RepairSummary& repair, v1::Result& result) {
  for (const Change& change : repair.changes) {
    result.changes.push_back(
        {change.method, change.node, for_program(change.description), change.nodes});
  }
  for (const Price& price : repair.prices) {
    const bool is_finite = price.sqnr_db && std::isfinite(*price.sqnr_db);
    result.prices.push_back({price.step, is_finite ? price.sqnr_db : std::nullopt, price.agreement,
                             price.is_from_runtime, price.accuracy, price.weight_bytes,
                             price.wide_mac_share, price.latency_ms});
  }
  result.excluded_layers = repair.excluded_layers;
  for (const Exclusion& exclusion : repair.exclusions) {
    result.exclusions[exclusion.tool] = exclusion.code;
  }
}

}  // namespace

std::vector<v1::Finding> findings_of(const std::vector<Finding>& findings) {
  std::vector<v1::Finding> result;
  result.reserve(findings.size());
  for (const Finding& finding : findings) {
    result.push_back({std::string(name_of(finding.cause)), finding.node,
                      for_program(finding.message), for_program(finding.remedy), finding.nodes,
                      finding.counterpart});
  }
  return result;
}

std::map<std::string, double> by_key(const std::vector<AccuracyMetric>& metrics) {
  std::map<std::string, double> values;
  for (const AccuracyMetric& metric : metrics) {
    values[metric.key] = metric.value;
  }
  return values;
}

v1::Engine engine_of(Report& report, const jobs::Request& request) {
  Model& model = report.engine.value();
  if (request.reference && !request.reference->bytes) {
    model.files.push_back(request.reference->path);  // So that saving cannot overwrite it.
  }
  // Make the paths absolute, since the working directory may change before the engine is saved.
  for (std::string& file : model.files) {
    file = std::filesystem::absolute(file);
  }
  std::transform(model.notes.begin(), model.notes.end(), model.notes.begin(), for_program);
  const MemoryScope memory(report.memory);
  return v1::Engine(std::make_shared<const v1::Engine::State>(
      std::move(model), report.engine_target, report.backend));
}

v1::Summary summary_of(const Report& report, const jobs::Request& request,
                       const std::string& page_path) {
  v1::Summary summary{.text = to_text(report, Audience::Program),
                      .json = json_text(to_json(report, Audience::Program), 2) + "\n",
                      .html = request.draws_outline ? to_html(report, Audience::Program) : "",
                      .files = written_files(report, request)};
  std::transform(report.notes.begin(), report.notes.end(), std::back_inserter(summary.notes),
                 for_program);
  if (!page_path.empty()) {
    write_file(page_path, summary.html);
    summary.files.push_back(page_path);
  }
  return summary;
}

v1::Result result_of(Report report, const jobs::Request& request, const std::string& page_path) {
  v1::Summary summary = summary_of(report, request, page_path);
  const double db = report.sqnr_db().value_or(HUGE_VAL);
  v1::Result result{{.passed = report.outcome() == Outcome::Pass,
                     .sqnr_db = std::isfinite(db) ? db : std::nan(""),
                     .findings = findings_of(report.findings()),
                     .notes = std::move(summary.notes),
                     .text = std::move(summary.text),
                     .json = std::move(summary.json),
                     .verdict = static_cast<v1::Outcome>(report.outcome()),
                     .html = std::move(summary.html),
                     .files = std::move(summary.files),
                     .cut_short = std::string(report.cut_short ? name_of(*report.cut_short) : "")}};
  if (report.check) {
    result.agreement = report.check->verdict.agreement();
  }
  for (const Doubt& doubt : report.doubts()) {
    result.doubts.push_back(
        {std::string(name_of(doubt.kind)), for_program(doubt.message), for_program(doubt.remedy)});
  }
  if (report.check && report.check->repair) {
    take_repair(*report.check->repair, result);
  }
  if (const std::optional<AccuracySummary>& accuracy = report.accuracy) {
    const std::optional<AccuracyChange>& model =
        accuracy->engine ? accuracy->engine : accuracy->before;
    result.reference_accuracy = by_key(accuracy->reference);
    result.accuracy = model ? by_key(model->metrics) : result.reference_accuracy;
  }
  if (report.engine) {
    result.engine = engine_of(report, request);
  }
  return result;
}

}  // namespace plumb::api
