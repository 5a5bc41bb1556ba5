#include "report/fix_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "report/findings.h"
#include "report/generation_report.h"
#include "report/headline.h"
#include "report/prices_report.h"
#include "report/verdict_json.h"
#include "report/verdict_report.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kMostChanges = 6;
constexpr double kMostlyWide = 0.8;

std::string describe_width(const WideShare& wide, std::string_view noun) {
  if (wide.nodes.empty()) {
    return fmt::format("no {}", noun);
  }
  return fmt::format(
      "{} of {}{}", wide.nodes.size(), counted(static_cast<int64_t>(wide.total), noun),
      wide.mac_share ? fmt::format(", with {} of the MACs", describe_share(*wide.mac_share)) : "");
}

void print_changes(Terminal& out, std::span<const Change> changes) {
  for (const Change& change : changes.first(std::min(changes.size(), kMostChanges))) {
    out.line();
    out.line(
        {styled(std::string(change.cause ? name_of(*change.cause) : "headroom"), Style::Warning),
         " at ", styled(change.node, Style::Bold)});
    if (!change.reason.empty()) {
      out.paragraph(change.reason, kIndent);
    }
    out.paragraph(change.description, kIndent);
  }
  if (changes.size() > kMostChanges) {
    out.line();
    out.line(
        fmt::format("And {}, listed in the JSON.",
                    counted(static_cast<int64_t>(changes.size() - kMostChanges), "more change")));
  }
}

void print_no_repair(Terminal& out, const CheckResult& result, const Printed& printed) {
  const bool is_news = gist_of(result.verdict) != printed.before;
  out.paragraph({styled("NO REPAIR", Style::Bad), "  ", is_news ? headline_of(result) + " " : "",
                 "Nothing was written."});
  if (result.generation && !result.generation->passes()) {
    out.paragraph(summarize(*result.generation), kIndent);
  }
  print_findings(out, result.findings);
  if (result.runtime && !result.runtime->faulty_node.empty()) {
    const std::vector<std::string>& failed = result.runtime->failed_rewrites;
    out.line();
    out.paragraph(failed.empty() ? fmt::format("plumb knows no other way to write {}.",
                                               result.runtime->faulty_node)
                                 : fmt::format("These rewrites did not help: {}.", listed(failed)));
  }
}

/// The derived samples on which the repair passes, or those on which it does not.
std::string describe_stress(const CheckResult& result, const RepairSummary& repair, bool passes) {
  std::vector<std::string> items;
  for (const StressResult& each : repair.stress) {
    if (each.passes == passes) {
      const bool is_only_finite = passes && each.db < result.pass_mark_db();
      items.push_back(passes ? each.inputs + (is_only_finite ? " (only that it is finite)" : "")
                             : fmt::format("{} ({})", each.inputs, describe_db(each.db)));
    }
  }
  return listed(items, items.size());
}

void print_stress(Terminal& out, const CheckResult& result, const RepairSummary& repair) {
  if (const std::string held = describe_stress(result, repair, /*passes=*/true); !held.empty()) {
    out.paragraph(fmt::format("Beyond the samples, it was verified{} on {}.",
                              result.device ? " by the CPU" : "", held),
                  kIndent);
  }
  if (const std::string lost = describe_stress(result, repair, /*passes=*/false); !lost.empty()) {
    out.paragraph(fmt::format("It misses the mark on {}. If such data can occur, add some to the "
                              "samples.",
                              lost),
                  kIndent);
  }
}

std::string describe_delivery(const CheckResult& result, const std::string& path, bool is_changed) {
  const auto is_cut = [](const Doubt& doubt) { return doubt.kind == Doubt::Kind::CutShort; };
  if (std::any_of(result.doubts.begin(), result.doubts.end(), is_cut)) {
    return "Nothing was written.";
  }
  return fmt::format("{}{}. {}", path.empty() ? "Built an engine" : "Wrote " + path,
                     is_changed ? "" : ", with no repair", headline_of(result));
}

