#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ops/builder.h"

namespace plumb::caffe {

/// A declaration of exactly these sizes.
DeclaredShape exactly(const Shape& shape);

/// Builds a graph of standard ONNX operators from Caffe's layers, one layer after another:
/// `begin_layer`, any number of `apply`, then `name_result` for each of its tensors.
///
/// The node that gives a layer's first named result takes the layer's name. Its other nodes and
/// tensors get names derived from it, which never displace one of the user's, and every one of its
/// nodes has the layer as its source. Nodes that no output needs are kept.
///
/// Shapes that do not fit are left for `ShapeWalk` to find, where they can be explained.
class Translator final : public GraphBuilder {
 public:
  Translator() : GraphBuilder(kTranslationOpset) {}

  /// A float32 input, from whose shape `shape_of` follows the others.
  ValueId add_input(const std::string& name, const Shape& shape);

  void begin_layer(std::string name) { layer_ = std::move(name); }

  DType type_of(ValueId id) const override { return values_.at(id).value.dtype; }

  /// Names `id` as the user's tensor `name`. If it already has such a name, or an earlier layer
  /// made it, the result is an Identity of it, or for a constant a second reference to it.
  ValueId name_result(ValueId id, const std::string& name);

  /// Calls a tensor that is not the user's "LAYER/ROLE", for where a report may mention it.
  ValueId label(ValueId id, std::string_view role);

  /// Records the shape that a tensor has, for the outputs of an export.
  void declare(ValueId id, DeclaredShape shape) {
    values_.at(id).value.declared = std::move(shape);
  }

  /// Absent unless `id` is a constant.
  const Tensor& constant_of(ValueId id) const { return values_.at(id).value.constant; }

  /// Absent past an unsupported layer or shapes that do not fit, and where it depends on data.
  std::optional<Shape> shape_of(ValueId id) const;

  /// The error of the first node whose input shapes do not fit, if there is one.
  const std::optional<std::string>& first_misfit() const { return first_misfit_; }

  Graph finish(ValueIds outputs) &&;

 private:
  struct DraftValue {
    Value value;  ///< `finish` makes its name unique. `source` is set if it is the user's.
    std::string layer;
    NodeId producer = kNone;
    Operand example;
  };

  struct DraftNode {
    Node node;
    bool has_layer_name = false;
  };

  ValueId add_constant(const Tensor& value, std::string_view role) override;
  ValueIds add_node(const OpPtr& op, const ValueIds& inputs) override;
  std::vector<Operand> example_results(const OpPtr& op, const ValueIds& inputs);
  void settle_names();

  std::string layer_;
  std::optional<std::string> last_named_layer_;
  std::optional<std::string> first_misfit_;
  std::deque<DraftValue> values_;
  std::vector<DraftNode> nodes_;
  ValueIds inputs_;
};

}  // namespace plumb::caffe
