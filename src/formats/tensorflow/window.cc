#include "formats/tensorflow/window.h"

#include "support/error.h"

namespace plumb::tensorflow {

bool has_channels_last(Step& step) {
  return step.choice<bool>("data_format",
                           {{"NHWC", true}, {"NCHW", false}, {"NDHWC", true}, {"NCDHW", false}});
}

WindowSpec::WindowSpec(Step& step, size_t spatial_rank)
    : rank(spatial_rank + 2),
      is_channels_last(has_channels_last(step)),
      pads(2 * spatial_rank),
      dilations(spatial_rank, 1) {
  const auto padding = step.require<std::string>("padding");
  is_same = step.choice<bool>("padding", {{"SAME", true}, {"VALID", false}, {"EXPLICIT", false}});
  const auto pairs = step.get<Shape>("explicit_paddings", {});
  if (pairs.size() != (padding == "EXPLICIT" ? 2 * rank : 0)) {
    fail(ErrorKind::Malformed, "its padding is {}, but 'explicit_paddings' has {} values", padding,
         pairs.size());
  }
  const size_t first = is_channels_last ? 1 : 2;
  for (size_t i = 0; i < pairs.size(); ++i) {
    const size_t axis = i / 2;
    const bool is_spatial = axis >= first && axis < first + spatial_rank;
    if (pairs[i] < 0 || pairs[i] > (is_spatial ? kMaxElements : 0)) {
      fail(ErrorKind::Malformed, "'explicit_paddings' pads axis {} by {}", axis, pairs[i]);
    }
    if (is_spatial) {
      pads[i % 2 * spatial_rank + axis - first] = pairs[i];
    }
  }
}

WindowSpec::WindowSpec(std::vector<int64_t> sizes, bool pads_to_same)
    : rank(sizes.size() + 2),
      is_channels_last(true),
      is_same(pads_to_same),
      pads(2 * sizes.size()),
      kernel(std::move(sizes)),
      strides(kernel.size(), 1),
      dilations(strides) {}

std::vector<int64_t> WindowSpec::spatial(std::string_view name,
                                         const std::vector<int64_t>& list) const {
  const auto is_absurd = [](int64_t value) { return value < 1 || value >= kMaxElements; };
  if (list.size() != rank || std::any_of(list.begin(), list.end(), is_absurd)) {
    fail(ErrorKind::Malformed, "'{}' is {}, but must be {} positive sizes", name, to_string(list),
         rank);
  }
  if (list.front() != 1 || list[is_channels_last ? rank - 1 : 1] != 1) {
    fail(ErrorKind::Unsupported, "'{}' must be 1 for the batch and the channels", name);
  }
  const auto first = list.begin() + (is_channels_last ? 1 : 2);
  return {first, first + static_cast<int64_t>(rank - 2)};
}

ValueId WindowSpec::input(Step& step, Edge x) const {
  if (is_channels_last) {
    return step.moved_value(x, rank);
  }
  step.draft().demand(x.id, Shape(rank, kOpen));
  return step.plain_value(x);
}

Attributes WindowSpec::attributes(const Facts& x) const {
  Attributes list = {{"kernel_shape", kernel}, {"strides", strides}};
  if (std::any_of(dilations.begin(), dilations.end(), [](int64_t gap) { return gap != 1; })) {
    list.set("dilations", dilations);
  }
  std::vector<int64_t> margins = pads;
  for (size_t axis = 0; is_same && axis < kernel.size(); ++axis) {
    const int64_t extent = (kernel[axis] - 1) * dilations[axis] + 1;
    const int64_t size = x.size(static_cast<int64_t>(axis + 2));
    if (size == kOpen && strides[axis] > 1 && extent > 1) {
      list.set("auto_pad", std::string("SAME_UPPER"));
      return list;
    }
    // How much of the input is left when the last window starts.
    const int64_t left = size <= 0 ? 1 : (size - 1) % strides[axis] + 1;
    const int64_t total = std::max<int64_t>(extent - left, 0);
    margins[axis] = total / 2;
    margins[axis + kernel.size()] = total - total / 2;
  }
  list.set("pads", margins);
  return list;
}

}  // namespace plumb::tensorflow
