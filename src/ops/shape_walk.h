#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "ops/infer_results.h"

namespace plumb {

/// A supposition about one node, to see what the shapes would be if it held.
struct ShapeEdit {
  OpPtr op;                          ///< In place of the node's own.
  std::map<size_t, Operand> inputs;  ///< In place of these of its inputs.
  std::map<size_t, Shape> outputs;   ///< In place of the shapes that its rule gives.
  bool is_skipped = false;           ///< Its results are unknown, so it cannot fail.
};

using ShapeEdits = std::map<NodeId, ShapeEdit>;

/// The shapes in a graph, worked out node by node without running it. Only small tensors, such as
/// shapes and axes, are computed. Where a rule cannot be applied, the walk goes on with the shape
/// that the model declares, or with none. It ends at the first node whose inputs do not fit.
class ShapeWalk {
 public:
  enum class Basis {
    Unknown,
    Computed,
    Declared,  ///< Unsupported, dependent on data, or after such a node: the model is believed.
  };

  struct Outcome {
    Basis basis = Basis::Unknown;
    int64_t macs = 0;
    std::string refusal;  ///< Why plumb cannot run it, where that shows only with its shapes.
  };

  struct Failure {
    NodeId node = kNone;
    std::string message;
    std::shared_ptr<const ShapeWalk> body;  ///< The walk of its body, if it failed in there.
  };

  /// `graph` must outlive the walk. An absent input is one whose shape is unknown.
  ShapeWalk(const Graph& graph, std::vector<Operand> inputs, ShapeEdits edits = {});

  const Graph& graph() const { return *graph_; }
  const std::vector<Operand>& inputs() const { return inputs_; }
  const ShapeEdits& edits() const { return edits_; }

  /// Absent if the shape is unknown, or `id` is kNone.
  const Operand& operator[](ValueId id) const { return InputList<Operand>(values_)[id]; }

  /// A node's inputs, edits included.
  std::vector<Operand> operands(NodeId id) const;
  const Outcome& outcome(NodeId id) const { return outcomes_[id]; }
  const std::optional<Failure>& failure() const { return failure_; }
  int64_t macs() const;

 private:
  std::vector<Operand> results_of(NodeId id);
  std::vector<Operand> branch_results(NodeId id, const std::vector<Operand>& operands);
  std::vector<Operand> loop_results(NodeId id, const std::vector<Operand>& operands);
  std::vector<Operand> walk_body(NodeId id, ShapeWalk body);
  Operand declared_operand(ValueId id) const;
  void visit(NodeId id);

  const Graph* graph_;
  std::vector<Operand> inputs_;
  ShapeEdits edits_;
  std::map<std::string, int64_t> symbols_;
  std::vector<Operand> values_;
  std::vector<Outcome> outcomes_;
  std::optional<Failure> failure_;
};

/// Real inputs, as a walk takes them.
std::vector<Operand> operands_of(const Tensors& inputs);

/// Whether the value has a declared shape, with no open size.
bool has_fixed_shape(const Value& value);

inline constexpr int64_t kTypicalImageSide = 224;

/// The graph's inputs as declared, with each open size guessed: 1 on the first axis, 3 for the
/// channels of a picture, and `size` elsewhere. One without a declared shape is absent.
std::vector<Operand> guess_inputs(const Graph& graph, int64_t size = kTypicalImageSide);

}  // namespace plumb
