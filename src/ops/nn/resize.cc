#include "ops/nn/resize.h"

#include <cmath>

#include "ops/nn/family.h"
#include "ops/nn/layer_rules.h"
#include "ops/registry.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Exporters write an empty tensor for an input that they mean to leave out.
bool is_given(const Tensor& tensor) {
  return tensor && tensor.size() > 0;
}

void require_count(std::string_view name, const Tensor& tensor, size_t count) {
  if (static_cast<size_t>(tensor.size()) != count) {
    fail(ErrorKind::BadShape, "'{}' has {}, but the axes to resize need {}", name,
         counted(tensor.size(), "value"), count);
  }
}

int64_t whole_size(double size) {
  if (size > static_cast<double>(kMaxElements)) {
    fail(ErrorKind::Limit, "an axis would be resized to {}; the limit is {}", readable(size),
         with_commas(kMaxElements));
  }
  return static_cast<int64_t>(size);
}

std::vector<ResizeExtent*> choose_axes(const std::vector<int64_t>& axes,
                                       std::vector<ResizeExtent>& extents) {
  std::vector<ResizeExtent*> chosen;
  for (const int64_t axis : axes.empty() ? nn::counting(0, extents.size()) : axes) {
    ResizeExtent* extent = &extents[resolve_axis(axis, extents.size())];
    if (std::find(chosen.begin(), chosen.end(), extent) != chosen.end()) {
      fail(ErrorKind::Malformed, "'axes' names axis {} twice", axis);
    }
    chosen.push_back(extent);
  }
  return chosen;
}

/// A size is the exact product, rounded down. So 10 times float32(0.7) gives 6, where ONNX Runtime
/// gives 7.
void apply_scales(const std::vector<double>& scales, std::vector<ResizeExtent*>& chosen) {
  for (size_t i = 0; i < chosen.size(); ++i) {
    if (!std::isfinite(scales[i]) || scales[i] <= 0) {
      fail(ErrorKind::BadShape, "'scales' holds {}, but a scale must be positive and finite",
           readable(scales[i]));
    }
    chosen[i]->scale_numerator = scales[i];
    chosen[i]->output = whole_size(static_cast<double>(chosen[i]->input) * scales[i]);
  }
}

void apply_crop(const Tensor& region, std::vector<ResizeExtent*>& chosen) {
  require_count("roi", region, 2 * chosen.size());
  const std::vector<double> bounds = region.to_doubles();
  for (size_t i = 0; i < chosen.size(); ++i) {
    chosen[i]->crop_begin = bounds[i];
    chosen[i]->crop_end = bounds[chosen.size() + i];
  }
}

/// Writes `inner` elements for output `at` of the axis, from the `taps.input` rows at `source`.
void resample_row(const ResizeTaps& taps, int64_t at, const std::byte* source, int64_t inner,
                  DType dtype, std::byte* target) {
  if (taps.width == 1) {
    const size_t bytes = inner * size_of(dtype);
    std::copy_n(source + taps.indices[at] * bytes, bytes, target);
    return;
  }
  const auto* x = reinterpret_cast<const double*>(source);
  auto* y = reinterpret_cast<double*>(target);
  std::fill_n(y, inner, 0.0);
  for (int64_t tap = at * taps.width; tap < (at + 1) * taps.width; ++tap) {
    for (int64_t i = 0; i < inner; ++i) {
      y[i] += taps.weights[tap] * x[taps.indices[tap] * inner + i];
    }
  }
}

/// `input` is float64, unless the taps only pick elements. `fill` is a scalar of the same type.
Tensor resample_axis(const Tensor& input, size_t axis, const ResizeTaps& taps, const Tensor& fill) {
  Shape shape = input.shape();
  shape[axis] = taps.output;
  Tensor output = Tensor::uninitialized(input.dtype(), shape);
  const int64_t outer = element_count(nn::axes_before(shape, axis));
  const int64_t inner = element_count(nn::axes_from(shape, axis + 1));
  const size_t row_bytes = inner * fill.byte_size();
  for (int64_t block = 0; block < outer; ++block) {
    const std::byte* source = input.data() + block * taps.input * row_bytes;
    std::byte* target = output.mutable_data() + block * taps.output * row_bytes;
    for (int64_t at = 0; at < taps.output; ++at) {
      resample_row(taps, at, source, inner, input.dtype(), target + at * row_bytes);
    }
    for (const int64_t at : taps.outside) {
      for (size_t offset = 0; offset < row_bytes; offset += fill.byte_size()) {
        std::copy_n(fill.data(), fill.byte_size(), target + at * row_bytes + offset);
      }
    }
  }
  return output;
}

