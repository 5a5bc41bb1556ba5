// Interpolate and GridSample.

#include <cmath>

#include "formats/openvino/layer.h"
#include "ops/nn/layer_rules.h"
#include "support/error.h"

namespace plumb::openvino {
namespace {

/// OpenVINO adds this to a scale before it rounds a size down.
constexpr double kScaleSlack = 1e-6;

/// Whether a float such as 5/6 is just too small to give `size`, which may be open, its whole
/// result.
bool falls_short(float scale, int64_t size) {
  constexpr int64_t kLargestTried = 1024;
  const double next = std::nextafter(scale, HUGE_VALF);
  const auto differs = [&](int64_t length) {
    const auto real = static_cast<double>(length);
    return std::floor(real * scale) != std::floor(real * next);
  };
  const Shape tried = size == kOpen ? nn::counting(1, kLargestTried) : Shape{size};
  return std::any_of(tried.begin(), tried.end(), differs);
}

/// Opset 1 takes sizes; opset 4 sizes, scales and axes; and opset 11 either of the two, and axes.
class Interpolation {
 public:
  explicit Interpolation(Layer& layer)
      : layer_(layer),
        draft_(layer.draft()),
        rank_(layer.rank(0)),
        mode_(layer.word("mode")),
        placing_(layer.word("coordinate_transformation_mode", "half_pixel")),
        rounding_(layer.word("nearest_mode", "round_prefer_floor")),
        has_sizes_(layer.word("shape_calculation_mode", "sizes") == "sizes") {
    const size_t axes_input = layer.version() == 4 ? 3 : 2;
    axes_ = layer.has(axes_input) ? layer.axes(axes_input)
                                  : layer.integers("axes", nn::counting(0, rank_));
    target_ =
        has_sizes_ ? layer.indices(1) : draft_.cast(layer.input(axes_input - 1), DType::Float32);
    if (layer.version() == 1) {
      placing_ = layer.flag("align_corners", true) ? "align_corners" : "asymmetric";
      rounding_ = "simple";
    }
    if (placing_ == "tf_half_pixel_for_nn" && mode_ == "nearest" && rounding_ == "floor") {
      placing_ = "half_pixel";
      rounding_ = "round_prefer_ceil";
    }
    require_supported();
  }

  ValueId translate() {
    ValueId x = layer_.input(0);
    const ValueId own_sizes = draft_.pick(draft_.apply("Shape", {x}), axes_);
    // ONNX would align with the corners of a result whose size has not been rounded down.
    if (!has_sizes_ && (placing_ == "align_corners" || !mend_scales())) {
      const ValueId scales = with_scalar(draft_, "Add", target_, kScaleSlack);
      target_ = draft_.cast(draft_.apply("Mul", {draft_.cast(own_sizes, DType::Float32), scales}),
                            DType::Int64);
      has_sizes_ = true;
    }
    if (mode_ != "nearest" || rounding_ != "simple") {
      return resized(x, target_, rounding_);
    }
    // "simple" rounds up along the axes that shrink, and down along the others.
    const ValueId same = has_sizes_ ? own_sizes : draft_.constant(ones(axes_.size()));
    if (const ValueId shrunk = draft_.apply("Min", {target_, same}); !are_equal(shrunk, same)) {
      x = resized(x, shrunk, "ceil");
    }
    return resized(x, has_sizes_ ? target_ : draft_.apply("Max", {target_, same}), "floor");
  }

 private:
  static Tensor ones(size_t count) { return Tensor::vector(std::vector<float>(count, 1)); }

  bool are_equal(ValueId a, ValueId b) const {
    return draft_[a].constant && draft_[b].constant &&
           draft_[a].constant.to_doubles() == draft_[b].constant.to_doubles();
  }

