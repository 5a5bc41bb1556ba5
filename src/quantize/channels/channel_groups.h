#pragma once

// Sets of tensors whose channels can be multiplied by common factors without changing what the
// graph computes. The layers that read them divide their weights by the factors. Where they come
// from, the factors are folded into weights, a norm or another constant, or else applied by a Mul.
// A residual stream is one group, since its tensors are added to each other.

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "quantize/channels/passages.h"
#include "quantize/layout.h"

namespace plumb {

struct ChannelGroup {
  struct Member {
    ValueId value = kNone;
    size_t axis = 0;
    size_t rank = 0;
    std::vector<size_t> channels;  ///< For each of its own, the place among the group's.

    /// How its producer gives it the factors. Nothing if a Mul after the producer does.
    std::optional<Passage> passage;

    /// The nodes and inputs that read it with its factors. All others get it as it was.
    std::vector<std::pair<NodeId, size_t>> scaled_uses;
    bool has_other_uses = false;

    /// For each of its channels, one of the group's numbers.
    std::vector<float> pick(std::span<const float> of_group) const;
  };

  /// A layer, and the member that it reads or gives.
  struct Link {
    size_t layer = 0;
    size_t member = 0;
  };

  /// Whether a factor may be negative, which it may if a Mul alone applies it.
  bool allows_signs() const { return members.size() == 1 && !members.front().passage; }

  size_t channel_count = 0;
  std::vector<Member> members;
  std::vector<Link> readers;
  std::vector<Link> writers;

  /// Whether it takes a Mul, or a bound for each channel, on a tensor that is not small. Other
  /// runtimes may not fuse these.
  bool adds_nodes = false;
};

/// In running order. With `allows_mul` false, only those that need none.
std::vector<ChannelGroup> find_channel_groups(const ShapeWalk& shapes, const Layout& layout,
                                              bool allows_mul);

}  // namespace plumb
