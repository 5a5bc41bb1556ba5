#include "diagnose/devices/statistics.h"

#include <algorithm>
#include <cmath>

#include "graph/data_flow.h"
#include "ops/builder.h"
#include "ops/math/summary.h"
#include "ops/quantized/quantize.h"
#include "ops/registry.h"
#include "precision/plan.h"

namespace plumb {
namespace {

/// Where activations are quantized, a further reader of what lies between a DequantizeLinear and a
/// QuantizeLinear would keep that off the integer kernels, so only the ends are taken.
ValueIds tensors_to_summarize(const Graph& graph) {
  const std::vector<bool> is_data = depends_on_data(graph);
  ValueIds floats;
  for (const Node& node : graph.nodes()) {
    std::ranges::copy_if(node.outputs, std::back_inserter(floats), [&](ValueId id) {
      return is_data[id] && is_lowerable(graph.value(id).dtype);
    });
  }
  const auto is_dequantized = [&](ValueId id) {
    return is_dequantize(*graph.node(graph.producer(id)).op);
  };
  if (std::ranges::any_of(floats, is_dequantized)) {
    std::erase_if(floats, [&](ValueId id) { return !is_dequantized(id) && !graph.is_output(id); });
  }
  return floats;
}

/// Each summary follows its tensor at once, so that no tensor lives longer for it.
Graph with_summaries_as_outputs(const Graph& graph, const ValueIds& tensors) {
  const OpPtr summarize =
      make_op({.type = std::string(kSummarize), .domain = std::string(kInternalDomain)});
  Rewrite rewrite(graph);
  ValueIds summaries;
  for (const ValueId id : tensors) {
    Patch patch(rewrite);
    summaries.push_back(patch.apply_as(graph.value(id).name + "_summary", summarize, {id}));
    patch.insert_before(graph.producer(id) + 1);
  }
  rewrite.set_outputs(std::move(summaries));
  return std::move(rewrite).finish();
}

double gap_between(const ValueSummary& a, const ValueSummary& b) {
  if ((a.nans + a.infinities > 0) != (b.nans + b.infinities > 0)) {
    return HUGE_VAL;
  }
  const double norm = std::sqrt(std::max(a.sum_of_squares, b.sum_of_squares));
  if (a.min > a.max || b.min > b.max || norm == 0) {
    return 0;
  }
  const double peak = std::max({-a.min, a.max, -b.min, b.max});
  return std::max({std::abs(std::sqrt(a.sum_of_squares) - std::sqrt(b.sum_of_squares)) / norm,
                   std::abs(double{a.min} - b.min) / peak, std::abs(double{a.max} - b.max) / peak});
}

/// Empty if the model cannot run at a length that its rounding has changed.
std::vector<ValueSummary> summaries_from(Context& context, const Tensors& inputs) {
  std::vector<ValueSummary> summaries;
  try {
    std::ranges::transform(context.run(inputs), std::back_inserter(summaries), merged_summary);
  } catch (const Error& error) {
    if (!may_be_of_length(error)) {
      throw;
    }
  }
  return summaries;
}

}  // namespace

StatisticsGap compare_statistics(const Graph& typed, const std::shared_ptr<const Backend>& device,
                                 const Workspace& workspace) {
  const ValueIds tensors = tensors_to_summarize(typed);
  StatisticsGap worst{.tensors = tensors.size()};
  const Engine rehearsal = workspace.build(with_summaries_as_outputs(typed, tensors));
  const Engine real = workspace.build_with(rehearsal.graph(), {.backend = device});
  Context on_cpu(rehearsal, workspace.pool());
  Context on_device(real, workspace.pool());
  for (const size_t sample : tensors.empty() ? SampleIds() : workspace.all_samples()) {
    workspace.report("Comparing the device's statistics", sample, workspace.samples().size());
    const Tensors inputs = workspace.feed(typed, workspace.load(sample));
    const std::vector<ValueSummary> expected = summaries_from(on_cpu, inputs);
    const std::vector<ValueSummary> actual = summaries_from(on_device, inputs);
    if (expected.empty() || actual.empty()) {
      continue;
    }
    ++worst.samples;
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (const double gap = gap_between(expected[i], actual[i]); gap > worst.gap) {
        worst = {worst.tensors, worst.samples, identity_of(typed.value(tensors[i])), sample, gap};
      }
    }
  }
  return worst;
}

}  // namespace plumb
