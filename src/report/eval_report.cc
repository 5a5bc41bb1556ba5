#include "report/eval_report.h"

#include <fmt/core.h>

#include <cmath>

#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kMostShown = 5;

std::string percent(double share) {
  return std::isnan(share) ? "none" : fmt::format("{:.2f}%", 100 * share);
}

std::string points(double difference) {
  return std::isnan(difference) ? "" : fmt::format("{:+.2f}", 100 * difference);
}

std::string describe_difference(const AccuracyMetric& reference, const AccuracyChange& change) {
  return fmt::format("{} points (95% confidence: {} to {})",
                     points(change.metrics.front().value - reference.value),
                     points(change.interval.low), points(change.interval.high));
}

std::string describe_data(const AccuracyScorer& scorer) {
  return fmt::format("{}, against {}",
                     counted(static_cast<int64_t>(scorer.sample_count()), "sample"),
                     scorer.label_source().empty() ? "float's own answers" : scorer.label_source());
}

Table metric_table(const AccuracyScorer& scorer, const EvalOutcome& outcome) {
  Table table{.columns = {{}, {outcome.reference_name, Align::Right}}};
  if (outcome.engine) {
    table.columns.push_back({outcome.engine_name, Align::Right});
    table.columns.push_back({"change", Align::Right});
  }
  for (const AccuracyMetric& metric : scorer.reference_metrics()) {
    const bool has_threshold = metric.key == "precision" || metric.key == "recall";
    std::vector<Text> row = {has_threshold
                                 ? fmt::format("{} at {}", metric.title, scorer.options().min_score)
                                 : metric.title,
                             percent(metric.value)};
    if (outcome.engine) {
      const double value = outcome.engine->metrics[table.rows.size()].value;
      row.emplace_back(percent(value));
      row.emplace_back(points(value - metric.value));
    }
    table.rows.push_back(std::move(row));
  }
  return table;
}

void print_changed(Terminal& out, const AccuracyChange& change) {
  if (change.changed_count == 0) {
    out.line("No sample's result changed.");
    return;
  }
  out.line(
      fmt::format("{} changed{}:", counted(static_cast<int64_t>(change.changed_count), "sample"),
                  change.changed_count > kMostShown ? ", these the most" : ""));
  Table table{.columns = {{}, {}}};
  for (size_t i = 0; i < std::min(kMostShown, change.changed_most.size()); ++i) {
    table.rows.push_back({change.changed_most[i].path, change.changed_most[i].description});
  }
  out.table(table, kIndent);
}

Json metrics_to_json(const std::vector<AccuracyMetric>& metrics) {
  Json object = Json::object();
  for (const AccuracyMetric& metric : metrics) {
    object[metric.key] = metric.value;
  }
  return object;
}

void add_reference(Json& report, const AccuracyScorer& scorer) {
  report["samples"] = scorer.sample_count();
  report["labels"] = scorer.label_source().empty() ? Json() : Json(scorer.label_source());
  report["head"] = head_name(scorer.head());
  if (scorer.head() != HeadKind::Classes) {
    report["min_score"] = scorer.options().min_score;
  }
  if (!scorer.better_numbering().empty()) {
    report["better_numbering"] = scorer.better_numbering();
  }
  report["headline"] = scorer.reference_metrics().front().key;
  report["reference"] = metrics_to_json(scorer.reference_metrics());
}

}  // namespace

void print_eval(Terminal& out, const AccuracyScorer& scorer, const EvalOutcome& outcome) {
  const AccuracyMetric headline = scorer.reference_metrics().front();
  if (outcome.engine) {
    out.paragraph({styled(fmt::format("{} {}", headline.title,
                                      percent(outcome.engine->metrics.front().value)),
                          Style::Bold),
                   ", a change of ", describe_difference(headline, *outcome.engine)});
  } else {
    out.paragraph(
        styled(fmt::format("{} {}", headline.title, percent(headline.value)), Style::Bold));
  }
  out.paragraph(
      fmt::format("On {}, with the head '{}'.", describe_data(scorer), head_name(scorer.head())));
  out.line();
  out.table(metric_table(scorer, outcome), kIndent);
  if (outcome.engine) {
    out.line();
    print_changed(out, *outcome.engine);
  }
}

void add_to_json(Json& report, const AccuracyScorer& scorer, const EvalOutcome& outcome) {
  add_reference(report, scorer);
  if (!outcome.engine) {
    return;
  }
  const AccuracyChange& change = *outcome.engine;
  report["engine"] = metrics_to_json(change.metrics);
  report["difference"] = Json::object(
      {{"value", change.metrics.front().value - scorer.reference_metrics().front().value},
       {"low", change.interval.low},
       {"high", change.interval.high}});
  report["changed_samples"] = change.changed_count;
  Json changed = Json::array();
  for (const ChangedSample& sample : change.changed_most) {
    changed.push_back(Json::object({{"sample", sample.path}, {"message", sample.description}}));
  }
  report["changed_most"] = changed;
}

void print_drop(Terminal& out, const AccuracyScorer& scorer, const DropOutcome& outcome) {
  const AccuracyMetric headline = scorer.reference_metrics().front();
  out.line();
  out.paragraph(fmt::format("{} may fall by {} points, on {}:", headline.title, outcome.max_drop,
                            describe_data(scorer)));
  Table table{.columns = {{}, {"", Align::Right}, {}},
              .rows = {{"float", percent(headline.value), ""}}};
  const auto add_row = [&](const char* name, const AccuracyChange& change) {
    table.rows.push_back(
        {name, percent(change.metrics.front().value), describe_difference(headline, change)});
  };
  add_row("before", outcome.before);
  if (outcome.after) {
    add_row("after", *outcome.after);
  }
  out.table(table, kIndent);
  if (outcome.after && outcome.after->held_out_difference) {
    out.paragraph(fmt::format("On every fourth sample alone, it changes by {:+.1f} points.",
                              100 * *outcome.after->held_out_difference),
                  kIndent);
  }
}

Json to_json(const AccuracyScorer& scorer, const DropOutcome& outcome) {
  Json object = Json::object({{"max_drop", outcome.max_drop}});
  add_reference(object, scorer);
  object["before"] = metrics_to_json(outcome.before.metrics);
  if (outcome.after) {
    object["after"] = metrics_to_json(outcome.after->metrics);
    object["held_out_difference"] = outcome.after->held_out_difference;
  }
  return object;
}

}  // namespace plumb
