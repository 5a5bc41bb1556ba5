#include "diagnose/floats/damage.h"

#include <cmath>
#include <map>
#include <utility>

#include "graph/rewrite.h"
#include "ops/bodies.h"

namespace plumb {
namespace {

/// The settings are stored as attributes, so that cached reruns can tell Damage nodes apart.
OpSpec spec_of_damage(Damage damage, DType type, float gain) {
  return {.type = "Damage",
          .attributes = {{"damage", static_cast<int64_t>(damage)},
                         {"format", static_cast<int64_t>(type)},
                         {"gain", gain}},
          .domain = std::string(kInternalDomain)};
}

/// A node and not an observer, so that it also reaches constants, inputs, and values that the
/// engine works out while planning.
class DamageOp final : public PlainOp {
 public:
  /// A value is judged as if it were `gain` times larger.
  DamageOp(Damage damage, DType type, float gain = 1)
      : PlainOp(spec_of_damage(damage, type, gain)),
        damage_(damage),
        type_(type),
        gain_(gain),
        smallest_normal_(format_of(type).smallest_normal) {}

  std::vector<Shape> output_shapes(Operands inputs) const override { return {inputs[0].shape}; }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    const std::span<const float> values = inputs[0].values<float>();
    std::transform(values.begin(), values.end(), outputs[0].mutable_values<float>().begin(),
                   [&](float value) { return damaged(value); });
  }

 private:
  float damaged(float value) const {
    const float rounded = round_to(type_, value * gain_);
    Damage suffered = Damage::Rounding;
    if (std::isinf(rounded)) {
      suffered = Damage::Overflow;
    } else if (std::abs(value) < smallest_normal_) {
      suffered = Damage::Underflow;
    }
    return suffered == damage_ ? rounded : value;
  }

  Damage damage_;
  DType type_;
  float gain_;
  double smallest_normal_;
};

struct Target {
  Site site;
  OpPtr op;
};

using TargetsByNode = std::multimap<std::string, Target>;

void insert_damage(Rewrite& rewrite, Node& node, NodeId position, const Target& target) {
  const Site& site = target.site;
  ValueId& id = (site.is_output ? node.outputs : node.inputs)[site.position];
  if (rewrite.value(id).dtype != DType::Float32) {
    return;
  }
  const ValueId original = std::exchange(id, rewrite.add_copy(id, DType::Float32));
  if (site.is_output) {
    rewrite.insert_before(position + 1, {.op = target.op, .inputs = {id}, .outputs = {original}});
  } else {
    rewrite.insert_before(position, {.op = target.op, .inputs = {original}, .outputs = {id}});
  }
}

Graph with_targets(const Graph& graph, const TargetsByNode& targets) {
  Rewrite rewrite(graph);
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    Node node = graph.node(id);
    if (!bodies_of(node).empty()) {
      node = with_bodies(std::move(node),
                         [&](const Graph& body) { return with_targets(body, targets); });
    }
    for (auto [entry, end] = targets.equal_range(node.name); entry != end; ++entry) {
      insert_damage(rewrite, node, id, entry->second);
    }
    rewrite.replace({id}, {std::move(node)});
  }
  return std::move(rewrite).finish();
}

}  // namespace

Graph with_damage(const MixedModel& model, const LayerSet& wide, Damage damage,
                  std::span<const Site> sites) {
  TargetsByNode targets;
  for (const Site& site : sites) {
    const Layer& layer = model.layer(site.layer);
    targets.emplace(layer.node->name, Target{site, std::make_shared<DamageOp>(damage, layer.type)});
  }
  return with_targets(model.lowered(wide), targets);
}

Graph with_early_overflow(const MixedModel& model, const LayerSet& wide, const Site& site,
                          double limit) {
  const Layer& layer = model.layer(site.layer);
  const auto gain = static_cast<float>(format_of(layer.type).largest / limit);
  const Target target{site, std::make_shared<DamageOp>(Damage::Overflow, layer.type, gain)};
  return with_targets(model.lowered(wide), {{layer.node->name, target}});
}

}  // namespace plumb
