#include "jobs/prices.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "candidates/module.h"
#include "diagnose/integers/costs.h"
#include "jobs/exclusions.h"
#include "precision/quantized.h"
#include "support/budget.h"
#include "support/text.h"

namespace plumb::jobs {
namespace {

/// Two timings of one model can differ by this share, so a smaller gain is none to count on.
constexpr double kLatencyNoise = 0.05;

/// The job's own or, if that arrived quantized, its reference.
const Graph* float_model_of(Job& job, const Testbed& testbed) {
  const Graph& graph =
      job.request().precision.is_quantized() ? job.model().graph : testbed.reference();
  return is_quantized(graph) || find_module_call(graph) != nullptr ? nullptr : &graph;
}

std::string name_of_step(const RepairStep& step, const RepairStep& before) {
  std::vector<std::string> added = step.methods;
  std::erase_if(added, [&](const std::string& method) {
    return std::count(before.methods.begin(), before.methods.end(), method) > 0;
  });
  return "+ " + join(added, ", ");
}

void take_figures(const Verdict& verdict, Price& price) {
  price.sqnr_db = verdict.sqnr_db();
  price.agreement = verdict.agreement();
}

}  // namespace

PriceList::PriceList(Job& job, Testbed& testbed, const std::vector<RepairStep>& steps)
    : job_(job), workspace_(testbed.workspace()), float_model_(float_model_of(job, testbed)) {
  if (float_model_ != nullptr) {
    rows_.push_back({.price = {.step = NumberFormat(coarsest_type(*float_model_)).name(),
                               .weight_bytes = weight_bytes_of(*float_model_),
                               .wide_mac_share = 1},
                     .graph = *float_model_});
  }
  const Graph first = steps.front().model->graph();
  for (size_t i = 0; i < steps.size(); ++i) {
    add_step(steps[i], i > 0 ? &steps[i - 1] : nullptr, first);
  }
}

void PriceList::add_step(const RepairStep& step, const RepairStep* before, const Graph& first) {
  const Budget overtime;
  Row row{.graph = step.model->graph()};
  // A rewrite for a runtime has no plan, and keeps the wide layers of the model before it.
  const bool is_rewrite = dynamic_cast<const RuntimeUnderTest*>(step.model.get()) != nullptr;
  const IntegerPlan* plan = step.model->integer_plan();
  row.wide = plan != nullptr
                 ? wide_share_of(*plan, workspace_)
                 : wide_share_of(row.graph, first,
                                 is_rewrite ? rows_.back().wide.nodes : std::vector<std::string>(),
                                 workspace_);
  row.price = {
      .step = before != nullptr ? name_of_step(step, *before) : step.model->format().name(),
      .weight_bytes = weight_bytes_of(row.graph),
      .wide_mac_share = row.wide.mac_share.value_or(0)};
  take_figures(step.verdict, row.price);
  rows_.push_back(std::move(row));
}

void PriceList::continue_on_runtime(const std::vector<RepairStep>& steps) {
  const Graph first = first_quantized().graph;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (i > 0) {
      add_step(steps[i], &steps[i - 1], first);
    }
    Row& row = rows_.back();
    take_figures(steps[i].verdict, row.price);
    row.price.is_from_runtime = true;
    row.exported = dynamic_cast<const RuntimeUnderTest&>(*steps[i].model).exported();
  }
}

void PriceList::measure_accuracy(const AccuracySummary& accuracy, AccuracyScorer* scorer) {
  headline_ = accuracy.reference.front();
  for (Row& row : rows_) {
    if (&row == &rows_.back()) {
      row.price.accuracy = accuracy.engine.value().metrics.front().value;
    } else if (&row == &first_quantized()) {
      row.price.accuracy = accuracy.before.value().metrics.front().value;
    } else if (&row == &rows_.front()) {
      row.price.accuracy = accuracy.reference.front().value;
    } else if (scorer != nullptr) {
      row.price.accuracy = scorer->compare(row.graph).metrics.front().value;
    }
  }
}

std::optional<double> PriceList::time_row(const Row& row, const RuntimeSetup& setup) const {
  const bool is_float = float_model_ != nullptr && &row == &rows_.front();
  const ExportedModel model =
      row.exported ? *row.exported : ExportedModel{setup.export_form(row.graph)};
  return setup.session.time(model.graph, model.source.get(),
                            is_float ? row.price.step : setup.session.precision(),
                            workspace_.feed(model.graph, workspace_.load(0)));
}

void PriceList::measure_latency(const RuntimeSetup& setup) {
  // The repaired model is known to run, so if it gets no time, the runtime gives none. The float
  // model is next, since those two matter most if the job's time runs out.
  std::vector<Row*> order = {&rows_.back()};
  std::for_each(rows_.begin(), rows_.end() - 1, [&](Row& row) { order.push_back(&row); });
  try {
    for (size_t i = 0; i < order.size() && (i == 0 || rows_.back().price.latency_ms); ++i) {
      workspace_.report(fmt::format("Timing with {}", setup.session.name()), i, order.size());
      order[i]->price.latency_ms = time_row(*order[i], setup);
    }
  } catch (const Stopped&) {
    job_.note("the job was stopped before every step had been timed");
  }
  note_speed(setup.session.name());
}

void PriceList::note_speed(const std::string& runtime) const {
  const Price& floats = rows_.front().price;
  const Price& last = rows_.back().price;
  if (float_model_ == nullptr || !floats.latency_ms || !last.latency_ms ||
      *last.latency_ms < (1 - kLatencyNoise) * *floats.latency_ms) {
    return;
  }
  job_.note(fmt::format(
      "on {}, the {} model is {} faster than the float one: a run takes {} ms, and {} ms in {}",
      runtime, first_quantized().price.step,
      *last.latency_ms < *floats.latency_ms ? "hardly" : "no", readable(*last.latency_ms),
      readable(*floats.latency_ms), floats.step));
}

void PriceList::report(RepairSummary& summary) const {
  for (const Row& row : rows_) {
    summary.prices.push_back(row.price);
  }
  summary.accuracy_title = headline_.title;
  summary.accuracy_is_share = headline_.is_share;
  const Row& last = rows_.back();
  if (float_model_ != nullptr && last.wide.nodes.size() > first_quantized().wide.nodes.size()) {
    const Budget overtime;
    add_exclusions(job_, {last.graph, last.wide.nodes, *float_model_}, workspace_, summary);
  }
}

}  // namespace plumb::jobs
