#include "compare/answer_counts.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <numeric>
#include "compare/rows.h"
#include "kernels/statistics.h"

namespace plumb {
namespace {

/// An item with this many rows is a map or a sequence, and so may have a background class.
constexpr size_t kRowsForBackground = 8;
constexpr double kSameBoxOverlap = 0.5;

/// Users choose their own threshold, which a score that moves further would often cross.
constexpr double kLargestScoreChange = 0.25;

/// The class of more than half of the rows, if there is one.
std::optional<int64_t> background_of(std::span<const int64_t> classes) {
  std::vector<int64_t> sorted(classes.begin(), classes.end());
  const auto middle = sorted.begin() + std::ssize(sorted) / 2;
  std::nth_element(sorted.begin(), middle, sorted.end());
  const bool is_most =
      2 * std::count(classes.begin(), classes.end(), *middle) > std::ssize(classes);
  return is_most ? std::optional(*middle) : std::nullopt;
}

bool is_near_tie(Row row, int64_t best, int64_t other, bool are_probabilities) {
  if (std::min(best, other) < 0 || std::max(best, other) >= std::ssize(row)) {
    return false;
  }
  const double score = row[static_cast<size_t>(best)];
  return std::abs(score - row[static_cast<size_t>(other)]) <=
         kTieMargin * (are_probabilities ? score : 1);
}

/// The boxes of one side that reach the threshold, while no twin of theirs does.
Answers unpaired_boxes(const Predictions& boxes, const std::vector<bool>& survives,
                       const std::vector<double>& reference_scores, double threshold) {
  Answers answers;
  for (size_t i = 0; i < boxes.size() && boxes[i].score >= threshold; ++i) {
    answers.add(!survives[i], std::abs(reference_scores[i] - threshold) <= kTieMargin);
  }
  return answers;
}

}  // namespace

Answers count_choices(const Tensor& scores, size_t axis, bool are_probabilities,
                      std::span<const int64_t> expected, std::span<const int64_t> actual) {
  // Recurrent networks put time first, and the batch second.
  const bool is_time_major = scores.rank() == 3 && axis == 2 && scores.shape()[1] == 1;
  const int64_t items = axis == 0 || is_time_major ? 1 : scores.shape().front();
  const bool has_positions = expected.size() >= kRowsForBackground * static_cast<size_t>(items);
  const std::optional<int64_t> background =
      has_positions && !expected.empty() ? background_of(expected) : std::nullopt;
  Answers answers{.items = static_cast<double>(items)};
  size_t i = 0;
  for_each_row(scores, scores, axis, [&](Row row, Row /*same*/) {
    if (expected[i] != background || actual[i] != background) {
      answers.add(expected[i] != actual[i],
                  is_near_tie(row, expected[i], actual[i], are_probabilities));
      auto& [count, lost] = answers.by_class[expected[i]];
      count += expected[i] != background ? 1 : 0;
      lost += expected[i] != background && expected[i] != actual[i] ? 1 : 0;
    }
    ++i;
  });
  return answers;
}

Answers count_classes(const Tensor& expected, const Tensor& actual, const Meaning& meaning) {
  std::vector<int64_t> wanted_classes;
  std::vector<int64_t> found_classes;
  for_each_row(expected, actual, meaning.axis, [&](Row wanted, Row found) {
    wanted_classes.push_back(position_of_largest(wanted));
    found_classes.push_back(position_of_largest(found));
  });
  return count_choices(expected, meaning.axis, meaning.is_bounded, wanted_classes, found_classes);
}

Answers count_positives(const std::vector<bool>& expected, const std::vector<bool>& actual,
                        std::span<const double> margins) {
  Answers answers;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (expected[i] || actual[i]) {
      answers.add(expected[i] != actual[i], std::abs(margins[i]) <= kTieMargin);
    }
  }
  return answers;
}

