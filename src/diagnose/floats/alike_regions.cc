#include "diagnose/floats/alike_regions.h"

#include <algorithm>
#include <cmath>
#include <iterator>

namespace plumb {

std::vector<std::vector<LayerSet>> alike_regions(std::vector<LayerSet> regions,
                                                 const LayerKinds& kinds) {
  const bool are_many = regions.size() > kMostCopiesTriedSingly;
  std::vector<std::vector<LayerSet>> lists;
  for (const std::vector<size_t>& places : (are_many ? kinds : LayerKinds()).sort_out(regions)) {
    for (const size_t place : places) {
      if (place == places.front() || places.size() <= kFewCopies) {
        lists.emplace_back();
      }
      lists.back().push_back(std::move(regions[place]));
    }
  }
  return lists;
}

std::optional<Fault> fault_in_copy(const MixedModel& model, const Fault& fault,
                                   const LayerSet& region) {
  const auto counterpart = [&](size_t layer) {
    const auto found = fault.layers.find(layer);
    return found == fault.layers.end()
               ? kNone
               : *std::next(region.begin(), std::distance(fault.layers.begin(), found));
  };
  Fault copy{region, fault.alone, fault.blames};
  for (Blame& blame : copy.blames) {
    blame.site.layer = counterpart(blame.site.layer);
    if (blame.site.layer == kNone ||
        (blame.stated &&
         !find_stated_number(*model.layer(blame.site.layer).node, std::abs(blame.stated->value)))) {
      return std::nullopt;
    }
    LayerSet likewise;
    std::transform(blame.likewise.begin(), blame.likewise.end(),
                   std::inserter(likewise, likewise.end()), counterpart);
    blame.likewise = without(std::move(likewise), {kNone});
  }
  return copy;
}

void absorb_copy(const Fault& copy, Fault& fault) {
  fault.layers.insert(copy.layers.begin(), copy.layers.end());
  ++fault.untried_copies;
  for (size_t i = 0; i < std::min(copy.blames.size(), fault.blames.size()); ++i) {
    const Blame& blame = copy.blames[i];
    fault.blames[i].likewise.insert(blame.site.layer);
    fault.blames[i].likewise.insert(blame.likewise.begin(), blame.likewise.end());
  }
}

}  // namespace plumb
