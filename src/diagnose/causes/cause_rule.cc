#include "diagnose/causes/cause_rule.h"

#include <array>

namespace plumb {

std::span<const CauseRule* const> cause_rules() {
  static constexpr std::array kRules = {&kConstantRangeRule, &kOverflowRule,     &kUnderflowRule,
                                        &kChannelRangeRule,  &kOutliersRule,     &kCalibrationRule,
                                        &kRangeMismatchRule, &kPrecisionLossRule};
  return kRules;
}

const CauseRule& rule_of(Cause cause) {
  for (const CauseRule* rule : cause_rules()) {
    if (rule->cause == cause) {
      return *rule;
    }
  }
  return kPrecisionLossRule;
}

Reason find_reason(const Suspect& suspect) {
  for (const CauseRule* rule : cause_rules()) {
    if (std::optional<Reason> reason = rule->confirm_in_integers != nullptr
                                           ? rule->confirm_in_integers(suspect)
                                           : std::nullopt) {
      reason->cause = rule->cause;
      return std::move(*reason);
    }
  }
  return {};
}

}  // namespace plumb
