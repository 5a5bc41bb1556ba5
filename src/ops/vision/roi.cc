// Pooling over regions of interest. A region that is not finite gives NaN.

#include <array>
#include <cmath>
#include <limits>

#include "ops/nn/layer_rules.h"
#include "ops/registry.h"
#include "ops/sum.h"
#include "ops/vision/family.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

template <typename T>
bool all_finite(std::span<const T> values) {
  return std::all_of(values.begin(), values.end(), [](T value) { return std::isfinite(value); });
}

/// The greater of the two, or NaN if either is.
double greater(double a, double b) {
  return std::isnan(a) || a > b ? a : b;
}

/// The channels of the image that a region names.
template <typename T>
const T* image_at(const Tensor& input, double index) {
  const Shape& shape = input.shape();
  if (!(index >= 0 && index < static_cast<double>(shape[0]))) {
    fail(ErrorKind::BadShape, "a region lies in image {}, but the batch has {}", readable(index),
         counted(shape[0], "image"));
  }
  return input.values<T>().data() + static_cast<int64_t>(index) * shape[1] * shape[2] * shape[3];
}

/// Along one axis, a sample lies between two pixels.
struct Between {
  int64_t low;
  int64_t high;
  double fraction;
};

/// The samples of one bin along one axis. Those that fall off the picture count as zero.
struct BinSamples {
  std::vector<Between> inside;
  int64_t count = 0;
};

/// Channels that share the work of weighing each sample.
constexpr int64_t kChannelsAtOnce = 16;

template <typename T>
struct Planes {
  const T* first;
  int64_t size;
  int64_t width;
  int64_t count;
};

class RoiAlign final : public PlainOp {
 public:
  explicit RoiAlign(OpReader& reader)
      : PlainOp(reader.spec()),
        takes_maximum_(reader.choice<bool>("mode", {{"avg", false}, {"max", true}})),
        is_half_pixel_(reader.opset() >= 16 &&
                       reader.choice<bool>("coordinate_transformation_mode",
                                           {{"half_pixel", true}, {"output_half_pixel", false}})),
        height_(nn::read_size(reader, "output_height", 1)),
        width_(nn::read_size(reader, "output_width", 1)),
        sampling_ratio_(reader.get<int64_t>("sampling_ratio", 0)),
        scale_(reader.get("spatial_scale", 1.0F)) {
    constexpr int64_t kMaxRatio = 256;
    if (sampling_ratio_ > kMaxRatio) {
      fail(ErrorKind::Limit, "'sampling_ratio' is {}; the limit is {}", sampling_ratio_, kMaxRatio);
    }
    // Each has an entry in a table, which could otherwise be far larger than the result.
    constexpr int64_t kMostAlongSide = 1 << 16;
    if (const int64_t bins = std::max(height_, width_); sampling_ratio_ > kMostAlongSide / bins) {
      fail(ErrorKind::Limit, "it takes {} samples in each of {} bins along a side; the limit is {}",
           sampling_ratio_, with_commas(bins), with_commas(kMostAlongSide) + " in all");
    }
  }

  std::vector<DType> output_types(InputTypes inputs) const override {
    nn::require_integers(inputs, {2});
    return {nn::shared_float_type(inputs, {0, 1})};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    nn::require_rank("the input", inputs[0].shape, 4);
    nn::require_rank("the batch indices", inputs[2].shape, 1);
    const int64_t regions = inputs[2].shape[0];
    nn::require_shape("the regions", inputs[1].shape, {regions, 4});
    return {{regions, inputs[0].shape[1], height_, width_}};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    if (outputs[0].size() == 0) {
      return;
    }
    const std::vector<double> images = inputs[2].to_doubles();
    const size_t size = outputs[0].size() / images.size();
    dispatch_float(outputs[0].dtype(), [&]<typename T>(T /*type*/) {
      for (size_t i = 0; i < images.size(); ++i) {
        pool_region(image_at<T>(inputs[0], images[i]), inputs[0].shape(),
                    inputs[1].values<T>().subspan(4 * i, 4),
                    outputs[0].mutable_values<T>().subspan(i * size, size));
      }
    });
  }

