#include <limits>
#include <numeric>

#include "ops/nn/conv.h"
#include "ops/nn/family.h"
#include "ops/nn/layer_rules.h"
#include "ops/nn/layer_terms.h"
#include "ops/nn/window.h"
#include "ops/registry.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Beyond this many, convolving each phase is slower than one product and a scatter.
constexpr int64_t kMaxPhases = 64;

/// A transposed convolution of known sizes. Input `i` and tap `t` of an axis add to the output at
/// `position(i, t)`, and a negative `pad_end` lengthens the output.
struct Problem {
  Term x;
  Term weights;
  Term bias;
  Window window;
  int64_t groups;
  int64_t batch;
  int64_t inputs_per_group;
  int64_t outputs_per_group;

  int64_t output_channels() const { return groups * outputs_per_group; }
  Shape output_shape(const Shape& spatial) const {
    return nn::concatenated({batch, output_channels()}, spatial);
  }
};

/// The outputs that lie one stride apart are an ordinary convolution of the input. This is one axis
/// of that convolution.
struct PhaseAxis {
  int64_t taps = 0;  ///< How many of the whole kernel's it uses; none if it reads nothing.
  int64_t last_tap = 0;
  int64_t tap_step = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;
};

int64_t phase_length(const WindowAxis& axis) {
  return (axis.output + axis.stride - 1) / axis.stride;
}

PhaseAxis phase_axis(const WindowAxis& axis, int64_t remainder) {
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  PhaseAxis phase{.tap_step = axis.stride / common, .dilation = axis.dilation / common};
  for (int64_t tap = 0; tap < axis.kernel; ++tap) {
    if ((axis.position(0, tap) - remainder) % axis.stride == 0) {
      ++phase.taps;
      phase.last_tap = tap;
    }
  }
  phase.pad_begin = (axis.position(0, phase.last_tap) - remainder) / axis.stride;
  const int64_t span = phase_length(axis) + (phase.taps - 1) * phase.dilation;
  phase.pad_end = span - axis.input - phase.pad_begin;
  return std::min(phase.pad_begin, phase.pad_end) <= -axis.input ? PhaseAxis{} : phase;
}

Term bias_alone(Trace& trace, const Problem& problem, const Shape& spatial) {
  const Term blank = nn::zeros(trace, problem.output_shape(spatial), problem.x);
  return nn::plus(trace, blank, nn::per_channel(trace, "the bias", problem.bias, blank));
}

/// The weights in the layout of Conv's, with input and output channels exchanged.
Term conv_filters(Trace& trace, const Problem& problem) {
  const Shape kernel = sizes_of(problem.window, &WindowAxis::kernel);
  const Term grouped = trace.reshape(
      problem.weights,
      {problem.groups, problem.inputs_per_group, problem.outputs_per_group, element_count(kernel)});
  return trace.reshape(
      trace.transpose(grouped, {0, 2, 1, 3}),
      nn::concatenated({problem.output_channels(), problem.inputs_per_group}, kernel));
}

Term taps_in_reverse(Trace& trace, Term filters, int64_t axis, const PhaseAxis& phase) {
  constexpr int64_t kBeforeTheFirst = std::numeric_limits<int64_t>::min();
  return trace.apply("Slice",
                     {filters, trace.integers({phase.last_tap}), trace.integers({kBeforeTheFirst}),
                      trace.integers({axis}), trace.integers({-phase.tap_step})});
}

/// `phase` numbers the remainders of the output's indices, row-major.
Term convolve_phase(Trace& trace, const Problem& problem, Term filters, int64_t phase,
                    const Shape& lengths) {
  const size_t rank = problem.window.size();
  std::vector<PhaseAxis> axes(rank);
  for (size_t i = rank; i-- > 0;) {
    axes[i] = phase_axis(problem.window[i], phase % problem.window[i].stride);
    phase /= problem.window[i].stride;
    if (axes[i].taps == 0) {
      return bias_alone(trace, problem, lengths);
    }
  }
  Term x = problem.x;
  std::vector<int64_t> dilations;
  std::vector<int64_t> pads(2 * rank);
  for (size_t i = 0; i < rank; ++i) {
    const PhaseAxis& axis = axes[i];
    filters = taps_in_reverse(trace, filters, static_cast<int64_t>(i + 2), axis);
    dilations.push_back(axis.dilation);
    pads[i] = std::max<int64_t>(axis.pad_begin, 0);
    pads[rank + i] = std::max<int64_t>(axis.pad_end, 0);
    x = nn::padded(trace, x, i + 2, axis.pad_begin - pads[i], axis.pad_end - pads[rank + i]);
  }
  return trace.apply("Conv", {x, filters, problem.bias},
                     {{"dilations", dilations}, {"pads", pads}, {"group", problem.groups}});
}

