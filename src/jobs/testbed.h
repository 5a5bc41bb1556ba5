#pragma once

#include <memory>
#include <optional>
#include <string>

#include "diagnose/generation_check.h"
#include "diagnose/runtimes/runtime_under_test.h"
#include "jobs/calibrator.h"

namespace plumb::jobs {

/// How the request wants the outputs judged. Fails if it names one that the reference lacks.
const Judging& judging_of(const Job& job, const Graph& reference);

/// The check's options from the request. This loads the request's reference model.
CheckOptions check_options(Job& job);

/// The job's model at the request's precision, with the data and reference to check it against. The
/// job's model must not change while one of these is under test.
class Testbed {
 public:
  Testbed(Job& job, CheckOptions options);
  Testbed(const Testbed&) = delete;
  Testbed& operator=(const Testbed&) = delete;

  const OpenedSamples& samples() const { return samples_; }
  Workspace& workspace() { return workspace_; }

  /// The same samples, if the request asks for a generation. Otherwise null.
  Continuations* continuations() { return dynamic_cast<Continuations*>(decoder_samples_.get()); }

  /// The request's reference, or else the job's model as it is typed.
  const Graph& reference() const {
    return options_.reference ? *options_.reference : job_.model().graph;
  }

  /// On the job's device, and quantized if need be. The testbed must outlive the result.
  std::shared_ptr<EngineUnderTest> in_plumb();

  /// The model on the CPU in its own types, whatever precision the request asks for.
  std::shared_ptr<EngineUnderTest> as_typed() { return without_calibration({}); }

 private:
  std::shared_ptr<EngineUnderTest> quantized();
  std::shared_ptr<EngineUnderTest> without_calibration(const PrecisionRequest& precision);

  Job& job_;
  CheckOptions options_;
  std::unique_ptr<DecoderSamples> decoder_samples_;
  const OpenedSamples& samples_;
  Workspace workspace_;
  std::optional<Calibrator> calibrator_;
};

/// A `Testbed` for the request's external runtime. It opens the job's model itself.
class RuntimeTestbed {
 public:
  explicit RuntimeTestbed(Job& job);

  const RuntimeSetup& setup() const { return setup_; }
  Testbed& testbed() { return testbed_; }

  /// What the runtime is given: the user's file unchanged, or the form that plumb would export.
  ExportedModel exported() const;

  /// Has measured the generations on the runtime, if the request asks for any.
  GenerationCheck check_generation();

  /// Measures the model in plumb first. The testbed must outlive the result.
  std::shared_ptr<RuntimeUnderTest> on_runtime(bool in_depth);

 private:
  std::shared_ptr<const SourceFile> source_;  // if the user's own file is handed over
  const Graph* as_read_;                      // if it is also judged as it is
  std::unique_ptr<RuntimeSession> session_;
  Testbed testbed_;
  RuntimeSetup setup_;
};

/// The repairs that the request and the target allow. Fails if they allow none.
RepairOptions repair_options(const Job& job);

/// Adds the result to the report, with the commands to run next. The suggested `fix` command writes
/// to `fixed_path`, and is left out if that is empty.
void report_check(Job& job, CheckResult result, const std::string& fixed_path);

/// Adds each result so far to the report in the same way, and shows that to the request's listener.
ResultListener interim_reporter(Job& job, const std::string& fixed_path = "",
                                const GenerationCheck* generation = nullptr);

/// Checks the model, and gives the report the result and the charts.
void check_and_report(Job& job, EngineUnderTest& model, Testbed& testbed,
                      const std::string& fixed_path);

}  // namespace plumb::jobs
