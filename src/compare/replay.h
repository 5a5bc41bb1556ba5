#pragma once

// Checks tensors that were computed elsewhere. plumb recomputes each from the recorded tensors
// before it, so that an error shows at the node where it starts and does not propagate.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "candidates/runtime_candidate.h"
#include "candidates/workspace.h"
#include "compare/verdict.h"

namespace plumb {

/// One recorded tensor, against its replay.
struct LocalError {
  ValueId tensor = kNone;
  Tensor expected;  ///< Both are in the tensor's carrier type.
  Tensor recorded;
  double db = kExactDb;  ///< kBrokenDb if it has a flaw.
  Flaw flaw = Flaw::None;
  ErrorSums sums;  ///< What `db` comes from, for pooling with other samples.
};

/// How well `recorded` agrees with `expected`, as values of `tensor`. Places where `expected` is
/// not finite are left out. A quantized tensor may be off by one step here and there.
LocalError compare_locally(const Graph& graph, ValueId tensor, const Tensor& expected,
                           const Tensor& recorded);

/// Runs a typed graph node by node, with Q/DQ as it is written. Bodies count as single nodes.
class Replayer {
 public:
  Replayer(Graph graph, Workspace& workspace,
           std::shared_ptr<const Backend> backend = cpu_backend());

  /// On that engine as it is, and never more widely. Its integer groups count as single nodes.
  Replayer(Engine engine, Workspace& workspace)
      : workspace_(workspace), typed_(std::move(engine)) {}

  const Graph& graph() const { return typed_.graph(); }
  Workspace& workspace() const { return workspace_; }

  /// An entry for each recorded tensor, in execution order, except those computed from a NaN or
  /// from a tensor of the wrong shape. A runtime may use float32 where the graph asks for a narrow
  /// type, so with `allows_width` each tensor is also replayed in float32, and the closest match
  /// counts.
  std::vector<LocalError> replay(const Tensors& inputs, const Recording& recording,
                                 bool allows_width = true) const;

  /// The named tensors, in their own types, from a run with `errors` injected. Nothing, if they
  /// make the run fail.
  std::optional<Recording> run(const Tensors& inputs, const std::vector<std::string>& names,
                               std::span<const LocalError> errors = {}) const;

 private:
  void allow_for_width(const Tensors& inputs, const Recording& recording,
                       std::vector<LocalError>& errors) const;

  Workspace& workspace_;
  Engine typed_;
  std::optional<Engine> wide_;  // only for a narrow graph
};

}  // namespace plumb
