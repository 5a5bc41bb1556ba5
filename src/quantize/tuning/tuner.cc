#include "quantize/tuning/tuner.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "quantize/lower.h"

namespace plumb {
namespace {

/// Each sample's SQNR is clamped to these bounds, so that no one sample decides a comparison.
constexpr double kLowestDb = -20;
constexpr double kHighestDb = 100;

/// Effort is counted in multiply-accumulates and not in time, so that the result is the same on
/// every machine. One measurement may take so many, and the search within one adjustment so many.
constexpr double kMacsToMeasure = 25e9;
constexpr double kMacsToSearch = 20e9;

/// What rounding and packing a weight, and rounding a tensor's element, cost in the same unit.
constexpr double kMacsPerWeight = 300;
constexpr double kMacsPerElement = 40;

constexpr size_t kFewestMeasured = 12;
constexpr size_t kMostMeasured = 48;
constexpr size_t kFewestScreened = 6;
constexpr size_t kMostTrials = 24;

/// Undoing a place must gain this much, and this many standard errors.
constexpr double kLeastUndoGainDb = 0.2;
constexpr double kStandardErrors = 2;

std::vector<double> worst_dbs(const Verdict& verdict) {
  std::vector<double> worst(verdict.origins.size(), kHighestDb);
  for (const Measurement& measurement : verdict.measurements) {
    for (size_t i = 0; i < worst.size(); ++i) {
      worst[i] = std::clamp(
          measurement.metrics[i].sqnr_db.value_or(kHighestDb) + measurement.allowance_db(),
          kLowestDb, worst[i]);
    }
  }
  return worst;
}

/// An output of few numbers is now and then almost exact by chance. Adding the typical noise to
/// each sample's keeps that from swaying a comparison, and leaves a gain that all samples share as
/// it is.
std::vector<double> steadied(std::span<const double> dbs) {
  const double typical =
      std::accumulate(dbs.begin(), dbs.end(), 0.0) / static_cast<double>(dbs.size());
  std::vector<double> steady;
  for (const double db : dbs) {
    steady.push_back(-10 * std::log10(std::pow(10, -db / 10) + std::pow(10, -typical / 10)));
  }
  return steady;
}

/// The mean difference between two plans' scores, on the samples that the first has.
struct Gain {
  Gain(const std::vector<double>& after, const std::vector<double>& before) {
    const auto count = static_cast<double>(after.size());
    double squares = 0;
    const std::vector<double> own = steadied(after);
    const std::vector<double> others = steadied(std::span(before).first(after.size()));
    for (size_t i = 0; i < after.size(); ++i) {
      db += (own[i] - others[i]) / count;
      squares += std::pow(own[i] - others[i], 2) / count;
    }
    chance_db = kStandardErrors * std::sqrt(std::max(squares - db * db, 0.0) / (count - 1));
  }

  bool is_clear() const { return db > std::max(chance_db, kLeastUndoGainDb); }
  bool is_harm() const { return db < -chance_db; }

