#include "report/check_report.h"

#include <fmt/core.h>

#include <cmath>

#include "report/findings.h"
#include "support/text.h"

namespace plumb {
namespace {

/// A model may have a hundred outputs, and the worst few tell the story.
constexpr size_t kMostOutputLines = 8;

double worst_db(const Measurement& measurement) {
  const Metric* worst = measurement.worst();
  return worst == nullptr ? -kBrokenDb : *worst->sqnr_db;
}

std::string of_samples(size_t count, size_t total) {
  return total == 1 ? "the one sample" : fmt::format("{} of {} samples", count, total);
}

std::string summarize_by_median(const Measurement& measurement, double pass_mark_db) {
  const std::vector<const Metric*> impartial = measurement.impartial();
  const size_t total = measurement.count_judged();
  const Metric& middle = *impartial[(impartial.size() - 1) / 2];
  const std::string median =
      fmt::format("{} on the median of {} samples{}", describe(middle), impartial.size(),
                  impartial.size() < total ? " that did not calibrate it" : "");
  const std::vector<const Metric*> ruined = measurement.ruined();
  if (!ruined.empty() && ruined.front()->sqnr_db < pass_mark_db) {
    return fmt::format("ruined in {}, down to {}; {}", of_samples(ruined.size(), total),
                       describe(*ruined.front()), median);
  }
  const size_t low = measurement.count_below(pass_mark_db);
  return low == 0 || middle.sqnr_db < pass_mark_db
             ? median
             : fmt::format("{}; under the pass mark in {} of {}", median, low, total);
}

/// Worst first. A part that passes is left out, as its whole speaks for it.
std::vector<const Measurement*> worth_printing(const CheckResult& result) {
  std::vector<const Measurement*> chosen;
  for (const Measurement& measurement : result.verdict.measurements) {
    // Inside a selection, near ties reorder the indices and mean nothing to the user.
    if (measurement.probe.kind == ProbeKind::Indices &&
        measurement.probe.tensor != measurement.probe.output) {
      continue;
    }
    if (measurement.part.empty() || &measurement == result.verdict.worst() ||
        measurement.count_below(result.pass_mark_db) > 0) {
      chosen.push_back(&measurement);
    }
  }
  std::stable_sort(chosen.begin(), chosen.end(), [](const Measurement* a, const Measurement* b) {
    return worst_db(*a) < worst_db(*b);
  });
  return chosen;
}

void print_verdict(Terminal& out, const CheckResult& result, std::string_view precision) {
  const std::vector<const Measurement*> lines = worth_printing(result);
  const Text word = headline_word(result.outcome());
  for (size_t i = 0; i < std::min(lines.size(), kMostOutputLines); ++i) {
    const std::string text = summarize(*lines[i], result.pass_mark_db);
    out.paragraph(i == 0 ? Text{word, "  ", text} : text, i == 0 ? 0 : kVerdictIndent,
                  i == 0 ? kVerdictIndent : 0);
  }
  if (lines.size() > kMostOutputLines) {
    out.line(fmt::format("and {} more, none worse", lines.size() - kMostOutputLines),
             kVerdictIndent);
  }
  if (result.verdict.worst() == nullptr) {
    return;
  }
  const double error_percent = 100 * std::sqrt(noise_of(result.pass_mark_db));
  out.line(styled(fmt::format("The pass mark for {} is {} dB of signal to error, an error of {}%.",
                              precision.empty() ? name_of(result.format) : precision,
                              readable(result.pass_mark_db), readable(error_percent)),
                  Style::Dim),
           kVerdictIndent);
}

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
  for (const LayerRow& row : result.layers) {
    const auto bound = [&](double value) {
      const bool overflows = std::isinf(round_to(row.type, static_cast<float>(value)));
      return row.range.has_finite()
                 ? styled(readable(value), overflows ? Style::Warning : Style::Plain)
                 : Text();
    };
    table.rows.push_back({row.node, row.op, std::string(flag_name_of(row.type)),
                          to_string(row.shape), bound(row.range.min()), bound(row.range.max()),
                          ratio_cell(row.sqnr_db, result.pass_mark_db),
                          ratio_cell(row.local_db, result.pass_mark_db)});
  }
  out.line();
  out.table(table);
  out.paragraph(
      styled("Ranges are float32's. Accumulated error includes that of earlier layers; "
             "local error is against float32 on the same inputs.",
             Style::Dim));
}

}  // namespace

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
  }
  return layers;
}

