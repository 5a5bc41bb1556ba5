#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compare/accuracy/marks.h"
#include "compare/accuracy/scoring_options.h"
#include "data/notes.h"

namespace plumb {

/// What a scorer and its task share.
struct ScoringSetup {
  ScoringOptions options;
  Head head;
  std::vector<std::string> pictures;  ///< The file or name of each, through all samples.
  std::vector<std::string> classes;   ///< The model's, if the user has named them.
  /// Its source is empty if the reference's own answers are the labels. Masks are not kept in it.
  GroundTruth truth;
  std::string better_numbering;  ///< The flags of one that fits the labels clearly better.
  Notes notes;

  bool has_labels() const { return !truth.source.empty(); }
};

/// One run of a model. Only the outputs that the head reads need be present.
struct SampleRun {
  const Tensors& inputs;
  const Tensors& outputs;
  size_t first_picture = 0;
  int64_t pictures = 1;
  bool is_reference = false;
};

/// What is kept of a model's outputs for each picture, in the one form that its task uses.
struct ModelAnswers {
  std::vector<Predictions> predictions;
  std::vector<PixelTally> pixels;
  std::vector<TokenTally> tokens;
  std::unique_ptr<MarkSheet> marks;
};

struct ChangedSample {
  std::string path;
  std::string description;
  std::pair<int64_t, double> weight;  ///< The heavier changed more.

  /// For a detector: what is there, and the boxes that reach the least score, with labels' numbers.
  SampleTruth truth;
  Predictions reference_boxes;
  Predictions engine_boxes;
};

/// How one kind of answer is scored: classes, boxes, masks or tokens. It reads the reference first.
class ScoringTask {
 public:
  ScoringTask() = default;
  ScoringTask(const ScoringTask&) = delete;
  ScoringTask& operator=(const ScoringTask&) = delete;
  virtual ~ScoringTask() = default;

  /// Appends an answer for each of the run's pictures.
  virtual void read(const SampleRun& run, ModelAnswers& answers) = 0;

  /// Completes the labels, and how classes are numbered, once the reference has been read. Fails if
  /// there is nothing to score.
  virtual void settle(const ModelAnswers& reference) = 0;

  virtual std::unique_ptr<MarkSheet> mark(const ModelAnswers& answers) const = 0;

  /// Nothing if the picture's result is the same. The path is left to the caller.
  virtual std::optional<ChangedSample> change(size_t picture, const ModelAnswers& before,
                                              const ModelAnswers& after) const = 0;

  /// The headline of a model that knows nothing.
  virtual double chance() const = 0;
};

/// The setup must outlive each.
std::unique_ptr<ScoringTask> class_task(ScoringSetup& setup);
std::unique_ptr<ScoringTask> box_task(ScoringSetup& setup);
std::unique_ptr<ScoringTask> mask_task(ScoringSetup& setup);
std::unique_ptr<ScoringTask> token_task(ScoringSetup& setup);

}  // namespace plumb
