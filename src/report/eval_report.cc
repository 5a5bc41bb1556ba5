#include "report/eval_report.h"

#include <fmt/core.h>

#include <cmath>

#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kMostShown = 5;

/// `value` is one of that metric's.
std::string figure_of(const AccuracyMetric& metric, double value) {
  if (std::isnan(value)) {
    return "none";
  }
  return metric.is_share ? fmt::format("{:.2f}%", 100 * value) : fmt::format("{:.2f}", value);
}

std::string change_of(const AccuracyMetric& metric, double difference) {
  return std::isnan(difference) ? ""
                                : fmt::format("{:+.2f}", (metric.is_share ? 100 : 1) * difference);
}

std::string describe_difference(const AccuracyMetric& reference, const AccuracyChange& change) {
  return fmt::format("{}{} (95% confidence: {} to {})",
                     change_of(reference, change.metrics.front().value - reference.value),
                     reference.is_share ? " points" : "", change_of(reference, change.interval.low),
                     change_of(reference, change.interval.high));
}

std::string describe_data(const AccuracySummary& accuracy) {
  return fmt::format("{}, against {}", counted(static_cast<int64_t>(accuracy.samples), "sample"),
                     accuracy.labels.empty() ? "float's own answers" : accuracy.labels);
}

Table metric_table(const AccuracySummary& accuracy) {
  Table table{.columns = {{}, {accuracy.reference_name, Align::Right}}};
  if (accuracy.engine) {
    table.columns.push_back({accuracy.engine_name, Align::Right});
    table.columns.push_back({"change", Align::Right});
  }
  for (const AccuracyMetric& metric : accuracy.reference) {
    const bool has_threshold = metric.key == "precision" || metric.key == "recall";
    std::vector<Text> row = {
        has_threshold ? fmt::format("{} at {}", metric.title, accuracy.min_score) : metric.title,
        figure_of(metric, metric.value)};
    if (accuracy.engine) {
      const double value = accuracy.engine->metrics[table.rows.size()].value;
      row.emplace_back(figure_of(metric, value));
      row.emplace_back(change_of(metric, value - metric.value));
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

void add_reference(Json& report, const AccuracySummary& accuracy) {
  report["samples"] = accuracy.samples;
  report["labels"] = accuracy.labels.empty() ? Json() : Json(accuracy.labels);
  report["head"] = head_name(accuracy.head);
  if (is_detector(accuracy.head)) {
    report["min_score"] = accuracy.min_score;
  }
  if (!accuracy.better_numbering.empty()) {
    report["better_numbering"] = accuracy.better_numbering;
  }
  report["headline"] = accuracy.reference.front().key;
  report["reference"] = metrics_to_json(accuracy.reference);
}

void print_eval(Terminal& out, const AccuracySummary& accuracy) {
  const AccuracyMetric headline = accuracy.reference.front();
  if (accuracy.engine) {
    out.paragraph({styled(fmt::format("{} {}", headline.title,
                                      figure_of(headline, accuracy.engine->metrics.front().value)),
                          Style::Bold),
                   ", a change of ", describe_difference(headline, *accuracy.engine)});
  } else {
    out.paragraph(styled(fmt::format("{} {}", headline.title, figure_of(headline, headline.value)),
                         Style::Bold));
  }
  out.paragraph(fmt::format("On {}, with the head '{}'{}.", describe_data(accuracy),
                            head_name(accuracy.head),
                            accuracy.runtime.empty() ? "" : ", run by " + accuracy.runtime));
  out.line();
  out.table(metric_table(accuracy), kIndent);
  if (accuracy.engine) {
    out.line();
    print_changed(out, *accuracy.engine);
  }
}

void print_beside_verdict(Terminal& out, const AccuracySummary& accuracy) {
  out.line();
  out.paragraph(fmt::format("Accuracy on {}:", describe_data(accuracy)));
  out.table(metric_table(accuracy), kIndent);
  if (accuracy.engine && accuracy.engine->changed_count > 0) {
    const AccuracyMetric headline = accuracy.reference.front();
    out.paragraph(fmt::format("The change of {} is {}.", headline.title,
                              describe_difference(headline, *accuracy.engine)),
                  kIndent);
  }
}

void add_eval(Json& report, const AccuracySummary& accuracy) {
  add_reference(report, accuracy);
  if (!accuracy.engine) {
    return;
  }
  if (!accuracy.runtime.empty()) {
    report["runtime"] = Json::object({{"name", accuracy.runtime}});
  }
  const AccuracyChange& change = *accuracy.engine;
  report["engine"] = metrics_to_json(change.metrics);
  report["difference"] =
      Json::object({{"value", change.metrics.front().value - accuracy.reference.front().value},
                    {"low", change.interval.low},
                    {"high", change.interval.high}});
  report["changed_samples"] = change.changed_count;
  Json changed = Json::array();
  for (const ChangedSample& sample : change.changed_most) {
    changed.push_back(Json::object({{"sample", sample.path}, {"message", sample.description}}));
  }
  report["changed_most"] = changed;
}

void print_drop(Terminal& out, const AccuracySummary& accuracy, const AccuracyChange& before) {
  const AccuracyMetric headline = accuracy.reference.front();
  out.line();
  out.paragraph(fmt::format("{} may {} by {}{}, on {}:", headline.title,
                            headline.is_share ? "fall" : "rise", accuracy.max_drop,
                            headline.is_share ? " points" : "%", describe_data(accuracy)));
  Table table{.columns = {{}, {"", Align::Right}, {}},
              .rows = {{"float", figure_of(headline, headline.value), ""}}};
  const auto add_row = [&](const char* name, const AccuracyChange& change) {
    table.rows.push_back({name, figure_of(headline, change.metrics.front().value),
                          describe_difference(headline, change)});
  };
  add_row("before", before);
  if (accuracy.engine) {
    add_row("after", *accuracy.engine);
  }
  out.table(table, kIndent);
  if (accuracy.engine && accuracy.engine->held_out_difference) {
    out.paragraph(fmt::format("On every fourth sample alone, it changes by {:+.1f}{}.",
                              (headline.is_share ? 100 : 1) * *accuracy.engine->held_out_difference,
                              headline.is_share ? " points" : ""),
                  kIndent);
  }
}

Json drop_json(const AccuracySummary& accuracy, const AccuracyChange& before) {
  Json object = Json::object({{"max_drop", accuracy.max_drop}});
  add_reference(object, accuracy);
  object["before"] = metrics_to_json(before.metrics);
  if (accuracy.engine) {
    object["after"] = metrics_to_json(accuracy.engine->metrics);
    object["held_out_difference"] = accuracy.engine->held_out_difference;
  }
  return object;
}

}  // namespace

void print(Terminal& out, const AccuracySummary& accuracy) {
  if (accuracy.before) {
    print_drop(out, accuracy, *accuracy.before);
  } else if (accuracy.is_beside_verdict) {
    print_beside_verdict(out, accuracy);
  } else {
    print_eval(out, accuracy);
  }
}

void add_to_json(Json& json, const AccuracySummary& accuracy) {
  if (accuracy.before) {
    json["accuracy"] = drop_json(accuracy, *accuracy.before);
  } else {
    add_eval(accuracy.is_beside_verdict ? json["accuracy"] : json, accuracy);
  }
}

}  // namespace plumb
