#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>

#include "cli/commands.h"
#include "cli/integer_options.h"
#include "cli/options.h"
#include "cli/precision_options.h"
#include "engine/engine.h"
#include "kernels/thread_pool.h"
#include "ops/array/noise.h"
#include "report/progress.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::cli {
namespace {

constexpr int64_t kMostRuns = 10'000'000;
constexpr int64_t kDefaultWarmUp = 3;

// Without --runs, timing lasts about kTimingSeconds, within these counts.
constexpr double kTimingSeconds = 2;
constexpr double kFewestDefaultRuns = 5;
constexpr double kMostDefaultRuns = 1000;

constexpr size_t kMostProfiledRuns = 20;

double time_one_run(Context& context, const Tensors& inputs) {
  const auto start = std::chrono::steady_clock::now();
  context.run(inputs);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// From /proc, because getrusage also counts what the parent held when it started this program.
std::optional<int64_t> peak_memory_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (int64_t kibibytes = 0; word == "VmHWM:" && status >> kibibytes) {
      return kibibytes * 1024;
    }
  }
  return std::nullopt;
}

/// Interpolated between neighbours, as NumPy does.
double quantile(std::vector<double> values, double share) {
  std::sort(values.begin(), values.end());
  const double position = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(position);
  const size_t above = std::min(below + 1, values.size() - 1);
  return std::lerp(values[below], values[above], position - std::floor(position));
}

/// Each step with its median time. Runs on the same inputs take the same steps.
std::vector<StepProfile> median_profile(Context& context, const Tensors& inputs, size_t runs) {
  std::vector<StepProfile> steps;
  std::vector<std::vector<double>> times;
  for (size_t run = 0; run < runs; ++run) {
    steps = context.profile(inputs);
    times.resize(steps.size());
    for (size_t i = 0; i < steps.size(); ++i) {
      times[i].push_back(steps[i].seconds);
    }
  }
  for (size_t i = 0; i < steps.size(); ++i) {
    steps[i].seconds = quantile(times[i], 0.5);
  }
  return steps;
}

void report_layers(const Invocation& invocation, const std::vector<StepProfile>& steps) {
  double total = 0;
  for (const StepProfile& step : steps) {
    total += step.seconds;
  }
  Table table{.columns = {{"ms", Align::Right},
                          {"share", Align::Right},
                          {"GMAC/s", Align::Right},
                          {"kernel"},
                          {"nodes"}}};
  Json layers = Json::array();
  for (const StepProfile& step : steps) {
    const double rate = static_cast<double>(step.macs) / step.seconds / 1e9;
    table.rows.push_back({fmt::format("{:.3f}", step.seconds * 1e3),
                          fmt::format("{:.1f}%", total > 0 ? 100 * step.seconds / total : 0),
                          step.macs > 0 && std::isfinite(rate) ? fmt::format("{:.1f}", rate) : "",
                          step.kernel, listed(step.nodes, 3)});
    layers.push_back(Json::object({{"nodes", step.nodes},
                                   {"kernel", step.kernel},
                                   {"macs", step.macs},
                                   {"ms", step.seconds * 1e3}}));
  }
  invocation.out.line();
  invocation.out.table(table);
  invocation.report["layers"] = layers;
}

void report_latency(const Invocation& invocation, const std::vector<double>& seconds, int threads) {
  const double median = 1e3 * quantile(seconds, 0.5);
  const double least = 1e3 * quantile(seconds, 0);
  const double p90 = 1e3 * quantile(seconds, 0.9);
  invocation.out.paragraph(
      {styled(readable(median) + " ms", Style::Bold),
       fmt::format(" median (min {}, p90 {}) over {} on {}", readable(least), readable(p90),
                   counted(std::ssize(seconds), "run"), counted(threads, "thread"))});
  invocation.report["latency_ms"] =
      Json::object({{"median", median}, {"min", least}, {"p90", p90}});
  invocation.report["runs"] = seconds.size();
  invocation.report["threads"] = threads;
}

