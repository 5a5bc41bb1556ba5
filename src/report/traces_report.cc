#include "report/traces_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "report/check_report.h"
#include "report/findings.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kMostTracedOutputs = 4;

std::vector<std::string> unaligned_names(const TraceCheck& result) {
  std::vector<std::string> names;
  for (const TraceRow& row : result.rows) {
    if (row.tensor.empty()) {
      names.push_back(row.name);
    }
  }
  return names;
}

std::string headline_of(const TraceCheck& result) {
  const CheckResult& check = result.check;
  if (!check.fails() || check.verdict.score().db < check.pass_mark_db) {
    return summarize(check.verdict, check.pass_mark_db);
  }
  return fmt::format("the run is wrong at {}, though what follows stays within the pass mark",
                     check.findings.front().node);
}

void print_verdict(Terminal& out, const TraceCheck& result) {
  const CheckResult& check = result.check;
  const std::string headline = headline_of(result);
  out.paragraph({headline_word(check.outcome()), "  ", headline}, 0, kVerdictIndent);
  size_t lines = 0;
  for (const Measurement& measurement : check.verdict.measurements) {
    const std::string line = summarize(measurement, check.pass_mark_db);
    if (measurement.part.empty() && line != headline && lines++ < kMostTracedOutputs) {
      out.paragraph(line, kVerdictIndent);
    }
  }
  const std::vector<std::string> unaligned = unaligned_names(result);
  out.paragraph(
      styled(
          fmt::format(
              "{} of {} aligned with the model. The run {} {}, for which the pass mark is {} dB.",
              result.rows.size() - unaligned.size(),
              counted(std::ssize(result.rows), "recorded tensor"),
              result.is_format_guessed ? "seems to be in" : "is in", name_of(check.format),
              readable(check.pass_mark_db)),
          Style::Dim),
      kVerdictIndent);
  if (!unaligned.empty()) {
    out.paragraph(
        fmt::format("Unchecked, for want of a match in the model: {}.", listed(unaligned, 4)),
        kVerdictIndent);
  }
  if (!result.unrecorded_outputs.empty()) {
    out.paragraph(fmt::format("Outputs that are unchecked, for want of a trace: {}.",
                              listed(result.unrecorded_outputs, 4)),
                  kVerdictIndent);
  }
}

void print_rows(Terminal& out, const TraceCheck& result) {
  Table table{.columns = {{"trace"},
                          {"tensor"},
                          {"aligned by"},
                          {"stored as"},
                          {"accumulated", Align::Right},
                          {"local", Align::Right}}};
  const auto cell = [&](std::optional<double> db) {
    return db ? styled(describe_db(*db),
                       *db < result.check.pass_mark_db ? Style::Bad : Style::Plain)
              : styled("unchecked", Style::Dim);
  };
  for (const TraceRow& row : result.rows) {
    const bool is_input = !row.tensor.empty() && row.node.empty();
    table.rows.push_back({row.name, row.tensor, row.method, row.storage, cell(row.sqnr_db),
                          is_input ? Text() : cell(row.local_db)});
  }
  out.line();
  out.table(table);
  out.paragraph(styled(
      "Accumulated error is against float32 from the start; local error is against "
      "float32 on the recorded tensors before it. A stored integer is the value times its scale.",
      Style::Dim));
}

}  // namespace

void print_traces(Terminal& out, const TraceCheck& result) {
  print_verdict(out, result);
  print_findings(out, result.check.findings);
  print_doubts(out, result.check.doubts, result.check.outcome());
  if (!result.check.layers.empty()) {
    print_rows(out, result);
  }
}

void add_to_json(Json& report, const TraceCheck& result, const Samples& samples) {
  add_to_json(report, result.check, samples);
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json rows = Json::array();
  for (const TraceRow& row : result.rows) {
    rows.push_back(Json::object({{"name", row.name},
                                 {"file", row.path},
                                 {"tensor", or_null(row.tensor)},
                                 {"node", or_null(row.node)},
                                 {"aligned_by", or_null(row.method)},
                                 {"stored_as", or_null(row.storage)},
                                 {"sqnr_db", row.sqnr_db},
                                 {"local_sqnr_db", row.local_db}}));
  }
  report["traces"] = rows;
  report["unchecked_traces"] = unaligned_names(result);
  report["unchecked_outputs"] = result.unrecorded_outputs;
}

}  // namespace plumb
