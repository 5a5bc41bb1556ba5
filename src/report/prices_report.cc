#include "report/prices_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "support/limits.h"
#include "support/text.h"

namespace plumb {
namespace {

using PriceCell = std::function<std::string(const Price&)>;

/// Leaves out a column whose cells are all empty.
void add_price_column(Table& table, std::span<const Price> prices, const std::string& title,
                      const PriceCell& cell) {
  std::vector<std::string> cells(prices.size());
  std::transform(prices.begin(), prices.end(), cells.begin(), cell);
  if (std::all_of(cells.begin(), cells.end(), std::mem_fn(&std::string::empty))) {
    return;
  }
  table.columns.push_back({title, table.columns.empty() ? Align::Left : Align::Right});
  table.rows.resize(prices.size());
  for (size_t i = 0; i < cells.size(); ++i) {
    table.rows[i].emplace_back(cells[i].empty() ? "-" : cells[i]);
  }
}

std::string percent_or_blank(const std::optional<double>& share) {
  return share ? fmt::format("{:.1f}%", 100 * *share) : "";
}

Table price_table(const RepairSummary& repair, bool has_runtime) {
  const std::vector<std::pair<std::string, PriceCell>> columns = {
      {"step", [](const Price& price) { return price.step; }},
      {"signal to error",
       [](const Price& price) { return price.sqnr_db ? describe_db(*price.sqnr_db) : ""; }},
      {"agreement", [](const Price& price) { return percent_or_blank(price.agreement); }},
      {"judged",
       [&](const Price& price) {
         const char* place = price.is_from_runtime ? "on the runtime" : "in plumb";
         return has_runtime && price.sqnr_db ? place : "";
       }},
      {repair.accuracy_title,
       [&](const Price& price) {
         return repair.accuracy_is_share || !price.accuracy
                    ? percent_or_blank(price.accuracy)
                    : fmt::format("{:.2f}", *price.accuracy);
       }},
      {"weights", [](const Price& price) { return readable_size(price.weight_bytes); }},
      {"wide MACs", [](const Price& price) { return describe_share(price.wide_mac_share); }},
      {"latency", [](const Price& price) {
         return price.latency_ms ? readable(*price.latency_ms) + " ms" : "";
       }}};
  Table table;
  for (const auto& [title, cell] : columns) {
    add_price_column(table, repair.prices, title, cell);
  }
  return table;
}

}  // namespace

std::string describe_share(double share) {
  if (share > 0 && share < 0.001) {
    return "under 0.1%";
  }
  return share == 0 ? "none" : fmt::format("{:.1f}%", 100 * share);
}

void print_prices(Terminal& out, const CheckResult& result, const RepairSummary& repair) {
  if (!repair.prices.empty()) {
    out.line();
    out.table(price_table(repair, result.runtime.has_value()), kIndent);
  }
  if (repair.exclusions.empty()) {
    return;
  }
  out.line();
  out.paragraph(fmt::format("To stay with another quantizer, have it leave {} in float:",
                            counted(std::ssize(repair.excluded_layers), "layer")));
  // A table's cells are never reworded or wrapped, so the names stay as they are.
  Table code{.columns = {{}, {}}};
  for (const Exclusion& exclusion : repair.exclusions) {
    code.rows.push_back({styled(exclusion.tool, Style::Bold), exclusion.code});
  }
  out.table(code, kIndent);
}

void add_prices(Json& json, const RepairSummary& repair) {
  if (repair.prices.empty()) {
    return;
  }
  for (const Price& price : repair.prices) {
    json["prices"].push_back({{"step", price.step},
                              {"sqnr_db", price.sqnr_db},
                              {"agreement", price.agreement},
                              {"on_runtime", price.is_from_runtime},
                              {"accuracy", price.accuracy},
                              {"weight_bytes", price.weight_bytes},
                              {"wide_mac_share", price.wide_mac_share},
                              {"latency_ms", price.latency_ms}});
  }
  json["excluded_layers"] = repair.excluded_layers;
  Json& exclusions = json["exclusions"] = Json::object();
  for (const Exclusion& exclusion : repair.exclusions) {
    exclusions[exclusion.tool] = exclusion.code;
  }
}

}  // namespace plumb
