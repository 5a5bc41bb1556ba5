// Convolutions, and the operators with which TensorFlow 1 dilates them.

#include <numeric>

#include "formats/tensorflow/window.h"
#include "support/error.h"

namespace plumb::tensorflow {
namespace {

/// The window of a convolution, whose second input is its filter.
WindowSpec read_window(Step& step) {
  const size_t spatial_rank = step.type().starts_with("Conv3D") ? 3 : 2;
  WindowSpec window(step, spatial_rank);
  window.strides = window.spatial("strides", step.require<Shape>("strides"));
  window.dilations = window.spatial("dilations", step.get("dilations", Shape(window.rank, 1)));
  const Facts& filter = step.draft()[step.plain(1)];
  if (!filter.has_fixed_shape()) {
    fail(ErrorKind::Unsupported, "{} needs a filter of known shape", step.type());
  }
  if (filter.shape->size() != window.rank || element_count(*filter.shape) == 0) {
    fail(ErrorKind::BadShape, "its filter has shape {}, but needs {} sizes that are not 0",
         to_string(*filter.shape), window.rank);
  }
  window.kernel.assign(filter.shape->begin(), filter.shape->end() - 2);
  return window;
}

/// From TensorFlow's HWIO to ONNX's OIHW.
ValueId arranged(Step& step, ValueId filter, size_t rank) {
  std::vector<int64_t> order(rank);
  std::iota(order.begin() + 2, order.end(), 0);
  order[0] = static_cast<int64_t>(rank - 1);
  order[1] = static_cast<int64_t>(rank - 2);
  const ValueId weights = step.draft().transpose(filter, order);
  step.draft().name(weights, step.node().name + "/weights", false);
  return weights;
}

Edge convolve(Step& step, const WindowSpec& window, Edge input) {
  Draft& draft = step.draft();
  ValueId filter = step.plain(1);
  const int64_t depth = draft[filter].size(-2);
  Shape demanded(window.rank, kOpen);
  demanded[window.is_channels_last ? window.rank - 1 : 1] = depth;
  draft.demand(input.id, demanded);

  const ValueId x = window.input(step, input);
  const int64_t channels = draft[x].size(1);
  int64_t groups = channels > 0 && channels % depth == 0 ? channels / depth : 1;
  if (step.type() == "DepthwiseConv2dNative") {
    groups = depth;
    filter = draft.apply("Reshape",
                         {filter, draft.integers({window.kernel[0], window.kernel[1], 1, -1})});
  }
  Attributes attributes = window.attributes(draft[x]);
  attributes.set("group", groups);
  return {draft.apply("Conv", {x, arranged(step, filter, window.rank)}, std::move(attributes)),
          window.is_channels_last};
}

/// Cuts the wanted part from a result that is large enough for any, when sizes are open.
ValueId cut_to_size(Draft& draft, const WindowSpec& window, ValueId y, ValueId wanted) {
  const size_t count = window.kernel.size();
  std::vector<int64_t> axes(count);
  std::iota(axes.begin(), axes.end(), 2);
  ValueId begins = draft.integers({window.pads.begin(), window.pads.begin() + std::ssize(axes)});
  if (window.is_same) {
    const auto all = [&](int64_t value) { return draft.integers(Shape(count, value)); };
    const ValueId slack = draft.apply("Sub", {draft.integers(window.strides), all(1)});
    const ValueId reached =
        draft.apply("Sub", {draft.pick(draft.apply("Shape", {y}), axes), slack});
    const ValueId total = draft.apply("Max", {draft.apply("Sub", {reached, wanted}), all(0)});
    begins = draft.apply("Div", {total, all(2)});
  }
  return draft.apply("Slice",
                     {y, begins, draft.apply("Add", {begins, wanted}), draft.integers(axes)});
}

/// With groups, the result has more channels than the filter says.
void require_one_group(Step& step, const WindowSpec& window) {
  Draft& draft = step.draft();
  const int64_t axis = window.is_channels_last ? -1 : 1;
  const Tensor& wanted = draft[draft.pick(step.indices(0), {axis})].constant;
  const int64_t channels = draft[step.plain(1)].size(-2);
  if (wanted.size() == 1 && wanted.to_int64() != channels) {
    fail(ErrorKind::Unsupported,
         "it is to give {} channels, but its filter gives {}; {} in groups is not supported",
         wanted.to_int64(), channels, step.type());
  }
}

/// The gradient of a convolution over a tensor of the sizes that the first input gives.
Edges transposed_convolution(Step& step) {
  Draft& draft = step.draft();
  WindowSpec window = read_window(step);
  const ValueId x = window.input(step, step.edge(2));
  const ValueId weights = arranged(step, step.plain(1), window.rank);
  const size_t count = window.kernel.size();
  std::vector<int64_t> axes(count);
  if (const size_t rank = step.rank_of(step.edge(0)).value_or(1); rank != 1) {
    fail(ErrorKind::BadShape, "its first input has {} axes, but must be a list of sizes", rank);
  }
  const bool is_spatial_only = draft[step.plain(0)].size(0) == static_cast<int64_t>(count);
  if (!is_spatial_only) {
    require_one_group(step, window);
  }
  std::iota(axes.begin(), axes.end(), is_spatial_only ? 0 : (window.is_channels_last ? 1 : 2));
  const ValueId wanted = draft.pick(step.indices(0), axes);

  Attributes attributes = {{"kernel_shape", window.kernel},
                           {"strides", window.strides},
                           {"dilations", window.dilations}};
  std::vector<int64_t> extra(count);
  const bool is_open =
      !draft[wanted].constant || std::any_of(axes.begin(), axes.end(), [&](int64_t axis) {
        return draft[x].size(axis - axes[0] + 2) == kOpen;
      });
  if (is_open) {
    std::transform(window.strides.begin(), window.strides.end(), extra.begin(),
                   [](int64_t stride) { return stride - 1; });
    attributes.set("output_padding", extra);
    const ValueId y = draft.apply("ConvTranspose", {x, weights}, attributes);
    return {{cut_to_size(draft, window, y, wanted), window.is_channels_last}};
  }
  const Shape sizes = draft[wanted].constant.to_int64s();
  element_count(sizes);
  for (size_t i = 0; i < count; ++i) {
    const int64_t input = draft[x].size(static_cast<int64_t>(i + 2));
    const int64_t reached =
        (input - 1) * window.strides[i] + (window.kernel[i] - 1) * window.dilations[i] + 1;
    if (window.is_same) {
      window.pads[i] = std::max<int64_t>(reached - sizes[i], 0) / 2;
    }
    const int64_t excess = reached - window.pads[i] - sizes[i];
    window.pads[count + i] = std::max<int64_t>(excess, 0);
    extra[i] = std::max<int64_t>(-excess, 0);
    if (extra[i] >= window.strides[i]) {
      fail(ErrorKind::BadShape, "a size of {} cannot grow to {} with a stride of {}", input,
           sizes[i], window.strides[i]);
    }
  }
  attributes.set("pads", window.pads);
  attributes.set("output_padding", extra);
  return {{draft.apply("ConvTranspose", {x, weights}, attributes), window.is_channels_last}};
}

/// The blocks of SpaceToBatchND and BatchToSpaceND, and their padding or cropping.
struct Blocks {
  explicit Blocks(Step& step)
      : sizes(step.require_constant(1, "block sizes").to_int64s()), count(std::ssize(sizes)) {
    if (element_count(sizes) == 0 || sizes.empty() || 2 * sizes.size() + 2 > kMaxRank) {
      fail(ErrorKind::Malformed, "its blocks have sizes {}", to_string(sizes));
    }
    Draft& draft = step.draft();
    const auto column = [&](int64_t position) {
      return draft.apply("Gather", {step.indices(2), draft.constant(Tensor::scalar(position))},
                         {{"axis", int64_t{1}}});
    };
    before = column(0);
    after = column(1);
  }

