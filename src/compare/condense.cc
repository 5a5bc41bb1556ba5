#include "compare/condense.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "data/sample_files.h"

namespace plumb {
namespace {

constexpr double kBinsPerDb = 100;

bool is_under_ruin_mark(const Metric& metric, const Measurement& measurement) {
  return metric.sqnr_db &&
         metric.db_for_ruin() + measurement.allowance_db() < measurement.tolerance.ruin_db;
}

/// All that the verdict's rules and its report ask of a metric, but for what `merge` pools.
auto key_of(const Metric& metric, const Measurement& measurement) {
  const Tolerance& tolerance = measurement.tolerance;
  const double db = metric.sqnr_db.value_or(kExactDb);
  // Whether faint values are ruined is known only at the end, from their own signal.
  const bool stands_alone =
      metric.flaw == Flaw::None && metric.may_be_faint() && is_under_ruin_mark(metric, measurement);
  return std::tuple(
      stands_alone ? metric.sample : kNone, metric.first_alike, metric.flaw,
      std::floor(db * (tolerance.is_median ? kBinsPerDb : 1)), db < tolerance.pass_mark_db,
      db + measurement.allowance_db() < tolerance.pass_mark_db,
      tolerance.holds_out && is_held_out(metric.sample), metric.is_garbage(),
      metric.is_garbage_as_a_whole(), metric.may_be_faint(), metric.has_unchecked,
      metric.sqnr_db.has_value(), metric.agreement.has_value(), metric.distance.has_value());
}

/// `later` has the same key.
void merge(const Metric& later, const Meaning& meaning, Metric& metric) {
  Metric merged = later.sqnr_db < metric.sqnr_db ? later : metric;
  merged.weight = metric.weight + later.weight;
  const auto mean = [&](double first, double second) {
    return first + (second - first) * static_cast<double>(later.weight) /
                       static_cast<double>(merged.weight);
  };
  if (metric.agreement && later.agreement) {
    merged.agreement = mean(*metric.agreement, *later.agreement);
  }
  if (metric.distance && later.distance) {
    const double largest = std::max(*metric.distance, *later.distance);
    merged.distance = meaning.has_classes() && std::isfinite(largest)
                          ? mean(*metric.distance, *later.distance)
                          : largest;
  }
  metric = std::move(merged);
}

void merge_metrics(Measurement& measurement) {
  std::map<decltype(key_of({}, measurement)), size_t> places;
  std::vector<Metric> merged;
  for (Metric& metric : measurement.metrics) {
    const auto [place, is_new] = places.try_emplace(key_of(metric, measurement), merged.size());
    if (is_new) {
      merged.push_back(std::move(metric));
    } else {
      merge(metric, measurement.meaning, merged[place->second]);
    }
  }
  // Of equally bad samples, the first is the worst.
  std::sort(merged.begin(), merged.end(),
            [](const Metric& a, const Metric& b) { return a.sample < b.sample; });
  measurement.metrics = std::move(merged);
}

/// One sample that is no picture is kept too, since it decides what the report calls them all.
void drop_origins(std::set<size_t> kept, Verdict& verdict) {
  for (const Measurement& measurement : verdict.measurements) {
    for (const Metric& metric : measurement.metrics) {
      kept.insert(metric.sample);
    }
  }
  const auto other = std::find_if(verdict.origins.begin(), verdict.origins.end(), [](auto& entry) {
    return kind_by_extension(entry.second) != SampleKind::Image;
  });
  kept.insert(other == verdict.origins.end() ? 0 : other->first);
  verdict.unnamed_samples += std::erase_if(
      verdict.origins, [&](const auto& entry) { return !kept.contains(entry.first); });
}

}  // namespace

/// Some rules look at several tensors of one sample, or at a tensor and the answers. So metrics are
/// merged only among samples in which the same things are ruined.
void Condenser::mark_alike(Verdict& verdict) {
  std::vector<std::vector<bool>> ruins(verdict.sample_count() - done_);
  for (const Measurement& measurement : verdict.measurements) {
    const Agreement* answers = verdict.agreement_on(measurement);
    for (const Metric& metric : measurement.metrics) {
      if (!metric.first_alike) {
        std::vector<bool>& own = ruins[metric.sample - done_];
        own.push_back(metric.flaw != Flaw::None || is_under_ruin_mark(metric, measurement));
        own.push_back(answers != nullptr && metric.is_garbage() &&
                      answers->is_ruined(metric.sample));
      }
    }
  }
  std::vector<size_t> firsts;
  for (std::vector<bool>& own : ruins) {
    firsts.push_back(firsts_.try_emplace(std::move(own), done_ + firsts.size()).first->second);
  }
  for (Measurement& measurement : verdict.measurements) {
    for (Metric& metric : measurement.metrics) {
      if (!metric.first_alike) {
        metric.first_alike = firsts[metric.sample - done_];
      }
    }
  }
}

void Condenser::make_room_in(Verdict& verdict) {
  if (verdict.sample_count() < done_ + kBatch) {
    return;
  }
  mark_alike(verdict);
  done_ = verdict.sample_count();
  std::for_each(verdict.measurements.begin(), verdict.measurements.end(), merge_metrics);
  std::set<size_t> kept;
  for (const auto& entry : firsts_) {
    kept.insert(entry.second);
  }
  for (const Agreement& agreement : verdict.agreements) {
    kept.insert(agreement.worst_sample());
  }
  for (Agreement& agreement : verdict.agreements) {
    agreement.condense(kept);
  }
  drop_origins(std::move(kept), verdict);
}

}  // namespace plumb