 private:
  template <typename T>
  void pool_region(const T* image, const Shape& shape, std::span<const T> box,
                   std::span<T> output) const {
    if (!all_finite(box)) {
      std::fill(output.begin(), output.end(), std::numeric_limits<T>::quiet_NaN());
      return;
    }
    const std::vector<BinSamples> rows = sample_axis(box[1], box[3], height_, shape[2]);
    const std::vector<BinSamples> columns = sample_axis(box[0], box[2], width_, shape[3]);
    const int64_t bins = height_ * width_;
    for (int64_t channel = 0; channel < shape[1]; channel += kChannelsAtOnce) {
      const Planes<T> planes{image + channel * shape[2] * shape[3], shape[2] * shape[3], shape[3],
                             std::min(kChannelsAtOnce, shape[1] - channel)};
      for (int64_t bin = 0; bin < bins; ++bin) {
        const auto values = pool_bin(planes, rows[bin / width_], columns[bin % width_]);
        for (int64_t i = 0; i < planes.count; ++i) {
          output[(channel + i) * bins + bin] = static_cast<T>(values[i]);
        }
      }
    }
  }

  template <typename T>
  std::vector<BinSamples> sample_axis(T from, T to, int64_t bins, int64_t size) const {
    constexpr double kMaxSamples = 1 << 24;
    const T shift = is_half_pixel_ ? T{0.5} : 0;
    const T start = from * scale_ - shift;
    const T span = to * scale_ - shift - start;
    const T length = is_half_pixel_ ? span : std::max<T>(span, 1);
    if (!(std::abs(length) <= kMaxSamples)) {
      fail(ErrorKind::Limit, "a region spans {} pixels; the limit is {}", readable(length),
           readable(kMaxSamples));
    }
    const T bin_size = length / static_cast<T>(bins);
    const int64_t count = sampling_ratio_ > 0
                              ? sampling_ratio_
                              : static_cast<int64_t>(std::max<T>(std::ceil(bin_size), 0));
    std::vector<BinSamples> all(bins, {.count = count});
    for (int64_t bin = 0; bin < bins && size > 0; ++bin) {
      for (int64_t i = 0; i < count; ++i) {
        const double within_bin = (static_cast<double>(i) + 0.5) / static_cast<double>(count);
        const double x = start + (static_cast<double>(bin) + within_bin) * bin_size;
        if (x >= -1 && x <= static_cast<double>(size)) {
          const double clamped = std::clamp(x, 0.0, static_cast<double>(size - 1));
          const auto low = static_cast<int64_t>(clamped);
          all[bin].inside.push_back(
              {low, std::min(low + 1, size - 1), clamped - std::floor(clamped)});
        }
      }
    }
    return all;
  }

  /// ONNX's maximum is over the four weighted corners of each sample, not over the samples.
  template <typename T>
  double with_corners(double total, const std::array<double, 4>& corners) const {
    const auto [a, b, c, d] = corners;
    if (takes_maximum_) {
      return greater(total, greater(greater(a, b), greater(c, d)));
    }
    if (!is_narrow_float(spec().accumulator)) {
      return total + ((a + b) + (c + d));
    }
    Sum<T> sum(*this);
    for (const double term : {total, a, b, c, d}) {
      sum.add(term);
    }
    return sum.wide();
  }

  template <typename T>
  std::array<double, kChannelsAtOnce> pool_bin(const Planes<T>& planes, const BinSamples& rows,
                                               const BinSamples& columns) const {
    const int64_t count = std::max<int64_t>(rows.count * columns.count, 1);
    const bool has_zeros = std::ssize(rows.inside) * std::ssize(columns.inside) < count;
    std::array<double, kChannelsAtOnce> totals{};
    totals.fill(takes_maximum_ && !has_zeros ? -std::numeric_limits<double>::infinity() : 0);
    for (const Between& y : rows.inside) {
      for (const Between& x : columns.inside) {
        const std::array weights = {(1 - y.fraction) * (1 - x.fraction),
                                    (1 - y.fraction) * x.fraction, y.fraction * (1 - x.fraction),
                                    y.fraction * x.fraction};
        const T* upper = planes.first + y.low * planes.width;
        const T* lower = planes.first + y.high * planes.width;
        for (int64_t i = 0, at = 0; i < planes.count; ++i, at += planes.size) {
          totals[i] = with_corners<T>(
              totals[i], {weights[0] * upper[at + x.low], weights[1] * upper[at + x.high],
                          weights[2] * lower[at + x.low], weights[3] * lower[at + x.high]});
        }
      }
    }
    for (double& total : totals) {
      total /= takes_maximum_ ? 1 : static_cast<double>(count);
    }
    return totals;
  }

