#pragma once

// What `check --on`, `fix --on` and `reduce` share.

#include <memory>

#include "cli/command.h"
#include "data/open_samples.h"
#include "diagnose/foreign/fix_on.h"
#include "diagnose/repair/repair.h"
#include "graph/model.h"
#include "kernels/thread_pool.h"
#include "report/progress.h"

namespace plumb {
struct Scheme;
}

namespace plumb::cli {

/// --on, --python and --timeout.
OptionGroup foreign_options(bool is_required = false);

/// Whether --on was given. Fails on the other two without it.
bool runs_elsewhere(const Arguments& arguments);

/// A model at the chosen precision, with plumb's own check of it and a runtime to try it on.
class ForeignJob {
 public:
  /// With `repairs`, what the precision itself breaks is repaired first.
  explicit ForeignJob(const Invocation& invocation, const RepairOptions* repairs = nullptr);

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
  void prepare_floats(const CheckOptions& options, const RepairOptions* repairs);
  void prepare_integers(const Scheme& scheme, const CheckOptions& options,
                        const RepairOptions* repairs);
  void prepare_stored(const CheckOptions& options);

  const Invocation& given_;
  Arguments arguments_;
  ThreadPool pool_;
  Progress progress_;
  Model model_;
  std::unique_ptr<OpenedSamples> samples_;
  std::unique_ptr<Laboratory> laboratory_;
  std::unique_ptr<Judge> judge_;
  std::unique_ptr<RuntimeSession> session_;
  Handover handover_;
  CheckResult own_;
  std::vector<RuntimeChange> repairs_;
};

ExitStatus check_elsewhere(const Invocation& invocation);
ExitStatus fix_elsewhere(const Invocation& invocation, const RepairOptions& repairs);

}  // namespace plumb::cli
