#include "report/bench_report.h"

#include <fmt/core.h>

#include <cmath>

#include "support/text.h"

namespace plumb {
namespace {

void print_steps(Terminal& out, const std::vector<StepProfile>& steps) {
  double total = 0;
  for (const StepProfile& step : steps) {
    total += step.seconds;
  }
  Table table{.columns = {{"ms", Align::Right},
                          {"share", Align::Right},
                          {"GMAC/s", Align::Right},
                          {"kernel"},
                          {"nodes"}}};
  for (const StepProfile& step : steps) {
    const double rate = static_cast<double>(step.macs) / step.seconds / 1e9;
    table.rows.push_back({fmt::format("{:.3f}", step.seconds * 1e3),
                          fmt::format("{:.1f}%", total > 0 ? 100 * step.seconds / total : 0),
                          step.macs > 0 && std::isfinite(rate) ? fmt::format("{:.1f}", rate) : "",
                          step.kernel, listed(step.nodes, 3)});
  }
  out.line();
  out.table(table);
}

}  // namespace

void print(Terminal& out, const Timing& timing) {
  out.paragraph(
      {styled(readable(timing.median_ms) + " ms", Style::Bold),
       fmt::format(" median (min {}, p90 {}) over {} on {}", readable(timing.least_ms),
                   readable(timing.p90_ms), counted(static_cast<int64_t>(timing.runs), "run"),
                   counted(timing.threads, "thread"))});
  Table table{.columns = {{}, {}, {}}};
  for (const TensorSummary& input : timing.inputs) {
    table.rows.push_back(
        {input.name, std::string(name_of(input.dtype)), to_string(input.shape.value_or(Shape()))});
  }
  out.table(table, kIndent);
  if (timing.steps) {
    print_steps(out, *timing.steps);
  }
}

void add_to_json(Json& json, const Timing& timing) {
  json["latency_ms"] = {
      {"median", timing.median_ms}, {"min", timing.least_ms}, {"p90", timing.p90_ms}};
  json["runs"] = timing.runs;
  json["threads"] = timing.threads;
  json["first_run_ms"] = timing.first_ms;
  json["peak_memory_bytes"] = timing.peak_memory_bytes;
  json["inputs"] = Json::array();
  for (const TensorSummary& input : timing.inputs) {
    json["inputs"].push_back(
        {{"name", input.name}, {"dtype", name_of(input.dtype)}, {"shape", input.shape}});
  }
  if (timing.steps) {
    json["layers"] = Json::array();
    for (const StepProfile& step : *timing.steps) {
      json["layers"].push_back({{"nodes", step.nodes},
                                {"kernel", step.kernel},
                                {"macs", step.macs},
                                {"ms", step.seconds * 1e3}});
    }
  }
}

}  // namespace plumb
