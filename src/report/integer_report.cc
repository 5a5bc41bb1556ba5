#include "report/integer_report.h"

#include <fmt/core.h>

#include "report/check_report.h"
#include "report/findings.h"
#include "report/fix_report.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kTopEffects = 5;
constexpr double kMostlyWide = 0.8;

std::string describe_width(const IntegerFix& result) {
  if (result.wide_layers.empty()) {
    return "no layer";
  }
  return fmt::format("{} of {}, with {} of the MACs", result.wide_layers.size(),
                     counted(static_cast<int64_t>(result.layer_count), "layer"),
                     describe_share(result.wide_mac_share));
}

void print_effects(Terminal& out, std::span<const Effect> effects) {
  Table table{.columns = {{"node"}, {"operator"}, {"rounding"}, {"outputs", Align::Right}}};
  for (const Effect& effect : effects) {
    const Quantizer& quantizer = effect.quantizer;
    table.rows.push_back({quantizer.node, quantizer.op,
                          quantizer.is_weights ? "weights" : "activation",
                          describe_db(effect.score.db)});
  }
  out.line();
  out.line("The outputs when only one thing is rounded, worst first:");
  out.table(table, kIndent);
}

}  // namespace

void print_tuning(Terminal& out, const std::vector<TuningStep>& steps) {
  std::vector<std::string> parts;
  for (const TuningStep& step : steps) {
    parts.push_back(
        fmt::format("{} {:+.1f} dB{}", step.name, step.gain_db, step.is_kept ? "" : " (undone)"));
  }
  if (!parts.empty()) {
    out.paragraph(styled("Tuning: " + join(parts, ", ") + ".", Style::Dim), 0, kIndent);
  }
}

Json to_json(const std::vector<TuningStep>& steps) {
  Json list = Json::array();
  for (const TuningStep& step : steps) {
    list.push_back(
        Json::object({{"step", step.name}, {"gain_db", step.gain_db}, {"kept", step.is_kept}}));
  }
  return list;
}

void print_check(Terminal& out, const IntegerCheck& check) {
  // `fix` can only work around bad data or settings, so its command does not replace the remedy.
  CheckResult result = check.result;
  for (Finding& finding : result.findings) {
    if (!finding.command.empty()) {
      finding.message += "\n" + finding.remedy;
    }
  }
  print_check(out, result, check.precision);
  if (!check.effects.empty()) {
    const size_t count = check.result.layers.empty() ? std::min(kTopEffects, check.effects.size())
                                                     : check.effects.size();
    print_effects(out, std::span(check.effects).first(count));
  }
}

void add_to_json(Json& report, const IntegerCheck& check, const Samples& samples) {
  add_to_json(report, check.result, samples);
  report["precision"] = check.precision;
  Json ranking = Json::array();
  for (const Effect& effect : check.effects) {
    ranking.push_back(
        Json::object({{"node", effect.quantizer.node},
                      {"rounding", effect.quantizer.is_weights ? "weights" : "activation"},
                      {"tensor", effect.quantizer.tensor},
                      {"bits", effect.quantizer.bits},
                      {"sqnr_db", effect.score.db}}));
  }
  report["ranking"] = ranking;
}

void print_fix(Terminal& out, const IntegerFix& result, const std::string& path) {
  const std::string before = summarize(result.before, result.pass_mark_db);
  if (!result.plan) {
    print_no_repair(out, before, result.findings);
    return;
  }
  const bool is_changed = !result.changes.empty();
  print_summary(out,
                {path, result.precision, is_changed, before,
                 summarize(result.after, result.pass_mark_db), "wider", describe_width(result)});
  std::vector<DescribedChange> changes;
  for (const IntegerChange& change : result.changes) {
    changes.push_back({name_of(change.cause), change.node, {change.description}});
  }
  print_changes(out, changes);
  if (is_changed && result.wide_mac_share > kMostlyWide) {
    out.warning(fmt::format(
        "little of the work is left in {}; a wider precision, or a lower mark, may serve better",
        result.precision));
  }
}

void add_to_json(Json& report, const IntegerFix& result, const Samples& samples) {
  add_outcome(report, outcome_of(!result.plan, {}), {});
  report["precision"] = result.precision;
  report["min_sqnr_db"] = result.pass_mark_db;
  report["samples"] = result.before.samples;
  report["before"] = state_to_json(result.before, result.pass_mark_db, samples);
  report["findings"] = to_json(result.findings);
  if (!result.plan) {
    return;
  }
  Json changes = Json::array();
  for (const IntegerChange& change : result.changes) {
    changes.push_back(Json::object({{"method", change.method},
                                    {"cause", name_of(change.cause)},
                                    {"node", change.node},
                                    {"message", change.description}}));
  }
  report["after"] = state_to_json(result.after, result.pass_mark_db, samples);
  report["changes"] = changes;
  report["wide_layers"] = result.wide_layers;
  report["wide_mac_share"] = result.wide_mac_share;
}

}  // namespace plumb
