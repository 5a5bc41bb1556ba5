#include <plumb/v1/measure.h>

#include "api/requests.h"
#include "api/results.h"

namespace plumb {

v1::Accuracy v1::eval(const Source& model, const Data& data, const BuildOptions& options,
                      const EvalOptions& evaluating) {
  return api::in_public([&] {
    jobs::Request request = api::request_of(model, data, options,
                                            {.reference = evaluating.reference,
                                             .threads = evaluating.threads,
                                             .progress = evaluating.progress,
                                             .on = evaluating.on,
                                             .scoring = evaluating.scoring});
    api::add_page(request, evaluating.html);
    const plumb::Report report = jobs::eval(request);
    const AccuracySummary& accuracy = report.accuracy.value();
    return Accuracy{api::summary_of(report, request, evaluating.html.path), accuracy.samples,
                    api::by_key(accuracy.reference),
                    api::by_key(accuracy.engine.value_or(AccuracyChange()).metrics)};
  });
}

v1::Latency v1::bench(const Source& model, const Data& data, const BuildOptions& options,
                      const BenchOptions& timing) {
  return api::in_public([&] {
    jobs::Request request = api::request_of(
        model, data, options,
        {.layers = timing.layers, .threads = timing.threads, .progress = timing.progress});
    request.generate = timing.generate;
    request.runs = timing.runs;
    request.warm_up = timing.warm_up;
    const plumb::Report report = jobs::bench(request);
    const Timing& times = report.timing.value();
    return Latency{
        api::summary_of(report, request),
        times.latency.median_ms,
        times.latency.least_ms,
        times.latency.p90_ms,
        times.runs,
        times.generation ? std::optional(times.generation->token.median_ms) : std::nullopt};
  });
}

v1::Summary v1::run(const Source& model, const Data& data, const std::string& folder,
                    const BuildOptions& options, const RunOptions& running) {
  return api::in_public([&] {
    if (folder.empty()) {
      fail(plumb::ErrorKind::Usage, "the outputs need a folder, named by <<o>>");
    }
    jobs::Request request = api::request_of(
        model, data, options, {.threads = running.threads, .progress = running.progress});
    request.generate = running.generate;
    request.output = {.path = folder, .trace_folder = running.trace};
    if (!running.trace_format.empty()) {
      request.output.trace_format = running.trace_format;
    }
    return api::summary_of(jobs::run(request), request);
  });
}

}  // namespace plumb
