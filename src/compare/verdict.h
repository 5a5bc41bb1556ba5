#pragma once

// Whether a model's outputs survive. Two things are measured against the float32 reference: the
// ratio of signal to error, in dB, and the agreement, which is the share of the reference's answers
// that stay the same. They decide in this order.
// 1. A new NaN or infinity, or another shape, fails. Places where the reference is NaN are
//    unchecked, and an output that is nothing but NaN fails.
// 2. An agreement under `kLeastAgreement` fails, whatever the ratio. `Agreement` says which changes
//    are excused as chance.
// 3. One from `kSureAgreement` up passes, whatever the ratio, if there is enough evidence: see
//    `Agreement::settles` and `Verdict::is_excused`.
// 4. Otherwise the ratio must reach the pass mark: on the worst sample in floats, and on the median
//    sample in a quantized model. There, one ruined sample fails too, and its ratio is then the one
//    that is reported.
//
// A limit on the divergence takes the place of the last three, for outputs of classes. `Tolerance`
// holds the limits, probes.h says which tensors are compared, and kind_metrics.h how the ratio of
// each kind is taken.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "candidates/candidate.h"
#include "candidates/workspace.h"
#include "compare/agreement.h"
#include "compare/meaning.h"
#include "compare/probes.h"
#include "compare/tolerance.h"

namespace plumb {

/// Why a tensor is wrong whatever the pass mark.
enum class Flaw { None, NaN, Infinity, OtherShape, ReferenceNaN };

/// One tensor on one sample.
struct Metric {
  size_t sample = 0;
  std::optional<double> sqnr_db;    ///< Absent if it was not judged; kBrokenDb if it has a flaw.
  std::optional<double> agreement;  ///< For indices, the share that is the same.
  Flaw flaw = Flaw::None;
  bool has_unchecked = false;  ///< The reference is NaN in places, where nothing can be said.
  size_t count = 0;            ///< Of the values that were compared.
  double signal = 0;           ///< The sum of their squares, in the reference.
  double noise = 0;            ///< The sum of the squares of their errors.
  /// For logits and probabilities the divergence, for embeddings one less the lowest cosine, and
  /// for scores the largest error.
  std::optional<double> distance;
  std::optional<double> ruin_db;   ///< What counts towards ruin, where that is not `sqnr_db`.
  std::string shapes;              ///< Both, if they differ.
  std::optional<size_t> item;      ///< The one in a batch to which `sqnr_db` belongs.
  std::optional<double> batch_db;  ///< A batch's `db_for_ruin`, before its items counted.

  /// In a condensed verdict, the number of samples that it stands for. It is the worst of them, but
  /// has their mean agreement, and their distance as `Measurement::distance` pools it.
  size_t weight = 1;
  /// In a condensed verdict, the first sample that has the same outputs and answers ruined.
  std::optional<size_t> first_alike;

  double db_for_ruin() const { return ruin_db.value_or(sqnr_db.value_or(kExactDb)); }

  /// Whether it is so low that, if its answers are lost, no other sample can make up for it.
  bool is_garbage() const;

  /// The same for a batch as a whole.
  bool is_garbage_as_a_whole() const;

  /// Whether it is of so few values that they may be near zero by chance.
  bool may_be_faint() const;
};

/// The number of samples that they stand for.
size_t weight_of(const std::vector<const Metric*>& metrics);

/// One tensor, or one part of it, on all samples.
struct Measurement {
  Probe probe;
  Meaning meaning;
  std::string part;   ///< The Concat input that it is limited to, if any.
  std::string place;  ///< Where that lies, as `describe_place` gives it.
  std::vector<Metric> metrics;
  Tolerance tolerance;

  /// The metric that counts, by the tolerance. Null if it was never judged.
  const Metric* worst() const;

  /// The median sample's metric, whatever the tolerance. Null if it was never judged.
  const Metric* median() const;

  /// The metrics over which a median is taken, worst first.
  std::vector<const Metric*> uncalibrated() const;

  /// The metrics that have a flaw or are under the tolerance's `ruin_db`, worst first.
  std::vector<const Metric*> ruined() const;

  bool is_whole_output() const { return part.empty() && probe.tensor == probe.output; }

  /// The number of samples whose metric passes the test.
  size_t count_where(const std::function<bool(const Metric&)>& test) const;
  size_t count_all() const;
  size_t count_below(double mark_db) const;
  size_t count_judged() const;
  std::optional<double> mean_agreement() const;

  /// The mean divergence or, for other kinds, the largest distance.
  std::optional<double> distance() const;

  /// Its divergence on the scale of the pass mark, if that is what the tolerance goes by.
  std::optional<double> divergence_db() const;

  /// By how much its ratio may miss the pass mark. State matters through the outputs that it leads
  /// to, which are judged themselves, so only a ruined one counts.
  double allowance_db() const;

  /// "logits", "out (axis 2: 4 to 83)" or "logits (from which label is selected)".
  std::string label() const;
};

/// How good a run is, on the scale of the pass mark, and the sample that decides it. It is the
/// worst ratio, unless the answers overrule that.
struct Score {
  double db = kExactDb;
  size_t sample = 0;
};

struct Verdict {
  Tolerance tolerance;
  std::vector<Measurement> measurements;
  std::vector<Agreement> agreements;
  std::map<size_t, std::string> origins;  ///< Of the samples that were to be compared.
  std::optional<RuntimeFailure> failure;  ///< Why there were no results to compare.
  size_t unnamed_samples = 0;             ///< Those that condensing has taken out of `origins`.

  bool passes() const { return score().db >= tolerance.pass_mark_db; }
  SampleIds samples() const;
  size_t sample_count() const { return origins.size() + unnamed_samples; }

  /// The verdict on some of its samples, which are sorted. It must not have been condensed.
  Verdict only(const SampleIds& chosen) const;

  /// The answers that speak for a measurement's output, or null.
  const Agreement* agreement_on(const Measurement& measurement) const;

  /// Of the agreements that fail, the worst. Null if none does.
  const Agreement* lost_answers() const;

  /// Whether it fails though every ratio passes.
  bool fails_by_answers_alone() const;

  /// Whether a measurement's answers survive so well that its ratio does not matter. They excuse no
  /// NaN, no median sample that is garbage, and no sample that is garbage and has lost most of its
  /// answers.
  bool is_excused(const Measurement& measurement) const;

  /// A measurement's own score. Nothing if it was never judged.
  std::optional<double> db_of(const Measurement& measurement) const;

  /// The measurement with the lowest score. Null if no ratio was taken.
  const Measurement* worst() const;

  /// For searches. It is exact if nothing was judged.
  Score score() const;

  /// The ratio that a search which sees no answers should aim for: the pass mark or, if answers are
  /// lost, the ratio at which they would be back well within their limit.
  double goal_db() const;

  /// For reports: the worst measurement's ratio, or nothing if none was taken.
  std::optional<double> sqnr_db() const;

  /// The lowest share of answers that survive. Nothing, if none was counted.
  std::optional<double> agreement() const;

  /// The samples on which any tensor is ruined.
  size_t count_ruined() const;

  /// "picture" or "sample".
  std::string_view sample_noun() const;
};

/// What is worst in a verdict that fails: "logits has NaN", "y falls to 6.3 dB" or "in kept, 12 of
/// 19 boxes change".
std::string describe_failure(const Verdict& verdict);

/// "46.3 dB", "exact" or "not finite".
std::string describe_db(double db);

/// What a metric shows: "NaN", "an infinity", "6.3 dB".
std::string describe(const Metric& metric);

}  // namespace plumb