/// From (phases x N) x C x lengths to N x C x (lengths x strides).
Term interleave(Trace& trace, const Problem& problem, Term stacked, const Shape& lengths) {
  const Shape strides = sizes_of(problem.window, &WindowAxis::stride);
  const int64_t rank = std::ssize(strides);
  Shape apart = nn::concatenated(strides, {problem.batch, problem.output_channels()});
  std::vector<int64_t> order = {rank, rank + 1};
  Shape spatial;
  for (int64_t i = 0; i < rank; ++i) {
    apart.push_back(lengths[i]);
    order.insert(order.end(), {rank + 2 + i, i});
    spatial.push_back(lengths[i] * strides[i]);
  }
  return trace.reshape(trace.transpose(trace.reshape(stacked, apart), order),
                       problem.output_shape(spatial));
}

Term by_phases(Trace& trace, const Problem& problem, int64_t phase_count) {
  Shape lengths;
  for (const WindowAxis& axis : problem.window) {
    lengths.push_back(phase_length(axis));
  }
  const Term filters = conv_filters(trace, problem);
  Terms phases;
  for (int64_t phase = 0; phase < phase_count; ++phase) {
    phases.push_back(convolve_phase(trace, problem, filters, phase, lengths));
  }
  if (phase_count == 1) {
    return phases[0];
  }
  // Stacked on the outermost axis, the phases can be written where they are joined.
  Term y = interleave(trace, problem, nn::concat(trace, phases, 0), lengths);
  for (size_t i = 0; i < lengths.size(); ++i) {
    y = nn::padded(trace, y, i + 2, 0, problem.window[i].output - trace.shape(y)[i + 2]);
  }
  return y;
}

Term by_columns(Trace& trace, const Problem& problem) {
  const Window& window = problem.window;
  const int64_t positions = volume_of(window, &WindowAxis::input);
  const int64_t rows = problem.outputs_per_group * volume_of(window, &WindowAxis::kernel);
  const Term weights = nn::transposed_matrices(
      trace, trace.reshape(problem.weights, {problem.groups, problem.inputs_per_group, rows}));
  const Term x = trace.reshape(
      problem.x, {problem.batch, problem.groups, problem.inputs_per_group, positions});
  const Term columns = trace.reshape(trace.apply("MatMul", {weights, x}),
                                     {problem.batch, problem.groups * rows, positions});
  Shape image;
  std::vector<int64_t> pads = sizes_of(window, &WindowAxis::pad_begin);
  for (const WindowAxis& axis : window) {
    image.push_back(axis.output + std::min<int64_t>(axis.pad_end, 0));
    pads.push_back(std::max<int64_t>(axis.pad_end, 0));
  }
  Term y = trace.apply(
      "Col2Im",
      {columns, trace.integers(image), trace.integers(sizes_of(window, &WindowAxis::kernel))},
      {{"strides", sizes_of(window, &WindowAxis::stride)},
       {"dilations", sizes_of(window, &WindowAxis::dilation)},
       {"pads", pads}});
  for (size_t i = 0; i < window.size(); ++i) {
    y = nn::padded(trace, y, i + 2, 0, window[i].output - image[i]);
  }
  return nn::plus(trace, y, nn::per_channel(trace, "the bias", problem.bias, y));
}

/// It is spelled out as one Conv for each phase of the strides, or beyond kMaxPhases as a MatMul
/// and a Col2Im.
class ConvTranspose final : public CompositeOp {
 public:
  explicit ConvTranspose(OpReader& reader)
      : CompositeOp(reader.spec()),
        rule_(WindowRule::read(reader)),
        groups_(nn::read_size(reader, "group", 1)),
        output_padding_(nn::read_sizes(reader, "output_padding", 0)),
        output_shape_(nn::read_sizes(reader, "output_shape")) {}