/// The axes that change. Those that shrink come first, so that no tensor on the way is larger than
/// both the input and the result.
std::vector<size_t> resampling_order(const std::vector<ResizeTaps>& tables) {
  std::vector<size_t> axes;
  for (const bool shrinks : {true, false}) {
    for (size_t axis = tables.size(); axis-- > 0;) {
      const ResizeTaps& taps = tables[axis];
      if (!taps.is_identity && (taps.output < taps.input) == shrinks) {
        axes.push_back(axis);
      }
    }
  }
  return axes;
}

}  // namespace

Resize::Resize(OpReader& reader) : PlainOp(reader.spec()) {
  filter_.mode = reader.choice<Interpolation>("mode", {{"nearest", Interpolation::Nearest},
                                                       {"linear", Interpolation::Linear},
                                                       {"cubic", Interpolation::Cubic},
                                                       {"bilinear", Interpolation::Linear}});
  if (is("Upsample") && reader.opset() < 9) {
    fixed_scales_ = Tensor::vector(reader.require<std::vector<float>>("scales"));
  }
  if (has_old_inputs()) {
    return;
  }
  read_filter(reader);
  aspect_ =
      reader.choice<Aspect>("keep_aspect_ratio_policy", {{"stretch", Aspect::Stretch},
                                                         {"not_larger", Aspect::NotLarger},
                                                         {"not_smaller", Aspect::NotSmaller}});
  extrapolation_value_ = reader.get("extrapolation_value", 0.0F);
  axes_ = reader.get<std::vector<int64_t>>("axes", {});
}

void Resize::read_filter(OpReader& reader) {
  filter_.coordinates = reader.choice<ResizeCoordinates>(
      "coordinate_transformation_mode",
      {{"half_pixel", ResizeCoordinates::HalfPixel},
       {"half_pixel_symmetric", ResizeCoordinates::HalfPixelSymmetric},
       {"pytorch_half_pixel", ResizeCoordinates::PytorchHalfPixel},
       {"align_corners", ResizeCoordinates::AlignCorners},
       {"asymmetric", ResizeCoordinates::Asymmetric},
       {"tf_half_pixel_for_nn", ResizeCoordinates::HalfPixelForNearest},
       {"tf_crop_and_resize", ResizeCoordinates::CropAndResize}});
  filter_.rounding = reader.choice<NearestRounding>(
      "nearest_mode", {{"round_prefer_floor", NearestRounding::HalfDown},
                       {"round_prefer_ceil", NearestRounding::HalfUp},
                       {"floor", NearestRounding::Down},
                       {"ceil", NearestRounding::Up}});
  filter_.cubic_a = reader.get("cubic_coeff_a", -0.75F);
  filter_.antialias = reader.flag("antialias");
  filter_.exclude_outside = reader.flag("exclude_outside");
}

bool Resize::has_old_inputs() const {
  return is("Upsample") || spec().opset < 11;
}

Traits Resize::traits() const {
  const bool only_copies = filter_.mode == Interpolation::Nearest &&
                           filter_.coordinates != ResizeCoordinates::CropAndResize;
  return {.role = only_copies ? Role::Picks : Role::Computes,
          .shape_inputs = {1, 2, 3},
          .float32_inputs = {1, 2}};
}

std::vector<DType> Resize::output_types(InputTypes inputs) const {
  if (has_old_inputs() && inputs.size() > (fixed_scales_ ? 1U : 2U)) {
    fail(ErrorKind::Malformed, "it has {} inputs, which is too many at opset {}", inputs.size(),
         spec().opset);
  }
  nn::require_floats(inputs, {1, 2});
  nn::require_integers(inputs, {3});
  return {inputs[0]};
}

