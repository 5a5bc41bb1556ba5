// Convolutions, pools and resampling.

#include "formats/openvino/layer.h"
#include "formats/tensorflow/window.h"
#include "support/error.h"

namespace plumb::openvino {
namespace {

/// A list with a number for each spatial axis, each at least `least`.
Shape spatial_list(const Layer& layer, const char* name, size_t count, int64_t least) {
  Shape list = layer.integers(name, Shape(count, least));
  const auto is_absurd = [&](int64_t value) { return value < least || value >= kMaxElements; };
  if (list.size() != count || std::any_of(list.begin(), list.end(), is_absurd)) {
    fail(ErrorKind::Malformed, "'{}' is {}, but must be {} sizes of at least {}", name,
         to_string(list), count, least);
  }
  return list;
}

tensorflow::WindowSpec window_of(const Layer& layer, const Shape& kernel) {
  const std::string padding = layer.word("auto_pad", "explicit");
  tensorflow::WindowSpec window(kernel, padding.starts_with("same"));
  window.strides = spatial_list(layer, "strides", kernel.size(), 1);
  window.dilations = spatial_list(layer, "dilations", kernel.size(), 1);
  if (!window.is_same && padding != "valid") {
    window.pads = spatial_list(layer, "pads_begin", kernel.size(), 0);
    const Shape ends = spatial_list(layer, "pads_end", kernel.size(), 0);
    window.pads.insert(window.pads.end(), ends.begin(), ends.end());
  }
  return window;
}

Attributes window_attributes(const Layer& layer, const tensorflow::WindowSpec& window) {
  Attributes attributes = window.attributes(layer.facts(0));
  if (layer.word("auto_pad", "") != "same_lower") {
    return attributes;
  }
  if (const AttributeValue* upper = attributes.find("pads")) {
    Shape pads = std::get<Shape>(*upper);
    std::rotate(pads.begin(), pads.begin() + std::ssize(window.kernel), pads.end());
    attributes.set("pads", pads);
  } else {
    attributes.set("auto_pad", std::string("SAME_LOWER"));
  }
  return attributes;
}

struct Filter {
  ValueId weights;
  Shape kernel;
  int64_t groups = 1;
};

/// A grouped layer's weights have the groups as a first axis of their own.
Filter filter_of(const Layer& layer) {
  Shape shape = layer.fixed_shape(1, "weights");
  const size_t leading = layer.type().starts_with("Group") ? 3 : 2;
  if (shape.size() <= leading || element_count(shape) == 0) {
    fail(ErrorKind::BadShape, "its weights are {}, but need over {} sizes that are not 0",
         to_string(shape), leading);
  }
  Filter filter{layer.input(1), {shape.begin() + static_cast<ptrdiff_t>(leading), shape.end()}};
  if (leading == 3) {
    filter.groups = shape[0];
    shape.erase(shape.begin());
    shape[0] *= filter.groups;
    filter.weights = layer.draft().reshape(filter.weights, shape);
  }
  return filter;
}

ValueIds convolution(Layer& layer) {
  const Filter filter = filter_of(layer);
  Attributes attributes = window_attributes(layer, window_of(layer, filter.kernel));
  attributes.set("group", filter.groups);
  return {layer.draft().apply("Conv", {layer.input(0), filter.weights}, attributes)};
}

/// Sets the padding at the ends, or at both sides for SAME, that gives the result its wanted sizes.
void fit_to_sizes(const Layer& layer, tensorflow::WindowSpec& window, Shape& extra) {
  const Shape sizes = layer.constant(2, "output sizes").to_int64s();
  const size_t count = window.kernel.size();
  if (sizes.size() != count) {
    fail(ErrorKind::BadShape, "it has {} output sizes for {} axes", sizes.size(), count);
  }
  element_count(sizes);
  for (size_t i = 0; i < count; ++i) {
    const int64_t input = layer.facts(0).size(static_cast<int64_t>(i + 2));
    if (input == kOpen) {
      fail(ErrorKind::Unsupported, "{} with output sizes needs an input of known size",
           layer.type());
    }
    const int64_t reached =
        (input - 1) * window.strides[i] + (window.kernel[i] - 1) * window.dilations[i] + 1;
    if (window.is_same) {
      const int64_t total = std::max<int64_t>(reached + extra[i] - sizes[i], 0);
      window.pads[i] = layer.word("auto_pad") == "same_upper" ? total / 2 : total - total / 2;
    }
    const int64_t excess = reached - window.pads[i] - sizes[i];
    window.pads[count + i] = std::max<int64_t>(excess, 0);
    extra[i] = std::max<int64_t>(-excess, 0);
  }
}

ValueIds transposed_convolution(Layer& layer) {
  const Filter filter = filter_of(layer);
  tensorflow::WindowSpec window = window_of(layer, filter.kernel);
  Shape extra = spatial_list(layer, "output_padding", filter.kernel.size(), 0);
  if (layer.has(2)) {
    fit_to_sizes(layer, window, extra);
  }
  return {layer.draft().apply("ConvTranspose", {layer.input(0), filter.weights},
                              {{"strides", window.strides},
                               {"dilations", window.dilations},
                               {"pads", window.pads},
                               {"output_padding", extra},
                               {"group", filter.groups}})};
}

/// OpenVINO's `ceil` keeps a last window that begins in the padding, which ONNX drops.
void require_no_empty_window(const Layer& layer, const tensorflow::WindowSpec& window) {
  const size_t count = window.kernel.size();
  for (size_t i = 0; i < count; ++i) {
    const int64_t extent = (window.kernel[i] - 1) * window.dilations[i] + 1;
    const int64_t stride = window.strides[i];
    const int64_t size = layer.facts(0).size(static_cast<int64_t>(i + 2));
    const int64_t slack = size + window.pads[i] + window.pads[count + i] - extent;
    const bool may_be_empty = size == kOpen
                                  ? window.pads[count + i] + stride > extent
                                  : (slack + stride - 1) / stride * stride >= size + window.pads[i];
    if (may_be_empty) {
      fail(ErrorKind::Unsupported, "a {} whose last window may hold only padding is not supported",
           layer.type());
    }
  }
}

ValueIds pool(Layer& layer) {
  const size_t count = std::max<size_t>(layer.integers("kernel").size(), 1);
  const tensorflow::WindowSpec window = window_of(layer, spatial_list(layer, "kernel", count, 1));
  Attributes attributes = window_attributes(layer, window);
  if (const std::string rounding = layer.word("rounding_type", "floor");
      rounding != "floor" && !window.is_same) {
    attributes.set("ceil_mode", int64_t{1});
    if (rounding == "ceil") {
      require_no_empty_window(layer, window);
    }
  }
  if (layer.type() == "MaxPool") {
    return {layer.draft().apply("MaxPool", {layer.input(0)}, attributes)};
  }
  attributes.set("count_include_pad", int64_t{layer.flag("exclude-pad") ? 0 : 1});
  return {layer.draft().apply("AveragePool", {layer.input(0)}, attributes)};
}

ValueIds adaptive_pool(Layer& layer) {
  const bool averages = layer.type() == "AdaptiveAvgPool";
  const Shape sizes = layer.constant(1, "output sizes").to_int64s();
  if (sizes == Shape(sizes.size(), 1)) {
    return {
        layer.draft().apply(averages ? "GlobalAveragePool" : "GlobalMaxPool", {layer.input(0)})};
  }
  Shape kernel;
  for (const int64_t size : sizes) {
    const int64_t input = layer.facts(0).size(std::ssize(kernel) + 2);
    if (size < 1 || input < 1 || input % size != 0) {
      fail(ErrorKind::Unsupported, "{} is supported where its sizes divide the input's",
           layer.type());
    }
    kernel.push_back(input / size);
  }
  return {layer.draft().apply(averages ? "AveragePool" : "MaxPool", {layer.input(0)},
                              {{"kernel_shape", kernel}, {"strides", kernel}})};
}

/// `all`, a list with an item for each axis, with `values` in place of those at `axes`.
ValueId spread(Draft& draft, ValueId all, size_t rank, ValueId values, const Shape& axes) {
  std::vector<int64_t> positions = axes_between(0, rank);
  for (size_t i = 0; i < axes.size(); ++i) {
    positions[resolve_axis(axes[i], rank)] = static_cast<int64_t>(rank + i);
  }
  return draft.pick(draft.concat({all, values}), positions);
}

Attributes resize_attributes(const Layer& layer) {
  const std::string mode = layer.word("mode");
  const auto is_padded = [&](const char* name) {
    const Shape pads = layer.integers(name);
    return pads != Shape(pads.size(), 0);
  };
  for (const char* name : {"pads_begin", "pads_end"}) {
    if (is_padded(name)) {
      layer.refuse(name);
    }
  }
  if (mode != "nearest" && mode != "linear" && mode != "linear_onnx" && mode != "cubic") {
    layer.refuse("mode");
  }
  if (mode == "linear" && layer.flag("antialias")) {
    layer.refuse("antialias");
  }
  const bool is_first = layer.version() == 1;
  std::string placing =
      is_first ? (layer.flag("align_corners", true) && mode != "nearest" ? "align_corners"
                                                                         : "asymmetric")
               : layer.word("coordinate_transformation_mode", "half_pixel");
  std::string rounding = is_first ? "floor" : layer.word("nearest_mode", "round_prefer_floor");
  if (placing == "tf_half_pixel_for_nn" && mode == "nearest" && rounding == "floor") {
    placing = "half_pixel";
    rounding = "round_prefer_ceil";
  } else if (placing == "tf_half_pixel_for_nn") {
    layer.refuse("coordinate_transformation_mode");
  }
  Attributes attributes = {{"mode", mode == "linear_onnx" ? "linear" : mode},
                           {"coordinate_transformation_mode", placing}};
  if (mode == "nearest" && rounding == "simple") {
    layer.refuse("nearest_mode");
  } else if (mode == "nearest") {
    attributes.set("nearest_mode", rounding);
  } else if (mode == "cubic") {
    attributes.set("cubic_coeff_a", static_cast<float>(layer.real("cube_coeff", -0.75)));
  }
  return attributes;
}

/// Opset 1 takes sizes; opset 4 sizes, scales and axes; and opset 11 either of the two, and axes.
ValueIds interpolate(Layer& layer) {
  Draft& draft = layer.draft();
  const ValueId x = layer.input(0);
  const size_t rank = layer.rank(0);
  const size_t axes_input = layer.version() == 4 ? 3 : 2;
  const Shape axes = layer.has(axes_input) ? layer.axes(axes_input)
                                           : layer.integers("axes", axes_between(0, rank));
  const Attributes attributes = resize_attributes(layer);
  if (layer.word("shape_calculation_mode", "sizes") == "sizes") {
    const ValueId sizes = spread(draft, draft.apply("Shape", {x}), rank, layer.indices(1), axes);
    return {draft.apply("Resize", {x, kNone, kNone, sizes}, attributes)};
  }
  const ValueId ones = draft.constant(Tensor::vector(std::vector<float>(rank, 1)));
  const ValueId scales = draft.cast(layer.input(axes_input - 1), DType::Float32);
  return {draft.apply("Resize", {x, kNone, spread(draft, ones, rank, scales, axes)}, attributes)};
}

ValueIds grid_sample(Layer& layer) {
  return {layer.draft().apply("GridSample", layer.inputs(2),
                              {{"mode", layer.word("mode", "bilinear")},
                               {"padding_mode", layer.word("padding_mode", "zeros")},
                               {"align_corners", int64_t{layer.flag("align_corners") ? 1 : 0}}})};
}

}  // namespace

void add_window_rules(Rules& rules) {
  rules["AdaptiveAvgPool"] = rules["AdaptiveMaxPool"] = adaptive_pool;
  rules["AvgPool"] = rules["MaxPool"] = pool;
  rules["Convolution"] = rules["GroupConvolution"] = convolution;
  rules["ConvolutionBackpropData"] = rules["GroupConvolutionBackpropData"] = transposed_convolution;
  rules["GridSample"] = grid_sample;
  rules["Interpolate"] = interpolate;
}

}  // namespace plumb::openvino
