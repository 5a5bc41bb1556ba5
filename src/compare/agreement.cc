#include "compare/agreement.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "support/text.h"

namespace plumb {
namespace {

/// Fewer answers than these, or answers from fewer items, could all survive by luck.
constexpr double kAnswersToSettle = 32;
constexpr double kItemsToSettle = 8;

/// One change among a few answers may be chance, and two seldom are.
constexpr double kChangesToFail = 2;

/// Pixels come in patches, and a speck is no more than one answer.
constexpr double kPixelsToFail = 32;

/// A class counts as lost if it has at least this many answers, and most of them change.
constexpr double kAnswersOfALostClass = 4;

/// Keeps a share such as 85 of 100 on the right side of its limit.
constexpr double kRoundingSlack = 1e-9;

Answers sum_of(const Agreement& agreement, bool only_held_out) {
  Answers sum{.items = 0};
  sum += agreement.condensed.back();
  if (!only_held_out) {
    sum += agreement.condensed.front();
  }
  for (const Answers& answers : agreement.samples) {
    if (!only_held_out || is_held_out(answers.sample)) {
      sum += answers;
    }
  }
  return sum;
}

/// The share of the answers that counts as lost. Near ties count only as far as firm changes match
/// them in number, which shows that the error is larger than their margins.
double loss_of(const Answers& answers, const Agreement& rules) {
  if (answers.count == 0 || !rules.tolerance.excuses_chance) {
    return 1 - answers.agreement();
  }
  if (answers.firm_changes() <
      (rules.unit == AnswerUnit::Pixel ? kPixelsToFail : std::min(kChangesToFail, answers.count))) {
    return 0;
  }
  return std::min(answers.changed, 2 * answers.firm_changes()) / answers.count;
}

bool is_too_few(const Answers& answers, const Agreement& rules) {
  return loss_of(answers, rules) > 1 - rules.tolerance.least_agreement + kRoundingSlack;
}

void add_classes(const Answers& more, Answers& sum) {
  for (const auto& [label, counts] : more.by_class) {
    sum.by_class[label].first += counts.first;
    sum.by_class[label].second += counts.second;
  }
}

bool loses_a_class(const Agreement& agreement) {
  Answers all;
  for (const Answers& answers : agreement.samples) {
    add_classes(answers, all);
  }
  for (const Answers& answers : agreement.condensed) {
    add_classes(answers, all);
  }
  return std::any_of(all.by_class.begin(), all.by_class.end(), [](const auto& entry) {
    const auto [count, lost] = entry.second;
    return count >= kAnswersOfALostClass && 2 * lost > count;
  });
}

/// Never "0%" of something, nor "100%" of less than all.
std::string percent(double share) {
  const bool is_extreme = share < 0.01 || (share > 0.99 && share < 1);
  return is_extreme ? fmt::format("{:.2f}%", std::clamp(100 * share, 0.01, 99.99))
                    : fmt::format("{:.0f}%", 100 * share);
}

/// "46% of 100 boxes", "2 of 8 boxes", "all 8 boxes" or "the one box".
std::string part_of(double part, double whole, std::string_view noun, std::string_view plural) {
  constexpr double kFewestForPercent = 20;
  const std::string count = with_commas(std::llround(whole));
  if (whole == 1) {
    return fmt::format("the one {}", noun);
  }
  if (part == whole) {
    return fmt::format("all {} {}", count, plural);
  }
  return fmt::format("{} of {} {}",
                     whole < kFewestForPercent ? readable(part) : percent(part / whole), count,
                     plural);
}

std::string describe_classes(const Answers& total, const std::string& noun) {
  const bool is_same = total.changed == 0;
  return fmt::format("the best class {} on {}", is_same ? "is the same" : "changes",
                     part_of(is_same ? total.count : total.changed, total.count, noun, noun + "s"));
}

std::string describe_items(const Answers& total, std::string_view noun, std::string_view plural) {
  if (total.count == 0) {
    return fmt::format("there are no {} to compare", plural);
  }
  const bool is_same = total.changed == 0;
  const double part = is_same ? total.count : total.changed;
  return fmt::format("{} {}{}", part_of(part, total.count, noun, plural),
                     is_same ? "survive" : "change", total.count == 1 ? "s" : "");
}

std::string describe_total(AnswerUnit unit, const Answers& total, const std::string& noun) {
  switch (unit) {
    case AnswerUnit::Class:
      return total.count == 0
                 ? describe_items(total, "", "classes but the background")
                 : describe_classes(total, total.count == total.items ? noun : "position");
    case AnswerUnit::Pixel:
      return describe_items(total, "foreground pixel", "foreground pixels");
    case AnswerUnit::Score:
      return describe_items(total, "positive", "positives");
    case AnswerUnit::Box:
      return describe_items(total, "box", "boxes");
    case AnswerUnit::Index:
      return describe_items(total, "value", "values");
    case AnswerUnit::Decoded:
      return describe_items(total, "decoded answer", "decoded answers");
    case AnswerUnit::Metric:
      break;
  }
  return fmt::format("your metric is {:.3f} on {}", std::floor(total.agreement() * 1000) / 1000,
                     counted(std::llround(total.count), noun));
}

}  // namespace

void Answers::add(bool is_changed, bool is_tie) {
  count += 1;
  changed += is_changed ? 1 : 0;
  ties += is_changed && is_tie ? 1 : 0;
}

Answers& Answers::operator+=(const Answers& more) {
  count += more.count;
  changed += more.changed;
  ties += more.ties;
  items += more.items;
  return *this;
}

void Agreement::condense(const std::set<size_t>& kept) {
  const auto is_dropped = [&](const Answers& answers) { return !kept.contains(answers.sample); };
  for (const Answers& answers : samples) {
    if (is_dropped(answers)) {
      Answers& sum = is_held_out(answers.sample) ? condensed.back() : condensed.front();
      add_classes(answers, sum += answers);
    }
  }
  condensed_count += std::erase_if(samples, is_dropped);
}

Answers Agreement::total() const {
  Answers all = sum_of(*this, /*only_held_out=*/false);
  if (!tolerance.holds_out || sample_count() < kSamplesToHoldOutOfCalibration ||
      is_too_few(all, *this)) {
    return all;
  }
  Answers held_out = sum_of(*this, /*only_held_out=*/true);
  return std::move(held_out.items > 0 ? held_out : all);
}

bool Agreement::speaks_for(std::string_view output) const {
  return std::find(outputs.begin(), outputs.end(), output) != outputs.end();
}

bool Agreement::fails() const {
  return is_too_few(total(), *this);
}

bool Agreement::settles() const {
  const Answers sum = total();
  const bool is_enough =
      is_users_own() ? sum.count > 0 : sum.count >= kAnswersToSettle && sum.items >= kItemsToSettle;
  return is_whole_story && is_enough && tolerance.sure_agreement &&
         sum.agreement() + kRoundingSlack >= *tolerance.sure_agreement && !loses_a_class(*this);
}

bool Agreement::is_ruined(size_t sample) const {
  return std::any_of(samples.begin(), samples.end(), [&](const Answers& answers) {
    return answers.sample == sample && 2 * answers.firm_changes() * answers.items > answers.count;
  });
}

size_t Agreement::worst_sample() const {
  const auto worst = std::max_element(
      samples.begin(), samples.end(),
      [](const Answers& a, const Answers& b) { return a.firm_changes() < b.firm_changes(); });
  return worst == samples.end() ? 0 : worst->sample;
}

double Agreement::shortfall_db(double share) const {
  constexpr double kLeastLimit = 1e-3;
  constexpr double kLeastShortfallDb = 0.1;
  const double limit = std::max(share * (1 - tolerance.least_agreement), kLeastLimit);
  return std::max(20 * std::log10(loss_of(total(), *this) / limit), kLeastShortfallDb);
}

std::string describe(const Agreement& agreement, std::string_view sample_noun) {
  const Answers total = agreement.total();
  const bool is_batched = total.items > static_cast<double>(agreement.sample_count());
  std::string text =
      describe_total(agreement.unit, total, is_batched ? "item" : std::string(sample_noun));
  if (total.items < sum_of(agreement, /*only_held_out=*/false).items) {
    text += ", in the data that did not calibrate it";
  }
  if (total.ties > total.firm_changes()) {
    text += total.firm_changes() == 0 ? ", by a near tie" : ", mostly by near ties";
  }
  return text;
}

}  // namespace plumb