  /// Consecutive axes, one for each block size.
  std::vector<int64_t> axes(int64_t first) const {
    std::vector<int64_t> list(sizes.size());
    std::iota(list.begin(), list.end(), first);
    return list;
  }

  /// `x` padded on the axes from `first`, which `trailing` more follow.
  ValueId padded(Draft& draft, ValueId x, size_t first, size_t trailing) const {
    const ValueId lead = draft.integers(Shape(first, 0));
    const ValueId trail = draft.integers(Shape(trailing, 0));
    return draft.apply("Pad", {x, draft.concat({lead, before, trail, lead, after, trail})});
  }

  ValueId cropped(Draft& draft, ValueId x, int64_t first) const {
    const ValueId whole = draft.pick(draft.apply("Shape", {x}), axes(first));
    return draft.apply(
        "Slice", {x, before, draft.apply("Sub", {whole, after}), draft.integers(axes(first))});
  }

  std::vector<int64_t> sizes;
  int64_t count;
  ValueId before = kNone;
  ValueId after = kNone;
};

/// The sizes of `x` from axis `begin` up to `end`.
ValueId sizes_of(Draft& draft, ValueId x, int64_t begin, int64_t end) {
  return draft.apply("Slice",
                     {draft.apply("Shape", {x}), draft.integers({begin}), draft.integers({end})});
}

ValueId reshaped(Draft& draft, ValueId x, const ValueIds& sizes) {
  return draft.apply("Reshape", {x, draft.concat(sizes)});
}

// In both directions the axes after the spatial ones are merged into one while blocks are moved, so
// the rank need not be known.
Edges space_to_batch(Step& step) {
  Draft& draft = step.draft();
  const Blocks blocks(step);
  const ValueId x = step.plain(0);
  const ValueId rest = draft.integers({-1});
  const ValueId padded = blocks.padded(
      draft, reshaped(draft, x, {sizes_of(draft, x, 0, blocks.count + 1), rest}), 1, 1);
  const ValueId coarse = draft.apply(
      "Div", {sizes_of(draft, padded, 1, blocks.count + 1), draft.integers(blocks.sizes)});

  ValueIds apart = {sizes_of(draft, x, 0, 1)};
  std::vector<int64_t> order(2 * blocks.count + 2, 0);
  for (int64_t i = 0; i < blocks.count; ++i) {
    apart.insert(apart.end(), {draft.pick(coarse, {i}), draft.integers({blocks.sizes[i]})});
    order[i] = 2 * i + 2;
    order[blocks.count + 1 + i] = 2 * i + 1;
  }
  apart.push_back(rest);
  order.back() = 2 * blocks.count + 1;
  const ValueId y = draft.transpose(reshaped(draft, padded, apart), order);
  return {reshaped(draft, y, {rest, coarse, sizes_of(draft, x, blocks.count + 1, kMaxRank)})};
}

ValueId batch_to_space(Step& step, const Blocks& blocks) {
  Draft& draft = step.draft();
  const ValueId x = step.plain(0);
  const ValueId batch =
      draft.apply("Div", {sizes_of(draft, x, 0, 1), draft.integers({element_count(blocks.sizes)})});
  const ValueId coarse = sizes_of(draft, x, 1, blocks.count + 1);
  std::vector<int64_t> order = {blocks.count};
  for (int64_t i = 0; i < blocks.count; ++i) {
    order.insert(order.end(), {blocks.count + 1 + i, i});
  }
  order.push_back(2 * blocks.count + 1);
  const ValueId apart =
      reshaped(draft, x, {draft.integers(blocks.sizes), batch, coarse, draft.integers({-1})});
  const ValueId fine = draft.apply("Mul", {coarse, draft.integers(blocks.sizes)});
  const ValueId whole = reshaped(draft, draft.transpose(apart, order),
                                 {batch, fine, sizes_of(draft, x, blocks.count + 1, kMaxRank)});
  return blocks.cropped(draft, whole, 1);
}

/// Padding that is not cropped again, as a convolution's `pads`. Empty if it is not known.
std::vector<int64_t> net_padding(const Draft& draft, const Blocks& padding,
                                 const Blocks& cropping) {
  std::vector<int64_t> pads;
  for (const auto side : {&Blocks::before, &Blocks::after}) {
    const Tensor& added = draft[padding.*side].constant;
    const Tensor& removed = draft[cropping.*side].constant;
    if (added.shape() != Shape{padding.count} || removed.shape() != added.shape()) {
      return {};
    }
    for (int64_t i = 0; i < added.size(); ++i) {
      const int64_t crop = removed.values<int64_t>()[i];
      if (crop < 0 || crop > added.values<int64_t>()[i]) {
        return {};
      }
      pads.push_back(added.values<int64_t>()[i] - crop);
    }
  }
  return pads;
}

/// SpaceToBatchND, a convolution without padding, and this BatchToSpaceND, as one convolution.
std::optional<Edge> dilated_convolution(Step& step, const Blocks& cropping) {
  Draft& draft = step.draft();
  std::optional<Step> before = step.producer(0);
  if (!before || (before->type() != "Conv2D" && before->type() != "DepthwiseConv2dNative") ||
      draft[step.edge(0).id].dtype == DType::Undefined) {
    return std::nullopt;
  }
  Step& convolution = *before;
  Step spreading = convolution.producer(0).value();
  WindowSpec window = read_window(convolution);
  const Shape ones = {1, 1};
  if (spreading.type() != "SpaceToBatchND" || !window.is_channels_last || window.is_same ||
      window.pads != Shape(4, 0) || window.strides != ones || window.dilations != ones) {
    return std::nullopt;
  }
  const Blocks padding(spreading);
  if (padding.sizes != cropping.sizes || padding.count != 2) {
    return std::nullopt;
  }
  draft.stand_for({convolution.node().name, spreading.node().name, step.node().name});
  window.dilations = padding.sizes;
  if (const std::vector<int64_t> pads = net_padding(draft, padding, cropping); !pads.empty()) {
    window.pads = pads;
    return convolve(convolution, window, spreading.edge(0));
  }
  const ValueId padded = padding.padded(draft, window.input(step, spreading.edge(0)), 2, 0);
  return Edge(cropping.cropped(draft, convolve(convolution, window, {padded, true}).id, 2), true);
}

}  // namespace

void add_convolution_rules(Rules& rules) {
  rules["Conv2D"] = rules["Conv3D"] = rules["DepthwiseConv2dNative"] = [](Step& step) {
    return Edges{convolve(step, read_window(step), step.edge(0))};
  };
  rules["Conv2DBackpropInput"] = rules["Conv3DBackpropInputV2"] = transposed_convolution;
  rules["SpaceToBatchND"] = space_to_batch;
  rules["BatchToSpaceND"] = [](Step& step) {
    const Blocks blocks(step);
    const std::optional<Edge> dilated = dilated_convolution(step, blocks);
    return Edges{dilated ? *dilated : batch_to_space(step, blocks)};
  };
}

}  // namespace plumb::tensorflow
