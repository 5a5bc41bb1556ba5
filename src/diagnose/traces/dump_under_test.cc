#include "diagnose/traces/dump_under_test.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "diagnose/doubts.h"
#include "diagnose/floats/float_under_test.h"
#include "diagnose/traces/blame.h"
#include "diagnose/traces/coverage.h"
#include "diagnose/traces/formats.h"
#include "diagnose/traces/inputs.h"
#include "diagnose/traces/names.h"
#include "diagnose/traces/pairing.h"
#include "diagnose/traces/resizing.h"
#include "diagnose/traces/scoreboard.h"
#include "diagnose/traces/tf32.h"
#include "passes/simplify.h"
#include "precision/quantized.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

using traces::Placement;
using traces::Values;

/// Until the format is known, an input may be as far off as rounding it to 8 bits makes it.
constexpr double kInputPassMarkDb = 30;

template <typename Item, typename Same>
void add_new(std::vector<Item>& list, std::vector<Item> more, const Same& is_same) {
  for (Item& item : more) {
    if (std::none_of(list.begin(), list.end(),
                     [&](const Item& old) { return is_same(old, item); })) {
      list.push_back(std::move(item));
    }
  }
}

/// Whether two samples show the same fault, which may be worst at a different node in each.
bool is_same_fault(const Finding& a, const Finding& b) {
  return a.cause == b.cause &&
         (a.node == b.node || std::count(a.nodes.begin(), a.nodes.end(), b.node) > 0);
}

bool is_misreading(const Finding& finding) {
  return finding.cause == Cause::ElementType;
}

std::vector<bool> find_pictures(const Samples& samples, size_t input_count) {
  const auto* opened = dynamic_cast<const OpenedSamples*>(&samples);
  std::vector<bool> is_image(input_count);
  for (size_t i = 0; opened != nullptr && i < input_count; ++i) {
    is_image[i] = opened->is_image(i);
  }
  return is_image;
}

class DumpUnderTest final : public ModelUnderTest {
 public:
  DumpUnderTest(const Graph& model, Workspace& workspace, const Dump& dump,
                const TraceOptions& options)
      : model_(model),
        dump_(dump),
        wide_(widen(model, workspace.constants())),
        workspace_(workspace),
        options_(options),
        is_image_(find_pictures(workspace.samples(), wide_.inputs().size())),
        names_(wide_),
        scoreboard_(wide_, workspace.pool()),
        coverage_(wide_, scoreboard_.is_selected()) {}

  /// A sample's tensors are too many to keep, so its faults are located as it is measured.
  Verdict measure() override {
    found_.notes = dump_.notes;
    const std::vector<traces::SamplePair> pairs =
        traces::pair_samples(workspace_.samples(), dump_, found_.notes);
    for (size_t i = 0; i < pairs.size(); ++i) {
      workspace_.report("Checking the traces", i, pairs.size());
      within(fmt::format("the traces of {}", pairs[i].dumped.name),
             [&] { check_sample(pairs[i]); });
    }
    Verdict verdict = scoreboard_.verdict(Tolerance::of(format_, mark_db_));
    verdict.origins = origins_;
    return verdict;
  }

  NumberFormat format() const override { return format_; }
  Graph graph() const override { return model_; }

  void diagnose(CheckResult& result) override {
    result.findings = !result.verdict.passes() && found_.findings.empty() ? explain_by_precision()
                                                                          : found_.findings;
    result.notes = found_.notes;
    result.doubts = found_.doubts;
    for (Doubt& doubt : coverage_.doubts()) {
      result.doubts.push_back(std::move(doubt));
    }
    if (is_quantized(model_)) {
      result.doubts.push_back(doubt_quantized("what the quantization costs is unchecked"));
      result.doubts.back().remedy = "Give the float model from which it was made, in its place.";
    }
    result.dump = {!options_.format, scoreboard_.rows(), scoreboard_.unrecorded_outputs()};
    if (options_.layers) {
      result.layers = scoreboard_.layers(format_.type);
    }
  }

