// Tensors of very different size are joined or added, and so share a scale.

#include <fmt/core.h>

#include <algorithm>

#include "diagnose/causes/cause_rule.h"
#include "support/text.h"

namespace plumb {
namespace {

std::optional<Reason> confirm_range_mismatch(const Suspect& suspect) {
  std::vector<Suspect::Part> parts = suspect.parts;
  std::erase_if(parts, [](const Suspect::Part& part) { return part.peak <= 0; });
  std::sort(parts.begin(), parts.end(),
            [](const auto& a, const auto& b) { return a.peak < b.peak; });
  if (parts.empty() || parts.back().peak < suspect.gross_factor() * parts.front().peak) {
    return std::nullopt;
  }
  const auto proof =
      suspect.confirm_finer_steps(parts.front().peak, "with steps fine enough for the smaller");
  if (!proof) {
    return std::nullopt;
  }
  return Reason{
      .numbers = fmt::format(
          "'{}' reaches {} and '{}' only {}, but they come to share one scale, whose step is {}.",
          parts.back().name, readable(parts.back().peak), parts.front().name,
          readable(parts.front().peak), readable(suspect.step())),
      .experiment = *proof,
      .remedy = suspect.advice.separate};
}

}  // namespace

const CauseRule kRangeMismatchRule = {.cause = Cause::RangeMismatch,
                                      .confirm_in_integers = confirm_range_mismatch};

}  // namespace plumb