Answers count_scores(const Tensor& expected, const Tensor& actual, double threshold) {
  const Row wanted = expected.values<float>();
  const Row found = actual.values<float>();
  Answers answers;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i] >= threshold || found[i] >= threshold) {
      answers.add((wanted[i] >= threshold) != (found[i] >= threshold),
                  std::abs(wanted[i] - threshold) <= kTieMargin);
    }
  }
  return answers;
}

Answers count_equal(const Tensor& expected, const Tensor& actual) {
  const auto count = static_cast<double>(std::max(expected.size(), actual.size()));
  if (expected.shape() != actual.shape()) {
    return {count, count};
  }
  const std::vector<double> wanted = expected.to_doubles();
  const std::vector<double> found = actual.to_doubles();
  return {count, std::inner_product(wanted.begin(), wanted.end(), found.begin(), 0.0, std::plus(),
                                    std::not_equal_to())};
}

std::vector<std::pair<size_t, size_t>> pair_boxes(const Predictions& expected,
                                                  const Predictions& actual) {
  std::vector<std::pair<size_t, size_t>> pairs;
  std::vector<bool> is_taken(actual.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    size_t twin = kNone;
    double most = kSameBoxOverlap;
    for (size_t j = 0; j < actual.size(); ++j) {
      if (is_taken[j] || actual[j].label != expected[i].label) {
        continue;
      }
      // A box without area overlaps nothing, not even itself.
      const double overlap =
          expected[i].box == actual[j].box ? 1 : expected[i].box.overlap(actual[j].box);
      if (overlap > most || (overlap == most && twin == kNone)) {
        twin = j;
        most = overlap;
      }
    }
    if (twin != kNone) {
      is_taken[twin] = true;
      pairs.emplace_back(i, twin);
    }
  }
  return pairs;
}

Answers count_boxes(const Predictions& expected, const Predictions& actual, double threshold) {
  std::vector<bool> is_kept(expected.size());
  std::vector<bool> is_known(actual.size());
  std::vector<double> own_scores(expected.size());
  std::transform(expected.begin(), expected.end(), own_scores.begin(),
                 [](const Prediction& box) { return box.score; });
  std::vector<double> twin_scores(actual.size(), -HUGE_VAL);
  for (const auto& [i, j] : pair_boxes(expected, actual)) {
    const auto [low, high] = std::minmax(expected[i].score, actual[j].score);
    is_kept[i] = is_known[j] = low >= threshold && high - low <= kLargestScoreChange;
    twin_scores[j] = expected[i].score;
  }
  // A box that moves or changes its class is both lost and extra, and counts once.
  const Answers lost = unpaired_boxes(expected, is_kept, own_scores, threshold);
  const Answers extra = unpaired_boxes(actual, is_known, twin_scores, threshold);
  Answers answers = lost.changed >= extra.changed ? lost : extra;
  answers.ties = answers.changed - std::max(lost.firm_changes(), extra.firm_changes());
  return answers;
}

Answers count_edits(std::span<const std::string> expected, std::span<const std::string> actual) {
  const auto count = static_cast<double>(std::max(expected.size(), actual.size()));
  // Only the part between their common beginning and their common end needs the quadratic search.
  while (!expected.empty() && !actual.empty() && expected.front() == actual.front()) {
    expected = expected.subspan(1);
    actual = actual.subspan(1);
  }
  while (!expected.empty() && !actual.empty() && expected.back() == actual.back()) {
    expected = expected.first(expected.size() - 1);
    actual = actual.first(actual.size() - 1);
  }
  std::vector<size_t> common(actual.size() + 1);
  for (const std::string& wanted : expected) {
    size_t diagonal = 0;
    for (size_t j = 1; j <= actual.size(); ++j) {
      diagonal = std::exchange(
          common[j], wanted == actual[j - 1] ? diagonal + 1 : std::max(common[j], common[j - 1]));
    }
  }
  return {count, static_cast<double>(std::max(expected.size(), actual.size()) - common.back())};
}

}  // namespace plumb
