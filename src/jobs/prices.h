#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compare/accuracy/scorer.h"
#include "jobs/testbed.h"

namespace plumb::jobs {

/// Works out what each step of a quantized model's repair gives and costs. The job and the testbed
/// must outlive it.
class PriceList {
 public:
  /// `steps` are those of the repair in plumb, and must not be empty.
  PriceList(Job& job, Testbed& testbed, const std::vector<RepairStep>& steps);

  /// Adds the steps of a repair on a runtime, which began where the one in plumb ended.
  void continue_on_runtime(const std::vector<RepairStep>& steps);

  /// `accuracy` has the first and the last step already, so the scorer is only for those between.
  /// It is null if there is no time left for them.
  void measure_accuracy(const AccuracySummary& accuracy, AccuracyScorer* scorer);

  /// Takes a build for each row. Notes it if the last is no faster than the float model.
  void measure_latency(const RuntimeSetup& setup);

  /// Gives the summary the prices and, if layers were widened, the code that excludes those.
  void report(RepairSummary& summary) const;

 private:
  struct Row {
    Price price;
    Graph graph;
    WideShare wide;
    std::optional<ExportedModel> exported;  ///< If the runtime has been given it already.
  };

  void add_step(const RepairStep& step, const RepairStep* before, const Graph& first);
  std::optional<double> time_row(const Row& row, const RuntimeSetup& setup) const;
  void note_speed(const std::string& runtime) const;
  const Row& first_quantized() const { return rows_[float_model_ != nullptr ? 1 : 0]; }

  Job& job_;
  Workspace& workspace_;
  const Graph* float_model_;  // null if there is none, and otherwise the first row
  std::vector<Row> rows_;
  AccuracyMetric headline_;
};

}  // namespace plumb::jobs
