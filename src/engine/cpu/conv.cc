#include "ops/nn/conv.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/cpu/products.h"

namespace plumb {
namespace {

int64_t overhang(const WindowAxis& axis) {
  return std::max<int64_t>(axis.position(axis.output - 1, axis.kernel - 1) + 1 - axis.input, 0);
}

bool is_padded(const WindowAxis& axis) {
  return axis.pad_begin > 0 || overhang(axis) > 0;
}

class ConvLowering {
 public:
  ConvLowering(Lowering& lowering, const Group& group)
      : lowering_(lowering),
        builder_(lowering.builder),
        group_(group),
        step_(*group.head),
        image_(lowering.view(step_.inputs[0])),
        weights_(lowering.view(step_.inputs[1])),
        window_(op_of<Conv>(step_)->window(image_.shape, weights_.shape)),
        groups_(op_of<Conv>(step_)->groups()),
        order_(channels_last(image_.rank())) {}

  void lower() {
    if (prefers_real_padding()) {
      pad_image();
    }
    image_ = with_contiguous_channels(builder_, image_);
    if (groups_ > 1 && weights_.shape[1] == 1) {
      repeat_channels();
      lower_sliding(has_half_sums() ? Kind::WeightedInHalf : Kind::Weighted, "depthwise");
    } else if (has_narrow_groups() && !has_half_sums()) {
      lower_sliding(Kind::Grouped, "grouped conv");
    } else {
      lower_dense();
    }
  }

 private:
  using Kind = SlidingWindow::Kind;

  bool has_half_sums() const { return step_.op->spec().accumulator == DType::Float16; }

  /// Whether several groups fit in a vector, so that a tile for each would waste most of its lanes.
  bool has_narrow_groups() const {
    const int64_t lanes = tile_kernels(false).lanes;
    const int64_t size = weights_.shape[1];
    return groups_ > 1 && weights_.shape[0] == groups_ * size && size < lanes && lanes % size == 0;
  }

  bool has_padding() const { return std::any_of(window_.begin(), window_.end(), is_padded); }

  /// The kernels skip padding, which is right only if zero times every weight is zero. With few
  /// channels, real padding also lets a whole line of taps be read as one run.
  bool prefers_real_padding() const {
    if (!has_padding()) {
      return false;
    }
    if (!builder_.is_constant(weights_) || !builder_.is_finite(weights_)) {
      return true;
    }
    constexpr int64_t kFewChannels = 8;
    const auto is_thin = [](const WindowAxis& axis) {
      return axis.pad_begin + overhang(axis) <= axis.input;
    };
    return groups_ == 1 && image_.shape[1] <= kFewChannels &&
           std::all_of(window_.begin(), window_.end(), is_thin);
  }

  void pad_image() {
    Shape shape = {image_.shape[0], image_.shape[1]};
    Shape before = {0, 0};
    for (WindowAxis& axis : window_) {
      axis.input += axis.pad_begin + overhang(axis);
      shape.push_back(axis.input);
      before.push_back(std::exchange(axis.pad_begin, 0));
    }
    const View padded = builder_.allocate(DType::Float32, shape, order_);
    builder_.copy_with_border(image_, padded, before, 0);
    image_ = padded;
  }

  /// Repeats each channel of the image once for every filter that reads it.
  void repeat_channels() {
    if (weights_.shape[0] == groups_) {
      return;
    }
    Shape shape = image_.shape;
    shape[1] = weights_.shape[0];
    const View result = builder_.allocate(DType::Float32, shape, order_);
    shape[1] = groups_;
    shape.insert(shape.begin() + 2, weights_.shape[0] / groups_);
    builder_.copy(image_.with_new_axis(2).broadcast_to(shape), result.reshaped(shape).value());
    image_ = result;
  }

  void lower_sliding(Kind kind, std::string kernel) {
    const View weights = filters_by_tap(builder_, weights_);
    ProductResult result = conv_result(lowering_, step_, lowering_.trace.shape(step_.outputs[0]));
    result.takes_residual = false;
    SlidingWindow sliding = sliding_window(kind, window_, image_);
    sliding.group_size = weights_.shape[1];

    std::vector<View> operands = {image_, weights, result.view};
    Tail tail(lowering_, group_, result, operands);
    auto run = [window = std::move(sliding),
                tail = std::move(tail)](const StepArguments& arguments) {
      window.run({arguments.floats(0), arguments.floats(1), arguments.floats(2),
                  tail.finish(arguments), tail.epilogue(arguments)},
                 arguments.pool);
    };
    builder_.emit(std::move(kernel), operands, std::move(run), lowering_.trace.macs(step_));
  }

  /// Whether the taps along the last axis, with their channels, are one run in memory.
  bool taps_touch() const {
    const WindowAxis& axis = window_.back();
    return groups_ == 1 && axis.dilation == 1 && !is_padded(axis) &&
           image_.strides.back() == image_.shape[1];
  }

