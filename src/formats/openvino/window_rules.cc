// Convolutions and pools.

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
      // Here the odd pad goes to the opposite end from a convolution's.
      window.pads[i] = layer.word("auto_pad") == "same_lower" ? total / 2 : total - total / 2;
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

/// Rounds the number of windows up by padding the ends further. An average that counts padding
/// counts this too in OpenVINO, and would not with ONNX's ceil_mode.
void pad_for_last_window(tensorflow::WindowSpec& window) {
  const size_t count = window.kernel.size();
  for (size_t i = 0; i < count; ++i) {
    int64_t& end = window.pads[count + i];
    const int64_t extent = (window.kernel[i] - 1) * window.dilations[i] + 1;
    end = std::max(end, std::min(end + window.strides[i], extent) - 1);
  }
}

ValueIds pool(Layer& layer) {
  const size_t count = std::max<size_t>(layer.integers("kernel").size(), 1);
  tensorflow::WindowSpec window = window_of(layer, spatial_list(layer, "kernel", count, 1));
  const std::string rounding = window.is_same ? "floor" : layer.word("rounding_type", "floor");
  const bool counts_padding = layer.type() == "AvgPool" && !layer.flag("exclude-pad");
  if (rounding == "ceil") {
    require_no_empty_window(layer, window);
  }
  if (rounding != "floor" && counts_padding) {
    pad_for_last_window(window);
  }
  Attributes attributes = window_attributes(layer, window);
  if (rounding != "floor" && !counts_padding) {
    attributes.set("ceil_mode", int64_t{1});
  }
  if (layer.type() == "MaxPool") {
    return {layer.draft().apply("MaxPool", {layer.input(0)}, attributes)};
  }
  attributes.set("count_include_pad", int64_t{counts_padding ? 1 : 0});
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

}  // namespace

void add_window_rules(Rules& rules) {
  rules["AdaptiveAvgPool"] = rules["AdaptiveMaxPool"] = adaptive_pool;
  rules["AvgPool"] = rules["MaxPool"] = pool;
  rules["Convolution"] = rules["GroupConvolution"] = convolution;
  rules["ConvolutionBackpropData"] = rules["GroupConvolutionBackpropData"] = transposed_convolution;
}

}  // namespace plumb::openvino
