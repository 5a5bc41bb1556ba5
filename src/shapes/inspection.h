#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compare/finding.h"
#include "compare/outcome.h"
#include "graph/graph.h"

namespace plumb {

/// An input or output of the model, or of a layer.
struct TensorSummary {
  std::string name;
  DType dtype = DType::Undefined;
  std::optional<DeclaredShape> declared;
  std::optional<Shape> shape;  ///< Absent if it cannot be known without running the model.
};

struct LayerSummary {
  std::string name;
  std::string type;
  std::vector<TensorSummary> outputs;
  bool is_believed = false;  ///< Its shapes are the model's declared ones, not inferred.
  int64_t parameters = 0;    ///< A constant counts where it is first read.
  int64_t macs = 0;
};

struct OperatorSummary {
  std::string type;
  int64_t nodes = 0;
  int64_t parameters = 0;
  int64_t macs = 0;
};

/// A group of nodes that plumb cannot run, all for the same reason.
struct UnsupportedNodes {
  std::string type;
  std::string reason;
  std::vector<std::string> nodes;
};

/// What can be said of a model without running it.
struct Inspection {
  std::vector<TensorSummary> inputs;
  std::vector<TensorSummary> outputs;
  std::vector<LayerSummary> layers;        ///< Those of the main graph, in running order.
  std::vector<OperatorSummary> operators;  ///< Costliest first.
  OperatorSummary total;
  int64_t unchecked_nodes = 0;  ///< Those whose shapes could not be computed.
  std::vector<UnsupportedNodes> unsupported;
  std::vector<Finding> findings;
  std::vector<std::string> notes;

  /// Has one entry if the model has nodes that plumb cannot run, and is otherwise empty.
  std::vector<Doubt> doubts() const;
  Outcome outcome() const { return outcome_of(!findings.empty(), doubts()); }
};

/// Inspects the graph with these inputs.
Inspection inspect(const Graph& graph, std::vector<Operand> inputs);

/// Inspects the graph with its declared input shapes. Values are assumed for dynamic dimensions,
/// and a note lists them. A failure that may be due to that assumption is a note, not a finding.
Inspection inspect(const Graph& graph);

}  // namespace plumb
