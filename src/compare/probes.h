#pragma once

// The tensors that a verdict compares: usually the outputs. But if an output comes from a
// selection, such as ArgMax, TopK or NMS, a near tie can change it entirely though nothing is
// wrong, so its ratio is taken of the inputs of the selection.

#include <set>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace plumb {

enum class ProbeKind {
  Values,    ///< Judged by its signal-to-error ratio.
  Indices,   ///< It has no ratio, and counts by the answers that it holds.
  Selected,  ///< Always has to be finite, and is judged on samples where all indices agree.
};

struct Probe {
  ProbeKind kind = ProbeKind::Values;
  std::string tensor;
  std::string output;  ///< The model output that it stands for; may be the tensor itself.

  /// For a tensor that enters a selection, the node that reads it and at which input.
  std::string reader;
  size_t reader_input = 0;
};

/// Whether the node chooses positions by value.
bool selects(const Node& node);

/// For each value, whether it depends on the result of such a node.
std::vector<bool> follows_selection(const Graph& graph);

/// An output with layers of weights after its selection is judged as it stands.
std::vector<Probe> choose_probes(const Graph& reference);

/// The probes of a run of which only some tensors are known: the recorded outputs, and the last
/// recorded tensors before an output that is missing or is a selection.
std::vector<Probe> choose_probes(const Graph& reference, const std::set<ValueId>& recorded);

/// For each value, whether a near tie in a selection can change it, so that it is not judged by
/// value.
std::vector<bool> find_selected(const Graph& graph);

/// The value in `graph` that corresponds to a probe, or kNone.
ValueId find_probe(const Graph& graph, const Probe& probe);

}  // namespace plumb