void Resize::apply_sizes(const std::vector<int64_t>& sizes,
                         std::vector<ResizeExtent*>& chosen) const {
  for (size_t i = 0; i < chosen.size(); ++i) {
    ResizeExtent& extent = *chosen[i];
    if (sizes[i] < 0 || (extent.input == 0 && sizes[i] > 0)) {
      fail(ErrorKind::BadShape, "an axis of size {} cannot be resized to {}", extent.input,
           sizes[i]);
    }
    extent.output = whole_size(static_cast<double>(sizes[i]));
    if (extent.input > 0) {
      extent.scale_numerator = static_cast<double>(extent.output);
      extent.scale_denominator = static_cast<double>(extent.input);
    }
  }
  if (aspect_ == Aspect::Stretch) {
    return;
  }
  const auto [least, most] = std::minmax_element(
      chosen.begin(), chosen.end(),
      [](const ResizeExtent* a, const ResizeExtent* b) { return a->scale() < b->scale(); });
  const ResizeExtent ruling = aspect_ == Aspect::NotLarger ? **least : **most;
  for (ResizeExtent* extent : chosen) {
    extent->scale_numerator = ruling.scale_numerator;
    extent->scale_denominator = ruling.scale_denominator;
    extent->output = whole_size(ruling.scale() * static_cast<double>(extent->input) + 0.5);
  }
}

std::vector<ResizeExtent> Resize::extents(Operands inputs) const {
  std::vector<ResizeExtent> all;
  for (const int64_t size : inputs[0].shape) {
    all.push_back({.input = size, .output = size});
  }
  std::vector<ResizeExtent*> chosen = choose_axes(axes_, all);
  const Tensor& scales = fixed_scales_ ? fixed_scales_ : inputs[has_old_inputs() ? 1 : 2].value;
  const Tensor& sizes = inputs[3].value;
  if (is_given(scales) == is_given(sizes)) {
    fail(ErrorKind::Malformed, "it has {} 'sizes', but needs exactly one of them",
         is_given(sizes) ? "both 'scales' and" : "neither 'scales' nor");
  }
  if (is_given(sizes)) {
    require_count("sizes", sizes, chosen.size());
    apply_sizes(sizes.to_int64s(), chosen);
  } else {
    require_count("scales", scales, chosen.size());
    apply_scales(scales.to_doubles(), chosen);
  }
  if (filter_.coordinates == ResizeCoordinates::CropAndResize) {
    apply_crop(inputs[1].value, chosen);
  }
  return all;
}

std::vector<ResizeTaps> Resize::taps(Operands inputs) const {
  std::vector<ResizeTaps> tables;
  for (const ResizeExtent& extent : extents(inputs)) {
    tables.push_back(resize_taps(filter_, extent));
  }
  return tables;
}

std::vector<Shape> Resize::output_shapes(Operands inputs) const {
  Shape shape;
  for (const ResizeExtent& extent : extents(inputs)) {
    shape.push_back(extent.output);
  }
  return {shape};
}

void Resize::evaluate(Inputs inputs, Outputs outputs) const {
  if (outputs[0].size() == 0) {
    return;
  }
  std::vector<Operand> operands;
  for (const Tensor& input : inputs) {
    operands.push_back({input.dtype(), input.shape(), input});
  }
  const std::vector<ResizeTaps> tables = taps(operands);
  const bool interpolates = filter_.mode != Interpolation::Nearest;
  Tensor result = interpolates ? inputs[0].converted(DType::Float64) : inputs[0];
  const Tensor fill = Tensor::scalar(extrapolation_value_).converted(result.dtype());
  for (const size_t axis : resampling_order(tables)) {
    result = resample_axis(result, axis, tables[axis], fill);
  }
  if (interpolates && !is_float(outputs[0].dtype())) {
    for (double& value : result.mutable_values<double>()) {
      value = std::nearbyint(value);
    }
  }
  convert_elements(result, outputs[0]);
}

void add_resize_ops(OpList& list) {
  list.add<Resize>("Resize", {1, 4});
  list.add<Resize>("Upsample", {1, 2});
}

}  // namespace plumb