 private:
  void check_sample(const traces::SamplePair& pair) {
    Sample sample = (resized_ ? *resized_ : workspace_.samples()).load(pair.sample);
    Tensors given = workspace_.feed(wide_, sample);
    const DumpedTensors dumped = pair.dumped.load();
    std::vector<ValueId> named(dumped.size());
    std::transform(dumped.begin(), dumped.end(), named.begin(),
                   [&](const DumpedTensor& each) { return names_.find(each.name); });
    traces::find_nameless_inputs(wide_, given, dumped, named);
    const traces::AlignmentJob job{wide_, workspace_.pool(), dumped, named};
    if (const bool is_first = !locator_;
        is_first && adopt_other_resizing(job, pair.sample, given)) {
      sample = resized_->load(pair.sample);
      given = workspace_.feed(wide_, sample);
      traces::find_nameless_inputs(wide_, given, dumped, named);
    }

    origins_[pair.sample] = sample.origin;
    traces::InputCheck inputs = traces::check_inputs(
        job, given, is_image_, std::min(kInputPassMarkDb, options_.min_sqnr_db.value_or(kExactDb)));
    const bool has_right_inputs = inputs.findings.empty();
    for (size_t i = 0; i < given.size(); ++i) {
      // No two programs decode and round a picture quite alike, which is no error of the run's.
      if (has_right_inputs && is_image_[i]) {
        given[i] = inputs.inputs[i];
      }
    }
    const Values reference = traces::all_values(wide_, given, workspace_.pool());
    const Values from_recorded =
        has_right_inputs ? reference : traces::all_values(wide_, inputs.inputs, workspace_.pool());
    traces::RecordedRun run{inputs.inputs,
                            traces::align(job, with_inputs(from_recorded, inputs.inputs)),
                            from_recorded};
    run.is_from_tidl = !dumped.empty() && !dumped.front().claimed_shape.empty();
    if (run.placements.empty() && inputs.placements.empty()) {
      refuse(dumped);
    }
    if (!locator_) {
      choose_standard(run);
    }
    const double outputs_db = scoreboard_.comparator(
        pair.sample, reference, run.placements.empty() ? inputs.placements : run.placements);
    run.has_wrong_outputs = has_right_inputs && outputs_db < mark_db_;
    traces::Blamed blamed;
    if (std::any_of(inputs.findings.begin(), inputs.findings.end(), is_misreading)) {
      blamed.notes = {"the layers are unchecked, since they were fed bytes of the wrong type"};
    } else {
      blamed = locator_->blame(run);
    }

    run.placements.insert(run.placements.begin(), inputs.placements.begin(),
                          inputs.placements.end());
    scoreboard_.record(job, run.placements, reference, blamed.local_db);
    coverage_.add(run.placements, reference, mark_db_);
    blamed.findings.insert(blamed.findings.begin(), inputs.findings.begin(), inputs.findings.end());
    for (Finding& finding : blamed.findings) {
      finding.sample = sample.origin;
    }
    add_new(found_.findings, std::move(blamed.findings), is_same_fault);
    add_new(found_.notes, std::move(blamed.notes), std::equal_to());
  }

  /// The run is judged on the pictures as it resized them. Whether it was meant to is not known.
  bool adopt_other_resizing(const traces::AlignmentJob& job, size_t sample, const Tensors& given) {
    std::optional<traces::OtherResizing> other;
    for (size_t i = 0; i < given.size() && !other; ++i) {
      if (is_image_[i]) {
        other = traces::find_other_resizing(job, options_.data, sample, i, given[i]);
      }
    }
    if (!other) {
      return false;
    }
    resized_ = std::move(other->samples);
    const std::string message = fmt::format(
        "The recorded input is the picture as {} resizes it, to {}; as it was asked for, it "
        "matches to {}. The run was judged on pictures that were resized in its own way.",
        other->flags, describe_db(other->db), describe_db(other->given_db));
    found_.notes.push_back(message);
    if (other->given_db < kInputPassMarkDb) {
      found_.doubts.push_back(
          {.kind = Doubt::Kind::NotCompared,
           .message = "The run resized its pictures in another way than was asked for, so its "
                      "outputs were not compared with those for the samples as given.",
           .remedy = fmt::format("If the model is meant to be fed so, add {}. Otherwise, correct "
                                 "the resizing on the device.",
                                 other->flags)});
    }
    return true;
  }

