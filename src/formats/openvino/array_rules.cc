// Operations that reshape, slice, join, pad and generate tensors.

#include "formats/openvino/layer.h"
#include "ops/nn/layer_rules.h"
#include "support/error.h"

namespace plumb::openvino {
namespace {

ValueIds reshape(Layer& layer) {
  Draft& draft = layer.draft();
  const ValueId x = layer.input(0);
  const ValueId sizes = draft.reshape(layer.indices(1), {-1});
  const Tensor& known = draft[sizes].constant;
  const Shape shape = known ? known.to_int64s() : Shape{0};
  if (!layer.flag("special_zero") && std::count(shape.begin(), shape.end(), 0) > 0) {
    return {draft.apply("Reshape", {x, sizes}, {{"allowzero", int64_t{1}}})};
  }
  return {known ? draft.reshape(x, shape) : draft.apply("Reshape", {x, sizes})};
}

/// An axis whose size is not 1 is passed over.
ValueIds squeeze(Layer& layer) {
  if (!layer.has(1) || layer.constant(1, "axes").size() == 0) {
    return {layer.draft().apply("Squeeze", {layer.input(0)})};
  }
  Shape axes = layer.constant(1, "axes").to_int64s();
  std::erase_if(axes, [&](int64_t axis) {
    return layer.facts(0).shape == Shape() ||
           (layer.facts(0).size(axis) != kOpen && layer.facts(0).size(axis) != 1);
  });
  return {layer.draft().squeeze(layer.input(0), axes)};
}

ValueIds transpose(Layer& layer) {
  Shape order = layer.constant(1, "axes").to_int64s();
  const Shape all = nn::counting(0, order.empty() ? layer.rank(0) : order.size());
  if (order.empty()) {
    order.assign(all.rbegin(), all.rend());
  }
  if (!std::is_permutation(order.begin(), order.end(), all.begin())) {
    fail(ErrorKind::BadShape, "{} is not an order of axes", to_string(order));
  }
  return {layer.draft().transpose(layer.input(0), order)};
}

ValueIds strided_slice(Layer& layer) {
  Draft& draft = layer.draft();
  Attributes masks;
  for (const char* name :
       {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"}) {
    const Shape list = layer.integers(name);
    int64_t bits = 0;
    for (size_t entry = 0; entry < std::min(list.size(), 2 * kMaxRank); ++entry) {
      bits |= int64_t{list[entry] != 0 ? 1 : 0} << entry;
    }
    masks.set(name, bits);
  }
  ValueIds inputs = layer.inputs(3);
  inputs.push_back(layer.has(3) ? layer.input(3)
                                : draft.apply("Expand", {draft.integers({1}),
                                                         draft.apply("Shape", {inputs[1]})}));
  return layer.as_tensorflow("StridedSlice", inputs, masks);
}

ValueIds slice(Layer& layer) {
  return {
      layer.draft().apply("Slice", {layer.input(0), layer.indices(1), layer.indices(2),
                                    layer.has(4) ? layer.indices(4) : kNone, layer.indices(3)})};
}

ValueIds split_parts(Layer& layer) {
  const Attributes count = {{"num_split", std::ssize(layer.def().outputs)}};
  const ValueIds x = layer.inputs(2);
  return layer.type() == "Split"
             ? layer.as_tensorflow("Split", {x[1], x[0]}, count)
             : layer.as_tensorflow("SplitV", {x[0], layer.input(2), x[1]}, count);
}

ValueIds broadcast_to(Layer& layer) {
  Draft& draft = layer.draft();
  ValueId x = layer.input(0);
  if (const std::string mode = layer.word("mode", "numpy"); mode == "explicit") {
    const Shape kept = layer.constant(2, "axes").to_int64s();
    Shape added =
        nn::counting(0, std::min<size_t>(element_count(layer.fixed_shape(1, "sizes")), kMaxRank));
    std::erase_if(added,
                  [&](int64_t axis) { return std::count(kept.begin(), kept.end(), axis) > 0; });
    x = draft.unsqueeze(x, added);
  } else if (mode == "pdpd") {
    layer.refuse("mode");
  }
  return {draft.apply("Expand", {x, layer.indices(1)})};
}

/// The shorter of the tensor's shape and its repeats gets ones in front.
ValueIds tile(Layer& layer) {
  Draft& draft = layer.draft();
  const size_t rank = layer.rank(0);
  const size_t count = std::min<size_t>(element_count(layer.fixed_shape(1, "repeats")), kMaxRank);
  const ValueId x = draft.unsqueeze(layer.input(0), nn::counting(0, count - std::min(count, rank)));
  const ValueId repeats =
      rank > count ? draft.concat({draft.integers(Shape(rank - count, 1)), layer.indices(1)})
                   : layer.indices(1);
  return {draft.apply("Tile", {x, repeats})};
}

ValueIds pad(Layer& layer) {
  Draft& draft = layer.draft();
  const std::string mode = layer.word("pad_mode");
  const ValueId pads = draft.concat({layer.indices(1), layer.indices(2)});
  if (mode == "symmetric") {
    const ValueId pairs = draft.transpose(draft.reshape(pads, {2, -1}), {1, 0});
    return layer.as_tensorflow("MirrorPad", {layer.input(0), pairs},
                               {{"mode", std::string("SYMMETRIC")}});
  }
  ValueIds inputs = {layer.input(0), pads};
  if (mode == "constant" && layer.has(3)) {
    const Tensor& value = layer.facts(3).constant;
    if (value.size() != 1 || value.to_double() != 0) {
      inputs.push_back(layer.input(3));
    }
  }
  return {draft.apply("Pad", inputs, {{"mode", mode}})};
}

ValueIds range(Layer& layer) {
  Draft& draft = layer.draft();
  ValueIds bounds = layer.inputs(3);
  const DType dtype =
      layer.version() == 1 ? draft.type_of(bounds[0]) : layer.element_type("output_type");
  for (ValueId& bound : bounds) {
    bound = draft.cast(bound, dtype);
  }
  return {draft.apply("Range", bounds)};
}

ValueIds scatter_update(Layer& layer) {
  Draft& draft = layer.draft();
  const Shape axes = layer.axes(3);
  if (axes.size() != 1 || (axes[0] != 0 && layer.rank(1) != 1)) {
    fail(ErrorKind::Unsupported, "{} is supported along the first axis, or with a list of indices",
         layer.type());
  }
  Shape order = nn::counting(0, layer.rank(0));
  std::swap(order[0], order[axes[0]]);
  const ValueId updated = draft.apply(
      "ScatterND", {draft.transpose(layer.input(0), order), draft.unsqueeze(layer.indices(1), {-1}),
                    draft.transpose(layer.input(2), order)});
  return {draft.transpose(updated, order)};
}

ValueIds scatter(Layer& layer) {
  Attributes attributes;
  if (const std::string reduction = layer.word("reduction", "none"); reduction != "none") {
    if (reduction != "sum" && reduction != "prod") {
      layer.refuse("reduction");
    }
    if (!layer.flag("use_init_val", true)) {
      layer.refuse("use_init_val");
    }
    attributes.set("reduction", std::string(reduction == "sum" ? "add" : "mul"));
  }
  const ValueIds inputs = {layer.input(0), layer.indices(1), layer.input(2)};
  if (layer.type() == "ScatterNDUpdate") {
    return {layer.draft().apply("ScatterND", inputs, attributes)};
  }
  attributes.set("axis", layer.constant(3, "axes").to_int64());
  return {layer.draft().apply("ScatterElements", inputs, attributes)};
}

ValueIds roll(Layer& layer) {
  Draft& draft = layer.draft();
  const Shape shifts = layer.constant(1, "shifts").to_int64s();
  const Shape axes = layer.axes(2);
  if (shifts.size() != 1 && shifts.size() != axes.size()) {
    fail(ErrorKind::BadShape, "it has {} shifts for {} axes", shifts.size(), axes.size());
  }
  ValueId x = layer.input(0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const ValueId along = draft.integers({axes[i]});
    const ValueId size = draft.pick(draft.apply("Shape", {x}), {axes[i]});
    const ValueId seam = draft.apply(
        "Sub", {size, draft.apply("Mod", {draft.integers({shifts[i % shifts.size()]}), size})});
    x = draft.concat({draft.apply("Slice", {x, seam, size, along}),
                      draft.apply("Slice", {x, draft.integers({0}), seam, along})},
                     axes[i]);
  }
  return {x};
}

/// The channels along `axis`, taken as `groups` rows, by columns.
ValueId shuffled(const Layer& layer, ValueId x, int64_t axis, int64_t groups) {
  Draft& draft = layer.draft();
  const int64_t channels = draft[x].size(axis);
  if (channels == kOpen) {
    fail(ErrorKind::Unsupported, "{} needs a known number of channels", layer.type());
  }
  if (groups < 1 || channels % groups != 0) {
    fail(ErrorKind::BadShape, "{} channels do not make {} groups", channels, groups);
  }
  const ValueId all = draft.apply("Range", {draft.constant(Tensor::scalar<int64_t>(0)),
                                            draft.constant(Tensor::scalar(channels)),
                                            draft.constant(Tensor::scalar<int64_t>(1))});
  const ValueId order =
      draft.reshape(draft.transpose(draft.reshape(all, {groups, -1}), {1, 0}), {-1});
  return draft.apply("Gather", {x, order}, {{"axis", axis}});
}

ValueIds move_blocks(Layer& layer) {
  const int64_t block = layer.integer("block_size", 1);
  const bool has_blocks_first = layer.word("mode") == "blocks_first";
  if (layer.type() == "DepthToSpace") {
    return {layer.draft().apply(
        "DepthToSpace", {layer.input(0)},
        {{"blocksize", block}, {"mode", std::string(has_blocks_first ? "DCR" : "CRD")}})};
  }
  const ValueId y = layer.draft().apply("SpaceToDepth", {layer.input(0)}, {{"blocksize", block}});
  return {has_blocks_first ? y : shuffled(layer, y, 1, element_count(Shape{block, block}))};
}

/// TensorFlow's blocks and margins leave out the batch.
ValueIds move_batches(Layer& layer) {
  Draft& draft = layer.draft();
  const auto spatial = [&](size_t input) {
    return draft.pick(layer.indices(input), nn::counting(1, layer.rank(0)));
  };
  const ValueId margins =
      draft.concat({draft.unsqueeze(spatial(2), {1}), draft.unsqueeze(spatial(3), {1})}, 1);
  return layer.as_tensorflow(layer.type() + "ND", {layer.input(0), spatial(1), margins});
}

ValueIds gather(Layer& layer) {
  return layer.as_tensorflow("GatherV2", layer.inputs(3),
                             {{"batch_dims", layer.integer("batch_dims", 0)}});
}

ValueIds gather_by_rows(Layer& layer) {
  const int64_t batch_axes = layer.integer("batch_dims", 0);
  if (layer.version() == 5 && batch_axes > 1) {
    layer.refuse("batch_dims");  // That opset merges the batch's axes.
  }
  return {layer.draft().apply("GatherND", {layer.input(0), layer.indices(1)},
                              {{"batch_dims", batch_axes}})};
}

}  // namespace

void add_array_rules(Rules& rules) {
  rules["BatchToSpace"] = rules["SpaceToBatch"] = move_batches;
  rules["Broadcast"] = broadcast_to;
  rules["DepthToSpace"] = rules["SpaceToDepth"] = move_blocks;
  rules["Gather"] = gather;
  rules["GatherND"] = gather_by_rows;
  rules["Pad"] = pad;
  rules["Range"] = range;
  rules["Reshape"] = reshape;
  rules["Roll"] = roll;
  rules["ScatterElementsUpdate"] = rules["ScatterNDUpdate"] = scatter;
  rules["ScatterUpdate"] = scatter_update;
  rules["Slice"] = slice;
  rules["Split"] = rules["VariadicSplit"] = split_parts;
  rules["Squeeze"] = squeeze;
  rules["StridedSlice"] = strided_slice;
  rules["Tile"] = tile;
  rules["Transpose"] = transpose;
  rules["Concat"] = [](Layer& layer) {
    return ValueIds{layer.draft().concat(
        layer.inputs(std::max<size_t>(layer.def().inputs.size(), 1)), layer.integer("axis"))};
  };
  rules["GatherElements"] = [](Layer& layer) {
    return ValueIds{
        layer.draft().apply("GatherElements", layer.inputs(2), {{"axis", layer.integer("axis")}})};
  };
  rules["NonZero"] = [](Layer& layer) {
    return ValueIds{layer.draft().cast(layer.draft().apply("NonZero", {layer.input(0)}),
                                       layer.element_type("output_type", "i64"))};
  };
  rules["OneHot"] = [](Layer& layer) {
    return layer.as_tensorflow("OneHot", layer.inputs(4), {{"axis", layer.integer("axis")}});
  };
  rules["ShapeOf"] = [](Layer& layer) {
    return ValueIds{layer.draft().cast(layer.draft().apply("Shape", {layer.input(0)}),
                                       layer.element_type("output_type", "i64"))};
  };
  rules["ShuffleChannels"] = [](Layer& layer) {
    return ValueIds{
        shuffled(layer, layer.input(0), layer.integer("axis", 1), layer.integer("group", 1))};
  };
  rules["Unsqueeze"] = [](Layer& layer) {
    return ValueIds{layer.draft().unsqueeze(layer.input(0), layer.constant(1, "axes").to_int64s())};
  };
}

}  // namespace plumb::openvino
