#include "formats/caffe/prior_boxes.h"

#include <cmath>

#include "formats/draft/ssd.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::caffe {
namespace {

using ssd::Size;

constexpr size_t kMostListedSizes = 256;

std::vector<float> positive_reals(const Params& params, std::string_view name) {
  std::vector<float> values = params.reals(name);
  if (values.size() > kMostListedSizes) {
    fail(ErrorKind::Limit, "'{}' is given more than {} times", name, kMostListedSizes);
  }
  for (const float value : values) {
    if (value <= 0) {
      fail(ErrorKind::Malformed, "'{}' is {}, but must be positive", name, value);
    }
  }
  return values;
}

/// The boxes around each cell, in pixels. SSD truncates the given sizes to whole numbers.
std::vector<Size> box_sizes(const Params& params, bool flips) {
  const std::vector<float> least = positive_reals(params, "min_size");
  const std::vector<float> most = positive_reals(params, "max_size");
  if (least.empty() || (!most.empty() && most.size() != least.size())) {
    fail(ErrorKind::Malformed, "it needs a 'min_size', and a 'max_size' for each or for none");
  }
  const std::vector<float> ratios =
      ssd::oblong_ratios(positive_reals(params, "aspect_ratio"), flips);
  std::vector<Size> sizes;
  for (size_t i = 0; i < least.size(); ++i) {
    const float side = std::trunc(least[i]);
    sizes.push_back({side, side});
    if (!most.empty()) {
      const float between = std::sqrt(side * std::trunc(most[i]));
      sizes.push_back({between, between});
    }
    for (const float ratio : ratios) {
      sizes.push_back({side * std::sqrt(ratio), side / std::sqrt(ratio)});
    }
  }
  return sizes;
}

/// From STEM_w and STEM_h, or else `both`. A zero, as in SSD, leaves it to the bottoms.
Size size_from(const Params& params, const std::string& stem, std::string_view both,
               Size fallback) {
  const float side = params.real(both, 0);
  const Size size = {params.real(stem + "_w", side), params.real(stem + "_h", side)};
  if (size.width < 0 || size.height < 0) {
    fail(ErrorKind::Malformed, "'{}' must be positive", both);
  }
  return size.width == 0 || size.height == 0 ? fallback : size;
}

/// The parts of a Concat, or the tensor itself.
std::vector<std::string> parts_of(const Layer& layer, const std::string& tensor) {
  const LayerSpec* writer = layer.writer_of(tensor);
  return writer != nullptr && writer->type == "Concat" ? writer->bottoms : std::vector{tensor};
}

}  // namespace

ValueIds prior_box(Layer& layer) {
  const Params params = layer.params("prior_box_param");
  const Shape map = layer.shape(0, 4);
  const Shape picture = layer.shape(1, 4);
  ssd::PriorGrid grid{.rows = map[2], .columns = map[3]};
  grid.boxes = box_sizes(params, params.flag("flip", true));
  grid.image = size_from(params, "img", "img_size",
                         {static_cast<float>(picture[3]), static_cast<float>(picture[2])});
  grid.step = size_from(params, "step", "step",
                        {grid.image.width / static_cast<float>(map[3]),
                         grid.image.height / static_cast<float>(map[2])});
  grid.offset = params.real("offset", 0.5F);
  grid.clips = params.flag("clip", false);
  grid.variances = positive_reals(params, "variance");
  const Shape shape = {1, 2, 4 * grid.count()};
  layer.require_room(shape);
  return {layer.constant(grid.priors().reshaped(shape))};
}

std::string explain_prior_count(const Layer& detection, int64_t values_per_prior) {
  const std::vector<std::string> heads = parts_of(detection, detection.spec().bottoms[0]);
  const std::vector<std::string> priors = parts_of(detection, detection.spec().bottoms[2]);
  if (heads.size() != priors.size()) {
    return fmt::format("\n  It joins {} of offsets, but {} of priors.",
                       counted(std::ssize(heads), "map"), priors.size());
  }
  std::string text;
  for (size_t i = 0; i < heads.size(); ++i) {
    const LayerSpec* maker = detection.writer_of(priors[i]);
    if (maker == nullptr || maker->type != "PriorBox") {
      continue;
    }
    const Params params = maker->params.block("prior_box_param");
    const bool flips = params.flag("flip", true);
    const Shape map = detection.shape_of(maker->bottoms[0]);
    const int64_t per_box = map[2] * map[3] * values_per_prior;
    const int64_t predicted = element_count(sizes_between(detection.shape_of(heads[i]), 1));
    const int64_t made = std::ssize(box_sizes(params, flips));
    if (predicted == made * per_box) {
      continue;
    }
    text += fmt::format("\n  '{}' (line {}) makes {} for each cell of a {}x{} map, but '{}' ",
                        maker->name, maker->params.line(), counted(made, "prior"), map[2], map[3],
                        heads[i]);
    if (predicted % per_box != 0) {
      text += "is from a map of another size. Check its first bottom.";
    } else if (predicted == std::ssize(box_sizes(params, !flips)) * per_box) {
      text += fmt::format("predicts {}. Set flip: {}{}.", predicted / per_box, !flips,
                          params.has("flip") ? "" : " (it is true unless stated)");
    } else {
      text += fmt::format("predicts {}. Check its min_size, max_size and aspect_ratio.",
                          predicted / per_box);
    }
  }
  return text;
}

}  // namespace plumb::caffe