std::string summarize(const Measurement& measurement, double pass_mark_db) {
  const std::string label = measurement.label();
  const Metric* worst = measurement.worst();
  const std::optional<double> agreement = measurement.mean_agreement();
  if (agreement && (worst == nullptr || *worst->sqnr_db >= pass_mark_db)) {
    return fmt::format(
        "{}: {:.1f}% of the {}", label, std::floor(*agreement * 1000) / 10,
        measurement.probe.kind == ProbeKind::Indices ? "indices agree" : "boxes have a match");
  }
  if (worst == nullptr) {
    return label + ": unchecked";
  }
  const size_t total = measurement.count_judged();
  if (worst->flaw != Flaw::None) {
    const size_t flawed = measurement.count_below(-kExactDb);
    const size_t failing = measurement.count_below(pass_mark_db);
    return fmt::format(
        "{}: {} in {}{}", label, describe(*worst), of_samples(flawed, measurement.metrics.size()),
        failing > flawed ? fmt::format(", and wrong in {} more", failing - flawed) : "");
  }
  if (total == 1) {
    return fmt::format("{}: {} on 1 sample", label, describe(*worst));
  }
  if (measurement.statistic.is_median) {
    return fmt::format("{}: {}", label, summarize_by_median(measurement, pass_mark_db));
  }
  if (*worst->sqnr_db < pass_mark_db) {
    return fmt::format("{}: wrong in {}, down to {}", label,
                       of_samples(measurement.count_below(pass_mark_db), total), describe(*worst));
  }
  return fmt::format("{}: {} on the worst of {} samples", label, describe(*worst), total);
}

Json to_json(const Verdict& verdict, double pass_mark_db, const Samples& samples) {
  Json outputs = Json::array();
  for (const Measurement& measurement : verdict.measurements) {
    const Metric* worst = measurement.worst();
    outputs.push_back(Json::object({
        {"output", measurement.probe.output},
        {"tensor", measurement.probe.tensor},
        {"part", measurement.part.empty() ? Json() : Json(measurement.part)},
        {"sqnr_db", worst == nullptr ? Json() : Json(worst->sqnr_db)},
        {"worst_sample", worst == nullptr ? Json() : Json(samples.load(worst->sample).origin)},
        {"judged_samples", measurement.count_judged()},
        {"failed_samples", measurement.count_below(pass_mark_db)},
        {"ruined_samples", measurement.ruined().size()},
        {"agreement", measurement.mean_agreement()},
        {"message", summarize(measurement, pass_mark_db)},
    }));
  }
  return outputs;
}

std::string summarize(const Verdict& verdict, double pass_mark_db) {
  const Measurement* worst = verdict.worst();
  return worst == nullptr ? "nothing was judged" : summarize(*worst, pass_mark_db);
}

Json state_to_json(const Verdict& verdict, double pass_mark_db, const Samples& samples) {
  return Json::object({{"sqnr_db", verdict.sqnr_db()},
                       {"ruined_samples", verdict.count_ruined()},
                       {"outputs", to_json(verdict, pass_mark_db, samples)}});
}

void print_check(Terminal& out, const CheckResult& result, std::string_view precision,
                 const std::string& aside) {
  print_verdict(out, result, precision);
  if (!aside.empty()) {
    out.paragraph(aside, kVerdictIndent);
  }
  print_findings(out, result.findings);
  print_doubts(out, result.doubts, result.outcome());
  if (!result.layers.empty()) {
    print_layers(out, result);
  }
}

void add_to_json(Json& report, const CheckResult& result, const Samples& samples) {
  add_outcome(report, result.outcome(), result.doubts);
  report["precision"] = flag_name_of(result.format);
  report["min_sqnr_db"] = result.pass_mark_db;
  report["sqnr_db"] = result.verdict.sqnr_db();
  report["samples"] = result.verdict.samples;
  report["ruined_samples"] = result.verdict.count_ruined();
  report["outputs"] = to_json(result.verdict, result.pass_mark_db, samples);
  report["findings"] = to_json(result.findings);
  if (!result.layers.empty()) {
    report["layers"] = to_json(result.layers);
  }
}

}  // namespace plumb
