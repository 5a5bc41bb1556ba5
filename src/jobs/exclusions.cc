#include "jobs/exclusions.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <optional>
#include <set>

#include "diagnose/models/model_pair.h"
#include "formats/onnx/layer_names.h"
#include "support/text.h"
#include "targets/targets.h"

namespace plumb::jobs {
namespace {

bool is_wide_layer(const WidenedModel& model, const Node& node) {
  return std::count(model.wide_layers.begin(), model.wide_layers.end(), node.name) > 0;
}

/// For a model that plumb has quantized, whose nodes know which of the user's they stand for.
std::vector<Node> own_wide_layers(const WidenedModel& model) {
  std::vector<Node> layers;
  std::copy_if(model.graph.nodes().begin(), model.graph.nodes().end(), std::back_inserter(layers),
               [&](const Node& node) { return is_wide_layer(model, node); });
  return layers;
}

/// For one that another tool has, which may have renamed them: the reference's layers that compute
/// the same tensors.
std::vector<Node> counterparts_of_wide_layers(const WidenedModel& model, Workspace& workspace) {
  const ModelPair pair(model.graph, model.float_model, workspace, 0);
  std::vector<Node> layers;
  for (const ModelSpan& span : pair.spans()) {
    const auto is_widened = [&](NodeId id) { return is_wide_layer(model, pair.model().node(id)); };
    if (std::none_of(span.nodes.begin(), span.nodes.end(), is_widened)) {
      continue;
    }
    for (const NodeId id : pair.reference_nodes(span)) {
      if (pair.reference().weights(pair.reference().node(id))) {
        layers.push_back(pair.reference().node(id));
      }
    }
  }
  return layers;
}

void add_once(std::vector<std::string>& names, const std::string& name) {
  if (std::count(names.begin(), names.end(), name) == 0) {
    names.push_back(name);
  }
}

}  // namespace

void add_exclusions(Job& job, const WidenedModel& model, Workspace& workspace,
                    RepairSummary& summary) {
  const Request& request = job.request();
  const bool is_own = request.precision.is_quantized();
  const ModelSource& source = is_own ? request.model : request.reference.value();
  const std::optional<std::set<std::string>> names =
      job.target().traits().has_floats ? onnx_layer_names(source.path, source.bytes) : std::nullopt;
  if (!names) {
    return;
  }
  std::vector<std::string> nameless;
  for (const Node& layer :
       is_own ? own_wide_layers(model) : counterparts_of_wide_layers(model, workspace)) {
    const auto named = std::find_if(layer.sources.begin(), layer.sources.end(),
                                    [&](const std::string& name) { return names->contains(name); });
    if (named != layer.sources.end()) {
      add_once(summary.excluded_layers, *named);
    } else {
      add_once(nameless, layer.name);
    }
  }
  if (!nameless.empty()) {
    job.note(fmt::format(
        "another quantizer cannot be told to exclude {}, since the float model's file has no layer "
        "of such a name; <<plumb convert>> writes a float model in which every layer has one",
        listed(nameless, 3)));
  }
  if (summary.excluded_layers.empty()) {
    return;
  }
  for (const Target* target : vendor_targets()) {
    const std::vector<Exclusion> exclusions = target->exclusions(summary.excluded_layers);
    summary.exclusions.insert(summary.exclusions.end(), exclusions.begin(), exclusions.end());
  }
}

}  // namespace plumb::jobs
