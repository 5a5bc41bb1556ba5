#include "compare/verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <stdexcept>

#include "data/sample_files.h"
#include "support/text.h"

namespace plumb {
namespace {

/// A tensor of no more values than this, such as one logit, is now and then near zero by chance.
constexpr size_t kFewValues = 4;

/// A search aims to lose only this share of the answers that may be lost. A repair that only just
/// keeps enough of them would lose too many on other data.
constexpr double kAimedShareOfLimit = 0.5;

/// A sample is garbage under this ratio, which is half the lowest default pass mark. If it has lost
/// its answers too, good results on other samples do not excuse it.
constexpr double kGarbageDb = 7.5;

std::vector<const Metric*> judged_worst_first(const std::vector<Metric>& metrics) {
  std::vector<const Metric*> judged;
  for (const Metric& metric : metrics) {
    if (metric.sqnr_db) {
      judged.push_back(&metric);
    }
  }
  std::stable_sort(judged.begin(), judged.end(),
                   [](const Metric* a, const Metric* b) { return a->sqnr_db < b->sqnr_db; });
  return judged;
}

/// The metric that stands for the sample at that place in their order.
const Metric* at_rank(const std::vector<const Metric*>& metrics, size_t rank) {
  auto metric = metrics.begin();
  for (; rank >= (*metric)->weight; ++metric) {
    rank -= (*metric)->weight;
  }
  return *metric;
}

/// The median signal power over the samples, against which the error of a low-signal sample is
/// measured. It applies only to tensors of a few values, which can be near zero by chance.
/// Otherwise 0.
double usual_signal(std::vector<const Metric*> judged) {
  if (judged.empty() ||
      !std::all_of(judged.begin(), judged.end(), std::mem_fn(&Metric::may_be_faint))) {
    return 0;
  }
  std::sort(judged.begin(), judged.end(),
            [](const Metric* a, const Metric* b) { return a->signal < b->signal; });
  return at_rank(judged, weight_of(judged) / 2)->signal;
}

double fair_db(const Metric& metric, double usual) {
  const bool is_faint = metric.signal > 0 && metric.signal < usual;
  return metric.db_for_ruin() + (is_faint ? 10 * std::log10(usual / metric.signal) : 0);
}

}  // namespace

bool Metric::is_garbage() const {
  return db_for_ruin() < kGarbageDb;
}

bool Metric::is_garbage_as_a_whole() const {
  return batch_db.value_or(db_for_ruin()) < kGarbageDb;
}

bool Metric::may_be_faint() const {
  return count <= kFewValues;
}

size_t weight_of(const std::vector<const Metric*>& metrics) {
  return std::accumulate(metrics.begin(), metrics.end(), size_t{0},
                         [](size_t sum, const Metric* metric) { return sum + metric->weight; });
}

const Metric* Measurement::worst() const {
  if (!tolerance.is_median) {
    const std::vector<const Metric*> judged = judged_worst_first(metrics);
    return judged.empty() ? nullptr : judged.front();
  }
  const Metric* middle = median();
  const std::vector<const Metric*> lost = ruined();
  return middle != nullptr && !lost.empty() && lost.front()->sqnr_db < middle->sqnr_db
             ? lost.front()
             : middle;
}

const Metric* Measurement::median() const {
  const std::vector<const Metric*> judged = uncalibrated();
  return judged.empty() ? nullptr : at_rank(judged, (weight_of(judged) - 1) / 2);
}

std::vector<const Metric*> Measurement::uncalibrated() const {
  std::vector<const Metric*> judged = judged_worst_first(metrics);
  const auto is_fresh = [](const Metric* metric) { return is_held_out(metric->sample); };
  // A search's trials run too few samples to use only the held-out ones, and so use them all.
  if (tolerance.holds_out && weight_of(judged) >= kSamplesToHoldOutOfCalibration &&
      std::any_of(judged.begin(), judged.end(), is_fresh)) {
    std::erase_if(judged, std::not_fn(is_fresh));
  }
  return judged;
}

std::vector<const Metric*> Measurement::ruined() const {
  std::vector<const Metric*> lost = judged_worst_first(metrics);
  const double usual = usual_signal(lost);
  std::erase_if(lost, [&](const Metric* metric) {
    return metric->flaw == Flaw::None &&
           fair_db(*metric, usual) + allowance_db() >= tolerance.ruin_db;
  });
  return lost;
}

size_t Measurement::count_where(const std::function<bool(const Metric&)>& test) const {
  size_t count = 0;
  for (const Metric& metric : metrics) {
    count += test(metric) ? metric.weight : 0;
  }
  return count;
}

size_t Measurement::count_all() const {
  return count_where([](const Metric& /*metric*/) { return true; });
}

size_t Measurement::count_below(double mark_db) const {
  return count_where([&](const Metric& each) { return each.sqnr_db && *each.sqnr_db < mark_db; });
}

size_t Measurement::count_judged() const {
  return count_below(-kBrokenDb);
}

std::optional<double> Measurement::mean_agreement() const {
  double sum = 0;
  double count = 0;
  for (const Metric& metric : metrics) {
    const auto weight = static_cast<double>(metric.weight);
    sum += metric.agreement.value_or(0) * weight;
    count += metric.agreement ? weight : 0;
  }
  return count == 0 ? std::nullopt : std::optional(sum / count);
}

std::optional<double> Measurement::distance() const {
  std::optional<double> largest;
  double sum = 0;
  double count = 0;
  for (const Metric* metric :
       tolerance.max_divergence ? uncalibrated() : judged_worst_first(metrics)) {
    if (metric->distance) {
      largest = std::max(largest, metric->distance);
      sum += *metric->distance * static_cast<double>(metric->weight);
      count += static_cast<double>(metric->weight);
    }
  }
  return largest && meaning.has_classes() ? sum / count : largest;
}

std::optional<double> Measurement::divergence_db() const {
  if (!tolerance.max_divergence || !meaning.has_classes() || !distance() || !ruined().empty()) {
    return std::nullopt;
  }
  // The divergence grows with the power of the error.
  return std::min(tolerance.pass_mark_db + 10 * std::log10(*tolerance.max_divergence / *distance()),
                  kExactDb);
}

double Measurement::allowance_db() const {
  return meaning.kind == OutputKind::State ? std::max(tolerance.pass_mark_db / 2, 0.0) : 0;
}

std::string Measurement::label() const {
  std::string label = probe.tensor;
  if (!part.empty()) {
    label += fmt::format(" ({})", place.empty() ? "part " + part : place);
  }
  if (probe.tensor != probe.output) {
    label += fmt::format(" (from which {} is selected)", probe.output);
  }
  return label;
}

const Agreement* Verdict::agreement_on(const Measurement& measurement) const {
  const auto found = std::find_if(agreements.begin(), agreements.end(), [&](const Agreement& each) {
    return each.speaks_for(measurement.probe.output);
  });
  return found == agreements.end() ? nullptr : &*found;
}

const Agreement* Verdict::lost_answers() const {
  const Agreement* worst = nullptr;
  for (const Agreement& agreement : agreements) {
    if (agreement.fails() &&
        (worst == nullptr || agreement.shortfall_db() > worst->shortfall_db())) {
      worst = &agreement;
    }
  }
  return worst;
}

bool Verdict::fails_by_answers_alone() const {
  const Measurement* measurement = worst();
  return lost_answers() != nullptr &&
         (measurement == nullptr || db_of(*measurement) >= tolerance.pass_mark_db);
}

bool Verdict::is_excused(const Measurement& measurement) const {
  const Agreement* answers = agreement_on(measurement);
  if (answers == nullptr || !answers->settles()) {
    return false;
  }
  // The user's own judge may accept another length, as of speech. Nothing accepts a NaN.
  const bool is_own = answers->is_users_own();
  // If the usual sample is garbage and the answers stand, they are not what the output is read for.
  const Metric* usual = measurement.median();
  if (!is_own && measurement.part.empty() && usual != nullptr && usual->is_garbage_as_a_whole()) {
    return false;
  }
  const auto is_inexcusable = [&](const Metric& metric) {
    if (metric.flaw != Flaw::None) {
      return !is_own || metric.flaw != Flaw::OtherShape;
    }
    return !is_own && metric.is_garbage() &&
           answers->is_ruined(metric.first_alike.value_or(metric.sample));
  };
  return std::none_of(measurement.metrics.begin(), measurement.metrics.end(), is_inexcusable);
}

std::optional<double> Verdict::db_of(const Measurement& measurement) const {
  const Metric* metric = measurement.worst();
  if (metric == nullptr) {
    return std::nullopt;
  }
  const double db = *metric->sqnr_db + measurement.allowance_db();
  if (const std::optional<double> by_divergence = measurement.divergence_db()) {
    return tolerance.is_mark_given ? std::min(db, *by_divergence) : by_divergence;
  }
  return db < tolerance.pass_mark_db && is_excused(measurement) ? tolerance.pass_mark_db : db;
}

const Measurement* Verdict::worst() const {
  const Agreement* lost = lost_answers();
  const Measurement* worst = nullptr;
  // Those that fail, by ratio or by answers, come first. State that passes comes last.
  std::pair<int, double> lowest;
  for (const Measurement& measurement : measurements) {
    if (const std::optional<double> db = db_of(measurement)) {
      const bool loses = lost != nullptr && lost->speaks_for(measurement.probe.output);
      const int when_passing = measurement.meaning.kind == OutputKind::State ? 2 : 1;
      const std::pair rank(*db < tolerance.pass_mark_db || loses ? 0 : when_passing, *db);
      if (worst == nullptr || rank < lowest) {
        worst = &measurement;
        lowest = rank;
      }
    }
  }
  return worst;
}

SampleIds Verdict::samples() const {
  SampleIds ids;
  if (unnamed_samples > 0) {
    ids.resize(sample_count());
    std::iota(ids.begin(), ids.end(), 0);
    return ids;
  }
  for (const auto& entry : origins) {
    ids.push_back(entry.first);
  }
  return ids;
}

Verdict Verdict::only(const SampleIds& chosen) const {
  if (unnamed_samples > 0) {
    throw std::logic_error("a condensed verdict cannot be split by sample");
  }
  const auto is_left_out = [&](size_t id) {
    return !std::binary_search(chosen.begin(), chosen.end(), id);
  };
  Verdict part = *this;
  std::erase_if(part.origins, [&](const auto& entry) { return is_left_out(entry.first); });
  for (Measurement& measurement : part.measurements) {
    std::erase_if(measurement.metrics,
                  [&](const Metric& metric) { return is_left_out(metric.sample); });
  }
  for (Agreement& agreement : part.agreements) {
    std::erase_if(agreement.samples,
                  [&](const Answers& answers) { return is_left_out(answers.sample); });
  }
  return part;
}

Score Verdict::score() const {
  if (failure) {
    return {kBrokenDb, failure->sample};
  }
  if (fails_by_answers_alone()) {
    const Agreement& lost = *lost_answers();
    return {tolerance.pass_mark_db - lost.shortfall_db(), lost.worst_sample()};
  }
  const Measurement* measurement = worst();
  if (measurement == nullptr) {
    return {};
  }
  return {std::min(db_of(*measurement).value(), kExactDb), measurement->worst()->sample};
}

double Verdict::goal_db() const {
  const Agreement* lost = lost_answers();
  const Measurement* measurement = worst();
  if (lost == nullptr || measurement == nullptr) {
    return tolerance.pass_mark_db;
  }
  return std::max(tolerance.pass_mark_db,
                  measurement->median()->sqnr_db.value() + lost->shortfall_db(kAimedShareOfLimit));
}

std::optional<double> Verdict::sqnr_db() const {
  return worst() == nullptr ? std::nullopt : worst()->worst()->sqnr_db;
}

std::optional<double> Verdict::agreement() const {
  std::optional<double> lowest;
  for (const Agreement& each : agreements) {
    if (const Answers total = each.total(); total.count > 0) {
      lowest = std::min(lowest.value_or(1), total.agreement());
    }
  }
  return lowest;
}

size_t Verdict::count_ruined() const {
  // Samples that are alike are ruined in the same tensors, so each tensor counts the same ones.
  std::map<size_t, size_t> lost;
  for (const Measurement& measurement : measurements) {
    std::map<size_t, size_t> own;
    for (const Metric* metric :
         is_excused(measurement) ? std::vector<const Metric*>() : measurement.ruined()) {
      own[metric->first_alike.value_or(metric->sample)] += metric->weight;
    }
    for (const auto& [first, count] : own) {
      lost[first] = std::max(lost[first], count);
    }
  }
  return std::accumulate(lost.begin(), lost.end(), size_t{0},
                         [](size_t sum, const auto& entry) { return sum + entry.second; });
}

std::string_view Verdict::sample_noun() const {
  const bool are_pictures = std::all_of(origins.begin(), origins.end(), [](const auto& entry) {
    return kind_by_extension(entry.second) == SampleKind::Image;
  });
  return are_pictures && !origins.empty() ? "picture" : "sample";
}

std::string describe_failure(const Verdict& verdict) {
  if (verdict.fails_by_answers_alone()) {
    const Agreement& lost = *verdict.lost_answers();
    return fmt::format("in {}, {}", listed(lost.outputs, 3), describe(lost, verdict.sample_noun()));
  }
  const Measurement* worst = verdict.worst();
  if (worst == nullptr) {
    return "nothing can be compared";
  }
  const Metric& metric = *worst->worst();
  return fmt::format("{} {} {}{}", worst->label(), metric.flaw == Flaw::None ? "falls to" : "has",
                     describe(metric), metric.shapes.empty() ? "" : ", " + metric.shapes);
}

std::string describe_db(double db) {
  if (!std::isfinite(db)) {
    return "not finite";
  }
  // Rounded down, so that a figure just under a mark never prints as the mark itself.
  return db >= kExactDb ? "exact" : fmt::format("{:.1f} dB", std::floor(db * 10) / 10);
}

std::string describe(const Metric& metric) {
  switch (metric.flaw) {
    case Flaw::NaN:
      return "NaN";
    case Flaw::Infinity:
      return "a wrong infinity";
    case Flaw::OtherShape:
      return "another shape";
    case Flaw::ReferenceNaN:
      return "NaN, in float32 too,";
    case Flaw::None:
      break;
  }
  return metric.sqnr_db ? describe_db(*metric.sqnr_db) : "unchecked";
}

}  // namespace plumb
