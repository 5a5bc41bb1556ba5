#include "report/check_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "report/device_report.h"
#include "report/findings.h"
#include "report/fix_report.h"
#include "report/generation_report.h"
#include "report/headline.h"
#include "report/layers_report.h"
#include "report/traces_report.h"
#include "report/verdict_json.h"
#include "report/verdict_report.h"
#include "support/text.h"

namespace plumb {
namespace {

/// A model may have a hundred outputs, so only the worst few are printed.
constexpr size_t kMostOutputLines = 4;

void print_detail(Terminal& out, std::string text) {
  out.paragraph(styled(std::move(text), Style::Dim), kVerdictIndent);
}

/// The figures behind the headline, and the rules that they were held to.
void print_figures(Terminal& out, const CheckResult& result) {
  if (result.generation) {
    print_detail(out, summarize(*result.generation));
  }
  const std::vector<std::string> lines =
      summary_lines(result.verdict, headline_tells_verdict(result));
  for (size_t i = 0; i < std::min(lines.size(), kMostOutputLines); ++i) {
    print_detail(out, lines[i]);
  }
  if (lines.size() > kMostOutputLines) {
    print_detail(out, fmt::format("and {} more, none worse", lines.size() - kMostOutputLines));
  }
  // No rule excuses a NaN, so the rules would only distract from it.
  const Measurement* worst = result.verdict.worst();
  if (!result.dump && worst != nullptr &&
      (worst->worst() == nullptr || worst->worst()->flaw == Flaw::None || !result.fails())) {
    print_detail(out, describe_rules(result.verdict, result.format));
  }
}

/// How plumb fares on the CPU, which tells a fault of the precision from one of the device.
void print_rehearsal(Terminal& out, const CheckResult& result) {
  if (result.runtime && !result.verdict.failure && result.format.type != DType::Float32 &&
      result.runtime->own.worst() != nullptr) {
    print_detail(out,
                 fmt::format("In plumb at the same precision, {}.", gist_of(result.runtime->own)));
  }
  if (result.device && result.device->rehearsed.worst() != nullptr) {
    const Verdict& rehearsed = result.device->rehearsed;
    const bool is_same = summarize(rehearsed) == summarize(result.verdict);
    print_detail(out, fmt::format("Rehearsed on the CPU, {}.",
                                  is_same ? "it scores the same" : gist_of(rehearsed)));
  }
}

/// Where the next step is `fix`, most remedies only say so. Those of a quantized model name a
/// setting, which users can also change in their own tools.
std::vector<Finding> findings_to_print(const CheckResult& result) {
  std::vector<Finding> findings = before_next_step(result.findings);
  for (Finding& finding : findings) {
    if (!finding.command.empty() && (result.runtime || !result.format.is_quantized())) {
      finding.remedy.clear();
    }
  }
  return findings;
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

void print_widths(Terminal& out, const QuantizerSummary& quantizer,
                  const std::vector<std::string>& wide) {
  const std::string all = counted(static_cast<int64_t>(quantizer.layers), "layer");
  const std::string gain =
      quantizer.steps.empty() || !quantizer.steps.front().is_kept
          ? ""
          : fmt::format(", which gains {:.1f} dB", quantizer.steps.front().gain_db);
  out.line();
  out.paragraph(wide.empty() ? fmt::format("The weights have 4 bits in all of {}.", all)
                             : fmt::format("The weights have more than 4 bits in {} of {}{}: {}.",
                                           wide.size(), all, gain, listed(wide, 3)));
  out.paragraph(styled("<<max-size>> or <<max-divergence>> says how many get 8.", Style::Dim));
}

Json ranking_json(const std::vector<Effect>& effects) {
  Json ranking = Json::array();
  for (const Effect& effect : effects) {
    const Quantizer& quantizer = effect.quantizer;
    ranking.push_back({{"node", quantizer.node},
                       {"rounding", quantizer.is_weights ? "weights" : "activation"},
                       {"tensor", quantizer.tensor},
                       {"bits", quantizer.bits},
                       {"sqnr_db", effect.score.db}});
  }
  return ranking;
}

Json runtime_json(const RuntimeSummary& runtime, const std::optional<RuntimeFailure>& failure) {
  return {
      {"name", runtime.name},
      {"builds", runtime.builds},
      {"arithmetic", runtime.arithmetic ? Json(NumberFormat(*runtime.arithmetic).name()) : Json()},
      {"failure", failure ? Json{{"what", failure->what}, {"message", failure->message}} : Json()}};
}

void print_headline(Terminal& out, const CheckResult& result) {
  out.paragraph({headline_word(result.outcome()), "  ", headline_of(result)}, 0, kVerdictIndent);
  print_figures(out, result);
  if (result.dump) {
    print_coverage(out, result, *result.dump);
  }
  print_rehearsal(out, result);
}

}  // namespace

void print_check_so_far(Terminal& out, const CheckResult& result, Printed& printed) {
  if (!std::exchange(printed.verdict, true)) {
    print_headline(out, result);
  }
  printed.findings = print_early_findings(out, findings_to_print(result), printed.findings);
}

void print_check(Terminal& out, const CheckResult& result, const Printed& printed) {
  if (!printed.verdict) {
    print_headline(out, result);
  }
  print_findings(out, findings_to_print(result), printed.findings);
  if (result.runtime && result.runtime->arithmetic) {
    out.line();
    out.paragraph(fmt::format("The runtime seems to have {} arithmetic inside its nodes.",
                              result.runtime->arithmetic == DType::Float16 ? "half" : "float32"));
  }
  if (result.device) {
    print_departures(out, *result.device, result.findings);
  }
  if (result.dump && !result.layers.empty()) {
    print_dump_rows(out, *result.dump, result.pass_mark_db());
  } else if (!result.layers.empty()) {
    print_layers(out, result);
  }
  if (result.ranking && !result.ranking->empty() && !result.layers.empty()) {
    print_effects(out, *result.ranking);
  }
}

void print_tuning(Terminal& out, const QuantizerSummary& quantizer, bool lists_steps) {
  if (quantizer.wide_layers) {
    print_widths(out, quantizer, *quantizer.wide_layers);
    return;
  }
  std::vector<std::string> parts;
  for (const TuningStep& step : quantizer.steps) {
    const std::string undone =
        step.is_kept ? fmt::format(" (undone in {} of {} places)", step.places_undone, step.places)
                     : " (undone)";
    parts.push_back(fmt::format("{} {:+.1f} dB{}", step.name, step.gain_db,
                                step.places_undone > 0 ? undone : ""));
  }
  if (lists_steps && !parts.empty()) {
    out.line();
    out.paragraph(styled("Tuning: " + join(parts, ", ") + ".", Style::Dim), 0, kIndent);
  }
}

void add_to_json(Json& json, const CheckResult& result) {
  const Verdict& first = result.repair ? result.repair->before : result.verdict;
  json["precision"] = result.format.name();
  json["min_sqnr_db"] = result.pass_mark_db();
  json["samples"] = first.sample_count();
  if (result.runtime) {
    json["runtime"] = runtime_json(*result.runtime, first.failure);
    json["plumb"] = to_json(result.runtime->own);
  }
  if (result.device) {
    add_to_json(json, *result.device);
  }
  if (result.generation) {
    json["generation"] = to_json(*result.generation);
  }
  if (result.repair) {
    add_repair(json, result, *result.repair);
    return;
  }
  json.update(to_json(result.verdict));
  if (!result.layers.empty()) {
    json["layers"] = to_json(result.layers);
  }
  if (result.ranking) {
    json["ranking"] = ranking_json(*result.ranking);
  }
  if (result.dump) {
    add_to_json(json, *result.dump);
  }
}

void add_to_json(Json& json, const QuantizerSummary& quantizer) {
  Json& steps = json["tuning"] = Json::array();
  for (const TuningStep& step : quantizer.steps) {
    steps.push_back({{"step", step.name},
                     {"gain_db", step.gain_db},
                     {"kept", step.is_kept},
                     {"places", step.places},
                     {"places_undone", step.places_undone}});
  }
  json["calibration_samples"] = quantizer.calibration_samples;
  if (quantizer.wide_layers) {
    json["widened_layers"] = *quantizer.wide_layers;
  }
}

}  // namespace plumb
