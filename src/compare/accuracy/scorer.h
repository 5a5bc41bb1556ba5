#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "candidates/candidate.h"
#include "candidates/workspace.h"
#include "compare/accuracy/scoring_task.h"
#include "data/open_samples.h"

namespace plumb {

/// An engine's accuracy, beside the reference's.
struct AccuracyChange {
  std::vector<AccuracyMetric> metrics;
  ConfidenceInterval interval;  ///< Of the headline's difference.
  /// That difference on the held-out samples alone, if there are enough to hold some out.
  std::optional<double> held_out_difference;
  size_t changed_count = 0;
  std::vector<ChangedSample> changed_most;
};

/// Scores a reference model, and then any number of candidates against it. Samples are streamed:
/// only each picture's best classes, boxes or counts of pixels are kept.
class AccuracyScorer {
 public:
  /// The workspace holds `samples`, and must outlive the scorer. The reference runs on the CPU, and
  /// the engines that are compared with it on `backend`.
  AccuracyScorer(const Graph& reference, const OpenedSamples& samples, Workspace& workspace,
                 ScoringOptions options, std::shared_ptr<const Backend> backend = cpu_backend());
  AccuracyScorer(const AccuracyScorer&) = delete;
  AccuracyScorer& operator=(const AccuracyScorer&) = delete;

  std::vector<AccuracyMetric> reference_metrics() const { return reference_.marks->metrics(); }

  /// Fails if the candidate gives no results.
  AccuracyChange compare(Candidate& candidate);
  AccuracyChange compare(Graph engine);

  /// How far the headline falls, in percentage points, or a perplexity rises, in percent: on all
  /// samples or on the held-out ones, whichever is more. Fails if the reference scores near chance
  /// or its classes seem misnumbered, since any engine would then pass.
  double drop_of(Graph engine);

  HeadKind head() const { return setup_.head.kind; }
  size_t picture_count() const { return setup_.pictures.size(); }
  const ScoringOptions& options() const { return setup_.options; }

  /// Empty if the reference's own answers are the labels.
  const std::string& label_source() const { return setup_.truth.source; }

  /// The flags of a class numbering that fits the labels clearly better, or nothing.
  const std::string& better_numbering() const { return setup_.better_numbering; }

  /// A category's name, or else its number.
  std::string name_of_label(int64_t label) const;

  /// The model's input size, in which box coordinates lie if the labels give no image size.
  PixelSize input_frame() const { return input_frame_; }

  std::vector<std::string> notes() const { return setup_.notes.list(); }

 private:
  void choose_head(Candidate& reference);
  void list_pictures(const OpenedSamples& samples, Candidate& reference);
  void read_truth();
  void prepare(Candidate& candidate) const;
  ModelAnswers read_answers(Candidate& candidate, bool is_reference);
  ModelAnswers score(Candidate& given);
  std::optional<double> held_out_difference(const MarkSheet& marks) const;
  std::optional<std::string> poor_reference() const;
  std::string describe_outputs() const;
  void add_notes();

  Workspace& workspace_;
  std::shared_ptr<const Backend> backend_;
  std::vector<std::string> output_names_;  ///< The reference's.
  ScoringSetup setup_;
  std::vector<int64_t> batch_sizes_;  ///< Of each sample.
  PixelSize input_frame_;
  std::unique_ptr<ScoringTask> task_;
  ModelAnswers reference_;
};

}  // namespace plumb
