#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>

#include "data/decoder_inputs.h"
#include "generation/generator.h"
#include "jobs/calibrator.h"
#include "jobs/loading.h"
#include "jobs/placement.h"

namespace plumb::jobs {
namespace {

constexpr int64_t kDefaultWarmUp = 3;

// Unless the request says how many runs, timing lasts about kTimingSeconds, within these counts.
constexpr double kTimingSeconds = 2;
constexpr double kFewestDefaultRuns = 5;
constexpr double kMostDefaultRuns = 1000;

constexpr size_t kMostProfiledRuns = 20;

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// What is timed: a run of the model, or a whole generation.
struct Workload {
  std::function<void()> run;
  std::function<std::vector<StepProfile>()> profile;
  int64_t warm_up = kDefaultWarmUp;

  double time_one_run() const {
    const auto start = Clock::now();
    run();
    return seconds_since(start);
  }
};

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

TimeSpread spread_of(const std::vector<double>& seconds) {
  return {1e3 * quantile(seconds, 0.5), 1e3 * quantile(seconds, 0), 1e3 * quantile(seconds, 0.9)};
}

/// Each step with its median time. Runs on the same inputs take the same steps.
std::vector<StepProfile> median_profile(const Workload& workload, size_t runs) {
  std::vector<StepProfile> steps;
  std::vector<std::vector<double>> times;
  for (size_t run = 0; run < runs; ++run) {
    steps = workload.profile();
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

/// `latest` is the time of the run before.
std::vector<double> time_runs(const Request& request, const Workload& workload, double latest) {
  const auto timed = [&](std::string_view stage, size_t run, size_t count) {
    if (request.listener.progress) {
      request.listener.progress(stage, run, count);
    }
    return workload.time_one_run();
  };
  const auto warm_up = static_cast<size_t>(request.warm_up.value_or(workload.warm_up));
  for (size_t run = 0; run < warm_up; ++run) {
    latest = timed("warming up", run, warm_up);
  }
  const double fitting = std::clamp(kTimingSeconds / latest, kFewestDefaultRuns, kMostDefaultRuns);
  std::vector<double> seconds(static_cast<size_t>(request.runs.value_or(std::llround(fitting))));
  for (size_t run = 0; run < seconds.size(); ++run) {
    seconds[run] = timed("timing", run, seconds.size());
  }
  return seconds;
}

Timing time_workload(Job& job, const Workload& workload) {
  const Request& request = job.request();
  // The first run also plans and packs the weights, so it is never counted.
  const double first = workload.time_one_run();
  const std::vector<double> seconds = time_runs(request, workload, first);
  Timing timing{.latency = spread_of(seconds),
                .first_ms = 1e3 * first,
                .runs = seconds.size(),
                .threads = request.threads.value_or(ThreadPool::default_threads()),
                .peak_memory_bytes = peak_memory_bytes()};
  if (request.layers) {
    timing.steps = median_profile(workload, std::min(seconds.size(), kMostProfiledRuns));
  }
  report_placement(job, [&] { return timing.steps ? *timing.steps : workload.profile(); });
  return timing;
}

Timing time_single_runs(Job& job, const Engine& engine, const Tensors& inputs) {
  Context context(engine, job.pool());
  return time_workload(job,
                       {[&] { context.run(inputs); }, [&] { return context.profile(inputs); }});
}

Timing time_generations(Job& job, const Engine& engine, const Tensors& prompt) {
  const int64_t count = job.request().generate.value();
  Generator generator(engine, job.pool());
  std::vector<double> step_seconds;
  const auto generate = [&] {
    auto start = Clock::now();
    const auto time_step = [&](int64_t /*done*/) {
      step_seconds.push_back(seconds_since(start));
      start = Clock::now();
    };
    generate_greedily(generator, prompt, {count, {}, time_step});
  };
  // One generation has so many steps that it warms up enough.
  Timing timing = time_workload(job, {generate, [&] { return generator.profile(); }, 0});
  std::vector<double> of_prompts;
  std::vector<double> of_tokens;
  for (size_t i = step_seconds.size() - timing.runs * count; i < step_seconds.size(); ++i) {
    (i % count == 0 ? of_prompts : of_tokens).push_back(step_seconds[i]);
  }
  timing.generation = {count, length_of(generator.decoder(), prompt), spread_of(of_prompts),
                       spread_of(of_tokens)};
  if (!generator.keeps_cache()) {
    job.note(std::string(kCopiedCacheNote));
  }
  return timing;
}

void time_model(Job& job) {
  const Request& request = job.request();
  open_model(job);
  const Engine engine = engine_to_run(job);
  const Graph& graph = engine.graph();
  const Samples& samples = job.open(graph, request.data, /*rounds=*/false);
  const Sample sample = samples.load(0);
  Timing timing = within(sample.origin, [&] {
    return (request.generate ? time_generations : time_single_runs)(job, engine, sample.inputs);
  });
  for (const Tensor& input : sample.inputs) {
    timing.inputs.push_back({.name = graph.value(graph.inputs()[timing.inputs.size()]).name,
                             .dtype = input.dtype(),
                             .shape = input.shape()});
  }
  job.report().timing = std::move(timing);
  if (samples.is_random()) {
    job.note(
        "the inputs are random, so work that depends on the data may be mistimed; <<input PATH>> "
        "gives real ones");
  } else if (samples.size() > 1) {
    job.note(fmt::format("only the first sample, {}, was timed", sample.origin));
  }
}

}  // namespace

Report bench(const Request& request) {
  return run_job("bench", request, time_model);
}

}  // namespace plumb::jobs