  bool takes_maximum_;
  bool is_half_pixel_;
  int64_t height_;
  int64_t width_;
  int64_t sampling_ratio_;
  float scale_;
};

/// A region is an image's index and two corners. A bin without pixels gives zero.
class MaxRoiPool final : public PlainOp {
 public:
  explicit MaxRoiPool(OpReader& reader)
      : PlainOp(reader.spec()),
        bins_(nn::read_sizes(reader, "pooled_shape")),
        scale_(reader.get("spatial_scale", 1.0F)) {
    if (bins_.size() != 2) {
      fail(ErrorKind::Malformed, "'pooled_shape' must hold a height and a width");
    }
  }

  std::vector<DType> output_types(InputTypes inputs) const override {
    return {nn::shared_float_type(inputs, {0, 1})};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    nn::require_rank("the input", inputs[0].shape, 4);
    nn::require_rank("the regions", inputs[1].shape, 2);
    const int64_t regions = inputs[1].shape[0];
    nn::require_shape("the regions", inputs[1].shape, {regions, kRegionSize});
    return {{regions, inputs[0].shape[1], bins_[0], bins_[1]}};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    if (outputs[0].size() == 0) {
      return;
    }
    const int64_t regions = inputs[1].shape()[0];
    const int64_t size = outputs[0].size() / regions;
    dispatch_float(outputs[0].dtype(), [&]<typename T>(T /*type*/) {
      for (int64_t i = 0; i < regions; ++i) {
        pool_region(inputs[0], inputs[1].values<T>().subspan(kRegionSize * i, kRegionSize),
                    outputs[0].mutable_values<T>().subspan(i * size, size));
      }
    });
  }

 private:
  static constexpr int64_t kRegionSize = 5;

  struct Pixels {
    int64_t begin;
    int64_t end;
  };

  template <typename T>
  void pool_region(const Tensor& input, std::span<const T> region, std::span<T> output) const {
    if (!all_finite(region)) {
      std::fill(output.begin(), output.end(), std::numeric_limits<T>::quiet_NaN());
      return;
    }
    const Shape& shape = input.shape();
    const std::vector<Pixels> rows = split_axis(region[2], region[4], bins_[0], shape[2]);
    const std::vector<Pixels> columns = split_axis(region[1], region[3], bins_[1], shape[3]);
    const T* image = image_at<T>(input, region[0]);
    T* y = output.data();
    for (int64_t channel = 0; channel < shape[1]; ++channel) {
      for (const Pixels& row : rows) {
        for (const Pixels& column : columns) {
          *y++ = pool_bin(image + channel * shape[2] * shape[3], shape[3], row, column);
        }
      }
    }
  }

  template <typename T>
  std::vector<Pixels> split_axis(T from, T to, int64_t bins, int64_t size) const {
    const T start = std::round(from * scale_);
    const T bin_size = std::max<T>(std::round(to * scale_) - start + 1, 1) / static_cast<T>(bins);
    const auto pixel = [&](T offset) {
      const double x = start + offset;
      return x > 0 ? static_cast<int64_t>(std::min(x, static_cast<double>(size))) : 0;
    };
    std::vector<Pixels> all;
    for (int64_t bin = 0; bin < bins; ++bin) {
      all.push_back({pixel(std::floor(static_cast<T>(bin) * bin_size)),
                     pixel(std::ceil(static_cast<T>(bin + 1) * bin_size))});
    }
    return all;
  }

  template <typename T>
  static T pool_bin(const T* plane, int64_t width, Pixels rows, Pixels columns) {
    const bool is_empty = rows.end <= rows.begin || columns.end <= columns.begin;
    double greatest = is_empty ? 0 : -std::numeric_limits<double>::infinity();
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      for (int64_t x = columns.begin; x < columns.end; ++x) {
        greatest = greater(greatest, plane[y * width + x]);
      }
    }
    return static_cast<T>(greatest);
  }

  std::vector<int64_t> bins_;
  float scale_;
};

}  // namespace

void add_roi_ops(OpList& list) {
  list.add<RoiAlign>("RoiAlign", {3, 3});
  list.add<MaxRoiPool>("MaxRoiPool", {2, 2});
}

}  // namespace plumb
