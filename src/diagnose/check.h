#pragma once

// A check measures a model, and looks for causes only if it fails. Ranges and errors only suggest
// where to look, since healthy models hold infinities and broken ones often do not. So each finding
// is confirmed by an experiment: a variant of the model that differs in that one thing.
//
// Each kind of `ModelUnderTest` describes its own search: floats/find_causes.h,
// integers/findings.h, models/differences.h, devices/device_under_test.h,
// runtimes/runtime_checker.h and traces/dump_under_test.h.

#include <memory>
#include <optional>

#include "compare/comparator.h"
#include "diagnose/check_result.h"

namespace plumb {

class ModelPair;
struct IntegerPlan;
struct RepairOptions;
class RepairSearch;

struct CheckOptions {
  std::optional<Graph> reference;  ///< By default, the model itself in float32.
  std::optional<double> min_sqnr_db;
  bool layers = false;
  /// In float32, check the kernels of an ordinary run, including Winograd convolution. Turn this
  /// off when plumb's run is only the baseline for another runtime.
  bool as_shipped = true;
  /// Doubt a float16 model that only half arithmetic breaks, unless the arithmetic was given. Turn
  /// this off when the device itself will be judged.
  bool doubts_device = true;
  /// Look for the roundings that make a model which plumb quantized fail.
  bool ranks_roundings = true;
  /// Keep the verdict's size bounded, which rules out splitting it by sample, as repairs and the
  /// diagnosis of a device do.
  bool condenses_verdicts = false;
  /// Where the layer table is measured. The verdict of a device takes a `DeviceUnderTest`.
  std::shared_ptr<const Backend> backend = cpu_backend();
};

/// A model in a format, on whatever runs it, with the samples and the reference that judge it.
/// `check` and `repair` know no more of a model than this.
class ModelUnderTest {
 public:
  ModelUnderTest() = default;
  ModelUnderTest(const ModelUnderTest&) = delete;
  ModelUnderTest& operator=(const ModelUnderTest&) = delete;
  virtual ~ModelUnderTest() = default;

  /// Compares it with the reference, on all samples.
  virtual Verdict measure() = 0;

  /// The same on the worst of the devices that it may be deployed to, which a repair must satisfy.
  virtual Verdict measure_worst_case() { return measure(); }

  /// Whether that worst case was half arithmetic, which the user did not ask for.
  virtual bool is_worst_in_half() const { return false; }

  /// Valid only after `measure`.
  virtual NumberFormat format() const = 0;

  /// Adds to a result that has its verdict what is known without a search, such as where it ran.
  virtual void summarize(CheckResult& /*result*/) {}

  /// Completes a result that has its verdict: the causes of a failure, the doubts and the layers.
  virtual void diagnose(CheckResult& result) = 0;

  /// The same, but findings that come early are also given to the listener, in their final order.
  void diagnose_aloud(CheckResult& result, FindingListener listener);

  /// Whether the model passes. An override may apply further checks besides the verdict.
  virtual bool passes(const Verdict& verdict) { return verdict.passes(); }

  /// A search for repairs that uses only `samples`; the model must outlive it. Null if this kind of
  /// model has no remedies.
  virtual std::unique_ptr<RepairSearch> search_repairs(const SampleIds& samples,
                                                       const RepairOptions& options);

  /// Completes the result of a repair that has ended in this model.
  virtual void describe_repair(CheckResult& result, const RepairOptions& /*options*/) {
    diagnose(result);
  }

  /// The typed graph that would be deployed, and the float graph from which it was made.
  virtual Graph graph() const = 0;
  virtual Graph float_graph() const { return graph(); }

  /// What runs it, if plumb does.
  virtual std::shared_ptr<const Backend> backend() const { return cpu_backend(); }

  /// Null unless plumb has quantized it.
  virtual const IntegerPlan* integer_plan() const { return nullptr; }

 protected:
  /// For `diagnose` to call with a finding, if more work follows it.
  const FindingListener& announce() const { return announce_; }

 private:
  FindingListener announce_ = [](const Finding& /*finding*/) {};
};

/// A model that runs on plumb's own engine. Its repaired variants share its comparator.
class EngineUnderTest : public ModelUnderTest {
 public:
  Comparator& comparator() const { return *comparator_; }
  Workspace& workspace() const { return comparator_->workspace(); }
  const CheckOptions& options() const { return options_; }

  Verdict measure() override { return comparator_->compare(graph(), workspace().all_samples()); }

  /// A variant in which those nodes compute in float32. Null if none of them can be widened.
  virtual std::shared_ptr<EngineUnderTest> with_float32(
      const std::vector<std::string>& /*nodes*/) const {
    return nullptr;
  }

 protected:
  /// Compares with the options' reference or, without one, with `original`. The workspace and the
  /// options must outlive it.
  EngineUnderTest(const Graph& original, const Tolerance& tolerance, Workspace& workspace,
                  const CheckOptions& options);
  explicit EngineUnderTest(const EngineUnderTest* original)
      : comparator_(original->comparator_), options_(original->options_) {}

  /// `model` aligned with the options' reference, on the sample that decides the verdict. It is
  /// kept, and so is for one model only.
  const ModelPair& pair_with_reference(const Graph& model, const Verdict& verdict);

  /// If the check fails, and `model` computes something other than the options' reference, adds the
  /// findings on that. They come before any fault of the precision, which they would distort.
  bool explain_differences(const Graph& model, CheckResult& result);

  /// The doubts and notes that any format can have.
  void add_caveats(CheckResult& result) const;

 private:
  std::shared_ptr<Comparator> comparator_;
  const CheckOptions& options_;
  std::shared_ptr<const ModelPair> pair_;
};

/// Is the model right on its samples? If not, where and why? The listener gets a failing verdict
/// before the search starts, and again with each early finding. If the budget runs out, the result
/// is what has been found, and never a pass; with no verdict to give, this throws Stopped.
CheckResult check(ModelUnderTest& model, const ResultListener& listener = {});

}  // namespace plumb
