#include "diagnose/integers/costs.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "diagnose/integers/written_out.h"
#include "diagnose/remedies/widening.h"
#include "graph/data_flow.h"
#include "graph/match.h"

namespace plumb {
namespace {

bool reads_integers(const Graph& graph, const Node& layer) {
  return static_cast<bool>(NodeMatch::producer(graph, layer.input(0)).has(&Traits::dequantizes));
}

std::set<std::string> integer_readers_of(const Graph& graph) {
  std::set<std::string> names;
  for (const Node& node : graph.nodes()) {
    if (is_layer(node) && reads_integers(graph, node)) {
      names.insert(node.name);
    }
  }
  return names;
}

/// The share of the graph's multiply-accumulates that stand for the user's nodes in `wide`. Those
/// in `ignored` count for nothing.
double mac_share_of(const Graph& graph, const std::set<std::string>& wide,
                    const std::set<std::string>& ignored, Workspace& workspace) {
  const Engine engine = workspace.build(graph, /*fuse=*/false);
  Context context(engine, workspace.pool());
  double all_macs = 0;
  double wide_macs = 0;
  for (const StepProfile& step : context.profile(workspace.feed(graph, workspace.load(0)))) {
    const std::string source = step.nodes.empty() ? "" : step.nodes.front();
    const double macs = ignored.contains(source) ? 0 : static_cast<double>(step.macs);
    all_macs += macs;
    wide_macs += wide.contains(source) ? macs : 0;
  }
  return all_macs > 0 ? wide_macs / all_macs : 0;
}

}  // namespace

int64_t weight_bytes_of(const Graph& graph) {
  std::map<const std::byte*, int64_t> bits;  // by address, since bodies share outer constants
  for_each_node(graph, [&](const Graph& owner, const Node& node) {
    for (const ValueId id : node.inputs) {
      if (const Tensor& constant = owner.constant(id)) {
        const bool is_rounded = node.op->traits().quantizes && id == node.inputs.front();
        const DType type = is_rounded ? owner.value(node.outputs.front()).dtype : constant.dtype();
        int64_t& kept = bits[constant.data()];
        kept = std::max(kept, constant.size() * bits_of(type));
      }
    }
  });
  int64_t bytes = 0;
  for (const auto& [address, count] : bits) {
    bytes += (count + 7) / 8;
  }
  return bytes;
}

WideShare wide_share_of(const IntegerPlan& plan, Workspace& workspace) {
  const std::vector<double> macs = layer_macs(plan, workspace);
  const double all_macs = std::accumulate(macs.begin(), macs.end(), 0.0);
  WideShare wide{.total = macs.size()};
  double wide_macs = 0;
  for (size_t i = 0; i < macs.size(); ++i) {
    if (is_wide(plan, i)) {
      wide_macs += macs[i];
      wide.nodes.push_back(plan.graph().node(plan.layout().layers[i].node).name);
    }
  }
  wide.mac_share = all_macs > 0 ? wide_macs / all_macs : 0;
  return wide;
}

WideShare wide_share_of(const Graph& variant, const Graph& first,
                        const std::vector<std::string>& known, Workspace& workspace) {
  const Graph graph = with_pairs_written_out(variant);
  const std::set<std::string> integer_readers = integer_readers_of(with_pairs_written_out(first));
  const std::vector<bool> is_data = depends_on_data(graph);
  WideShare wide;
  std::set<std::string> wide_sources;
  std::set<std::string> weightless;  // as attention's products are, which a plan leaves out too
  for (const Node& node : graph.nodes()) {
    if (!is_layer(node)) {
      continue;
    }
    if (is_data[node.inputs[LayerTraits::kWeights]]) {
      weightless.insert(node.sources.begin(), node.sources.end());
      continue;
    }
    ++wide.total;
    if (graph.weights(node) || std::count(known.begin(), known.end(), node.name) > 0 ||
        (integer_readers.contains(node.name) && !reads_integers(graph, node))) {
      wide.nodes.push_back(node.name);
      wide_sources.insert(node.sources.begin(), node.sources.end());
    }
  }
  wide.mac_share =
      wide.nodes.empty() ? 0 : mac_share_of(graph, wide_sources, weightless, workspace);
  return wide;
}

}  // namespace plumb
