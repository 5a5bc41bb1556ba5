#pragma once

// How many of one sample's answers survive, for each kind of answer.

#include <utility>

#include <span>
#include <string>
#include <vector>

#include "compare/accuracy/answers.h"
#include "compare/agreement.h"
#include "compare/meaning.h"

namespace plumb {

/// Scores, or logits, that lie this close are a near tie. Any format may turn those either way. For
/// probabilities, it is this share of the best one.
inline constexpr double kTieMargin = 0.02;

/// The lowest score of a box that counts as an answer.
inline constexpr double kLeastBoxScore = 0.3;

/// The best class of each row of `scores` along `axis`, as the reference and the candidate chose
/// it. Where an item has many rows, and one class wins most of them, that class is the background:
/// its rows count only if they change, as they do in intersection over union.
Answers count_choices(const Tensor& scores, size_t axis, bool are_probabilities,
                      std::span<const int64_t> expected, std::span<const int64_t> actual);

/// The same for the best classes of two float32 tensors of one shape.
Answers count_classes(const Tensor& expected, const Tensor& actual, const Meaning& meaning);

/// The elements that are set in either mask. `margins` says how far each was from its threshold.
Answers count_positives(const std::vector<bool>& expected, const std::vector<bool>& actual,
                        std::span<const double> margins);

/// The same for the elements of two tensors of one shape that reach `threshold`.
Answers count_scores(const Tensor& expected, const Tensor& actual, double threshold);

/// Elements that must be equal. If the shapes differ, none is.
Answers count_equal(const Tensor& expected, const Tensor& actual);

/// Pairs of boxes, by their positions: of one class, and overlapping by half. Both lists are best
/// first, and no box is paired twice.
std::vector<std::pair<size_t, size_t>> pair_boxes(const Predictions& expected,
                                                  const Predictions& actual);

/// The boxes that reach `threshold`. The lists may go below it, which shows the near ties. A box
/// survives if the other side has one of its class that overlaps it by half, with a score within
/// 0.25 of its own. Extra boxes count as lost ones do.
Answers count_boxes(const Predictions& expected, const Predictions& actual, double threshold);

/// The items that are not in the longest sequence that both lists contain.
Answers count_edits(std::span<const std::string> expected, std::span<const std::string> actual);

}  // namespace plumb
