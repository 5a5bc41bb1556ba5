#pragma once

#include <map>
#include <string>
#include <vector>

#include "align/aligner.h"
#include "diagnose/check_result.h"

namespace plumb::traces {

/// A row for each dumped tensor: what it was aligned with, and how it fared on its worst sample.
class TraceTable {
 public:
  /// The graph must outlive it.
  explicit TraceTable(const Graph& graph) : graph_(graph) {}

  void add(const AlignmentJob& job, const std::vector<AlignedTensor>& aligned,
           const TensorValues& reference, const LocalErrors& local);

  const std::vector<TraceRow>& rows() const { return rows_; }
  std::vector<std::string> unrecorded_outputs() const;

  /// For outputs that are wrong though no layer is: where the errors have added up to too much.
  Finding describe_decline(double pass_mark_db, DType format) const;

 private:
  const TraceRow* row_of(ValueId id) const;

  const Graph& graph_;
  std::vector<TraceRow> rows_;
  std::map<std::string, size_t> rows_by_name_;
  std::map<ValueId, size_t> rows_by_tensor_;
};

}  // namespace plumb::traces
