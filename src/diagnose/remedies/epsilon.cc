#include <algorithm>
#include <array>

#include "diagnose/remedies/float_remedy.h"

namespace plumb {

bool propose_epsilons(const FaultSite& fault, const EditTrial& accept) {
  if (!fault.stated && fault.model.value_at(fault.site).constant.size() != 1) {
    return false;
  }
  // Multiples of the smallest normal number. 1 is tried first, since some devices flush subnormals.
  constexpr std::array kShares = {1.0F, 0x1p-3F, 0x1p-6F, 0x1p-10F};
  const float from = blamed_number(fault);
  return std::any_of(kShares.begin(), kShares.end(), [&](float share) {
    const float floor = static_cast<float>(format_of(fault.type()).smallest_normal) * share;
    const auto raised = [&](float x) { return x == from ? floor : x; };
    return from > 0 && from < floor &&
           accept(edit_numbers(fault, raised, /*only_scalars=*/true, "epsilon", "Raised"));
  });
}

}  // namespace plumb