Table before_and_after(const CheckResult& result, const RepairSummary& repair,
                       const Printed& printed) {
  Table table{.columns = {{}, {}}};
  if (!repair.changes.empty() && !printed.verdict) {
    table.rows.push_back(
        {"before",
         summarize(repair.before) + (repair.fails_only_in_half ? ", with half arithmetic" : "")});
  }
  const std::vector<std::string> figures =
      summary_lines(result.verdict, headline_tells_verdict(result));
  if (!figures.empty()) {
    table.rows.push_back({repair.changes.empty() ? "result" : "after", figures.front()});
  }
  if (result.generation) {
    table.rows.push_back({"generating", summarize(*result.generation)});
  }
  if (repair.wide) {
    const bool is_integer = result.format.is_quantized();
    table.rows.push_back({is_integer ? "wider" : "in float32",
                          describe_width(*repair.wide, is_integer ? "layer" : "node")});
  }
  if (result.device) {
    table.rows.push_back({"on the device", summarize(result.device->on_device)});
  }
  return table;
}

}  // namespace

void print_repair_so_far(Terminal& out, const CheckResult& result, Printed& printed) {
  if (std::exchange(printed.verdict, true)) {
    return;
  }
  printed.before = gist_of(result.verdict);
  // A model that only just passes is searched too, but is not yet known to be free of doubts.
  out.paragraph({result.verdict.passes() ? Text() : Text{headline_word(Outcome::Fail), "  "},
                 headline_of(result), " Looking for a repair."},
                0, kVerdictIndent);
  out.line();
}

void print_repair(Terminal& out, const CheckResult& result, const RepairSummary& repair,
                  const std::string& path, const Printed& printed) {
  if (result.fails()) {
    print_no_repair(out, result, printed);
    return;
  }
  const bool is_changed = !repair.changes.empty();
  out.paragraph({is_changed && result.outcome() == Outcome::Pass ? styled("FIXED", Style::Good)
                                                                 : headline_word(result.outcome()),
                 "  ", describe_delivery(result, path, is_changed)},
                0, kVerdictIndent);
  out.table(before_and_after(result, repair, printed), kIndent);
  print_stress(out, result, repair);
  print_changes(out, repair.changes);
  print_prices(out, result, repair);
  if (is_changed && repair.wide && repair.wide->mac_share > kMostlyWide) {
    out.warning(fmt::format(
        "little of the work is left in {}; a wider precision, or a lower mark, may serve better",
        result.format.name()));
  }
}

void add_repair(Json& json, const CheckResult& result, const RepairSummary& repair) {
  json["before"] = to_json(repair.before);
  if (result.fails()) {
    return;
  }
  json["after"] = to_json(result.verdict);
  if (result.device) {
    json["after_on_device"] = to_json(result.device->on_device);
  }
  json["held_out_samples"] = repair.held_out;
  Json& changes = json["changes"] = Json::array();
  for (const Change& change : repair.changes) {
    changes.push_back({{"method", change.method},
                       {"cause", change.cause ? Json(name_of(*change.cause)) : Json()},
                       {"node", change.node},
                       {"message", change.description},
                       {"nodes", change.nodes}});
  }
  add_prices(json, repair);
  if (repair.wide && result.format.is_quantized()) {
    json["wide_layers"] = repair.wide->nodes;
    json["wide_mac_share"] = repair.wide->mac_share;
  } else if (repair.wide) {
    json["float32_nodes"] = repair.wide->nodes;
    json["float32_mac_share"] = repair.wide->mac_share;
    json["headroom"] = repair.headroom;
    Json& derived = json["derived_samples"] = Json::array();
    for (const StressResult& each : repair.stress) {
      derived.push_back({{"inputs", each.inputs},
                         {"sqnr_db", std::isfinite(each.db) ? Json(each.db) : Json()},
                         {"passes", each.passes}});
    }
  }
}

}  // namespace plumb
