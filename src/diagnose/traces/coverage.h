#pragma once

#include <set>

#include "compare/outcome.h"
#include "diagnose/traces/align.h"

namespace plumb::traces {

/// What a dump leaves unproven about the model's outputs, over all samples.
class Coverage {
 public:
  /// The graph must outlive it. `is_selected` says which tensors follow from a choice by value.
  Coverage(const Graph& graph, std::vector<bool> is_selected);

  void add(const std::vector<Placement>& placements, const Values& reference, double pass_mark_db);

  /// None if every output was compared, as it is, in every sample.
  std::vector<Doubt> doubts() const;

 private:
  std::string names_of(const std::set<ValueId>& outputs) const;

  const Graph& graph_;
  std::vector<bool> is_selected_;
  std::set<ValueId> unrecorded_;
  std::set<ValueId> with_fitted_scale_;
  std::set<ValueId> with_fitted_layout_;
  std::set<ValueId> chosen_otherwise_;
};

}  // namespace plumb::traces
