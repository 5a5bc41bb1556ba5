#include "report/verdict_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include "support/text.h"

namespace plumb {
namespace {

/// Errors under this are all the same to a reader.
constexpr double kNegligiblePercent = 0.001;

std::string of_samples(size_t count, size_t total) {
  return total == 1 ? "the one sample" : fmt::format("{} of {} samples", count, total);
}

std::string summarize_by_median(const Measurement& measurement) {
  const double pass_mark_db = measurement.tolerance.pass_mark_db;
  const size_t uncalibrated = weight_of(measurement.uncalibrated());
  const size_t total = measurement.count_judged();
  const Metric& middle = *measurement.median();
  const std::string median =
      fmt::format("{} on the median of {} samples{}", describe(middle), uncalibrated,
                  uncalibrated < total ? " that did not calibrate it" : "");
  const std::vector<const Metric*> ruined = measurement.ruined();
  if (!ruined.empty() && ruined.front()->sqnr_db < pass_mark_db) {
    return fmt::format("ruined in {}, down to {}; {}", of_samples(weight_of(ruined), total),
                       describe(*ruined.front()), median);
  }
  const size_t low = measurement.count_below(pass_mark_db);
  return low == 0 || middle.sqnr_db < pass_mark_db
             ? median
             : fmt::format("{}; under the pass mark in {} of {}", median, low, total);
}

std::string describe_ratio(const Measurement& measurement) {
  const double pass_mark_db = measurement.tolerance.pass_mark_db;
  const Metric* worst = measurement.worst();
  const std::optional<double> agreement = measurement.mean_agreement();
  if (agreement && (worst == nullptr || *worst->sqnr_db >= pass_mark_db)) {
    return fmt::format(
        "{:.1f}% of the {}", std::floor(*agreement * 1000) / 10,
        measurement.probe.kind == ProbeKind::Indices ? "indices agree" : "boxes have a match");
  }
  if (worst == nullptr) {
    return "unchecked";
  }
  const size_t total = measurement.count_judged();
  if (worst->flaw != Flaw::None) {
    const size_t flawed = measurement.count_below(-kExactDb);
    const size_t failing = measurement.count_below(pass_mark_db);
    return fmt::format(
        "{} in {}{}{}", describe(*worst), of_samples(flawed, measurement.count_all()),
        worst->shapes.empty() ? "" : fmt::format(" ({})", worst->shapes),
        failing > flawed ? fmt::format(", and wrong in {} more", failing - flawed) : "");
  }
  if (total == 1) {
    return fmt::format("{} on 1 sample", describe(*worst));
  }
  if (measurement.tolerance.is_median) {
    return summarize_by_median(measurement);
  }
  if (*worst->sqnr_db + measurement.allowance_db() < pass_mark_db) {
    return fmt::format("wrong in {}, down to {}",
                       of_samples(measurement.count_below(pass_mark_db), total), describe(*worst));
  }
  return fmt::format("{} on the worst of {} samples", describe(*worst), total);
}

/// Which item of a batch fails, in brackets. Empty if the sample is no batch.
std::string describe_item(const Measurement& measurement) {
  const Metric* worst = measurement.worst();
  return worst != nullptr && worst->item && worst->sqnr_db < measurement.tolerance.pass_mark_db
             ? fmt::format(" (worst at index {} of its batch)", *worst->item)
             : "";
}

/// The figure of its kind, after a comma. Empty if it has none.
std::string describe_distance(const Measurement& measurement) {
  const std::optional<double> distance = measurement.distance();
  if (!distance || *distance == 0 || measurement.worst()->flaw != Flaw::None) {
    return {};
  }
  if (measurement.meaning.kind == OutputKind::Embeddings) {
    return fmt::format(", lowest cosine {:.4f}", std::floor((1 - *distance) * 1e4) / 1e4);
  }
  return measurement.meaning.has_classes() ? fmt::format(", divergence {:.2g} nats", *distance)
                                           : fmt::format(", largest error {:.2g}", *distance);
}

std::string describe_values(const Verdict& verdict, const Measurement& measurement) {
  const Metric* worst = measurement.worst();
  if (measurement.divergence_db() && !verdict.tolerance.is_mark_given) {
    const size_t count = weight_of(measurement.uncalibrated());
    return fmt::format("divergence {:.2g} nats on {}{}", measurement.distance().value(),
                       counted(static_cast<int64_t>(count), "sample"),
                       count < measurement.count_judged() ? " that did not calibrate it" : "");
  }
  if (worst != nullptr && *worst->sqnr_db < verdict.tolerance.pass_mark_db &&
      verdict.is_excused(measurement)) {
    return fmt::format("down to {}, which does not harm the answers", describe(*worst));
  }
  return describe_ratio(measurement) + describe_item(measurement) + describe_distance(measurement);
}

/// Whether the answers say more than the ratio: they do if they fail, and they do not if it alone
/// fails or they are only guessed to be answers.
bool leads(const Agreement& answers, const Verdict& verdict, const Measurement& measurement) {
  const Metric* worst = measurement.worst();
  if (worst != nullptr && worst->flaw != Flaw::None && !verdict.is_excused(measurement)) {
    return false;
  }
  const bool is_guess =
      measurement.meaning.basis == Meaning::Basis::Guessed && !answers.is_users_own();
  return answers.fails() ||
         (!is_guess && answers.total().count > 0 &&
          verdict.db_of(measurement).value_or(kExactDb) >= verdict.tolerance.pass_mark_db);
}

double error_percent(double db) {
  return 100 * std::sqrt(noise_of(db));
}

std::string describe_percent(double db) {
  const double percent = error_percent(db);
  if (percent < kNegligiblePercent) {
    return fmt::format("under {}%", kNegligiblePercent);
  }
  return (percent < 10 ? fmt::format("{:.2g}", percent) : readable(std::round(percent))) + "%";
}

/// What follows the tensor's name in the gist, where its answers do not lead.
std::string describe_error(const Verdict& verdict, const Measurement& measurement) {
  const Metric* worst = measurement.worst();
  const size_t total = measurement.count_judged();
  if (worst == nullptr || measurement.mean_agreement() || measurement.divergence_db()) {
    return ": " + describe_values(verdict, measurement);
  }
  if (worst->flaw != Flaw::None) {
    return " has " + describe_ratio(measurement);
  }
  const bool is_median = measurement.tolerance.is_median && total > 1;
  const std::string error = describe_percent(*worst->sqnr_db);
  const bool is_ruined = is_median && worst != measurement.median();
  const size_t wrong = is_ruined ? weight_of(measurement.ruined())
                                 : measurement.count_below(measurement.tolerance.pass_mark_db);
  if (is_ruined || (wrong > 0 && !is_median && !verdict.passes())) {
    return fmt::format(" is wrong in {}, with an error of {}{}", of_samples(wrong, total),
                       wrong > 1 ? "up to " : "", error);
  }
  if (total == 1) {
    return fmt::format(" has an error of {} on the one sample", error);
  }
  return fmt::format(" has an error of {} on the {} of {} samples", error,
                     is_median ? "median" : "worst",
                     is_median ? weight_of(measurement.uncalibrated()) : total);
}

/// The answers that the gist tells. Null if it tells a tensor's error.
const Agreement* leading_answers(const Verdict& verdict) {
  const Measurement* worst = verdict.worst();
  if (worst == nullptr) {
    const Agreement* lost = verdict.lost_answers();
    return lost != nullptr || verdict.agreements.empty() ? lost : &verdict.agreements.front();
  }
  const Agreement* answers = verdict.agreement_on(*worst);
  return answers != nullptr && leads(*answers, verdict, *worst) ? answers : nullptr;
}

/// Worst first. A part of a tensor is left out if it passes or the answers decide, since the whole
/// has a line. So are indices inside the model, such as TopK's, which near ties reorder harmlessly.
std::vector<const Measurement*> worth_a_line(const Verdict& verdict) {
  const Measurement* const worst = verdict.worst();
  const double mark_db = verdict.tolerance.pass_mark_db;
  std::vector<const Measurement*> chosen;
  for (const Measurement& measurement : verdict.measurements) {
    const bool is_whole = measurement.probe.kind == ProbeKind::Indices
                              ? measurement.is_whole_output()
                              : measurement.part.empty();
    const Agreement* answers = verdict.agreement_on(measurement);
    const bool is_decided = answers != nullptr && (answers->fails() || answers->settles());
    if (is_whole || &measurement == worst ||
        (measurement.count_below(mark_db) > 0 && !is_decided)) {
      chosen.push_back(&measurement);
    }
  }
  const auto rank_of = [&](const Measurement* each) {
    return std::pair(each != worst, verdict.db_of(*each).value_or(-kBrokenDb));
  };
  std::stable_sort(chosen.begin(), chosen.end(), [&](const Measurement* a, const Measurement* b) {
    return rank_of(a) < rank_of(b);
  });
  return chosen;
}

std::string describe_kinds(const Verdict& verdict) {
  if (!verdict.agreements.empty() && verdict.agreements.front().is_users_own()) {
    return {};
  }
  std::map<OutputKind, std::vector<std::string>> outputs;
  bool has_guess = false;
  for (const Measurement& measurement : verdict.measurements) {
    if (measurement.is_whole_output()) {
      outputs[measurement.meaning.kind].push_back(fmt::format("'{}'", measurement.probe.output));
      has_guess = has_guess || measurement.meaning.basis == Meaning::Basis::Guessed;
    }
  }
  std::vector<std::string> parts;
  for (const auto& [kind, names] : outputs) {
    const bool is_one = names.size() == 1;
    const std::string_view verb = is_one ? " is judged" : " are judged";
    const std::string_view plain = is_one ? "a plain tensor" : "plain tensors";
    parts.push_back(fmt::format("{}{} as {}", listed(names, 2), parts.empty() ? verb : "",
                                kind == OutputKind::Tensor ? plain : name_of(kind)));
  }
  return fmt::format("{} ({}see <<judge>>). ", join(parts, "; "), has_guess ? "a guess; " : "");
}

std::string describe_limits(const Verdict& verdict) {
  const double least = verdict.tolerance.least_agreement;
  return verdict.agreement() && least > 0
             ? fmt::format("At least {}% of the answers must survive. ", readable(100 * least))
             : "";
}

}  // namespace

std::string summarize(const Verdict& verdict, const Measurement& measurement, bool with_answers) {
  const Agreement* answers = with_answers ? verdict.agreement_on(measurement) : nullptr;
  const std::string values = describe_values(verdict, measurement);
  const Metric* worst = measurement.worst();
  if (answers == nullptr ||
      (worst != nullptr && worst->flaw != Flaw::None && worst->flaw != Flaw::OtherShape)) {
    return fmt::format("{}: {}", measurement.label(), values);
  }
  const std::string outputs = listed(answers->outputs, 3);
  const std::string kept = describe(*answers, verdict.sample_noun());
  if (worst == nullptr ||
      (measurement.mean_agreement() && worst->sqnr_db >= verdict.tolerance.pass_mark_db)) {
    return fmt::format("{}: {}", outputs, kept);
  }
  if (!leads(*answers, verdict, measurement)) {
    return fmt::format("{}: {}; {}", measurement.label(), values, kept);
  }
  return fmt::format("{}: {}; {}{}", outputs, kept,
                     measurement.label() == outputs ? "" : measurement.label() + ": ", values);
}

std::string summarize(const Verdict& verdict) {
  if (verdict.failure) {
    return "it " + verdict.failure->what;
  }
  if (const Measurement* worst = verdict.worst()) {
    return summarize(verdict, *worst, /*with_answers=*/true);
  }
  const Agreement* answers = leading_answers(verdict);
  return answers == nullptr ? "nothing was judged"
                            : fmt::format("{}: {}", listed(answers->outputs, 3),
                                          describe(*answers, verdict.sample_noun()));
}

std::string gist_of(const Verdict& verdict) {
  if (verdict.failure) {
    return "the runtime " + verdict.failure->what;
  }
  if (const Agreement* answers = leading_answers(verdict)) {
    const std::string kept = describe(*answers, verdict.sample_noun());
    return verdict.agreements.size() == 1
               ? kept
               : fmt::format("{} (in {})", kept, listed(answers->outputs, 3));
  }
  const Measurement* worst = verdict.worst();
  if (worst == nullptr) {
    return "nothing was judged";
  }
  const std::string label = worst->label();
  return (label == worst->probe.output ? fmt::format("'{}'", label) : label) +
         describe_error(verdict, *worst);
}

std::vector<std::string> summary_lines(const Verdict& verdict, bool after_gist) {
  std::vector<std::string> lines;
  const Agreement* in_gist = after_gist ? leading_answers(verdict) : nullptr;
  std::set<const Agreement*> told = {in_gist};
  std::vector<const Measurement*> states;
  for (const Measurement* measurement : worth_a_line(verdict)) {
    const Metric* worst = measurement->worst();
    const bool is_worst = measurement == verdict.worst();
    if (after_gist && is_worst && in_gist == nullptr && worst != nullptr &&
        worst->flaw != Flaw::None && worst->flaw != Flaw::OtherShape) {
      continue;
    }
    // Where the answers decide, the ratios of their other tensors change nothing.
    if (!is_worst && in_gist != nullptr && verdict.agreement_on(*measurement) == in_gist &&
        (in_gist->fails() || in_gist->settles())) {
      continue;
    }
    if (measurement->meaning.kind == OutputKind::State && !is_worst) {
      states.push_back(measurement);
      continue;
    }
    const bool is_news = told.insert(verdict.agreement_on(*measurement)).second;
    lines.push_back(summarize(verdict, *measurement, is_news));
  }
  if (!states.empty()) {
    lines.push_back(summarize(verdict, *states.front(), /*with_answers=*/false));
  }
  if (states.size() > 1) {
    lines.back() += fmt::format("; it is the worst of {} states", states.size());
  }
  return lines;
}

std::string describe_rules(const Verdict& verdict, const NumberFormat& format) {
  const double mark_db = verdict.tolerance.pass_mark_db;
  const std::optional<double> nats = verdict.tolerance.max_divergence;
  if (nats && !verdict.tolerance.is_mark_given && verdict.worst()->divergence_db()) {
    return fmt::format("{}{}The divergence may be {} nats.", describe_kinds(verdict),
                       describe_limits(verdict), readable(*nats));
  }
  return fmt::format("{}{}The pass mark for {} is {} dB of signal to error, an error of {}%.",
                     describe_kinds(verdict), describe_limits(verdict), format.long_name(),
                     readable(mark_db), readable(error_percent(mark_db)));
}

}  // namespace plumb
