#include "diagnose/remedies/float_remedy.h"

#include <fmt/core.h>

#include <array>
#include <cmath>

#include "diagnose/floats/explain.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Where a rescaling puts the peaks of tensors.
struct PeakTarget {
  double limit = 0;        // none may pass this
  double comfortable = 0;  // one that is too small is brought up to about here
};

/// Below such a peak, many of a tensor's values are subnormal in float16.
constexpr double kFaintPeak = 1e-3;

/// The least multiple of `direction` whose exponents are all integers, or 0 if none is found.
/// Fractions arise because the input of a square scales by half the exponent of its result.
double whole_step(const Exponents& direction) {
  for (const double step : {1, 2, 4}) {
    if (std::all_of(direction.begin(), direction.end(), [&](const auto& entry) {
          return entry.second * step == std::floor(entry.second * step);
        })) {
      return step;
    }
  }
  return 0;
}

/// "8", or "2^11 (2,048)".
std::string power_of_two(double exponent) {
  const std::string value = readable(std::exp2(exponent));
  return exponent <= 4 ? value : fmt::format("2^{} ({})", exponent, value);
}

/// "with 3 constants changed. In float32 the outputs stay the same"
std::string describe_means(const Rescaled& result) {
  std::vector<std::string> means;
  if (result.constants_changed > 0) {
    means.push_back(counted(static_cast<int64_t>(result.constants_changed), "constant") +
                    " changed");
  }
  if (result.nodes_added > 0) {
    means.push_back(counted(static_cast<int64_t>(result.nodes_added), "Mul node") + " added");
  }
  const std::string effect =
      result.epsilons_held == 0
          ? "stay the same"
          : fmt::format("differ slightly, with {} kept from vanishing",
                        counted(static_cast<int64_t>(result.epsilons_held), "epsilon"));
  return fmt::format("with {}. In float32 the outputs {}", listed(means), effect);
}

/// Finds the rescalings of one fault within one scope.
class RescaleProposer {
 public:
  RescaleProposer(const MixedModel& model, const RangeStatistics& ranges, const FaultSite& fault,
                  RescaleScope scope)
      : model_(model),
        graph_(model.graph()),
        ranges_(ranges),
        fault_(fault),
        scope_(std::move(scope)),
        node_(*model.layer(fault.site.layer).node),
        type_(model.layer(fault.site.layer).type),
        blamed_((fault.site.is_output ? node_.outputs : node_.inputs)[fault.site.position]) {}

  bool offer(double headroom, const EditTrial& accept) const {
    // Try the largest rescaling first, then smaller ones, since the constants that absorb a large
    // factor may go out of range themselves.
    const double largest = format_of(type_).largest;
    const std::array<PeakTarget, 3> targets = {
        {{largest / (2 * headroom), 256}, {largest / headroom, 2}, {largest, 1.0 / 16}}};
    std::vector<Exponents> tried = {{}};
    for (const ValueId first : first_moves()) {
      for (const PeakTarget& target : targets) {
        const Exponents exponents = choose_exponents(first, target);
        if (std::count(tried.begin(), tried.end(), exponents) > 0) {
          continue;
        }
        tried.push_back(exponents);
        if (accept(rescaled(exponents))) {
          return true;
        }
      }
    }
    return false;
  }

 private:
  /// Tensors to rescale before the results that overflow, likeliest first. kNone skips that step.
  std::vector<ValueId> first_moves() const {
    const bool is_small = fault_.cause == Cause::Underflow;
    if (graph_.constant(blamed_)) {
      return {is_small ? node_.outputs.front() : kNone, blamed_};
    }
    return {is_small ? blamed_ : kNone};
  }

  double peak_of(ValueId id, const Exponents& exponents) const {
    const auto found = exponents.find(id);
    return ranges_[graph_.value(id)].range.peak() *
           std::exp2(found == exponents.end() ? 0 : found->second);
  }

  /// The largest multiple of `direction` that leaves the tensors which grow with it under `limit`.
  double largest_multiple(const Exponents& direction, const Exponents& so_far, double limit) const {
    double multiple = std::numeric_limits<double>::infinity();
    for (const auto& [id, exponent] : direction) {
      const Value& value = graph_.value(id);
      const bool overflows_harmlessly =
          ranges_[value].range.overflows(type_) && !fault_.wide.contains(model_.writer_of(value));
      if (exponent > 0 && !overflows_harmlessly && peak_of(id, so_far) > 0) {
        multiple = std::min(multiple, std::log2(limit / peak_of(id, so_far)) / exponent);
      }
    }
    return multiple;
  }

