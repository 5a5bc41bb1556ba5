#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "graph/decoder_bindings.h"
#include "ops/shape_walk.h"

namespace plumb {

/// The lengths of one step.
struct StepLengths {
  int64_t tokens = 0;
  int64_t past = 0;

  int64_t total() const { return tokens + past; }
};

/// Which steps a graph is meant for. A merged model has a branch for each of the last two.
enum class StepKind { Any, First, OneToken };

/// A shape whose sizes are linear in the lengths of a step.
struct ShapeRule {
  struct Size {
    int64_t fixed = 0;
    int64_t per_token = 0;
    int64_t per_past = 0;

    auto operator<=>(const Size&) const = default;
  };

  Shape at(StepLengths lengths) const;
  auto operator<=>(const ShapeRule&) const = default;

  std::vector<Size> sizes;
};

/// How a decoder's values depend on the lengths of a step, from its shapes at a few of them.
class LengthProbe {
 public:
  /// The batch and the other inputs are those of `sequence`. The graph must outlive the probe.
  LengthProbe(const Graph& graph, const DecoderBindings& decoder, const Tensors& sequence,
              StepKind kind);

  const Graph& graph() const { return graph_; }
  int64_t batch() const { return batch_; }

  /// At the last of the lengths, which differ from each other. Absent if its shape is unknown.
  const Operand& operator[](ValueId id) const { return walks_.back()[id]; }
  StepLengths lengths() const { return lengths_.back(); }

  /// Whether `holds(walk, lengths)` at all of them.
  template <typename Test>
  bool always(const Test& holds) const {
    return std::equal(walks_.begin(), walks_.end(), lengths_.begin(), holds);
  }

  std::optional<ShapeRule> rule_of(ValueId id) const;

  /// Whether it depends on the tokens, the cache or the encoder's result, and not just on masks,
  /// positions and shapes.
  bool is_activation(ValueId id) const { return id != kNone && is_activation_[id]; }

  /// Whether it is no activation, and may change in size or as a size while the cache grows.
  bool follows_length(ValueId id) const { return id != kNone && follows_length_[id]; }

  /// Whether it follows from comparing one length or position with a threshold, as the choice among
  /// rotary tables does. The probe sees only one side of that.
  bool is_switched(ValueId id) const { return id != kNone && is_switched_[id]; }
  bool has_switch() const { return std::ranges::count(is_switched_, true) > 0; }

  /// The one number that a value holds at every length.
  std::optional<double> steady_number(ValueId id) const;

 private:
  bool grows(ValueId id) const;
  bool switches(const Node& node) const;
  void classify(const DecoderBindings& decoder);

  const Graph& graph_;
  int64_t batch_;
  std::vector<StepLengths> lengths_;
  std::vector<ShapeWalk> walks_;
  std::vector<bool> is_activation_;
  std::vector<bool> follows_length_;
  std::vector<bool> is_switched_;
};

}  // namespace plumb
