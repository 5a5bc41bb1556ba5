#pragma once

// What `check --on`, `fix --on` and `reduce` share.

#include <memory>

#include "cli/command.h"
#include "data/open_samples.h"
#include "diagnose/remedies/repair.h"
#include "diagnose/runtimes/fix_on.h"
#include "graph/model.h"
#include "kernels/thread_pool.h"
#include "quantize/plan.h"
#include "report/progress.h"

namespace plumb::cli {

/// --on, --python, --runtime-option and --timeout.
OptionGroup foreign_options(bool is_required = false);

/// Whether --on was given. Fails on the others without it.
bool runs_elsewhere(const Arguments& arguments);

/// A model at the chosen precision, with plumb's own check of it and a runtime to try it on.
class ForeignJob {
 public:
  /// `repairs` are those allowed for what the precision itself breaks.
  explicit ForeignJob(const Invocation& invocation, const RepairOptions& repairs = {});

  const Samples& samples() const { return *samples_; }

  size_t builds() const { return session_->builds(); }

  RuntimeCheck check(bool layers = false);
  RuntimeFix fix();

  /// Clears the line of progress. Call it before printing.
  void finish_work() { progress_.clear(); }
  void write_fixed(const RuntimeFix& fix);
  void report_all_notes(const std::vector<std::string>& notes) const;

  /// `plumb COMMAND` with the same model, data, precision and runtime.
  std::string same_job(std::string_view command) const;
  /// The arguments that python/runners/run_model.py gets, if it is what runs the model.
  std::string runner_arguments() const;

 private:
  /// The model without the faults of its precision, and what was done to it.
  struct Repaired {
    Rehearsed subject;
    std::vector<RuntimeChange> changes;
  };

  void prepare_floats();
  void prepare_integers(const Scheme& scheme);
  void prepare_stored();

  /// Nothing, if the precision needs no repair or has none.
  std::optional<Repaired> repair_precision();
  std::optional<Repaired> repair_floats();
  std::optional<Repaired> repair_integers(const IntegerPlan& plan);

  const Invocation& given_;
  Arguments arguments_;
  ThreadPool pool_;
  Progress progress_;
  Model model_;
  std::unique_ptr<OpenedSamples> samples_;
  std::unique_ptr<Workspace> workspace_;
  std::optional<Comparator> comparator_;
  std::unique_ptr<RuntimeSession> session_;
  CheckOptions options_;
  RepairOptions allowed_;
  std::optional<IntegerPlan> plan_;
  std::string stored_format_;  // of a model that arrived quantized
  Rehearsed subject_;
};

ExitStatus check_elsewhere(const Invocation& invocation);
ExitStatus fix_elsewhere(const Invocation& invocation, const RepairOptions& repairs);

}  // namespace plumb::cli
