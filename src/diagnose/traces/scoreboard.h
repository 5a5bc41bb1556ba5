#pragma once

#include <map>
#include <memory>

#include "diagnose/traces/align.h"
#include "diagnose/traces/dump_under_test.h"

namespace plumb::traces {

/// How the recorded tensors compare with the reference, over all samples.
class Scoreboard {
 public:
  /// Both must outlive the scoreboard.
  Scoreboard(const Graph& graph, ThreadPool& pool);

  /// Adds a sample to the verdict, and returns its worst ratio.
  double comparator(size_t sample, const Values& reference,
                    const std::vector<Placement>& placements);

  /// Adds a sample to the tables.
  void record(const AlignmentJob& job, const std::vector<Placement>& placements,
              const Values& reference, const std::map<std::string, double>& local_db);

  const std::vector<bool>& is_selected() const { return is_selected_; }
  Verdict verdict(Tolerance tolerance) const;
  const std::vector<TraceRow>& rows() const { return rows_; }
  std::vector<LayerRow> layers(DType format) const;
  std::vector<std::string> unrecorded_outputs() const;

  /// For outputs that are wrong though no layer is: where the errors have added up to too much.
  Finding describe_decline(double pass_mark_db, DType format) const;

 private:
  struct Judged {
    std::unique_ptr<PartMap> parts;
    std::vector<Measurement> measurements;  ///< The whole, and then each part.
  };

  std::vector<const Placement*> choose_judged(const std::vector<Placement>& placements) const;
  Judged& judged_for(ValueId id);
  const TraceRow* row_of(ValueId id) const;

  const Graph& graph_;
  ThreadPool& pool_;
  std::vector<bool> is_selected_;  // whether a tensor follows from a choice by value
  std::map<ValueId, Judged> judged_;
  std::vector<TraceRow> rows_;
  std::map<std::string, size_t> rows_by_name_;
  std::map<ValueId, size_t> rows_by_tensor_;
  std::map<ValueId, std::pair<Shape, Range>> ranges_;
};

}  // namespace plumb::traces