void report_inputs(const Invocation& invocation, const Graph& graph, const Tensors& tensors) {
  Table table{.columns = {{}, {}, {}}};
  Json inputs = Json::array();
  for (size_t i = 0; i < tensors.size(); ++i) {
    const std::string& name = graph.value(graph.inputs()[i]).name;
    const std::string dtype(name_of(tensors[i].dtype()));
    table.rows.push_back({name, dtype, to_string(tensors[i].shape())});
    inputs.push_back(
        Json::object({{"name", name}, {"dtype", dtype}, {"shape", tensors[i].shape()}}));
  }
  invocation.out.table(table, 2);
  invocation.report["inputs"] = inputs;
}

ExitStatus bench(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const std::optional<int64_t> chosen_runs = arguments.integer("--runs", 1, kMostRuns);
  const int64_t warm_up = arguments.integer("--warm-up", 0, kMostRuns).value_or(kDefaultWarmUp);
  const int threads = chosen_threads(arguments);
  ThreadPool pool(threads);
  Model model = load_simplified_model(arguments);
  const DataOptions data = chosen_data(arguments, model);
  apply_chosen_precision(model, invocation);
  const Engine engine(with_fresh_noise(std::move(model.graph)));
  const auto samples = open_samples(engine.graph(), data);
  const Sample sample = samples->load(0);

  Context context(engine, pool);
  Progress progress;
  // The first run also plans and packs the weights, so it is never counted.
  const double first = within(sample.origin, [&] { return time_one_run(context, sample.inputs); });
  double latest = first;
  for (int64_t run = 0; run < warm_up; ++run) {
    progress.update("warming up", static_cast<size_t>(run), static_cast<size_t>(warm_up));
    latest = time_one_run(context, sample.inputs);
  }
  const double fitting = std::clamp(kTimingSeconds / latest, kFewestDefaultRuns, kMostDefaultRuns);
  std::vector<double> seconds(static_cast<size_t>(chosen_runs.value_or(std::llround(fitting))));
  for (size_t run = 0; run < seconds.size(); ++run) {
    progress.update("timing", run, seconds.size());
    seconds[run] = time_one_run(context, sample.inputs);
  }
  progress.clear();

  report_latency(invocation, seconds, threads);
  invocation.report["first_run_ms"] = 1e3 * first;
  invocation.report["peak_memory_bytes"] = peak_memory_bytes();
  report_inputs(invocation, engine.graph(), sample.inputs);
  if (arguments.has("--layers")) {
    const size_t runs = std::min(seconds.size(), kMostProfiledRuns);
    report_layers(invocation, median_profile(context, sample.inputs, runs));
  }
  report_notes(invocation, model.notes);
  report_notes(invocation, samples->notes());
  if (samples->is_random()) {
    report_notes(invocation, {"the inputs are random, so work that depends on the data may be "
                              "mistimed; --input PATH gives real ones"});
  } else if (samples->size() > 1) {
    report_notes(invocation, {fmt::format("only the first sample, {}, was timed", sample.origin)});
  }
  return ExitStatus::Done;
}

}  // namespace

Command bench_command() {
  const OptionGroup timing = {
      "Timing",
      {{.name = "--runs", .value = "N", .help = "Timed runs. Default: about two seconds' worth."},
       {.name = "--warm-up",
        .value = "N",
        .help = "Untimed runs after the first, which plans and is never counted. Default: 3."},
       {.name = "--layers", .help = "Also time each step."}}};
  return {.name = "bench",
          .summary = "Measure a model's latency",
          .description =
              "Measures the time from input buffers to output buffers, on the first "
              "sample or, without data, on seeded random inputs.",
          .groups = {model_options(), timing, precision_options(), quantizer_options_with_runtime(),
                     data_options(), runtime_options()},
          .examples = {{"Latency on one thread", "plumb bench model.onnx --threads 1"},
                       {"Where the time goes, at a size that the model leaves open",
                        "plumb bench model.onnx --shape images=1x3x640x640 --layers"}},
          .run = bench};
}

}  // namespace plumb::cli
