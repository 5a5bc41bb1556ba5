#pragma once

#include <optional>
#include <vector>

#include "diagnose/floats/faults.h"

namespace plumb {

/// The regions in lists, of which only one member each need be tried. Unless there are very many
/// regions, each is in a list of its own.
std::vector<std::vector<LayerSet>> alike_regions(std::vector<LayerSet> regions,
                                                 const LayerKinds& kinds);

/// `fault` as it is in a region that is alike. Nothing, if what it blames has no counterpart there.
std::optional<Fault> fault_in_copy(const MixedModel& model, const Fault& fault,
                                   const LayerSet& region);

/// Makes a fault stand for such a copy too.
void absorb_copy(const Fault& copy, Fault& fault);

}  // namespace plumb