  /// Raises the scales that fall short. False if sizes say the same better, since all are whole.
  bool mend_scales() {
    const Tensor& given = draft_[target_].constant;
    if (!given || given.size() != std::ssize(axes_)) {
      return true;
    }
    std::vector<float> scales(given.values<float>().begin(), given.values<float>().end());
    bool are_whole = true;
    bool is_mended = false;
    for (size_t i = 0; i < scales.size(); ++i) {
      const int64_t size = layer_.facts(0).size(axes_[i]);
      const auto length = static_cast<double>(size);
      are_whole = are_whole && (scales[i] == 1 || std::abs(std::remainder(length * scales[i], 1)) <
                                                      length * kScaleSlack);
      if (falls_short(scales[i], size)) {
        scales[i] = std::nextafter(scales[i], HUGE_VALF);
        is_mended = true;
      }
    }
    if (is_mended && are_whole) {
      return false;
    }
    if (is_mended && mode_ == "nearest") {
      fail(ErrorKind::Unsupported,
           "a nearest {} by a scale such as 0.7 needs sizes that it makes whole; give it sizes, or "
           "convert the model with a fixed input shape",
           layer_.type());
    }
    target_ = draft_.constant(Tensor::vector(scales));
    return true;
  }

  void require_supported() const {
    for (const char* name : {"pads_begin", "pads_end"}) {
      const Shape pads = layer_.integers(name);
      if (std::count(pads.begin(), pads.end(), 0) != std::ssize(pads)) {
        layer_.refuse(name);
      }
    }
    if (mode_ != "nearest" && mode_ != "linear" && mode_ != "linear_onnx" && mode_ != "cubic") {
      layer_.refuse("mode");
    }
    if (mode_ == "linear" && layer_.flag("antialias")) {
      layer_.refuse("antialias");
    }
    if (placing_ == "tf_half_pixel_for_nn") {
      layer_.refuse("coordinate_transformation_mode");
    }
  }

  /// `all`, a list with an item for each axis, with `values` in place of those of the layer's axes.
  ValueId spread(ValueId all, ValueId values) {
    std::vector<int64_t> positions = nn::counting(0, rank_);
    for (size_t i = 0; i < axes_.size(); ++i) {
      positions[resolve_axis(axes_[i], rank_)] = static_cast<int64_t>(rank_ + i);
    }
    return draft_.pick(draft_.concat({all, values}), positions);
  }

  ValueId resized(ValueId x, ValueId target, const std::string& rounding) {
    Attributes attributes = {{"mode", mode_ == "linear_onnx" ? "linear" : mode_},
                             {"coordinate_transformation_mode", placing_}};
    if (mode_ == "nearest") {
      attributes.set("nearest_mode", rounding);
    } else if (mode_ == "cubic") {
      attributes.set("cubic_coeff_a", static_cast<float>(layer_.real("cube_coeff", -0.75)));
    }
    const ValueIds inputs =
        has_sizes_ ? ValueIds{x, kNone, kNone, spread(draft_.apply("Shape", {x}), target)}
                   : ValueIds{x, kNone, spread(draft_.constant(ones(rank_)), target)};
    const ValueId y = draft_.apply("Resize", inputs, attributes);
    // ONNX's definition and its reference disagree about where a single pixel lies.
    const auto collapses = [&](int64_t axis) {
      return draft_[y].size(axis) == 1 && draft_[x].size(axis) != 1;
    };
    if (mode_ == "cubic" && placing_ == "pytorch_half_pixel" &&
        std::any_of(axes_.begin(), axes_.end(), collapses)) {
      fail(ErrorKind::Unsupported, "a cubic {} to a single pixel is not supported", layer_.type());
    }
    return y;
  }

  Layer& layer_;
  Draft& draft_;
  size_t rank_;
  std::string mode_;
  std::string placing_;
  std::string rounding_;
  bool has_sizes_;  // Otherwise the target is scales.
  Shape axes_;
  ValueId target_ = kNone;
};

ValueIds grid_sample(Layer& layer) {
  return {layer.draft().apply("GridSample", layer.inputs(2),
                              {{"mode", layer.word("mode", "bilinear")},
                               {"padding_mode", layer.word("padding_mode", "zeros")},
                               {"align_corners", int64_t{layer.flag("align_corners") ? 1 : 0}}})};
}

}  // namespace

void add_resampling_rules(Rules& rules) {
  rules["GridSample"] = grid_sample;
  rules["Interpolate"] = [](Layer& layer) { return ValueIds{Interpolation(layer).translate()}; };
}

}  // namespace plumb::openvino
