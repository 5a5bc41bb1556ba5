#include "data/image_input.h"

#include <array>
#include <cmath>

#include "data/resample.h"
#include "ops/trace.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Which axes of an input hold an image. Any before them are a batch.
struct Layout {
  size_t height_axis = 0;  ///< The width follows it.
  size_t channel_axis = kNone;
};

/// How likely an axis of this size is to hold channels.
int channel_likelihood(const Dim& dim) {
  if (dim.size == 3) {
    return 3;
  }
  return dim.size == 1 ? 2 : static_cast<int>(dim.size == 4);
}

/// An engine file can give a size together with its symbol, and then only the size counts.
bool is_open_channels(const Dim& dim) {
  return !dim.is_fixed() && lowercase(dim.symbol).find("channel") != std::string::npos;
}

std::optional<Layout> layout_of(const DeclaredShape& shape) {
  const size_t rank = shape.size();
  if (rank == 2) {
    return shape[0].size == 1 ? std::nullopt : std::optional(Layout{});
  }
  if (rank != 3 && rank != 4) {
    return std::nullopt;
  }
  const int first = channel_likelihood(shape[rank - 3]);
  const int last = channel_likelihood(shape[rank - 1]);
  if (last > first) {
    return Layout{rank - 3, rank - 1};
  }
  if (first > 0 || is_open_channels(shape[rank - 3])) {
    return Layout{rank - 2, rank - 3};
  }
  return rank == 3 && !shape[0].is_fixed() ? std::optional(Layout{1}) : std::nullopt;
}

/// Dynamic dimensions take the size of the image scaled by its shorter side. Fails if that is too
/// small for a fixed dimension.
void fit_shorter_side(const Image& image, const ImageOptions& options, int64_t& width,
                      int64_t& height) {
  const PixelSize scaled = scaled_size({image.width, image.height}, {}, options);
  width = width < 0 ? scaled.width : width;
  height = height < 0 ? scaled.height : height;
  if (scaled.width < width || scaled.height < height) {
    fail(ErrorKind::Usage,
         "<<shorter-side {}>> makes it {} wide and {} high, which does not cover the input's {} by "
         "{}; give a longer side, or use <<resize crop>>",
         options.shorter_side, scaled.width, scaled.height, width, height);
  }
}

/// One dynamic dimension follows the image's aspect ratio. With two, the image keeps its size.
Shape shape_for(const Image& image, const InputSpec& input, const Layout& layout,
                const ImageOptions& options = {}) {
  Shape shape;
  for (const Dim& dim : *input.shape) {
    shape.push_back(dim.is_fixed() ? dim.size : -1);
  }
  int64_t& height = shape[layout.height_axis];
  int64_t& width = shape[layout.height_axis + 1];
  if (options.shorter_side > 0) {
    fit_shorter_side(image, options, width, height);
  }
  const double aspect = static_cast<double>(image.width) / static_cast<double>(image.height);
  const auto whole = [](double size) { return std::llround(std::clamp(size, 1.0, 1e12)); };
  if (height < 0) {
    height = width < 0 ? image.height : whole(static_cast<double>(width) / aspect);
  }
  if (width < 0) {
    width = whole(static_cast<double>(height) * aspect);
  }
  if (layout.channel_axis != kNone && shape[layout.channel_axis] < 0) {
    shape[layout.channel_axis] = 3;
  }
  if (shape[0] < 0) {
    shape[0] = 1;
  }
  if (shape.size() == 4 && shape[0] != 1) {
    fail(ErrorKind::Usage,
         "a picture is one sample, but {} takes {} at once; save batches as .npy, or export the "
         "model with a batch of 1",
         describe(input), shape[0]);
  }
  if (element_count(shape) == 0) {
    fail(ErrorKind::BadShape, "{} has no room for a picture", describe(input));
  }
  return shape;
}

