// MVN, and the batch, group, L2 and local response normalizations.

#include "formats/openvino/layer.h"
#include "ops/nn/layer_rules.h"
#include "support/error.h"

namespace plumb::openvino {
namespace {

ValueId filled(Draft& draft, const Shape& shape, double value, ValueId like) {
  return draft.apply("Expand", {draft.scalar(value, like), draft.integers(shape)});
}

/// One node where ONNX has one, since OpenVINO too computes it at once, and more widely inside.
std::optional<ValueId> standard_normalization(Draft& draft, ValueId x, const Shape& axes,
                                              float epsilon) {
  const Shape& shape = draft[x].shape.value();
  if (axes.empty() ||
      axes != nn::counting(shape.size() - std::min(axes.size(), shape.size()), shape.size())) {
    return std::nullopt;
  }
  if (axes.front() == 2 && axes.size() > 1 && shape[1] != kOpen) {
    return draft.apply("InstanceNormalization",
                       {x, filled(draft, {shape[1]}, 1, x), filled(draft, {shape[1]}, 0, x)},
                       {{"epsilon", epsilon}});
  }
  const Shape sizes(shape.begin() + axes.front(), shape.end());
  if (std::count(sizes.begin(), sizes.end(), kOpen) > 0) {
    return std::nullopt;
  }
  return draft.apply("LayerNormalization", {x, filled(draft, sizes, 1, x)},
                     {{"axis", axes.front()}, {"epsilon", epsilon}});
}

ValueIds mean_variance_normalization(Layer& layer) {
  Draft& draft = layer.draft();
  const ValueId x = layer.input(0);
  Shape axes = layer.has(1) ? layer.axes(1)
                            : nn::counting(layer.flag("across_channels") ? 1 : 2, layer.rank(0));
  std::sort(axes.begin(), axes.end());
  if (axes.empty()) {
    fail(ErrorKind::Unsupported, "{} over no axes is not supported", layer.type());
  }
  const auto epsilon = static_cast<float>(layer.real("eps"));
  const bool divides = layer.flag("normalize_variance");
  const bool is_inside = layer.word("eps_mode", "inside_sqrt") == "inside_sqrt";
  if (const auto whole =
          divides && is_inside ? standard_normalization(draft, x, axes, epsilon) : std::nullopt) {
    return {*whole};
  }
  const auto mean = [&](ValueId of) {
    return draft.reduce("ReduceMean", of, axes, /*keeps_axes=*/true);
  };
  const ValueId centred = draft.apply("Sub", {x, mean(x)});
  if (!divides) {
    return {centred};
  }
  const ValueId variance = mean(draft.apply("Mul", {centred, centred}));
  const ValueId deviation =
      is_inside ? draft.apply("Sqrt", {with_scalar(draft, "Add", variance, epsilon)})
                : with_scalar(draft, "Add", draft.apply("Sqrt", {variance}), epsilon);
  return {draft.apply("Div", {centred, deviation})};
}

ValueIds group_normalization(Layer& layer) {
  Draft& draft = layer.draft();
  const ValueIds x = layer.inputs(3);
  const Shape groups = {layer.integer("num_groups")};
  element_count(groups);
  const ValueId normalized =
      draft.apply("InstanceNormalization",
                  {draft.reshape(x[0], {0, groups[0], -1}), filled(draft, groups, 1, x[0]),
                   filled(draft, groups, 0, x[0])},
                  {{"epsilon", static_cast<float>(layer.real("epsilon"))}});
  const auto by_channel = [&](ValueId values) {
    return draft.unsqueeze(values, nn::counting(1, std::max<size_t>(layer.rank(0), 1) - 1));
  };
  const ValueId y = draft.apply("Reshape", {normalized, draft.apply("Shape", {x[0]})});
  return {draft.apply("Add", {draft.apply("Mul", {y, by_channel(x[1])}), by_channel(x[2])})};
}

ValueIds normalize_l2(Layer& layer) {
  Draft& draft = layer.draft();
  const ValueId x = layer.input(0);
  const Shape axes = layer.axes(1);
  const ValueId squares = axes.empty()
                              ? draft.apply("Mul", {x, x})
                              : draft.reduce("ReduceSumSquare", x, axes, /*keeps_axes=*/true);
  const ValueId guarded = with_scalar(draft, layer.word("eps_mode") == "max" ? "Max" : "Add",
                                      squares, layer.real("eps"));
  return {draft.apply("Div", {x, draft.apply("Sqrt", {guarded})})};
}

ValueIds local_response_normalization(Layer& layer) {
  if (layer.axes(1) != Shape{1}) {
    fail(ErrorKind::Unsupported, "{} is supported across channels only", layer.type());
  }
  Attributes attributes = {{"size", layer.integer("size")}};
  for (const char* name : {"alpha", "beta", "bias"}) {
    attributes.set(name, static_cast<float>(layer.real(name)));
  }
  return {layer.draft().apply("LRN", {layer.input(0)}, attributes)};
}

ValueIds batch_normalization(Layer& layer) {
  ValueIds inputs = layer.inputs(5);
  if (layer.version() == 1) {
    std::rotate(inputs.begin(), inputs.begin() + 2, inputs.begin() + 3);  // The data is third.
  }
  return {layer.draft().apply("BatchNormalization", inputs,
                              {{"epsilon", static_cast<float>(layer.real("epsilon"))}})};
}

}  // namespace

void add_normalization_rules(Rules& rules) {
  rules["BatchNormInference"] = batch_normalization;
  rules["GroupNormalization"] = group_normalization;
  rules["LRN"] = local_response_normalization;
  rules["MVN"] = mean_variance_normalization;
  rules["NormalizeL2"] = normalize_l2;
}

}  // namespace plumb::openvino
