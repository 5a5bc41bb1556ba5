#include "cli/page_details.h"

#include <new>

#include "data/paths.h"
#include "precision/quantized.h"
#include "quantize/lower.h"
#include "report/check_report.h"
#include "report/diff_report.h"
#include "report/html/differences.h"
#include "report/html/network.h"
#include "report/html/pictures.h"
#include "support/error.h"

namespace plumb::cli {
namespace {

/// A verdict or a repair is never lost for the sake of its charts: the page says what is missing.
template <typename Action>
void if_asked_for(const Invocation& invocation, const Action& action) {
  if (invocation.page == nullptr) {
    return;
  }
  try {
    action(*invocation.page);
  } catch (const Error& error) {
    (*invocation.page)["missing"] = error.what();
  } catch (const std::bad_alloc&) {
    (*invocation.page)["missing"] = "there was not enough memory";
  }
}

template <typename... Items>
std::vector<std::string> nodes_of(const std::vector<Items>&... lists) {
  std::vector<std::string> nodes;
  const auto add = [&](const auto& list) {
    for (const auto& item : list) {
      nodes.push_back(item.node);
    }
  };
  (add(lists), ...);
  return nodes;
}

std::string worst_tensor(const Verdict& verdict) {
  return verdict.worst() == nullptr ? "" : verdict.worst()->probe.tensor;
}

ModelState state_of(const IntegerPlan& plan) {
  return {.real = plan.graph(), .typed = lower(plan)};
}

ModelState state_of(const Graph& model, const CheckOptions& options, Workspace& workspace) {
  if (stays_quantized(model, options.precision)) {
    return {.real = without_rounding(model, workspace, options), .typed = model};
  }
  return {.real = model,
          .typed = lower(model, make_plan(model, options.precision), workspace.constants())};
}

/// Both states are looked at in the same places.
template <typename Result>
void add_repair(Json& page, ModelState before, std::optional<ModelState> after,
                const Result& result, Workspace& workspace) {
  page["graph"] = outline_of(before.real);
  const auto add = [&](const char* name, ModelState& state) {
    state.name = name;
    state.nodes = nodes_of(result.findings, result.changes);
    state.tensor = worst_tensor(result.before);
    const Json measured = measure_state(state, workspace);
    page["states"].push_back(measured);
  };
  if (after && !result.changes.empty()) {
    add("before", before);
    add("after", *after);
  } else {
    add("", after ? *after : before);
  }
}

}  // namespace

void draw_graph(const Invocation& invocation, const Graph& graph) {
  if_asked_for(invocation, [&](Json& page) { page["graph"] = outline_of(graph); });
}

void draw_layers(const Invocation& invocation, const std::vector<LayerRow>& layers) {
  if_asked_for(invocation, [&](Json& page) { page["layers"] = to_json(layers); });
}

void draw_diff(const Invocation& invocation, const DiffResult& result) {
  if_asked_for(invocation, [&](Json& page) {
    page["expected"] = name_of_path(result.expected_path);
    page["summary"] = summarize(result);
    page["states"] = states_of(result, invocation.arguments.has("--html-pictures"));
  });
}

void draw_check(const Invocation& invocation, const Graph& model, const IntegerPlan* plan,
                const CheckOptions& options, const CheckResult& result, Workspace& workspace) {
  if_asked_for(invocation, [&](Json& page) {
    ModelState state = plan != nullptr ? state_of(*plan) : state_of(model, options, workspace);
    state.nodes = nodes_of(result.findings);
    state.tensor = worst_tensor(result.verdict);
    state.layers = result.layers;
    page["graph"] = outline_of(model);
    page["states"] = std::vector{measure_state(state, workspace)};
  });
}

void draw_fix(const Invocation& invocation, const Graph& model, const CheckOptions& options,
              const FixResult& result, Workspace& workspace) {
  if_asked_for(invocation, [&](Json& page) {
    std::optional<ModelState> after;
    if (result.graph && result.edited) {
      after = {.real = *result.edited, .typed = *result.graph};
    }
    add_repair(page, state_of(model, options, workspace), std::move(after), result, workspace);
  });
}

void draw_fix(const Invocation& invocation, const IntegerPlan& plan, const IntegerFix& result,
              Workspace& workspace) {
  if_asked_for(invocation, [&](Json& page) {
    add_repair(page, state_of(plan),
               result.plan ? std::optional(state_of(*result.plan)) : std::nullopt, result,
               workspace);
  });
}

void draw_accuracy(const Invocation& invocation, const AccuracyScorer& scorer,
                   const std::optional<AccuracyChange>& change, const std::string& reference_name,
                   const std::string& engine_name) {
  if_asked_for(invocation, [&](Json& page) {
    page["reference_name"] = reference_name;
    page["engine_name"] = engine_name;
    for (const AccuracyMetric& metric : scorer.reference_metrics()) {
      page["metric_titles"][metric.key] = metric.title;
    }
    if (change) {
      page["changed_samples"] = change->changed_count;
      page["pictures"] =
          changed_pictures(scorer, *change, invocation.arguments.has("--html-pictures"));
    }
  });
}

}  // namespace plumb::cli