  double db = 0;
  double chance_db = 0;  ///< Any change rounds everything after it anew, which moves each score.
};

}  // namespace

struct Tuner::Search {
  const Adjustment& adjustment;
  std::vector<bool> is_made;
  IntegerPlan plan;
  Scores scores;
  size_t trials_left;
};

Tuner::Tuner(IntegerPlan plan, Workspace& workspace, double macs)
    : workspace_(workspace),
      comparator_(workspace, plan.graph(), /*is_trusted=*/true),
      plan_(std::move(plan)) {
  double weights = 0;
  for (const WeightedLayer& layer : plan_.layout().layers) {
    weights += static_cast<double>(weights_of(plan_.graph(), layer).size());
  }
  for (const TensorStatistics& statistics : plan_.source->statistics) {
    macs += kMacsPerElement * static_cast<double>(element_count(statistics.shape));
  }
  const size_t total = workspace.samples().size();
  const size_t count =
      std::min(total, static_cast<size_t>(std::clamp<double>(kMacsToMeasure / (macs + 1),
                                                             kFewestMeasured, kMostMeasured)));
  for (size_t i = 0; i < count; ++i) {
    samples_.push_back(i * total / count);
  }
  screened_ = std::min(count, std::max(count / 4, kFewestScreened));
  trials_ = static_cast<size_t>(std::min<double>(
      kMacsToSearch / (macs * static_cast<double>(screened_) + kMacsPerWeight * weights + 1),
      kMostTrials));
  scores_ = measure(plan_, count);
}

bool Tuner::is_good_enough() const {
  constexpr double kAmpleDb = 23;
  constexpr size_t kFewTrials = 2;
  return trials_ <= kFewTrials && std::accumulate(scores_.begin(), scores_.end(), 0.0) >=
                                      kAmpleDb * static_cast<double>(scores_.size());
}

void Tuner::restart(IntegerPlan plan) {
  plan_ = std::move(plan);
  scores_ = measure(plan_, samples_.size());
}

Tuner::Scores Tuner::measure(const IntegerPlan& plan, size_t count) {
  return worst_dbs(comparator_.compare_variant(
      lower(plan), SampleIds(samples_.begin(), samples_.begin() + static_cast<ptrdiff_t>(count))));
}

/// Undoes the adjustment at those places, if a first look and then all samples show a clear gain.
/// While there are trials left, it first narrows them down by halves.
void Tuner::undo_harmful(Search& search, size_t first, size_t end) {
  const auto without = [&] {
    std::vector<bool> is_made = search.is_made;
    std::fill(is_made.begin() + static_cast<ptrdiff_t>(first),
              is_made.begin() + static_cast<ptrdiff_t>(end), false);
    return is_made;
  };
  workspace_.report("Tuning", 0, 0);
  if (!Gain(measure(search.adjustment.plan_with(without()), screened_), search.scores).is_clear()) {
    return;
  }
  if (end - first > 1 && search.trials_left >= 2) {
    search.trials_left -= 2;
    undo_harmful(search, first, (first + end) / 2);
    undo_harmful(search, (first + end) / 2, end);
  }
  if (without() == search.is_made) {
    return;
  }
  IntegerPlan plan = search.adjustment.plan_with(without());
  Scores scores = measure(plan, samples_.size());
  if (Gain(scores, search.scores).is_clear()) {
    search.is_made = without();
    search.plan = std::move(plan);
    search.scores = std::move(scores);
  }
}

std::vector<bool> Tuner::attempt(const Adjustment& adjustment) {
  const size_t places = adjustment.places;
  if (places == 0) {
    return {};
  }
  workspace_.report("Tuning", 0, 0);
  Search search{adjustment, std::vector(places, true),
                adjustment.plan_with(std::vector(places, true))};
  search.scores = measure(search.plan, samples_.size());
  // However large the model, an adjustment that does harm is searched for the places that do it.
  const bool does_harm = Gain(search.scores, scores_).is_harm() && !adjustment.least_gain_db;
  const size_t parts = std::min(places, std::max<size_t>(trials_, does_harm ? 2 : 0));
  search.trials_left = std::max<size_t>(trials_, does_harm ? 4 * std::bit_width(places) : 0);
  for (size_t part = 0; part < parts && parts > 1; ++part) {
    undo_harmful(search, part * places / parts, (part + 1) * places / parts);
  }
  const Gain gain(search.scores, scores_);
  const auto undone =
      static_cast<size_t>(std::count(search.is_made.begin(), search.is_made.end(), false));
  const bool is_kept =
      undone < places &&
      (adjustment.least_gain_db ? gain.db > *adjustment.least_gain_db : !gain.is_harm());
  steps_.push_back({adjustment.name, gain.db, is_kept, places, is_kept ? undone : places});
  if (!is_kept) {
    return std::vector(places, false);
  }
  plan_ = std::move(search.plan);
  scores_ = std::move(search.scores);
  return search.is_made;
}

double mean_db(const Verdict& verdict) {
  const std::vector<double> worst = worst_dbs(verdict);
  return std::accumulate(worst.begin(), worst.end(), 0.0) / static_cast<double>(worst.size());
}

}  // namespace plumb
