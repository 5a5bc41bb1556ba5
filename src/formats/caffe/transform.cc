#include "formats/caffe/transform.h"

#include <algorithm>
#include <cmath>

#include "support/error.h"
#include "support/text.h"

namespace plumb::caffe {
namespace {

[[noreturn]] void refuse(std::string_view problem, std::string_view remedy) {
  fail(ErrorKind::Unsupported,
       "{}. Use the network's deploy.prototxt, or delete the field and {}; arrays must be prepared "
       "in either case",
       problem, remedy);
}

/// Old files have the transformation among the settings of the layer's source.
Params source_of(const Params& layer) {
  for (const char* name : {"image_data_param", "window_data_param"}) {
    if (layer.has(name)) {
      return layer.block(name);
    }
  }
  return layer.block("data_param");
}

/// The size to which every picture is stretched first. Zero if the file does not say.
PixelSize stretched_size(const Params& source, const Params& transform) {
  if (!transform.has("resize_param")) {
    return {source.integer("new_width", 0, 0), source.integer("new_height", 0, 0)};
  }
  const Params resize = transform.block("resize_param");  // SSD's fork
  resize.ignore({"prob"});
  const std::vector<std::string> filters = resize.texts("interp_mode");
  const auto is_linear = [](const std::string& filter) { return filter == "LINEAR"; };
  if (resize.text("resize_mode", "WARP") != "WARP" ||
      !std::all_of(filters.begin(), filters.end(), is_linear)) {
    refuse("plumb applies a 'resize_param' only if it is WARP and LINEAR",
           "choose with <<resize>> and <<resize-filter>>");
  }
  return {resize.required_size("width"), resize.required_size("height")};
}

void read_crop(int64_t crop, PixelSize stretched, const Value& input, ImageOptions& pictures) {
  if (stretched.width < crop || stretched.height < crop) {
    refuse(fmt::format("'crop_size' cuts {0}x{0} from pictures whose size the file does not give, "
                       "or gives as smaller",
                       crop),
           "say how they are resized, as with <<shorter-side 256>>");
  }
  const DeclaredShape shape = input.declared.value_or(DeclaredShape());
  if (shape.size() != 4 || shape[2].size != crop || shape[3].size != crop) {
    refuse(
        fmt::format("'crop_size' is {}, but input '{}' is {}", crop, input.name, to_string(shape)),
        "say how pictures are resized, as with <<shorter-side 256>>");
  }
  pictures.resized = stretched;
}

void require_finite(const ImageOptions& pictures) {
  for (const std::vector<double>* numbers : {&pictures.mean, &pictures.scale}) {
    if (!std::all_of(numbers->begin(), numbers->end(), [](double x) { return std::isfinite(x); })) {
      fail(ErrorKind::Malformed, "its 'mean_value' and 'scale' must be finite");
    }
  }
}

ImageOptions read_transform(const Params& layer, const Value& input) {
  const Params source = source_of(layer);
  const Params transform = layer.block("transform_param");
  const auto holder = [&](std::string_view field) {
    return transform.has(field) ? transform : source;
  };
  if (holder("mean_file").has("mean_file")) {
    refuse("'mean_file' gives a mean for each pixel, and plumb subtracts one for each channel",
           "give the channels' means with 'mean_value' or <<mean>>");
  }
  const std::vector<float> mean = transform.reals("mean_value");
  // Caffe reads and resizes pictures with OpenCV.
  ImageOptions pictures{.mean = {mean.begin(), mean.end()},
                        .scale = {holder("scale").real("scale", 1)},
                        .channel_order = ChannelOrder::Bgr};
  require_finite(pictures);
  const PixelSize stretched = stretched_size(source, transform);
  if (stretched != PixelSize()) {
    pictures.filter = ResizeFilter::OpenCv;
  }
  if (const int64_t crop = holder("crop_size").integer("crop_size", 0, 0); crop > 0) {
    read_crop(crop, stretched, input, pictures);
  }
  // Caffe mirrors at random, so plumb never does. The input's shape settles its channels.
  transform.ignore({"mirror", "force_color", "force_gray", "emit_constraint"});
  if (const std::vector<const TextField*> unread = transform.unread(); !unread.empty()) {
    refuse(fmt::format("plumb does not apply the field '{}' of its 'transform_param'",
                       unread.front()->name),
           "prepare the data in the same way");
  }
  return pictures;
}

std::string note_on(const LayerSpec& layer, const ImageOptions& pictures) {
  std::vector<std::string> mean(pictures.mean.size());
  std::transform(pictures.mean.begin(), pictures.mean.end(), mean.begin(), readable);
  const std::string crop =
      pictures.resized == PixelSize()
          ? ""
          : fmt::format(", cropped from {}x{}", pictures.resized.height, pictures.resized.width);
  return fmt::format(
      "The data layer '{}' is taken as an input, and is not in an exported graph. By default, "
      "picture files are prepared as it says: BGR, mean {}, scale {}{}, and never mirrored. Arrays "
      "are fed as they are.",
      layer.name, mean.empty() ? "0" : join(mean, ","), readable(pictures.scale.front()), crop);
}

void apply_transform(const LayerSpec& layer, const Value& input, bool is_first, Model& model) {
  const ImageOptions pictures = read_transform(layer.params, input);
  if (!is_first && pictures != model.pictures) {
    refuse(
        "its 'transform_param' differs from another data layer's, and plumb prepares all "
        "pictures alike",
        "give the data as arrays");
  }
  model.pictures = pictures;
  model.notes.push_back(note_on(layer, pictures));
}

}  // namespace

void apply_transforms(const Network& network, bool structure_only, Model& model) {
  bool is_first = true;
  for (const ValueId id : model.graph.inputs()) {
    const Value& input = model.graph.value(id);
    for (const LayerSpec& layer : network.data_layers) {
      if (layer.tops.empty() || layer.tops.front() != input.name) {
        continue;
      }
      try {
        within(describe(layer), [&] { apply_transform(layer, input, is_first, model); });
        is_first = false;
      } catch (const Error& error) {
        if (!structure_only || error.kind() != ErrorKind::Unsupported) {
          throw;
        }
        model.notes.push_back(fmt::format("It cannot be run as it is: {}.", error.what()));
      }
    }
  }
}

}  // namespace plumb::caffe
