#include "diagnose/remedies/headroom.h"

#include <fmt/core.h>

#include "diagnose/floats/damage.h"
#include "diagnose/floats/explain.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kSpareNodes = 2;

/// Extra float32 nodes must raise the headroom by this factor, or up to the headroom asked for.
constexpr double kLeastGain = 1.25;

/// Overflow is simulated from this share of a tensor's peak up, so that it affects many values.
constexpr double kTrialShare = 0.25;

/// Simulated overflows are limited, since each runs every sample.
constexpr size_t kMostHeadroomTrials = 8;

/// With more samples, a check would take too long over them merely to spare its reader a note.
constexpr size_t kMostSamplesForNote = 64;

bool overflows_harmlessly(const FloatRepair& repair, Comparator& comparator, const Headroom& room,
                          double needed_db) {
  if (!repair.model.narrow_layers().contains(room.site.layer)) {
    return false;
  }
  Graph louder = with_early_overflow(repair.model, united(repair.wide, {room.site.layer}),
                                     room.site, kTrialShare * room.peak);
  return comparator.compare(std::move(louder), comparator.workspace().all_samples()).score().db >=
         needed_db;
}

/// The narrow layers that write or read a tensor.
LayerSet layers_around(const FloatRepair& repair, const Headroom& room) {
  const MixedModel& model = repair.model;
  const Value& value = model.value_at(room.site);
  LayerSet layers = united(model.readers_of(value), {model.writer_of(value)});
  std::erase_if(layers, [&](size_t id) { return !model.narrow_layers().contains(id); });
  return without(layers, repair.wide);
}

}  // namespace

std::vector<Headroom> find_risks(const FloatRepair& repair, Comparator& comparator,
                                 const RangeStatistics& narrow_run, double factor,
                                 double needed_db) {
  std::vector<Headroom> risks;
  size_t trials = 0;
  for (const Headroom& room : find_headroom(repair.model, narrow_run)) {
    const bool may_try =
        room.factor < factor && risks.size() <= kSpareNodes && trials < kMostHeadroomTrials;
    trials += may_try ? 1 : 0;
    if (!may_try || !overflows_harmlessly(repair, comparator, room, needed_db)) {
      risks.push_back(room);
    }
  }
  return risks;
}

std::vector<Headroom> find_near_overflows(const FloatRepair& repair, Comparator& comparator,
                                          const RangeStatistics& narrow_run, double needed_db) {
  std::vector<Headroom> tight =
      comparator.workspace().samples().size() <= kMostSamplesForNote
          ? find_risks(repair, comparator, narrow_run, kNearOverflowFactor, needed_db)
          : find_headroom(repair.model, narrow_run);
  std::erase_if(tight, [](const Headroom& room) { return room.factor >= kNearOverflowFactor; });
  return tight;
}

size_t buy_headroom(FloatRepair& repair, const std::vector<Headroom>& risks, const LayerSet& pinned,
                    double factor) {
  FloatRepair roomier = repair;
  size_t covered = 0;
  for (; covered < risks.size() && risks[covered].factor < factor; ++covered) {
    const LayerSet needed = layers_around(roomier, risks[covered]);
    // Stop at the first tensor that cannot be widened: it limits the headroom whatever follows.
    if (roomier.wide.size() + needed.size() > repair.wide.size() + kSpareNodes ||
        without(needed, pinned) != needed) {
      break;
    }
    if (!needed.empty()) {
      const MixedModel& model = repair.model;
      const std::string& node = model.layer(risks[covered].site.layer).node->name;
      roomier.changes.push_back(
          {"headroom", std::nullopt, node,
           fmt::format("Kept {} in float32 too: {}.", describe_layers(model, needed, node),
                       describe(model, risks[covered])),
           model.names_of(needed)});
      roomier.wide = united(roomier.wide, needed);
    }
  }
  const bool gains_little =
      covered < risks.size() &&
      risks[covered].factor < std::min(factor, kLeastGain * risks.front().factor);
  if (gains_little || roomier.wide == repair.wide) {
    return 0;
  }
  repair = std::move(roomier);
  return covered;
}

}  // namespace plumb