  Values with_inputs(Values values, const Tensors& inputs) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      values[wide_.inputs()[i]] = inputs[i];
    }
    return values;
  }

  [[noreturn]] static void refuse(const DumpedTensors& dumped) {
    std::vector<std::string> names(dumped.size());
    std::transform(dumped.begin(), dumped.end(), names.begin(),
                   [](const DumpedTensor& each) { return each.name; });
    fail(ErrorKind::Usage,
         "nothing in them matches a tensor of the model, by name or by shape and values; they hold "
         "{}. Check that the model, the sample and its preparation are those of the recorded run",
         names.empty() ? "no tensors" : listed(names, 4));
  }

  void choose_standard(const traces::RecordedRun& run) {
    format_ = options_.format.value_or(traces::guess_format(wide_, run.placements));
    if (format_.type == DType::Float32 && !options_.format) {
      format_ = coarsest_type(model_);
    }
    mark_db_ = options_.min_sqnr_db.value_or(default_pass_mark(format_));
    traces::Standard standard{format_.type, options_.weight_bits, mark_db_};
    if (format_.type == DType::Float32 && !options_.format && !options_.min_sqnr_db) {
      allow_for_tf32(run, standard);
    }
    locator_.emplace(model_, wide_, workspace_, standard);
  }

  void allow_for_tf32(const traces::RecordedRun& run, traces::Standard& standard) {
    const std::optional<double> mark = traces::pass_mark_in_tf32(wide_, run.inputs, run.reference,
                                                                 run.placements, workspace_.pool());
    if (mark && *mark < standard.pass_mark_db) {
      mark_db_ = std::floor(*mark);
      standard.tf32_db = standard.pass_mark_db - mark_db_;
      found_.notes.emplace_back(
          "the error is about as large as TF32 makes it in plumb, so the pass mark allows for "
          "that. NVIDIA's GPUs use TF32 unless trtexec gets --noTF32 or NVIDIA_TF32_OVERRIDE is 0; "
          "<<precision fp32>> holds the run to float32's own mark");
    }
  }

  /// No layer is wrong on its own inputs. If plumb's own narrow run fails too, its causes apply.
  std::vector<Finding> explain_by_precision() {
    if (format_.is_narrow_float()) {
      const CheckOptions options{.min_sqnr_db = mark_db_};
      const bool is_float32 = coarsest_type(model_) == DType::Float32;
      FloatUnderTest in_plumb(simplify(model_),
                              {is_float32 ? std::optional(format_) : std::nullopt}, workspace_,
                              options);
      if (CheckResult own = check(in_plumb); own.fails()) {
        found_.notes.emplace_back("the runtime is not to blame: plumb fails at this precision too");
        return std::move(own.findings);
      }
    }
    return {scoreboard_.describe_decline(mark_db_, format_.type)};
  }

  const Graph& model_;
  const Dump& dump_;
  Graph wide_;
  Workspace& workspace_;
  const TraceOptions& options_;
  std::vector<bool> is_image_;  // for each input
  traces::NameIndex names_;
  traces::Scoreboard scoreboard_;
  traces::Coverage coverage_;
  std::unique_ptr<Samples> resized_;  // in place of the workspace's, if the run resized otherwise
  std::optional<traces::FaultLocator> locator_;
  NumberFormat format_;
  double mark_db_ = 0;
  std::map<size_t, std::string> origins_;
  CheckResult found_;  // the findings, notes and doubts so far
};

}  // namespace

std::unique_ptr<ModelUnderTest> dump_under_test(const Graph& model, Workspace& workspace,
                                                const Dump& dump, const TraceOptions& options) {
  return std::make_unique<DumpUnderTest>(model, workspace, dump, options);
}

}  // namespace plumb