  Traits traits() const override {
    return {.layer =
                LayerTraits{.weight_channel_axis = 1, .groups = groups_, .is_convolution = true}};
  }

  std::vector<DType> output_types(InputTypes inputs) const override {
    return {nn::shared_float_type(inputs, {0, 1, 2})};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Problem problem = pose(trace, inputs);
    const Shape spatial = sizes_of(problem.window, &WindowAxis::output);
    if (element_count(problem.output_shape(spatial)) == 0 ||
        element_count(trace.shape(problem.x)) == 0) {
      return {bias_alone(trace, problem, spatial)};
    }
    int64_t phases = 1;
    for (const WindowAxis& axis : problem.window) {
      phases = std::min(phases * axis.stride, kMaxPhases + 1);
    }
    return {phases <= kMaxPhases ? by_phases(trace, problem, phases) : by_columns(trace, problem)};
  }

  Window window(const Shape& input, const Shape& kernel) const {
    const size_t rank = kernel.size();
    // Some exporters put the batch and the channels in `output_shape` too.
    const Shape wanted = nn::axes_from(output_shape_, output_shape_.size() == rank + 2 ? 2 : 0);
    if ((!wanted.empty() && wanted.size() != rank) ||
        (!output_padding_.empty() && output_padding_.size() != rank)) {
      fail(ErrorKind::BadShape, "'output_shape' and 'output_padding' need {} each",
           counted(std::ssize(kernel), "value"));
    }
    const bool is_same =
        rule_.auto_pad == AutoPad::SameUpper || rule_.auto_pad == AutoPad::SameLower;
    Window axes = rule_.as_written(kernel);
    for (size_t i = 0; i < rank; ++i) {
      WindowAxis& axis = axes[i];
      axis.input = input[i];
      const int64_t reached = (axis.input - 1) * axis.stride + axis.extent();
      const int64_t full = reached + (output_padding_.empty() ? 0 : output_padding_[i]);
      if (is_same || !wanted.empty()) {
        axis.output = wanted.empty() ? axis.input * axis.stride : wanted[i];
        rule_.share_padding(std::max<int64_t>(full - axis.output, 0), axis);
      } else {
        axis.output = full - axis.pad_begin - axis.pad_end;
      }
      if (axis.output < 0) {
        fail(ErrorKind::BadShape, "the padding takes {} from axis {}, which has only {}",
             axis.pad_begin + axis.pad_end, i + 2, full);
      }
      axis.pad_end = reached - axis.pad_begin - axis.output;
    }
    return axes;
  }

 private:
  Problem pose(const Trace& trace, InputList<Term> inputs) const {
    const Shape& input = trace.shape(inputs[0]);
    const Shape& weights = trace.shape(inputs[1]);
    nn::require_least_rank("the weights", weights, 3);
    nn::require_rank("the input", input, weights.size());
    if (input[1] != weights[0]) {
      fail(ErrorKind::BadShape, "the input has {}, but the weights expect {}",
           counted(input[1], "channel"), weights[0]);
    }
    if (inputs[2]) {
      nn::require_shape("the bias", trace.shape(inputs[2]), {weights[1] * groups_});
    }
    return {.x = inputs[0],
            .weights = inputs[1],
            .bias = inputs[2],
            .window = window(nn::axes_from(input, 2), nn::axes_from(weights, 2)),
            .groups = groups_,
            .batch = input[0],
            .inputs_per_group = nn::split_evenly(input[1], "input channels", groups_, "groups"),
            .outputs_per_group = weights[1]};
  }

  WindowRule rule_;
  int64_t groups_;
  std::vector<int64_t> output_padding_;
  std::vector<int64_t> output_shape_;
};

}  // namespace

Window transposed_window(const Op& conv_transpose, const Shape& input, const Shape& weights) {
  return dynamic_cast<const ConvTranspose&>(conv_transpose)
      .window(nn::axes_from(input, 2), nn::axes_from(weights, 2));
}

void add_conv_transpose_ops(OpList& list) {
  list.add<ConvTranspose>("ConvTranspose", {2, 3});
}

}  // namespace plumb
