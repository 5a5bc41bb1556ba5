#include "report/fix_report.h"

#include <fmt/core.h>

#include "report/check_report.h"
#include "report/findings.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kMostChanges = 12;

std::string describe_width(const FixResult& result) {
  if (result.float32_nodes.empty()) {
    return "no node";
  }
  std::string text = fmt::format("{} of {}", result.float32_nodes.size(),
                                 counted(static_cast<int64_t>(result.node_count), "node"));
  if (result.float32_mac_share) {
    text += fmt::format(", with {} of the MACs", describe_share(*result.float32_mac_share));
  }
  return text;
}

Json to_json(const std::vector<Change>& changes) {
  Json list = Json::array();
  for (const Change& change : changes) {
    list.push_back(Json::object({{"method", name_of(change.method)},
                                 {"cause", change.cause ? Json(name_of(*change.cause)) : Json()},
                                 {"node", change.node},
                                 {"message", change.description},
                                 {"nodes", change.nodes}}));
  }
  return list;
}

}  // namespace

std::string describe_share(double share) {
  if (share > 0 && share < 0.001) {
    return "under 0.1%";
  }
  return share == 0 ? "none" : fmt::format("{:.1f}%", 100 * share);
}

void print_changes(Terminal& out, const std::vector<DescribedChange>& changes) {
  for (const DescribedChange& change :
       std::span(changes).first(std::min(changes.size(), kMostChanges))) {
    out.line();
    out.line({styled(std::string(change.cause), Style::Warning), " at ",
              styled(change.node, Style::Bold)});
    for (const std::string& paragraph : change.paragraphs) {
      out.paragraph(paragraph, kIndent);
    }
  }
  if (changes.size() > kMostChanges) {
    out.line();
    out.line(
        fmt::format("And {}, listed with --json.",
                    counted(static_cast<int64_t>(changes.size() - kMostChanges), "more change")));
  }
}

void print_summary(Terminal& out, const RepairSummary& summary) {
  const Outcome outcome = outcome_of(/*fails=*/false, summary.doubts);
  const bool is_fixed = summary.is_changed && outcome == Outcome::Pass;
  out.paragraph(
      {is_fixed ? styled("FIXED", Style::Good) : headline_word(outcome),
       fmt::format("  {} in {}{}.", summary.path.empty() ? "Built" : "Wrote " + summary.path,
                   summary.precision, summary.is_changed ? "" : ", with no repair")});
  Table table{.columns = {{}, {}}};
  if (summary.is_changed) {
    table.rows.push_back({"before", summary.before});
  }
  table.rows.push_back({summary.is_changed ? "after" : "result", summary.after});
  table.rows.push_back({summary.width_label, summary.width});
  out.table(table, kIndent);
  print_doubts(out, summary.doubts, outcome);
}

void print_no_repair(Terminal& out, const std::string& before,
                     const std::vector<Finding>& findings) {
  out.paragraph({styled("NO REPAIR", Style::Bad), "  ", before, ". Nothing was written."});
  print_findings(out, findings);
}

void print_fix(Terminal& out, const FixResult& result, const std::string& path) {
  const std::string before = summarize(result.before, result.pass_mark_db);
  if (!result.graph) {
    print_no_repair(out, before, result.findings);
    return;
  }
  std::string after = summarize(result.after, result.pass_mark_db);
  if (result.held_out > 0) {
    after += fmt::format(", {} of which the search never saw", result.held_out);
  }
  print_summary(out, {path, std::string(name_of(result.format)), !result.changes.empty(), before,
                      after, "in float32", describe_width(result), result.doubts});
  std::vector<DescribedChange> changes;
  for (const Change& change : result.changes) {
    changes.push_back(
        {change.cause ? name_of(*change.cause) : "headroom", change.node, {change.description}});
  }
  print_changes(out, changes);
}

void add_to_json(Json& report, const FixResult& result, const Samples& samples) {
  add_outcome(report, result.outcome(), result.doubts);
  report["precision"] = flag_name_of(result.format);
  report["min_sqnr_db"] = result.pass_mark_db;
  report["samples"] = result.before.samples;
  report["before"] = state_to_json(result.before, result.pass_mark_db, samples);
  report["findings"] = to_json(result.findings);
  if (result.graph) {
    report["after"] = state_to_json(result.after, result.pass_mark_db, samples);
    report["held_out_samples"] = result.held_out;
    report["changes"] = to_json(result.changes);
    report["float32_nodes"] = result.float32_nodes;
    report["float32_mac_share"] = result.float32_mac_share;
    report["headroom"] = result.headroom;
  }
}

}  // namespace plumb
