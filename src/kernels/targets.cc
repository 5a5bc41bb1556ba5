#include "kernels/targets.h"

#include "kernels/highway_config.h"

#include <hwy/targets.h>

#include "support/error.h"
#include "support/text.h"

namespace plumb {

std::vector<std::string> simd_targets() {
  std::vector<std::string> names;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    names.emplace_back(hwy::TargetName(target));
  }
  return names;
}

ScopedSimdTarget::ScopedSimdTarget(std::string_view name) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (name == hwy::TargetName(target)) {
      hwy::SetSupportedTargetsForTest(target);
      return;
    }
  }
  fail(ErrorKind::Usage, "there are no {} kernels for this processor, only {}", name,
       listed(simd_targets()));
}

ScopedSimdTarget::~ScopedSimdTarget() {
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace plumb
