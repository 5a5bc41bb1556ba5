// Layers that move, cut, repeat or resample elements.

#include "formats/caffe/layer.h"
#include "ops/nn/layer_rules.h"
#include "support/error.h"

namespace plumb::caffe {
namespace {

/// `axis`, or the older name for it.
int64_t axis_of(const Params& params, std::string_view old_name) {
  return params.integer("axis", params.integer(old_name, 1, 0));
}

ValueIds concat(Layer& layer) {
  const int64_t axis = axis_of(layer.params("concat_param"), "concat_dim");
  return {layer.apply("Concat", layer.bottoms(), {{"axis", axis}})};
}

ValueIds split(Layer& layer) {
  ValueIds tops(layer.spec().tops.size(), layer.bottom());
  return tops;
}

ValueIds slice(Layer& layer) {
  const Params params = layer.params("slice_param");
  const int64_t axis = axis_of(params, "slice_dim");
  const size_t count = layer.spec().tops.size();
  std::vector<int64_t> points = params.integers("slice_point", 1);
  ValueIds inputs = {layer.bottom()};
  if (!points.empty()) {
    const Shape shape = layer.shape();
    points.push_back(shape[resolve_axis(axis, shape.size())]);
    if (points.size() != count ||
        std::adjacent_find(points.begin(), points.end(), std::greater_equal<>()) != points.end()) {
      fail(ErrorKind::BadShape,
           "for {} tops it needs {} rising values of 'slice_point' below {}, the size of axis {}",
           count, count - 1, points.back(), axis);
    }
    for (size_t i = count - 1; i > 0; --i) {
      points[i] -= points[i - 1];
    }
    inputs.push_back(layer.constant(Tensor::vector(points), "sizes"));
  }
  return layer.graph().apply("Split", inputs, {{"axis", axis}}, count);
}

/// `shape` with `sizes` in place of its axes from `begin` up to `end`.
Shape spliced(const Shape& shape, size_t begin, size_t end, const Shape& sizes) {
  Shape result = sizes_between(shape, 0, begin);
  const Shape rest = sizes_between(shape, end);
  result.insert(result.end(), sizes.begin(), sizes.end());
  result.insert(result.end(), rest.begin(), rest.end());
  return result;
}

ValueIds flatten(Layer& layer) {
  const Params params = layer.params("flatten_param");
  const int64_t first = params.integer("axis", 1);
  const int64_t last = params.integer("end_axis", -1);
  if (first == 1 && last == -1) {
    return {layer.apply("Flatten", {layer.bottom()})};
  }
  const Shape shape = layer.shape();
  const size_t begin = resolve_axis(first, shape.size());
  const size_t end = resolve_axis(last, shape.size()) + 1;
  if (end <= begin) {
    fail(ErrorKind::Malformed, "'end_axis', {}, comes before 'axis', {}", last, first);
  }
  return {layer.reshape(layer.bottom(), spliced(shape, begin, end, {-1}))};
}

ValueIds reshape(Layer& layer) {
  const Params params = layer.params("reshape_param");
  const Shape sizes = params.block("shape").integers("dim", -1);
  const int64_t axis = params.integer("axis", 0);
  const int64_t count = params.integer("num_axes", -1, -1);
  if (axis == 0 && count == -1) {
    return {layer.reshape(layer.bottom(), sizes)};
  }
  const Shape shape = layer.shape();
  const size_t begin = resolve_axis(axis, shape.size() + 1);
  const size_t end = count < 0 ? shape.size() : begin + static_cast<size_t>(count);
  if (end > shape.size()) {
    fail(ErrorKind::BadShape, "'axis' {} and 'num_axes' {} reach past its bottom of {}", axis,
         count, to_string(shape));
  }
  return {layer.reshape(layer.bottom(), spliced(shape, begin, end, sizes))};
}

/// Axes that `order` leaves out follow in their own order.
ValueIds permute(Layer& layer) {
  std::vector<int64_t> order = layer.params("permute_param").integers("order", 0);
  for (const int64_t axis : nn::counting(0, layer.knows_shape() ? layer.shape().size() : 4)) {
    if (std::find(order.begin(), order.end(), axis) == order.end()) {
      order.push_back(axis);
    }
  }
  return {layer.transpose(layer.bottom(), order)};
}

ValueIds crop(Layer& layer) {
  const Params params = layer.params("crop_param");
  const Shape shape = layer.shape();
  const Shape target = layer.shape(1, shape.size());
  const size_t first = resolve_axis(params.integer("axis", 2), shape.size());
  const size_t count = shape.size() - first;
  std::vector<int64_t> begins = params.integers("offset", 0);
  if (begins.size() > 1 && begins.size() != count) {
    fail(ErrorKind::Malformed, "it has {} offsets, but crops {} axes", begins.size(), count);
  }
  begins.resize(count, begins.empty() ? 0 : int64_t{begins.front()});
  std::vector<int64_t> ends;
  for (size_t i = 0; i < count; ++i) {
    ends.push_back(begins[i] + target[first + i]);
    if (ends[i] > shape[first + i]) {
      fail(ErrorKind::BadShape, "on axis {}, it cannot take {} from offset {} of a bottom of {}",
           first + i, target[first + i], begins[i], to_string(shape));
    }
  }
  return {layer.apply("Slice", {layer.bottom(), layer.integers(begins), layer.integers(ends),
                                layer.integers(nn::counting(first, shape.size()))})};
}

ValueIds tile(Layer& layer) {
  const Params params = layer.params("tile_param");
  Shape repeats(layer.shape().size(), 1);
  repeats[resolve_axis(params.integer("axis", 1), repeats.size())] = params.required_size("tiles");
  return {layer.apply("Tile", {layer.bottom(), layer.integers(repeats)})};
}

ValueIds batch_reindex(Layer& layer) {
  const ValueId indices =
      layer.apply("Cast", {layer.bottom(1)}, {{"to", static_cast<int64_t>(DType::Int64)}});
  return {layer.apply("Gather", {layer.bottom(), indices})};
}

ValueIds shuffle_channels(Layer& layer) {
  const int64_t groups = layer.params("shuffle_channel_param").integer("group", 1, 1);
  const Shape shape = layer.shape(0, 2);
  if (shape[1] % groups != 0) {
    fail(ErrorKind::BadShape, "'group' is {}, but must divide the bottom's {} channels", groups,
         shape[1]);
  }
  const ValueId grouped =
      layer.reshape(layer.bottom(), spliced(shape, 1, 2, {groups, shape[1] / groups}));
  std::vector<int64_t> order = nn::counting(0, shape.size() + 1);
  std::swap(order[1], order[2]);
  return {layer.reshape(layer.transpose(grouped, order), shape)};
}

ValueIds upsample(Layer& layer) {
  const Params params = layer.params("upsample_param");
  if (layer.bottoms().size() > 1) {
    fail(ErrorKind::Unsupported,
         "SegNet's Upsample, which follows a pooling mask, is not supported");
  }
  const float scale = params.real("scale", 0);
  if (scale < 1 || scale > 1024 || scale != static_cast<float>(static_cast<int>(scale))) {
    fail(ErrorKind::Unsupported, "Upsample needs a 'scale' that is a whole number from 1 to 1,024");
  }
  const ValueId scales = layer.constant(Tensor::vector<float>({1, 1, scale, scale}), "scales");
  return {layer.apply("Resize", {layer.bottom(), kNone, scales},
                      {{"mode", "nearest"},
                       {"coordinate_transformation_mode", "asymmetric"},
                       {"nearest_mode", "floor"}})};
}

/// The bilinear resizing of DeepLab's and PSPNet's forks.
ValueIds interpolate(Layer& layer) {
  const Params params = layer.params("interp_param");
  if (params.integer("pad_beg", 0) != 0 || params.integer("pad_end", 0) != 0) {
    fail(ErrorKind::Unsupported, "Interp with 'pad_beg' or 'pad_end' is not supported");
  }
  Shape sizes = layer.shape(0, 4);
  for (const size_t axis : {2U, 3U}) {
    if (layer.bottoms().size() == 2) {
      sizes[axis] = layer.shape(1, 4)[axis];
    } else if (params.has("shrink_factor") || params.has("zoom_factor")) {
      const int64_t steps = (sizes[axis] - 1) / params.integer("shrink_factor", 1, 1);
      sizes[axis] = steps * params.integer("zoom_factor", 1, 1) + 1;
    } else {
      sizes[axis] = params.required_size(axis == 2 ? "height" : "width");
    }
  }
  return {layer.apply("Resize", {layer.bottom(), kNone, kNone, layer.integers(sizes)},
                      {{"mode", "linear"}, {"coordinate_transformation_mode", "align_corners"}})};
}

}  // namespace

LayerKinds movement_layers() {
  return {{"Concat", concat, 1, LayerKind::kMany},
          {"Split", split},
          {"Slice", slice},
          {"Flatten", flatten},
          {"Reshape", reshape},
          {"Permute", permute},
          {"Crop", crop, 2, 2},
          {"Tile", tile},
          {"BatchReindex", batch_reindex, 2, 2},
          {"ShuffleChannel", shuffle_channels},
          {"Upsample", upsample, 1, 2},
          {"Interp", interpolate, 1, 2}};
}

}  // namespace plumb::caffe
