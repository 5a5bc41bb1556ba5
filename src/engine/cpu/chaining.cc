#include "engine/cpu/chaining.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "engine/cpu/integer_operands.h"
#include "engine/cpu/integer_square.h"
#include "kernels/caches.h"
#include "ops/array/slice.h"
#include "ops/nn/conv.h"
#include "ops/nn/pool.h"

namespace plumb {
namespace {

using Kind = ChainLink::Kind;

constexpr size_t kImageRank = 4;

/// A space-to-depth makes this many channels of a picture.
constexpr int64_t kMostThinChannels = 12;

ChainLink make_link(Kind kind, Window window, int64_t channels, int64_t weights) {
  const WindowAxis& high = window[0];
  const LinkShape shape{high.input,  high.extent(),    high.stride, high.pad_begin,
                        high.output, window[1].output, channels,    weights};
  return {kind, std::move(window), shape};
}

/// A link that computes each pixel of `image` from whole tensors.
ChainLink first_link(Kind kind, const Shape& image) {
  return {kind,
          {},
          {.input_lines = image[2], .lines = image[2], .pixels = image[3], .channels = image[1]}};
}

bool is_pointwise(const WindowAxis& axis) {
  return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.pad_end == 0;
}

/// A thin convolution reads all its weights, and copies its input, for every line.
bool is_thin(const Window& window, const Shape& weights) {
  constexpr int64_t kShortestLine = 12;
  const bool is_picture = weights[2] * weights[3] > 1 && window[0].input >= kShortestLine;
  const int64_t few_channels = is_picture ? kMostThinChannels : 4;
  const WindowAxis& wide = window[1];
  const int64_t bytes = element_count(weights) * static_cast<int64_t>(sizeof(float));
  return weights[1] <= few_channels && wide.output >= kShortestLine &&
         wide.pad_begin + wide.pad_end <= wide.input && bytes <= second_level_cache_bytes() / 4;
}

std::optional<ChainLink> conv_link(Lowering& lowering, const Trace::Step& step, const Conv& conv) {
  const Trace& trace = lowering.trace;
  if (!is_product(trace, step) || conv.spec().accumulator == DType::Float16 ||
      !lowering.is_constant(step.inputs[1])) {
    return std::nullopt;
  }
  const Shape& weights = trace.shape(step.inputs[1]);
  const Window window = conv.window(trace.shape(step.inputs[0]), weights);
  const auto link = [&](Kind kind) {
    return make_link(kind, window, weights[0], element_count(weights));
  };
  if (conv.groups() == 1 && is_thin(window, weights)) {
    return link(Kind::Thin);
  }
  if (conv.groups() == 1 && is_pointwise(window[0]) && is_pointwise(window[1])) {
    return link(Kind::Pointwise);
  }
  // The kernel skips padding, which is right only if zero times every weight is zero.
  if (conv.groups() > 1 && weights[0] == conv.groups() && weights[1] == 1 &&
      lowering.builder.is_finite(lowering.view(step.inputs[1]))) {
    return link(Kind::Depthwise);
  }
  return std::nullopt;
}

/// A link reads its levels as they are, so a layer that would first copy them is none. On ARM that
/// excludes a 1x1 layer on uint8, since the dot product takes signed levels, and every 1x1 layer if
/// there is no dot product.
std::optional<ChainLink> integer_link(Lowering& lowering, const Trace::Step& step,
                                      const IntegerLayer::Parameters& layer) {
  const auto* conv = dynamic_cast<const Conv*>(layer.product.get());
  if (conv == nullptr || step.inputs.size() > 2 || !lowering.is_constant(step.inputs[1])) {
    return std::nullopt;
  }
  const Operand& image = lowering.trace[step.inputs[0]];
  const View weights = lowering.view(step.inputs[1]);
  const Window window = conv->window(image.shape, weights.shape);
  const auto link = [&](Kind kind) {
    ChainLink made = make_link(kind, window, weights.shape[0], weights.size());
    made.shape.weight_size = kind == Kind::IntegerDepthwise ? 2 : 1;
    return made;
  };
  if (is_sliding_depthwise(lowering, step, window)) {
    return link(Kind::IntegerDepthwise);
  }
  if (conv->groups() > 1 || !is_pointwise(window[0]) || !is_pointwise(window[1])) {
    return std::nullopt;
  }
  const IntegerScheme scheme = choose_scheme(lowering.builder, layer, image.dtype, weights,
                                             filter_matrices(layer, weights, 1));
  const bool reads_in_place =
      scheme.takes_quads() && scheme.input_type == image.dtype && !scheme.overreads(image.shape[1]);
  return reads_in_place ? std::optional(link(Kind::IntegerPointwise)) : std::nullopt;
}

std::optional<ChainLink> layer_link(Lowering& lowering, const Trace::Step& step) {
  const Trace& trace = lowering.trace;
  if (const auto* conv = op_of<Conv>(step)) {
    return conv_link(lowering, step, *conv);
  }
  if (const auto* layer = op_of<IntegerLayer>(step)) {
    return integer_link(lowering, step, layer->parameters());
  }
  if (const auto* concat = op_of<ConcatOp>(step)) {
    const Shape& whole = trace.shape(step.outputs[0]);
    const bool joins_planes = concat->axis(kImageRank) == 1 && whole[1] <= kMostThinChannels &&
                              carries_floats(trace, step.outputs[0]) && has_elements(trace, step);
    return joins_planes ? std::optional(first_link(Kind::Planes, whole)) : std::nullopt;
  }
  const auto* pool = op_of<Pool>(step);
  if (pool == nullptr || pool->kind() != PoolKind::Max || pool->is_global() ||
      carrier_of(trace.dtype(step.inputs[0])) != DType::Float32 || !has_elements(trace, step)) {
    return std::nullopt;
  }
  const Shape& image = trace.shape(step.inputs[0]);
  return make_link(Kind::MaxPool, pool->window(image), image[1], 0);
}

/// With fewer channels, a formula is quicker along the lines of an image than along its pixels.
std::optional<ChainLink> formula_link(const Shape& image) {
  constexpr int64_t kFewestChannels = 16;
  return image[1] < kFewestChannels ? std::nullopt
                                    : std::optional(first_link(Kind::Formula, image));
}

/// What a group's tail reads from outside that differs from pixel to pixel or, behind a layer, from
/// image to image. If there is nothing, it does not matter where in a ring a line lies.
Terms images_read_by_tail(const Trace& trace, const Group& group) {
  Terms known = group.head == nullptr ? Terms() : Terms{group.head->outputs[0]};
  Terms images;
  for (const Trace::Step* step : group.tail) {
    for (const Term input : step->inputs) {
      if (!input || std::ranges::find(known, input) != known.end()) {
        continue;
      }
      const Shape& shape = trace.shape(input);
      if (element_count(std::span(shape).last(std::min<size_t>(shape.size(), 2))) > 1 ||
          (group.head != nullptr && shape.size() == kImageRank && shape[0] > 1)) {
        images.push_back(input);
      }
    }
    known.push_back(step->outputs[0]);
  }
  return images;
}

/// By term: whether it is sure to lie with its channels last, as a formula link reads it best.
std::vector<bool> find_channels_last(const Trace& trace, const std::vector<Group>& groups) {
  std::vector<bool> found(trace.term_count());
  for (const Group& group : groups) {
    const Trace::Step* head = group.head;
    const Terms images = head == nullptr ? images_read_by_tail(trace, group) : Terms();
    const auto is_found = [&](Term term) { return found[term.index]; };
    found[group.last().outputs[0].index] =
        head == nullptr ? !images.empty() && std::ranges::all_of(images, is_found)
                        : op_of<Conv>(*head) != nullptr || op_of<Pool>(*head) != nullptr ||
                              op_of<IntegerLayer>(*head) != nullptr;
  }
  return found;
}

/// By term. One that is kept counts as read.
std::vector<int> count_reads(const std::vector<Group>& groups, const std::vector<bool>& is_kept) {
  std::vector<int> reads(is_kept.begin(), is_kept.end());
  for (const Group& group : groups) {
    for_each_step(group, [&](const Trace::Step& step) {
      for (const Term input : step.inputs) {
        if (input) {
          ++reads[input.index];
        }
      }
    });
  }
  return reads;
}

/// Links of which each feeds the next, and nothing else.
struct Sequence {
  std::vector<size_t> groups;
  std::vector<LinkShape> shapes;
  Kind last_kind = Kind::Pointwise;
};

std::vector<Sequence> find_sequences(Lowering& lowering, const std::vector<Group>& groups,
                                     const std::vector<int>& reads) {
  const std::vector<bool> is_channels_last = find_channels_last(lowering.trace, groups);
  std::vector<Sequence> sequences;
  std::unordered_map<size_t, size_t> open;  // by the term that a sequence ends in
  for (size_t i = 0; i < groups.size(); ++i) {
    const std::optional<ChainLink> link = link_of(lowering, groups[i]);
    const Term result = groups[i].last().outputs[0];
    if (!link || (link->kind == Kind::Formula && !is_channels_last[result.index])) {
      continue;
    }
    const auto feeder =
        link->comes_first() ? open.end() : open.find(groups[i].head->inputs[0].index);
    const bool is_fed =
        feeder != open.end() &&
        (link->kind == Kind::Thin || sequences[feeder->second].last_kind != Kind::Planes);
    const size_t home = is_fed ? feeder->second : sequences.size();
    sequences.resize(std::max(sequences.size(), home + 1));
    sequences[home].groups.push_back(i);
    sequences[home].shapes.push_back(link->shape);
    sequences[home].last_kind = link->kind;
    if (reads[result.index] == 1 &&
        (link->comes_first() || images_read_by_tail(lowering.trace, groups[i]).empty())) {
      open[result.index] = home;
    }
  }
  return sequences;
}

/// A chain or a depthwise layer, whose result's first reader is a mean over its images, moves
/// there.
void join_means(Lowering& lowering, std::vector<Group>& groups) {
  std::unordered_map<size_t, size_t> unread;  // by term: the group that writes it
  for (size_t i = 0; i < groups.size(); ++i) {
    Group& group = groups[i];
    const bool is_mean = group.head != nullptr && is_mean_of_images(lowering, *group.head);
    const auto writer = is_mean ? unread.find(group.head->inputs[0].index) : unread.end();
    if (writer != unread.end()) {
      Group last = std::exchange(groups[writer->second], {});
      group.earlier = std::exchange(last.earlier, {});
      group.earlier.push_back(std::move(last));
    }
    for_each_step(group, [&](const Trace::Step& step) {
      for (const Term input : step.inputs) {
        unread.erase(input.index);
      }
    });
    const std::optional<ChainLink> link =
        group.head == nullptr ? std::nullopt : link_of(lowering, group);
    if (link && (!group.earlier.empty() || link->kind == Kind::Depthwise ||
                 link->kind == Kind::IntegerDepthwise)) {
      unread[group.last().outputs[0].index] = i;
    }
  }
}

}  // namespace

std::optional<ChainLink> link_of(Lowering& lowering, const Group& group) {
  const Terms& results = group.last().outputs;
  if (results.size() != 1 || lowering.trace[results[0]].rank() != kImageRank) {
    return std::nullopt;
  }
  const Operand& result = lowering.trace[results[0]];
  std::optional<ChainLink> link =
      group.head == nullptr ? formula_link(result.shape) : layer_link(lowering, *group.head);
  if (link) {
    link->shape.element_size = static_cast<int64_t>(size_of(carrier_of(result.dtype)));
  }
  return link;
}

std::vector<Group> chain_groups(Lowering& lowering, std::vector<Group> groups,
                                const std::vector<bool>& is_kept) {
  for (const Sequence& sequence : find_sequences(lowering, groups, count_reads(groups, is_kept))) {
    const int64_t images = lowering.trace.shape(groups[sequence.groups[0]].last().outputs[0])[0];
    size_t next = 0;
    for (const size_t length : chain_lengths(sequence.shapes, images, lowering.builder.threads())) {
      const size_t last = next + length - 1;
      for (; next < last; ++next) {
        groups[sequence.groups[last]].earlier.push_back(
            std::exchange(groups[sequence.groups[next]], {}));
      }
      ++next;
    }
  }
  join_means(lowering, groups);
  std::erase_if(groups,
                [](const Group& group) { return group.head == nullptr && group.tail.empty(); });
  return groups;
}

}  // namespace plumb
