#include <algorithm>
#include <array>
#include <cmath>

#include "diagnose/remedies/float_remedy.h"

namespace plumb {

bool propose_clamps(const FaultSite& fault, const EditTrial& accept) {
  // Masks of these sizes leave room for the scores that are added to them.
  constexpr std::array kMaskSizes = {10000.0F, 30000.0F};
  return std::any_of(kMaskSizes.begin(), kMaskSizes.end(), [&](float size) {
    const auto clamped = [&](float x) {
      return std::isfinite(x) && std::isinf(round_to(fault.type(), x)) ? std::copysign(size, x) : x;
    };
    return accept(edit_numbers(fault, clamped, /*only_scalars=*/false, "clamp", "Clamped"));
  });
}

}  // namespace plumb