std::vector<double> per_channel(const std::vector<double>& given, double fallback, size_t channels,
                                std::string_view flag) {
  if (given.size() > 1 && given.size() != channels) {
    fail(ErrorKind::Usage, "{} has {} values, but the input has {}; give one, or one a channel",
         flag, given.size(), counted(static_cast<int64_t>(channels), "channel"));
  }
  return given.size() > 1 ? given : std::vector(channels, given.empty() ? fallback : given[0]);
}

/// One pixel in the input's channels.
std::array<float, 4> recolour(const float* pixel, const Image& image, size_t channels,
                              ChannelOrder order) {
  const float alpha = image.has_alpha() ? pixel[image.channels - 1] : 255;
  if (image.is_grey()) {
    return {pixel[0], pixel[0], pixel[0], alpha};
  }
  if (channels == 1) {
    return {0.299F * pixel[0] + 0.587F * pixel[1] + 0.114F * pixel[2]};  // ITU-R BT.601
  }
  const bool swaps = order == ChannelOrder::Bgr;
  return {pixel[swaps ? 2 : 0], pixel[1], pixel[swaps ? 0 : 2], alpha};
}

/// Rounds to the nearest value of the type, and fails on any beyond its range.
Tensor in_type(Tensor values, const InputSpec& input) {
  if (!is_float(input.dtype)) {
    for (float& value : values.mutable_values<float>()) {
      value = std::nearbyint(value);
    }
  }
  Tensor typed = values.converted(input.dtype);
  const Tensor returned = typed.converted(DType::Float32);
  const std::span<const float> before = values.values<float>();
  const std::span<const float> after = returned.values<float>();
  for (size_t i = 0; i < before.size(); ++i) {
    if (is_float(input.dtype) ? !std::isfinite(after[i]) : after[i] != before[i]) {
      fail(ErrorKind::Usage,
           "a pixel becomes {}, which {} cannot hold; change <<mean>> or <<scale>>",
           readable(before[i]), describe(input));
    }
  }
  return typed;
}

void note_assumptions(const Image& image, const InputSpec& input, size_t channels,
                      const ImageOptions& options, Notes& notes) {
  if (is_float(input.dtype) && options.mean.empty() && options.scale.empty()) {
    notes.add(
        fmt::format("pixels went to input '{}' as 0 to 255; if it was trained on another range, "
                    "add <<mean>> and <<scale>>",
                    input.name));
  }
  if (input.levels && options.mean.empty() && options.scale.empty()) {
    notes.add(
        fmt::format("pixels fill the levels of input '{}', which stand for {} to {}; if it was "
                    "trained on another range, add <<mean>> and <<scale>>",
                    input.name, readable(input.levels->low()), readable(input.levels->high())));
  }
  if (image.white != 255) {
    notes.add("16-bit pixels were divided by 257, to run from 0 to 255");
  }
  if (image.has_alpha() && channels != 4) {
    notes.add("the pictures' transparency was ignored");
  }
}

Layout required_layout(const InputSpec& input) {
  const std::optional<Layout> layout = input.shape ? layout_of(*input.shape) : std::nullopt;
  if (!layout) {
    fail(ErrorKind::Usage,
         "it is a picture, but {} has no height, width and 1, 3 or 4 channels; use <<shape>> if "
         "its sizes are open, or save the data as .npy",
         describe(input));
  }
  return *layout;
}