  /// Adds a rescaling of `tensor` to `exponents`. False if the graph allows none.
  bool move(ValueId tensor, const PeakTarget& target, Exponents& exponents) const {
    const std::optional<Exponents> direction = find_rescaling(graph_, tensor, scope_);
    const double step = direction ? whole_step(*direction) : 0;
    if (step == 0 || peak_of(tensor, exponents) == 0) {
      return false;
    }
    const double wanted = std::min(largest_multiple(*direction, exponents, target.limit),
                                   std::log2(target.limit / peak_of(tensor, exponents)));
    const double comfortable =
        std::max(0.0, std::log2(target.comfortable / peak_of(tensor, exponents)));
    const double multiple = step * std::floor(std::min(wanted, comfortable) / step);
    for (const auto& [id, exponent] : *direction) {
      exponents[id] += exponent * multiple;
    }
    return true;
  }

  /// The exponents that bring the region's tensors into range. Empty if the graph allows no
  /// rescaling.
  Exponents choose_exponents(ValueId first, const PeakTarget& target) const {
    Exponents exponents;
    if (first != kNone && !move(first, target, exponents)) {
      return {};
    }
    for (const size_t id : fault_.region) {
      for (const ValueId output : model_.layer(id).node->outputs) {
        const double peak = peak_of(output, exponents);
        if (peak > format_of(type_).largest && !move(output, target, exponents)) {
          return {};
        }
        // Later results may underflow too, so scale them up where possible. The trial judges the
        // rest.
        if (fault_.cause == Cause::Underflow && peak < kFaintPeak) {
          move(output, target, exponents);
        }
      }
    }
    std::erase_if(exponents, [](const auto& entry) { return entry.second == 0; });
    return exponents;
  }

  /// The tensor by which to describe a rescaling. For a square, it is what is squared: that factor
  /// is the one which the rest of the model sees.
  ValueId named_tensor(const Exponents& exponents) const {
    if (!exponents.contains(blamed_)) {
      return exponents.contains(node_.outputs.front()) ? node_.outputs.front()
                                                       : exponents.begin()->first;
    }
    const ValueId input = node_.inputs.empty() ? kNone : node_.inputs.front();
    const bool moves_less = fault_.site.is_output && exponents.contains(input) &&
                            std::abs(exponents.at(input)) < std::abs(exponents.at(blamed_));
    return moves_less ? input : blamed_;
  }

  std::string describe_tensor(ValueId id) const {
    const NodeId producer = graph_.producer(id);
    if (producer == kNone) {
      return fmt::format("the {} '{}'", graph_.constant(id) ? "constant" : "input",
                         shortened(graph_.value(id).name, node_.name));
    }
    if (&graph_.node(producer) == &node_) {
      return "its result";
    }
    const bool is_read = std::count(node_.inputs.begin(), node_.inputs.end(), id) > 0;
    return is_read ? "its input"
                   : "the result of " + shortened(graph_.node(producer).name, node_.name);
  }

  Edit rescaled(const Exponents& exponents) const {
    Rescaled result = rescale(graph_, exponents, scope_, type_);
    const ValueId named = named_tensor(exponents);
    const double exponent = exponents.at(named);
    const auto moved = std::count_if(exponents.begin(), exponents.end(), [&](const auto& entry) {
      return !graph_.constant(entry.first);
    });
    const std::string description = fmt::format(
        "{} {} by {}. That moved {} to another scale, {}.", exponent < 0 ? "Divided" : "Multiplied",
        describe_tensor(named), power_of_two(std::abs(exponent)), counted(moved, "tensor"),
        describe_means(result));
    return {"rescale", std::move(result.graph), description, scope_ ? Exponents() : exponents};
  }

  const MixedModel& model_;
  const Graph& graph_;
  const RangeStatistics& ranges_;
  const FaultSite& fault_;
  RescaleScope scope_;
  const Node& node_;
  DType type_;
  ValueId blamed_;
};

}  // namespace

bool propose_rescalings(const FaultSite& fault, const EditTrial& accept) {
  const MixedModel& model = fault.model;
  std::vector<NodeId> region;
  for (const size_t id : united(fault.region, {fault.site.layer})) {
    if (model.layer(id).graph != &model.graph()) {
      return false;
    }
    region.push_back(model.graph().producer(model.layer(id).node->outputs.front()));
  }
  const auto offer = [&](RescaleScope scope) {
    return RescaleProposer(model, fault.ranges, fault, std::move(scope))
        .offer(fault.headroom, accept);
  };
  return offer(std::nullopt) || (fault.may_add_nodes && offer(std::move(region)));
}

}  // namespace plumb
