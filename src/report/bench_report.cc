#include "report/bench_report.h"

#include <fmt/core.h>

#include <algorithm>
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
  const bool has_device = std::ranges::any_of(steps, &StepProfile::is_on_device);
  for (const StepProfile& step : steps) {
    const bool is_fallback = has_device && !step.is_on_device && step.submissions == 0;
    const double rate = static_cast<double>(step.macs) / step.seconds / 1e9;
    table.rows.push_back({fmt::format("{:.3f}", step.seconds * 1e3),
                          fmt::format("{:.1f}%", total > 0 ? 100 * step.seconds / total : 0),
                          step.macs > 0 && std::isfinite(rate) ? fmt::format("{:.1f}", rate) : "",
                          step.kernel + (is_fallback ? " (CPU)" : ""), listed(step.nodes, 3)});
  }
  out.line();
  out.table(table);
}

/// An empty cache would only make the list long.
void print_inputs(Terminal& out, const std::vector<TensorSummary>& inputs) {
  Table table{.columns = {{}, {}, {}}};
  for (const TensorSummary& input : inputs) {
    if (const Shape shape = input.shape.value_or(Shape()); element_count(shape) > 0) {
      table.rows.push_back({input.name, std::string(name_of(input.dtype)), to_string(shape)});
    }
  }
  out.table(table, kIndent);
}

Json spread_json(const TimeSpread& times) {
  return {{"median", times.median_ms}, {"min", times.least_ms}, {"p90", times.p90_ms}};
}

}  // namespace

void print(Terminal& out, const Timing& timing) {
  const TimeSpread& times = timing.generation ? timing.generation->token : timing.latency;
  out.paragraph(
      {styled(readable(times.median_ms) + (timing.generation ? " ms a token" : " ms"), Style::Bold),
       fmt::format(" median (min {}, p90 {}) over {} on {}", readable(times.least_ms),
                   readable(times.p90_ms), counted(static_cast<int64_t>(timing.runs), "run"),
                   counted(timing.threads, "thread"))});
  if (const std::optional<GenerationTiming>& generation = timing.generation) {
    out.paragraph(
        fmt::format(
            "That is {} tokens a second. The prompt of {} takes {} ms, and all {} take {} ms.",
            readable(1e3 / times.median_ms), counted(generation->prompt_tokens, "token"),
            readable(generation->prompt.median_ms), with_commas(generation->tokens),
            readable(timing.latency.median_ms)),
        kIndent);
  } else {
    print_inputs(out, timing.inputs);
  }
  if (timing.steps) {
    print_steps(out, *timing.steps);
  }
}

void add_to_json(Json& json, const Timing& timing) {
  json["latency_ms"] = spread_json(timing.latency);
  if (const std::optional<GenerationTiming>& generation = timing.generation) {
    json["token_ms"] = spread_json(generation->token);
    json["prompt_ms"] = spread_json(generation->prompt);
    json["prompt_tokens"] = generation->prompt_tokens;
    json["tokens"] = generation->tokens;
  }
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
                                {"ms", step.seconds * 1e3},
                                {"on_device", step.is_on_device}});
    }
  }
}

}  // namespace plumb
