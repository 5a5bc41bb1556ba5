#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compare/tolerance.h"

namespace plumb {

/// How many of the reference's answers change, on one sample or on several.
struct Answers {
  double count = 0;    ///< The reference's or, if it has more, the candidate's.
  double changed = 0;  ///< Lost, extra or different.
  double ties = 0;     ///< Of the changed ones, those that the reference only just gave.
  double items = 1;    ///< Pictures or sentences, of which a sample may hold a batch.
  size_t sample = 0;
  /// For each of the reference's classes, how many answers it has, and how many it loses.
  std::map<int64_t, std::pair<double, double>> by_class;

  void add(bool is_changed, bool is_tie);
  Answers& operator+=(const Answers& more);  ///< Leaves out `by_class`.

  double firm_changes() const { return changed - ties; }

  /// The share that survives; 1 if there is none.
  double agreement() const { return count > 0 ? 1 - changed / count : 1; }
};

/// What one answer is.
enum class AnswerUnit : uint8_t { Class, Pixel, Score, Box, Index, Decoded, Metric };

/// The answers of one output, or of several that are read together, on all samples.
struct Agreement {
  AnswerUnit unit = AnswerUnit::Class;
  std::vector<std::string> outputs;
  /// Whether they are all that the user reads of those outputs, so that they can pass them alone.
  bool is_whole_story = false;
  Tolerance tolerance;
  std::vector<Answers> samples;
  /// The sums of the samples that `condense` has taken out: those not held out, then the others.
  std::array<Answers, 2> condensed = {Answers{.items = 0}, Answers{.items = 0}};
  size_t condensed_count = 0;

  size_t sample_count() const { return samples.size() + condensed_count; }

  /// Keeps the answers of these samples only, and the sums of the rest.
  void condense(const std::set<size_t>& kept);

  /// On the samples that judge: all, or those that were held out of calibration. The others count
  /// too if that fails the model.
  Answers total() const;

  /// Whether too few survive. Unless the tolerance rules it out, chance is excused: one changed
  /// answer among several, fewer than 32 pixels, and near ties as far as they outnumber the firm
  /// changes. The agreement that is reported still counts them all.
  bool fails() const;

  /// Whether so many survive, of enough, that the outputs' ratios no longer matter. No class may be
  /// mostly lost, however small its share.
  bool settles() const;

  /// Whether most of one sample's answers are lost or, in a batch, most of what one item has.
  bool is_ruined(size_t sample) const;

  /// The first sample with the most changes that are no near ties.
  size_t worst_sample() const;

  /// By how much the error must fall for the loss to come down to `share` of its limit. Changes
  /// grow about in proportion to the error, so halving them takes 6 dB.
  double shortfall_db(double share = 1) const;

  bool speaks_for(std::string_view output) const;
  bool is_users_own() const { return unit == AnswerUnit::Decoded || unit == AnswerUnit::Metric; }
};

/// "the best class changes on 46% of 100 pictures". `sample_noun` is "sample" or "picture".
std::string describe(const Agreement& agreement, std::string_view sample_noun);

}  // namespace plumb
