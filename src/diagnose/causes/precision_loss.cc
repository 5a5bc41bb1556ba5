// The values are in range, but too coarsely spaced. It is what is left when nothing else is
// confirmed.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "diagnose/causes/cause_rule.h"
#include "support/text.h"

namespace plumb {
namespace {

/// The fallback when no tensor's rounding reproduces the fault: blames a narrow accumulator if the
/// region has one, and otherwise the region as a whole.
Blame blame_without_damage(const MixedModel& model, const Fault& fault) {
  for (const size_t id : fault.layers) {
    const bool sums = model.layer(id).node->op->traits().role == Role::Computes;
    if (sums && is_narrow_float(model.plan().accumulator)) {
      const Cause cause = fault.alone.db == kBrokenDb ? Cause::Overflow : Cause::PrecisionLoss;
      return {cause, Evidence::Accumulator, model.sites_of(id).back()};
    }
  }
  return {Cause::PrecisionLoss, Evidence::Region, model.sites_of(*fault.layers.begin()).back()};
}

void confirm_rounding(const RegionProbe& probe, std::vector<Blame>& blames) {
  if (blames.empty()) {
    blames.push_back(probe
                         .confirm(Cause::PrecisionLoss, Damage::Rounding,
                                  [](const Site& /*site*/) { return true; })
                         .value_or(blame_without_damage(probe.model(), probe.fault())));
  }
}

/// The distance between neighbouring numbers of a format, at `magnitude`.
double spacing_at(double magnitude, DType type) {
  const FloatFormat format = format_of(type);
  return std::ldexp(
      1.0, std::ilogb(std::max(magnitude, format.smallest_normal)) + 1 - format.precision_bits);
}

std::string describe_rounding(const BlamedTensor& tensor) {
  if (tensor.blame.evidence == Evidence::Accumulator) {
    return fmt::format(
        "Its running sum, kept in {}, is too coarse for the terms added to it; its result reaches "
        "{}.",
        name_of(tensor.type()), readable(tensor.range().extreme()));
  }
  const std::string steps =
      fmt::format("{}, where {} moves in steps of {}", tensor.extreme(), name_of(tensor.type()),
                  readable(spacing_at(tensor.range().peak(), tensor.type())));
  if (tensor.blame.evidence == Evidence::Spread) {
    return fmt::format(
        "No one layer is at fault: the rounding errors of many add up, and those that start here "
        "count the most. {}.",
        steps);
  }
  const size_t last = *tensor.fault.layers.rbegin();
  return last == tensor.blame.site.layer ? steps + "."
                                         : fmt::format("{}: too coarse for the nodes up to {}.",
                                                       steps, tensor.name_of_layer(last));
}

Reason few_float_bits(const Suspect& suspect) {
  const bool is_weights = suspect.quantizer.is_weights;
  return {.numbers = fmt::format(
              "{} keeps {} significant bits of {}: too few for what follows.",
              name_of(suspect.params.type), format_of(suspect.params.type).precision_bits,
              is_weights ? "its weights" : fmt::format("'{}'", suspect.quantizer.tensor)),
          .remedy = is_weights ? suspect.advice.widen_weights : suspect.advice.widen_tensor};
}

std::optional<Reason> confirm_few_bits(const Suspect& suspect) {
  if (is_float8(suspect.params.type)) {
    return few_float_bits(suspect);
  }
  if (suspect.quantizer.is_weights) {
    return Reason{
        .numbers = fmt::format("Its weights reach {}, and {} bits are too coarse for them.",
                               readable(suspect.reach()), suspect.quantizer.bits),
        .remedy = suspect.advice.widen_weights};
  }
  return Reason{
      .numbers = fmt::format("'{}' spans {} to {}, in steps of {}: too coarse for what follows.",
                             suspect.quantizer.tensor, readable(suspect.params.low()),
                             readable(suspect.params.high()), readable(suspect.params.scale)),
      .remedy = suspect.advice.widen_tensor};
}

}  // namespace

const CauseRule kPrecisionLossRule = {Cause::PrecisionLoss,
                                      confirm_rounding,
                                      describe_rounding,
                                      {propose_stable_forms},
                                      confirm_few_bits};

}  // namespace plumb
