#include "report/traces_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "report/layers_report.h"
#include "support/text.h"

namespace plumb {
namespace {

std::vector<std::string> unaligned_names(const DumpSummary& dump) {
  std::vector<std::string> names;
  for (const TraceRow& row : dump.rows) {
    if (row.tensor.empty()) {
      names.push_back(row.name);
    }
  }
  return names;
}

}  // namespace

void print_coverage(Terminal& out, const CheckResult& check, const DumpSummary& dump) {
  const std::vector<std::string> unaligned = unaligned_names(dump);
  out.paragraph(
      styled(
          fmt::format(
              "{} of {} aligned with the model. The run {} {}, for which the pass mark is {} dB.",
              dump.rows.size() - unaligned.size(),
              counted(std::ssize(dump.rows), "recorded tensor"),
              dump.is_format_guessed ? "seems to be in" : "is in", check.format.long_name(),
              readable(check.pass_mark_db())),
          Style::Dim),
      kVerdictIndent);
  if (!unaligned.empty()) {
    out.paragraph(
        fmt::format("Unchecked, for want of a match in the model: {}.", listed(unaligned, 4)),
        kVerdictIndent);
  }
  if (!dump.unrecorded_outputs.empty()) {
    out.paragraph(fmt::format("Outputs that are unchecked, for want of a trace: {}.",
                              listed(dump.unrecorded_outputs, 4)),
                  kVerdictIndent);
  }
}

void print_dump_rows(Terminal& out, const DumpSummary& dump, double pass_mark_db) {
  Table table{.columns = {{"trace"},
                          {"tensor"},
                          {"aligned by"},
                          {"stored as"},
                          {"accumulated", Align::Right},
                          {"local", Align::Right}}};
  for (const TraceRow& row : dump.rows) {
    const bool is_input = !row.tensor.empty() && row.node.empty();
    table.rows.push_back({row.name, row.tensor, row.method, row.storage,
                          ratio_cell(row.sqnr_db, pass_mark_db),
                          is_input ? Text() : ratio_cell(row.local_db, pass_mark_db)});
  }
  out.line();
  out.table(table);
  out.paragraph(styled(
      "Accumulated error is against float32 from the start; local error is against "
      "float32 on the recorded tensors before it. A stored integer is the value times its scale.",
      Style::Dim));
}

void add_to_json(Json& json, const DumpSummary& dump) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json rows = Json::array();
  for (const TraceRow& row : dump.rows) {
    rows.push_back(Json::object({{"name", row.name},
                                 {"file", row.path},
                                 {"tensor", or_null(row.tensor)},
                                 {"node", or_null(row.node)},
                                 {"aligned_by", or_null(row.method)},
                                 {"stored_as", or_null(row.storage)},
                                 {"sqnr_db", row.sqnr_db},
                                 {"local_sqnr_db", row.local_db}}));
  }
  json["traces"] = rows;
  json["unchecked_traces"] = unaligned_names(dump);
  json["unchecked_outputs"] = dump.unrecorded_outputs;
}

}  // namespace plumb
