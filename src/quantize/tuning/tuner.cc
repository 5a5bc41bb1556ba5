#include "quantize/tuning/tuner.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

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

/// Bounds on the samples of a measurement and of a first look, and on the trials within one
/// adjustment.
constexpr size_t kFewestMeasured = 12;
constexpr size_t kMostMeasured = 48;
constexpr size_t kFewestScreened = 6;
constexpr size_t kMostTrials = 24;

/// Fewer trials could undo only half of a step at once, which gains nothing unless the step harms.
constexpr size_t kFewestTrials = 3;

/// Undoing a place must gain this much, and this many standard errors.
constexpr double kLeastUndoGainDb = 0.2;
constexpr double kStandardErrors = 2;

/// A first look decides only by so many times the margin that all samples would need.
constexpr double kBeyondDoubt = 2;

double mean_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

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
  const double typical = mean_of(dbs);
  std::vector<double> steady;
  for (const double db : dbs) {
    steady.push_back(-10 * std::log10(std::pow(10, -db / 10) + std::pow(10, -typical / 10)));
  }
  return steady;
}

/// Spread evenly, and in an order in which the first `screened` are too.
SampleIds spread_samples(size_t total, size_t count, size_t screened) {
  SampleIds first;
  SampleIds others;
  for (size_t i = 0; i < count; ++i) {
    (i * screened % count < screened ? first : others).push_back(i * total / count);
  }
  first.insert(first.end(), others.begin(), others.end());
  return first;
}

}  // namespace

/// The mean difference between two plans' scores, on the samples that both have.
struct Tuner::Gain {
  Gain(std::span<const double> after, std::span<const double> before) {
    const size_t size = std::min(after.size(), before.size());
    const auto count = static_cast<double>(size);
    double squares = 0;
    const std::vector<double> own = steadied(after.first(size));
    const std::vector<double> others = steadied(before.first(size));
    for (size_t i = 0; i < size; ++i) {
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

struct Tuner::Search {
  const Adjustment& adjustment;
  std::vector<bool> is_made;
  Trial best;
  size_t trials_left;
};

Tuner::Tuner(IntegerPlan plan, Workspace& workspace, double macs)
    : workspace_(workspace),
      comparator_(workspace, plan.graph(), /*is_trusted=*/true,
                  Tolerance::of(plan.scheme.format())),
      current_{std::move(plan)} {
  const CalibratedGraph& source = *current_.plan.source;
  double weights = 0;
  for (const WeightedLayer& layer : source.layout.layers) {
    weights += static_cast<double>(weights_of(source.graph, layer).size());
  }
  for (const TensorStatistics& statistics : source.statistics) {
    macs += kMacsPerElement * static_cast<double>(element_count(statistics.shape));
  }
  const size_t total = workspace.samples().size();
  const size_t count =
      std::min(total, static_cast<size_t>(std::clamp<double>(kMacsToMeasure / (macs + 1),
                                                             kFewestMeasured, kMostMeasured)));
  screened_ = std::min(count, std::max(count / 4, kFewestScreened));
  samples_ = spread_samples(total, count, screened_);
  trials_ = static_cast<size_t>(std::min<double>(
      kMacsToSearch / (macs * static_cast<double>(screened_) + kMacsPerWeight * weights + 1),
      kMostTrials));
  trials_ = trials_ < kFewestTrials ? 0 : trials_;
}

bool Tuner::is_good_enough() {
  constexpr double kAmpleDb = 23;
  if (trials_ > 0) {
    return false;
  }
  measure(current_, samples_.size());
  return mean_of(current_.dbs) >= kAmpleDb;
}

void Tuner::measure(Trial& trial, size_t count, const Comparator::StopRule& is_settled) {
  if (trial.dbs.size() < count) {
    const SampleIds more(samples_.begin() + std::ssize(trial.dbs),
                         samples_.begin() + static_cast<ptrdiff_t>(count));
    const std::vector<double> dbs =
        worst_dbs(comparator_.compare_variant(lower(trial.plan), more, is_settled));
    trial.dbs.insert(trial.dbs.end(), dbs.begin(), dbs.end());
  }
}

/// On all samples, unless a first look leaves no doubt on which side of the mark the gain lies.
Tuner::Gain Tuner::weigh(Trial& after, Trial& before, double mark_db) {
  measure(before, screened_);
  measure(after, screened_);
  if (const Gain gain(after.dbs, before.dbs);
      std::abs(gain.db - mark_db) > kBeyondDoubt * gain.chance_db) {
    return gain;
  }
  measure(before, samples_.size());
  measure(after, samples_.size());
  return {after.dbs, before.dbs};
}

/// A first look at a new trial. Most gain nothing, which a few samples show.
bool Tuner::is_promising(Trial& after, Trial& before) {
  measure(before, screened_);
  measure(after, screened_, [&](const Verdict& so_far) {
    return so_far.origins.size() >= kFewestScreened &&
           Gain(worst_dbs(so_far), before.dbs).db < kLeastUndoGainDb;
  });
  return Gain(after.dbs, before.dbs).is_clear();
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
  Trial trial{search.adjustment.plan_with(without())};
  if (!is_promising(trial, search.best)) {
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
  measure(search.best, samples_.size());
  measure(trial, samples_.size());
  if (Gain(trial.dbs, search.best.dbs).is_clear()) {
    search.is_made = without();
    search.best = std::move(trial);
  }
}

std::vector<bool> Tuner::attempt(const Adjustment& adjustment) {
  if (adjustment.places == 0) {
    return {};
  }
  return decide(adjustment, {adjustment.plan_with(std::vector(adjustment.places, true))});
}

std::vector<bool> Tuner::confirm(const Adjustment& adjustment) {
  if (adjustment.places == 0) {
    return {};
  }
  Trial none{adjustment.plan_with(std::vector(adjustment.places, false))};
  return decide(adjustment, std::exchange(current_, std::move(none)));
}

std::vector<bool> Tuner::decide(const Adjustment& adjustment, Trial all) {
  workspace_.report("Tuning", 0, 0);
  const size_t places = adjustment.places;
  const double mark_db = adjustment.least_gain_db.value_or(0);
  Search search{adjustment, std::vector(places, true), std::move(all)};
  // However large the model, an adjustment that does harm is searched for the places that do it.
  const bool does_harm = !adjustment.least_gain_db && weigh(search.best, current_, 0).is_harm();
  const size_t parts = std::min(places, std::max<size_t>(trials_, does_harm ? 2 : 0));
  search.trials_left = std::max<size_t>(trials_, does_harm ? 4 * std::bit_width(places) : 0);
  for (size_t part = 0; part < parts && parts > 1; ++part) {
    undo_harmful(search, part * places / parts, (part + 1) * places / parts);
  }
  const Gain gain = weigh(search.best, current_, mark_db);
  const auto undone =
      static_cast<size_t>(std::count(search.is_made.begin(), search.is_made.end(), false));
  const bool is_kept =
      undone < places && (adjustment.least_gain_db ? gain.db > mark_db : !gain.is_harm());
  steps_.push_back({adjustment.name, gain.db, is_kept, places, is_kept ? undone : places});
  if (!is_kept) {
    return std::vector(places, false);
  }
  current_ = std::move(search.best);
  return search.is_made;
}

double mean_db(const Verdict& verdict) {
  return mean_of(worst_dbs(verdict));
}

}  // namespace plumb
