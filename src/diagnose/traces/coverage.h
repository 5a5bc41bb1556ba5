#pragma once

#include <set>

#include "align/aligner.h"
#include "compare/outcome.h"

namespace plumb::traces {

/// What a dump leaves unproven about the model's outputs, over all samples.
class Coverage {
 public:
  /// The graph must outlive it.
  explicit Coverage(const Graph& graph);

  void add(const DumpedTensors& dumped, const std::vector<AlignedTensor>& aligned,
           const TensorValues& reference, double pass_mark_db);

  /// None if every output was compared, as it is, in every sample. An output is in doubt if it has
  /// no trace, if its scale or its layout could only be fitted, which would hide a fault in either,
  /// or if it is a selection that does not agree.
  std::vector<Doubt> doubts() const;

 private:
  std::string names_of(const std::set<ValueId>& outputs) const;

  const Graph& graph_;
  std::vector<bool> is_selected_;
  std::set<ValueId> unrecorded_;
  std::set<ValueId> with_fitted_scale_;
  std::set<ValueId> with_fitted_layout_;
  std::set<ValueId> chosen_otherwise_;
  std::string float_advice_;
};

}  // namespace plumb::traces
