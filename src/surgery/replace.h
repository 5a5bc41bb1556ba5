#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "candidates/workspace.h"
#include "compare/finding.h"
#include "compare/outcome.h"
#include "surgery/replacement.h"

namespace plumb {

struct ReplaceOptions {
  std::vector<Replacement> replacements;
  double min_sqnr_db = 60;

  /// Makes each new operator; the way to bring in plugins. By default, the registry does.
  std::function<OpPtr(const OpSpec&)> make;
};

struct ReplacedBlock {
  std::string name;
  std::string op;
  size_t node_count = 0;
  std::optional<double> sqnr_db;  ///< Absent if the original cannot be run.
};

struct ReplaceResult {
  Graph graph;
  std::vector<ReplacedBlock> blocks;
  std::vector<Finding> findings;  ///< One for each block that its replacement does not match.
  std::vector<std::string> notes;
  std::vector<Doubt> doubts;

  Outcome outcome() const { return outcome_of(!findings.empty(), doubts); }
};

/// Replaces each block by one node, and compares that node with the block, on the block's own
/// inputs, for every sample. The opset is raised if an operator needs it.
ReplaceResult replace_blocks(const Graph& graph, Workspace& workspace,
                             const ReplaceOptions& options);

}  // namespace plumb
