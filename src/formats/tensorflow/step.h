#pragma once

// What the rule for one of TensorFlow's operators works with. TFLite and OpenVINO took many of
// those operators over, and their importers use the same rules.
//
// ONNX's layers want channels first, and TensorFlow's tensors mostly have them last. A layer's
// result therefore stays as ONNX gave it, marked as moved, and rules that do not care about the
// order of axes pass that on. A Transpose appears only where some reader needs the other order.

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "formats/draft/draft.h"
#include "formats/tensorflow/graph_def.h"
#include "ops/op_reader.h"

namespace plumb::tensorflow {

/// One of TensorFlow's tensors.
struct Edge {
  Edge() = default;
  Edge(ValueId value, bool moved = false) : id(value), is_moved(moved) {}

  ValueId id = kNone;     ///< kNone on the branch that a Switch did not take.
  bool is_moved = false;  ///< In channels-first layout. Its rank is known, and 3 or more.
};

using Edges = std::vector<Edge>;

/// The name suffix of a moved value, since its layout differs from the user's tensor's.
inline constexpr std::string_view kMovedSuffix = ":nchw";

/// Where TensorFlow's `axis`, which may count from the end, lies in a moved value.
int64_t moved_axis(int64_t axis, size_t rank);

/// For each axis of a moved value, the axis of TensorFlow's that it is: 0, 3, 1, 2.
std::vector<int64_t> moved_order(size_t rank);

/// The inverse: 0, 2, 3, 1.
std::vector<int64_t> restored_order(size_t rank);

/// The state of one graph's translation.
struct Translation {
  /// The user's names for a tensor and for the node that makes it, which an input lacks.
  struct Origin {
    std::string tensor;
    std::string maker;
  };

  Draft draft;

  /// Says that `edge` is a tensor of the user's.
  void name(Edge edge, Origin origin);

  /// Applies the rule for one of TensorFlow's operators.
  Edges apply(const std::string& type, Edges inputs, Attributes attributes = {});

  /// The value in TensorFlow's own order of axes.
  ValueId plain(Edge edge);

  /// The value with its last axis second. `rank` is what the reader takes it to be.
  ValueId moved(Edge edge, size_t rank);

  /// By value: the user's tensor that it is, and its cached transposed copies.
  std::map<ValueId, Origin> origins;
  std::map<ValueId, ValueId> plain_twins;
  std::map<ValueId, ValueId> moved_twins;
};

/// One node, being translated. It reads the node's attributes.
class Step : public OpReader {
 public:
  /// Gives the step of the node that makes an input.
  using Producers = std::function<Step(size_t input)>;

  /// The node must outlive the step.
  Step(Translation& translation, const NodeDef& node, Edges inputs, Producers producers = {});

  const NodeDef& node() const { return node_; }
  const std::string& type() const { return node().spec.type; }
  Translation& translation() const { return translation_; }
  Draft& draft() const { return translation_.draft; }

  size_t input_count() const { return inputs_.size(); }

  /// An input as it is held. Fails if the node has too few.
  Edge edge(size_t input);
  Edges edges(size_t begin, size_t end);

  /// An input in TensorFlow's own order of axes.
  ValueId plain(size_t input) { return translation_.plain(edge(input)); }
  ValueId plain_value(Edge held) { return translation_.plain(held); }
  ValueId moved_value(Edge held, size_t rank) { return translation_.moved(held, rank); }

  /// An input of sizes or positions, as int64.
  ValueId indices(size_t input) { return draft().cast(plain(input), DType::Int64); }

  /// Absent unless the input is a constant.
  const Tensor& constant(size_t input) { return draft()[plain(input)].constant; }

  /// Fails as Unsupported, calling the input `what`, unless it is a constant.
  const Tensor& require_constant(size_t input, std::string_view what);

  /// Fails as Unsupported if it is unknown.
  size_t require_rank(Edge held) const;
  std::optional<size_t> rank_of(Edge held) const;

  /// The sizes of a tensor, as int64 in TensorFlow's order.
  ValueId shape_of(Edge held);

  /// The element type that an attribute names.
  DType element_type(std::string_view attribute, DType fallback);

  /// The node that makes an input, to read again as part of this one. Nothing outside a GraphDef.
  std::optional<Step> producer(size_t input);

  /// Fails if an attribute or an input was not read, or the rule's results make no sense.
  void require_all_used(const Edges& results);

 private:
  Translation& translation_;
  const NodeDef& node_;
  Edges inputs_;
  Producers producers_;
  size_t inputs_read_ = 0;
};

/// Tensors brought to one layout, so that they broadcast against each other. All are moved if one
/// was and the ranks allow it.
struct Aligned {
  ValueIds ids;
  bool is_moved = false;
};

Aligned align(Step& step, const Edges& edges);

/// A value, with TensorFlow's axis numbers translated to its layout.
struct AxesOf {
  ValueId id;
  std::vector<int64_t> axes;
  bool is_result_moved = false;
};

/// For an operator that keeps the rank.
AxesOf along_axes(const Step& step, Edge x, std::vector<int64_t> axes);

/// For an operator that drops those axes.
AxesOf without_axes(Step& step, Edge x, const std::vector<int64_t>& axes);

inline constexpr std::string_view kNoControlFlow =
    "a tf.cond or tf.while_loop that depends on data is not supported";

using Rule = std::function<Edges(Step&)>;
using Rules = std::map<std::string_view, Rule, std::less<>>;

const Rules& all_rules();

void add_array_rules(Rules& rules);
void add_control_rules(Rules& rules);
void add_convolution_rules(Rules& rules);
void add_layer_rules(Rules& rules);
void add_math_rules(Rules& rules);
void add_reduction_rules(Rules& rules);
void add_slicing_rules(Rules& rules);

}  // namespace plumb::tensorflow
