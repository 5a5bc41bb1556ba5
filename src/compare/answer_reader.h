#pragma once

// A ratio of signal to error does not say whether a classifier still picks the same class, so the
// answers are counted too. By the kind of output, they are:
// - for logits, probabilities and a segmentation, the best class of each row or pixel;
// - for scores, those that reach 0.5, or 0 if the user calls logits scores;
// - for a detector, the boxes from `kLeastBoxScore` up, after suppression;
// - for a selection, the indices that it chooses, and for lengths, each value.
//
// Embeddings, states and plain tensors have none. Answers can always fail a model, but they pass it
// only if they are all that the user reads. So a guessed kind and deduced scores pass nothing, nor
// do the boxes of a head for poses, masks or rotated boxes, which are counted as upright ones. The
// user's own `metric` or `decode` replaces all of this, for all outputs together.

#include <utility>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compare/accuracy/heads.h"
#include "compare/meaning.h"
#include "compare/selection.h"
#include "compare/verdict.h"

namespace plumb {

/// The reference's side of one sample.
struct Expected {
  Tensors inputs;
  Tensors tensors;                ///< One for each probe.
  Tensors labels;                 ///< For each probe that has parts, those of its `PartMap`.
  std::vector<Tensors> operands;  ///< For each selection, what it needs.
  Padding padding;
};

/// Finds the answers that a model's outputs hold, and counts how many of them a candidate keeps.
class AnswerReader {
 public:
  AnswerReader(const Graph& reference, std::vector<Probe> probes, Judging judging);
  AnswerReader(const AnswerReader&) = delete;
  AnswerReader& operator=(const AnswerReader&) = delete;

  /// For each selection, the values of the reference that `Expected::operands` is to hold.
  std::vector<std::vector<ValueId>> needs() const;

  /// Decides from one sample what the answers are, and revises each probe's meaning to match.
  void learn(const Expected& expected, std::vector<Meaning>& meanings);

  /// Whether this sample shows a detector that those before it, with nothing to detect, did not.
  bool shows_new_detector(const Expected& expected) const;

  /// `actual` has a tensor for each probe, absent where the candidate has none.
  void count(size_t sample, const Expected& expected, const Tensors& actual,
             Verdict& verdict) const;

  /// Some detectors choose their queries halfway, so that a near tie reorders all rows. For an
  /// output of one, gives the ratio over the boxes that can be paired; for any other, nothing.
  std::optional<Metric> compare_unordered(size_t probe, const Expected& expected,
                                          const Tensors& actual) const;

 private:
  using Count = std::function<std::optional<Answers>(const Expected&, const Tensors& actual)>;

  struct Source {
    Agreement heading;
    Count count;
  };

  void learn_own_judge();
  void learn_detector(const Expected& expected, std::vector<Meaning>& meanings);
  Count count_of_selection(size_t selection, size_t output_probe) const;
  void learn_selections(std::vector<Meaning>& meanings);
  void learn_output(size_t probe, const Tensor& tensor, Meaning& meaning);
  bool is_answered(const std::string& output) const;

  /// The model's outputs among the tensors of the probes. None, if one is missing.
  Tensors outputs_among(const Tensors& tensors) const;
  std::vector<Predictions> boxes_in(const Tensors& tensors, const Expected& expected,
                                    double least_score) const;

  std::vector<Probe> probes_;
  Judging judging_;
  std::vector<size_t> outputs_;  // the probes that are outputs themselves
  std::vector<bool> follows_selection_;
  std::vector<std::pair<size_t, Selection>> selections_;  // by the probe of their result
  std::optional<Head> head_;
  std::vector<Source> sources_;
};

}  // namespace plumb
