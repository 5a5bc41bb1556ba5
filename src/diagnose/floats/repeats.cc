#include "diagnose/floats/repeats.h"

#include <set>
#include <string>

namespace plumb {
namespace {

/// A tensor counts as large or small if its peak differs from 1 by this factor. The result of a
/// normalization seldom does, so it ends a chain of such tensors.
constexpr double kRemarkableFactor = 64;

/// Faults with equal constants are merged from this many on. Each is repaired separately, so a pair
/// is still reported as two.
constexpr size_t kFewestEqualConstants = 3;

/// What a fault may have in common with others.
struct FaultContext {
  const Fault* fault = nullptr;
  std::optional<double> number;  // the scalar that is blamed
  std::set<std::string> stream;  // the large or small tensors that lead to it

  const Blame& blame() const { return fault->blames.front(); }
};

/// The tensors that lead to the blamed layer, with its own results, as long as they are all large
/// (or, for an underflow, all small).
std::set<std::string> stream_into(const MixedModel& model, const Blame& blame,
                                  const RangeStatistics& ranges) {
  const auto is_remarkable = [&](const Value& value) {
    const double peak = ranges[value].range.peak();
    return blame.cause == Cause::Overflow ? peak >= kRemarkableFactor
                                          : peak > 0 && peak <= 1 / kRemarkableFactor;
  };
  std::set<std::string> stream;
  for (std::vector<size_t> pending = {blame.site.layer}; !pending.empty();) {
    const std::vector<Site> sites = model.sites_of(pending.back());
    pending.pop_back();
    for (const Site& site : sites) {
      const Value& value = model.value_at(site);
      if (!value.constant && is_remarkable(value) && stream.insert(identity_of(value)).second &&
          model.writer_of(value) != kNone) {
        pending.push_back(model.writer_of(value));
      }
    }
  }
  return stream;
}

FaultContext context_of(const MixedModel& model, const Fault& fault, SampleRanges& ranges) {
  FaultContext context{.fault = &fault};
  const Blame& blame = context.blame();
  if (fault.blames.size() != 1 || blame.evidence != Evidence::Damage) {
    return context;
  }
  const Tensor& constant = model.value_at(blame.site).constant;
  if (blame.stated) {
    context.number = blame.stated->value;
  } else if (constant && constant.size() == 1) {
    context.number = constant.to_double();
  } else if (blame.cause == Cause::Overflow || blame.cause == Cause::Underflow) {
    context.stream = stream_into(model, blame, ranges.of(fault.alone.sample));
  }
  return context;
}

bool are_alike(const MixedModel& model, const FaultContext& a, const FaultContext& b) {
  const auto operator_of = [&](const FaultContext& context) {
    return model.layer(context.blame().site.layer).node->op->type();
  };
  if (a.blame().cause != b.blame().cause || operator_of(a) != operator_of(b)) {
    return false;
  }
  return (a.number && a.number == b.number) ||
         std::any_of(a.stream.begin(), a.stream.end(),
                     [&](const std::string& tensor) { return b.stream.contains(tensor); });
}

/// The indices of the faults that resemble the one at `first`, directly or through others.
std::set<size_t> group_of(const MixedModel& model, const std::vector<FaultContext>& contexts,
                          size_t first) {
  std::set<size_t> group = {first};
  for (std::vector<size_t> pending = {first}; !pending.empty();) {
    const FaultContext& known = contexts[pending.back()];
    pending.pop_back();
    for (size_t i = 0; i < contexts.size(); ++i) {
      if (!group.contains(i) && are_alike(model, known, contexts[i])) {
        group.insert(i);
        pending.push_back(i);
      }
    }
  }
  const bool is_too_few = contexts[first].number && group.size() < kFewestEqualConstants;
  return is_too_few ? std::set{first} : group;
}

Fault merged(const std::vector<FaultContext>& contexts, const std::set<size_t>& group) {
  const size_t earliest = *std::min_element(group.begin(), group.end(), [&](size_t a, size_t b) {
    return contexts[a].blame().site.layer < contexts[b].blame().site.layer;
  });
  Fault fault = *contexts[earliest].fault;
  Blame& blame = fault.blames.front();
  for (const size_t other : without(group, {earliest})) {
    const FaultContext& context = contexts[other];
    fault.layers = united(std::move(fault.layers), context.fault->layers);
    fault.untried_copies += context.fault->untried_copies;
    blame.likewise = united(blame.likewise, context.blame().likewise);
    blame.likewise.insert(context.blame().site.layer);
    blame.shares_a_stream = !context.stream.empty();
  }
  return fault;
}

}  // namespace

std::vector<Fault> merge_repeats(const MixedModel& model, const std::vector<Fault>& faults,
                                 SampleRanges& ranges) {
  std::vector<FaultContext> contexts;
  contexts.reserve(faults.size());
  for (const Fault& fault : faults) {
    contexts.push_back(context_of(model, fault, ranges));
  }
  std::vector<Fault> result;
  std::set<size_t> told;
  for (size_t i = 0; i < contexts.size(); ++i) {
    if (!told.contains(i)) {
      const std::set<size_t> group = group_of(model, contexts, i);
      result.push_back(merged(contexts, group));
      told.insert(group.begin(), group.end());
    }
  }
  return result;
}

}  // namespace plumb