  /// Marks the taps of an output that are not padding.
  static void mark_inside(const Window& window, int64_t at, std::span<uint8_t> marks) {
    std::array<TapRange, 3> ranges{{{0, 1}, {0, 1}, {0, 1}}};
    std::array<int64_t, 3> kernel{1, 1, 1};
    for (size_t axis = window.size(); axis-- > 0;) {
      ranges[axis] = window[axis].taps_inside(at % window[axis].output);
      kernel[axis] = window[axis].kernel;
      at /= window[axis].output;
    }
    for (int64_t i = ranges[0].begin; i < ranges[0].end; ++i) {
      for (int64_t j = ranges[1].begin; j < ranges[1].end; ++j) {
        for (int64_t k = ranges[2].begin; k < ranges[2].end; ++k) {
          marks[static_cast<size_t>((i * kernel[1] + j) * kernel[2] + k)] = 1;
        }
      }
    }
  }

  GemmShape gemm_shape() const {
    const int64_t channels = weights_.shape[1];
    GemmShape shape{.rows = {image_.extent(0)},
                    .depth = channels,
                    .columns = weights_.shape[0] / groups_,
                    .a_matrices = {{groups_, channels}},
                    .b_matrices = {{groups_, 1}},
                    .side_by_side = true};
    Window window = window_;
    if (taps_touch()) {
      shape.depth *= std::exchange(window.back().kernel, 1);
    }
    for (size_t i = 0; i < window.size(); ++i) {
      const int64_t stride = image_.strides[kFirstSpatialAxis + i];
      shape.rows.push_back({window[i].output, window[i].stride * stride});
      std::vector<int64_t> taps;
      for (const int64_t outer : shape.taps) {
        for (int64_t tap = 0; tap < window[i].kernel; ++tap) {
          taps.push_back(outer + window[i].position(0, tap) * stride);
        }
      }
      shape.taps = std::move(taps);
    }
    if (has_padding()) {
      shape.mark_inside = [window](int64_t row, std::span<uint8_t> marks) {
        mark_inside(window, row, marks);
      };
    }
    return shape;
  }

  void lower_dense() {
    const View packed = packed_filters(builder_, weights_, groups_);
    emit_gemm(lowering_, group_, "conv", gemm_shape(), image_, packed,
              conv_result_with_gaps(lowering_, group_));
  }

  Lowering& lowering_;
  PlanBuilder& builder_;
  const Group& group_;
  const Trace::Step& step_;
  View image_;
  View weights_;
  Window window_;
  int64_t groups_;
  AxisOrder order_;
};

}  // namespace

ProductResult conv_result(Lowering& lowering, const Trace::Step& step, const Shape& shape) {
  const View bias = lowering.builder.dense(lowering.view(InputList<Term>(step.inputs)[2]));
  const AxisOrder order = channels_last(shape.size());
  return {lowering.builder.allocate(DType::Float32, shape, order), order, 1, bias};
}

ProductResult conv_result_with_gaps(Lowering& lowering, const Group& group) {
  const Term term = group.last().outputs[0];
  ProductResult result = conv_result(lowering, *group.head, lowering.trace.shape(term));
  if (const std::optional<View> place = lowering.concat_places.claim(term, lowering.builder)) {
    result.view = *place;
    result.gap = place->strides.back() - place->shape[1];
    result.takes_residual = false;  // a kernel would look for the same gaps in it
  }
  return result;
}

View packed_filters(PlanBuilder& builder, const View& weights, int64_t groups) {
  const int64_t filters = weights.shape[0] / groups;
  MatrixSource source{{{groups, filters * weights.strides[0]}},
                      weights.extents(kFirstSpatialAxis, weights.rank()),
                      {filters, weights.strides[0]}};
  source.depth.push_back(weights.extent(1));
  return builder.packed(weights, source);
}

View filters_by_tap(PlanBuilder& builder, const View& weights) {
  AxisOrder taps_first = row_major(weights.rank());
  taps_first.erase(taps_first.begin(), taps_first.begin() + kFirstSpatialAxis);
  taps_first.insert(taps_first.end(), {1, 0});
  return builder.in_order(weights, taps_first);
}

View with_contiguous_channels(PlanBuilder& builder, const View& image) {
  return image.is_contiguous(1) ? image : builder.in_order(image, channels_last(image.rank()));
}

SlidingWindow sliding_window(SlidingWindow::Kind kind, const Window& window, const View& image) {
  SlidingWindow sliding{kind, image.extent(0), image.shape[1]};
  for (size_t i = 0; i < window.size(); ++i) {
    const WindowAxis& from = window[i];
    SlidingAxis& axis = sliding.axes[sliding.axes.size() - window.size() + i];
    axis = {from.input,
            image.strides[kFirstSpatialAxis + i],
            from.kernel,
            from.stride,
            from.dilation,
            from.pad_begin,
            {}};
    for (int64_t at = 0; at < from.output; ++at) {
      const TapRange taps = from.taps_inside(at);
      axis.outputs.push_back({taps.begin, taps.end});
    }
  }
  return sliding;
}

void lower_conv(Lowering& lowering, const Group& group) {
  if (!lower_winograd(lowering, group)) {
    ConvLowering(lowering, group).lower();
  }
}

}  // namespace plumb
