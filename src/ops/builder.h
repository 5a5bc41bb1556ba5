#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/rewrite.h"

namespace plumb {

/// The opset that importers write. ONNX Runtime, OpenVINO and TensorRT 8.6 all load it.
inline constexpr int kTranslationOpset = 17;

/// Writes a computation as calls of ONNX's operators, as in `apply("Relu", {x})`. A subclass keeps
/// the values and nodes, and names them: an importer in a new graph, and `Patch` in an old one.
class GraphBuilder {
 public:
  /// Operators and attributes have the meaning that they have in `opset`.
  explicit GraphBuilder(int opset) : opset_(opset) {}
  virtual ~GraphBuilder() = default;

  /// Undefined past an unsupported node.
  virtual DType type_of(ValueId id) const = 0;

  /// `role` becomes part of the constant's name.
  ValueId constant(const Tensor& value, std::string_view role = "constant") {
    return add_constant(value, role);
  }
  ValueId integers(const std::vector<int64_t>& values) { return constant(Tensor::vector(values)); }
  /// A scalar of the same type as `like`.
  ValueId scalar(double value, ValueId like);

  /// Adds a node, and gives its results. kNone is an omitted input. Fails if attributes or types
  /// are wrong.
  ValueId apply(std::string_view type, const ValueIds& inputs, Attributes attributes = {});
  ValueIds apply(std::string_view type, const ValueIds& inputs, Attributes attributes,
                 size_t output_count);

  /// Adds a placeholder for what has no translation, so that all such nodes can be listed at once.
  ValueIds unsupported(OpSpec spec, std::string reason, const ValueIds& inputs);

  /// An operator of the default domain in this builder's opset.
  OpPtr make(std::string_view type, Attributes attributes = {}, size_t output_count = 1) const;

 protected:
  virtual ValueId add_constant(const Tensor& value, std::string_view role) = 0;
  virtual ValueIds add_node(const OpPtr& op, const ValueIds& inputs) = 0;

  /// Whether every input that is given has a known type.
  bool are_typed(const ValueIds& inputs) const;

  /// The checked types of a node's results. They are Undefined at and past an unsupported node.
  std::vector<DType> result_types(const Op& op, const ValueIds& inputs) const;

 private:
  int opset_;
};

/// New nodes for a `Rewrite`. They enter the graph with `replace` or `insert_before`, so a patch
/// that is abandoned leaves only unused values behind.
class Patch : public GraphBuilder {
 public:
  /// A new value is named `prefix` followed by its role or its operator's type. The opset is the
  /// graph's, unless one is given.
  explicit Patch(Rewrite& rewrite, std::string prefix = "");
  Patch(Rewrite& rewrite, std::string prefix, int opset);

  DType type_of(ValueId id) const override { return rewrite_.value(id).dtype; }

  /// As `apply`, with a result called `name`, or nearly so if that is taken.
  ValueId apply_as(const std::string& name, const OpPtr& op, const ValueIds& inputs);

  /// As `apply`, writing a value that the rewrite already has.
  Patch& apply_into(ValueId result, std::string_view type, ValueIds inputs,
                    Attributes attributes = {});

  /// Names the latest node, usually after one that it replaces. `Rewrite` names the others.
  void name_node(std::string name) { nodes_.back().name = std::move(name); }

  /// Puts the nodes in place of `old`. The latest writes the results of the last of `old`.
  void replace(const std::vector<NodeId>& old);

  /// Adds the nodes before the one at `position`, which may be one past the last.
  void insert_before(NodeId position);

 private:
  ValueId add_constant(const Tensor& value, std::string_view role) override;
  ValueIds add_node(const OpPtr& op, const ValueIds& inputs) override;
  ValueIds add_named(const std::string& name, const OpPtr& op, const ValueIds& inputs);

  Rewrite& rewrite_;
  std::string prefix_;
  std::vector<Node> nodes_;
};

}  // namespace plumb
