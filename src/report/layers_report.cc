#include "report/layers_report.h"

#include <fmt/core.h>

#include <cmath>

#include "support/text.h"

namespace plumb {

Text ratio_cell(std::optional<double> db, double pass_mark_db) {
  if (!db) {
    return styled("unchecked", Style::Dim);
  }
  return styled(describe_db(*db), *db < pass_mark_db ? Style::Bad : Style::Plain);
}

void print_layers(Terminal& out, const CheckResult& result) {
  Table table{.columns = {{"node"},
                          {"operator"},
                          {"type"},
                          {"shape"},
                          {"min", Align::Right},
                          {"max", Align::Right},
                          {"accumulated", Align::Right},
                          {"local", Align::Right}}};
  const bool has_counterparts =
      std::any_of(result.layers.begin(), result.layers.end(),
                  [](const LayerRow& row) { return !row.counterpart.empty(); });
  if (has_counterparts) {
    table.columns.push_back({"reference"});
  }
  for (const LayerRow& row : result.layers) {
    const auto bound = [&](double value) {
      const bool overflows = std::isinf(round_to(row.type, static_cast<float>(value)));
      return row.range.has_finite()
                 ? styled(readable(value), overflows ? Style::Warning : Style::Plain)
                 : Text();
    };
    table.rows.push_back(
        {row.node, row.op,
         is_integer(row.type) ? std::string(name_of(row.type)) : NumberFormat(row.type).name(),
         to_string(row.shape), bound(row.range.min()), bound(row.range.max()),
         ratio_cell(row.sqnr_db, result.pass_mark_db()),
         ratio_cell(row.local_db, result.pass_mark_db())});
    if (has_counterparts) {
      table.rows.back().emplace_back(row.counterpart);
    }
  }
  out.line();
  out.table(table);
  out.paragraph(
      styled(fmt::format("Ranges are {0}'s. Accumulated error includes that of earlier layers; "
                         "local error is against {0} on the same inputs.",
                         has_counterparts ? "the reference" : "float32"),
             Style::Dim));
}

Json to_json(const std::vector<LayerRow>& rows) {
  Json layers = Json::array();
  for (const LayerRow& row : rows) {
    layers.push_back(Json::object({{"node", row.node},
                                   {"sources", row.sources},
                                   {"op", row.op},
                                   {"dtype", name_of(row.type)},
                                   {"shape", row.shape},
                                   {"min", row.range.min()},
                                   {"max", row.range.max()},
                                   {"sqnr_db", row.sqnr_db},
                                   {"local_sqnr_db", row.local_db},
                                   {"finite", row.sqnr_db != kBrokenDb},
                                   {"local_finite", row.local_db != kBrokenDb}}));
    if (!row.counterpart.empty()) {
      layers.back()["reference_node"] = row.counterpart;
    }
  }
  return layers;
}

}  // namespace plumb
