#include "diagnose/traces/tf32.h"

#include <algorithm>

#include "compare/replay.h"
#include "compare/verdict.h"
#include "ops/builder.h"

namespace plumb::traces {
namespace {

/// Two runs that round at different places, as after other fusions, may be this far apart.
constexpr double kWorseByDb = 6;
/// A builder may use TF32 for only some layers. Plain float32 is far better still.
constexpr double kBetterByDb = 15;

/// Veltkamp's splitting: with c = (2^13 + 1) x, c - (c - x) is x without its last 13 bits. A cast
/// to float16 would lose the range too.
ValueId rounded_to_tf32(Rewrite& rewrite, ValueId x, NodeId position) {
  Patch patch(rewrite, "tf32_", kLatestOpset);
  const ValueId c = patch.apply("Mul", {x, patch.scalar(0x1p13 + 1, x)});
  const ValueId rounded = patch.apply("Sub", {c, patch.apply("Sub", {c, x})});
  patch.insert_before(position);
  return rounded;
}

Graph with_tf32_products(const Graph& graph) {
  Rewrite rewrite(graph);
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    Node node = graph.node(id);
    if (is_layer(node) && graph.value(node.inputs[0]).dtype == DType::Float32) {
      for (const size_t i : {0, 1}) {
        node.inputs[i] = rounded_to_tf32(rewrite, node.inputs[i], id);
      }
      rewrite.replace({id}, {std::move(node)});
    }
  }
  return std::move(rewrite).finish();
}

}  // namespace

std::optional<double> pass_mark_in_tf32(const Graph& graph, const Tensors& inputs,
                                        const TensorValues& reference,
                                        const std::vector<AlignedTensor>& aligned,
                                        ThreadPool& pool) {
  std::vector<const AlignedTensor*> judged;
  for (const AlignedTensor& record : aligned) {
    const bool is_last = judged.empty() && &record == &aligned.back();
    if (is_float(graph.value(record.tensor).dtype) && (graph.is_output(record.tensor) || is_last)) {
      judged.push_back(&record);
    }
  }
  const auto worst_db = [&](const auto& values_of) {
    double worst = kExactDb;
    for (const AlignedTensor* each : judged) {
      const ValueId id = each->tensor;
      worst = std::min(worst, compare_locally(graph, id, reference[id], values_of(*each)).db);
    }
    return worst;
  };
  const double recorded = worst_db([](const AlignedTensor& each) { return each.values; });
  if (recorded > default_pass_mark(DType::Float32) + kWorseByDb ||
      recorded < default_pass_mark(DType::Float16)) {
    return std::nullopt;
  }
  const Graph rounded = with_tf32_products(graph);
  const OpRunner runner(rounded, pool);
  TensorValues values = starting_values(rounded, inputs);
  for (const Node& node : rounded.nodes()) {
    try_node(node, values, runner);
  }
  const double simulated = worst_db([&](const AlignedTensor& each) {
    return values[each.tensor] ? values[each.tensor] : reference[each.tensor];
  });
  if (recorded < simulated - kWorseByDb || recorded > simulated + kBetterByDb) {
    return std::nullopt;
  }
  return std::clamp(simulated - kWorseByDb, default_pass_mark(DType::Float16),
                    default_pass_mark(DType::Float32));
}

}  // namespace plumb::traces