Tensor to_input(const Image& image, const InputSpec& input, const ImageOptions& options,
                Notes& notes) {
  const Layout layout = required_layout(input);
  const Shape shape = shape_for(image, input, layout, options);
  within(describe(input), [&] { return require_within(input.limits, DType::Float32, shape); });
  const size_t axis = layout.channel_axis;
  const auto channels = static_cast<size_t>(axis == kNone ? 1 : shape[axis]);
  // Unless told otherwise, pixels fill a quantized input's levels, as they do when those are uint8.
  const bool is_plain = options.mean.empty() && options.scale.empty();
  const double shift = is_plain && input.levels && input.dtype == DType::Int8 ? 128 : 0;
  const std::vector<double> mean = per_channel(options.mean, shift, channels, "<<mean>>");
  const std::vector<double> scale = per_channel(options.scale, 1, channels, "<<scale>>");
  note_assumptions(image, input, channels, options, notes);

  const std::vector<float> pixels =
      resample(image, shape[layout.height_axis + 1], shape[layout.height_axis], options);
  Tensor tensor = Tensor::uninitialized(DType::Float32, shape);
  const std::span<float> values = tensor.mutable_values<float>();
  const size_t area = values.size() / channels;
  const bool is_planar = axis < layout.height_axis;
  for (size_t i = 0; i < area; ++i) {
    const float* pixel = &pixels[i * static_cast<size_t>(image.channels)];
    const std::array<float, 4> colour = recolour(pixel, image, channels, options.channel_order);
    for (size_t c = 0; c < channels; ++c) {
      values[is_planar ? c * area + i : i * channels + c] =
          static_cast<float>((colour[c] - mean[c]) * scale[c]);
    }
  }
  bool are_reals = !is_plain;
  for (size_t c = 0; c < channels; ++c) {
    const auto [least, most] = std::minmax({-mean[c] * scale[c], (255 - mean[c]) * scale[c]});
    are_reals = are_reals && are_reals_for(input, least, most);
  }
  return are_reals ? quantized_for(input, tensor, notes) : in_type(tensor, input);
}

Shape frame_shape(const InputSpec& input) {
  const Layout layout = required_layout(input);
  const DeclaredShape& sizes = *input.shape;
  if (!sizes[layout.height_axis].is_fixed() || !sizes[layout.height_axis + 1].is_fixed()) {
    fail(ErrorKind::Usage,
         "raw frames do not say their size, nor does {}; set inWidth and inHeight",
         describe(input));
  }
  return shape_for({.width = 1, .height = 1}, input, layout);
}

}  // namespace

Tensor read_image_input(const std::string& path, const InputSpec& input,
                        const ImageOptions& options, Notes& notes) {
  const Image image = read_image(path);
  return within(path, [&] { return to_input(image, input, options, notes); });
}

size_t count_frames(const std::string& path, DType pixel_type, const InputSpec& input) {
  const Shape shape = within(path, [&] { return frame_shape(input); });
  const size_t each = static_cast<size_t>(element_count(shape)) * size_of(pixel_type);
  const size_t found = MappedFile(path).bytes().size();
  if (found == 0 || found % each != 0) {
    fail(ErrorKind::Usage,
         "{} has {}, which is no whole number of {} frames of {}, at {} each; check inWidth, "
         "inHeight, inNumChannels and inElementType",
         path, counted(static_cast<int64_t>(found), "byte"), name_of(pixel_type), to_string(shape),
         with_commas(static_cast<int64_t>(each)));
  }
  return found / each;
}

Tensor read_frame(const std::string& path, DType pixel_type, size_t index, const InputSpec& input,
                  const ImageOptions& options) {
  const Layout layout = required_layout(input);
  Tensor tensor = Tensor::uninitialized(DType::Float32, frame_shape(input));
  const std::span<float> values = tensor.mutable_values<float>();
  const size_t each = values.size() * size_of(pixel_type);
  const MappedFile file(path);
  if (file.bytes().size() < (index + 1) * each) {
    fail(ErrorKind::Io, "{} changed while it was being read", path);
  }
  const std::vector<double> pixels =
      Tensor::borrow(pixel_type, {tensor.size()}, &file.bytes()[index * each]).to_doubles();

  const size_t axis = layout.channel_axis;
  const auto channels = static_cast<size_t>(axis == kNone ? 1 : tensor.shape()[axis]);
  const std::vector<double> mean = per_channel(options.mean, 0, channels, "<<mean>>");
  const std::vector<double> scale = per_channel(options.scale, 1, channels, "<<scale>>");
  const size_t area = values.size() / channels;
  for (size_t i = 0; i < pixels.size(); ++i) {
    const size_t c = i / area;
    values[axis < layout.height_axis ? i : i % area * channels + c] =
        static_cast<float>((pixels[i] - mean[c]) * scale[c]);
  }
  return in_type(tensor, input);
}

}  // namespace plumb
