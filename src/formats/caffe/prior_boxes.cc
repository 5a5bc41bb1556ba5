#include "formats/caffe/prior_boxes.h"

#include <cmath>

#include "support/error.h"
#include "support/text.h"

namespace plumb::caffe {
namespace {

constexpr int64_t kMostPriors = 1 << 22;
constexpr size_t kMostListedSizes = 256;

struct Size {
  float width = 0;
  float height = 0;
};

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

/// The aspect ratios other than 1.
std::vector<float> oblong_ratios(const Params& params, bool flips) {
  std::vector<float> ratios = {1};
  for (const float ratio : positive_reals(params, "aspect_ratio")) {
    const auto is_same = [&](float seen) { return std::abs(ratio - seen) < 1e-6F; };
    if (std::none_of(ratios.begin(), ratios.end(), is_same)) {
      ratios.push_back(ratio);
      if (flips) {
        ratios.push_back(1 / ratio);
      }
    }
  }
  ratios.erase(ratios.begin());
  return ratios;
}

/// The boxes around each cell, in pixels. SSD truncates the given sizes to whole numbers.
std::vector<Size> box_sizes(const Params& params, bool flips) {
  const std::vector<float> least = positive_reals(params, "min_size");
  const std::vector<float> most = positive_reals(params, "max_size");
  if (least.empty() || (!most.empty() && most.size() != least.size())) {
    fail(ErrorKind::Malformed, "it needs a 'min_size', and a 'max_size' for each or for none");
  }
  const std::vector<float> ratios = oblong_ratios(params, flips);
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

std::vector<float> variances_of(const Params& params) {
  std::vector<float> variances = positive_reals(params, "variance");
  if (variances.size() > 1 && variances.size() != 4) {
    fail(ErrorKind::Malformed, "it has {} variances, but takes 1 or 4", variances.size());
  }
  variances.resize(4, variances.empty() ? 0.1F : float{variances.front()});
  return variances;
}

/// The parts of a Concat, or the tensor itself.
std::vector<std::string> parts_of(const Layer& layer, const std::string& tensor) {
  const LayerSpec* writer = layer.writer_of(tensor);
  return writer != nullptr && writer->type == "Concat" ? writer->bottoms : std::vector{tensor};
}

}  // namespace

ValueIds prior_box(Layer& layer) {
  const Params params = layer.params("prior_box_param");
  const std::vector<Size> sizes = box_sizes(params, params.flag("flip", true));
  const Shape map = layer.shape(0, 4);
  const Shape picture = layer.shape(1, 4);
  const Size image = size_from(params, "img", "img_size",
                               {static_cast<float>(picture[3]), static_cast<float>(picture[2])});
  const Size step = size_from(
      params, "step", "step",
      {image.width / static_cast<float>(map[3]), image.height / static_cast<float>(map[2])});
  const float offset = params.real("offset", 0.5F);
  const bool clips = params.flag("clip", false);
  const std::vector<float> variances = variances_of(params);
  const int64_t count = map[2] * map[3] * std::ssize(sizes);
  if (count > kMostPriors) {
    fail(ErrorKind::Limit, "it makes {} priors; plumb takes up to {}", with_commas(count),
         with_commas(kMostPriors));
  }
  layer.require_room({1, 2, 4 * count});

  std::vector<float> values;
  for (int64_t cell = 0; cell < map[2] * map[3]; ++cell) {
    const int64_t row = cell / map[3];
    const float x = (static_cast<float>(cell % map[3]) + offset) * step.width;
    const float y = (static_cast<float>(row) + offset) * step.height;
    for (const Size& size : sizes) {
      for (const float corner :
           {(x - size.width / 2) / image.width, (y - size.height / 2) / image.height,
            (x + size.width / 2) / image.width, (y + size.height / 2) / image.height}) {
        values.push_back(clips ? std::clamp(corner, 0.0F, 1.0F) : corner);
      }
    }
  }
  for (int64_t prior = 0; prior < count; ++prior) {
    values.insert(values.end(), variances.begin(), variances.end());
  }
  return {layer.constant(Tensor::of({1, 2, 4 * count}, values))};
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
