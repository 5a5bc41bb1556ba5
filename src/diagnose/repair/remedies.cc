#include "diagnose/repair/remedies.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <map>

#include "precision/edit_constants.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Masks of these sizes leave room for the scores that are added to them.
constexpr std::array kMaskSizes = {10000.0F, 30000.0F};

/// Relative to the smallest normal number, which comes first since some devices flush the rest.
constexpr std::array kEpsilonShares = {1.0F, 0x1p-3F, 0x1p-6F, 0x1p-10F};

/// A tensor that is too small is brought up to about here, which leaves room on both sides.
constexpr double kComfortablePeak = 256;

/// The least multiple of a rescaling in which all exponents are whole, or 0. A square's root moves
/// half as far as the square.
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

class Proposer {
 public:
  Proposer(const Subject& subject, const Survey& ranges, const Complaint& complaint,
           const std::function<bool(Remedy)>& accept)
      : subject_(subject),
        graph_(subject.graph()),
        ranges_(ranges),
        complaint_(complaint),
        accept_(accept),
        type_(subject.layer(complaint.site.layer).type),
        format_(format_of(type_)),
        blamed_(subject.value_at(complaint.site)) {}

  bool offer_clamps() const {
    if (complaint_.cause != Cause::ConstantRange) {
      return false;
    }
    return std::any_of(kMaskSizes.begin(), kMaskSizes.end(), [&](float size) {
      const auto clamp = [&](float x) {
        return std::isfinite(x) && std::isinf(round_to(type_, x)) ? std::copysign(size, x) : x;
      };
      const double from = ranges_[blamed_].range.extreme();
      return accept_({Method::Clamp, with_changed_constants(clamp, /*only_scalars=*/false),
                      fmt::format("Clamped the constant '{}' from {} to {}.", blamed_.name,
                                  readable(from), readable(std::copysign(size, from)))});
    });
  }

  bool offer_epsilons() const {
    if (complaint_.cause != Cause::Underflow || blamed_.constant.size() != 1) {
      return false;
    }
    const double from = blamed_.constant.to_double();
    return std::any_of(kEpsilonShares.begin(), kEpsilonShares.end(), [&](float share) {
      const float floor = static_cast<float>(format_.smallest_normal) * share;
      const auto raise = [&](float x) { return x == static_cast<float>(from) ? floor : x; };
      return from > 0 && from < floor &&
             accept_({Method::Epsilon, with_changed_constants(raise, /*only_scalars=*/true),
                      fmt::format("Raised the constant '{}' from {} to {}.", blamed_.name,
                                  readable(from), readable(floor))});
    });
  }

  bool offer_rescalings(double headroom, bool within_region) const {
    if (complaint_.cause == Cause::PrecisionLoss || !is_in_main_graph()) {
      return false;
    }
    RescaleScope scope;
    if (within_region) {
      scope.emplace();
      for (const size_t id : complaint_.region) {
        scope->push_back(graph_.producer(subject_.layer(id).node->outputs.front()));
      }
    }
    // Headroom costs nothing here, unless small values suffer; so try for twice as much first.
    Exponents tried;
    for (const double room : {2 * headroom, headroom, 1.0}) {
      const std::optional<Exponents> exponents = choose_exponents(scope, format_.largest / room);
      if (exponents && !exponents->empty() && *exponents != tried) {
        tried = *exponents;
        if (accept_(rescaled(*exponents, scope))) {
          return true;
        }
      }
    }
    return false;
  }

 private:
  /// Changes the region's constants, for all their readers: those that these samples spared would
  /// meet the same fault on others.
  template <typename Change>
  Graph with_changed_constants(const Change& change, bool only_scalars) const {
    std::map<std::string, Tensor> changed;
    LayerSet readers;
    for (const size_t id : complaint_.region) {
      for (const Site& site : subject_.sites_of(id)) {
        const Value& value = subject_.value_at(site);
        if (value.constant &&
            (only_scalars ? value.constant.size() == 1 : ranges_[value].range.overflows(type_))) {
          Tensor result = map_floats(value.constant, change);
          if (result.to_doubles() != value.constant.to_doubles()) {
            changed[identity_of(value)] = std::move(result);
            readers = united(readers, subject_.readers_of(value));
          }
        }
      }
    }
    std::vector<ConstantEdit> edits;
    for (const size_t id : readers) {
      for (const Site& site : subject_.sites_of(id)) {
        const Value& value = subject_.value_at(site);
        const auto found = changed.find(identity_of(value));
        if (found != changed.end() && value.constant.data() != nullptr) {
          edits.push_back({subject_.layer(id).node->name, site.position, found->second});
        }
      }
    }
    return edit_constants(graph_, edits);
  }

  bool is_in_main_graph() const {
    return std::all_of(complaint_.region.begin(), complaint_.region.end(),
                       [&](size_t id) { return subject_.layer(id).graph == &graph_; });
  }

  /// The tensor that is blamed or, for a constant, the one that it goes into.
  ValueId blamed_activation() const {
    const Node& node = *subject_.layer(complaint_.site.layer).node;
    return complaint_.site.is_output || blamed_.constant ? node.outputs.front()
                                                         : node.inputs[complaint_.site.position];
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
      const bool overflows_harmlessly = ranges_[value].range.overflows(type_) &&
                                        !complaint_.wide.contains(subject_.writer_of(value));
      if (exponent > 0 && !overflows_harmlessly && peak_of(id, so_far) > 0) {
        multiple = std::min(multiple, std::log2(limit / peak_of(id, so_far)) / exponent);
      }
    }
    return multiple;
  }

  /// Adds a rescaling of `tensor` to `exponents`. False if the graph allows none.
  bool move(ValueId tensor, const RescaleScope& scope, double limit, Exponents& exponents) const {
    const std::optional<Exponents> direction = find_rescaling(graph_, tensor, scope);
    const double step = direction ? whole_step(*direction) : 0;
    if (step == 0 || peak_of(tensor, exponents) == 0) {
      return false;
    }
    const double wanted = std::min(largest_multiple(*direction, exponents, limit),
                                   std::log2(limit / peak_of(tensor, exponents)));
    const double comfortable =
        std::max(0.0, std::log2(kComfortablePeak / peak_of(tensor, exponents)));
    const double multiple = step * std::floor(std::min(wanted, comfortable) / step);
    for (const auto& [id, exponent] : *direction) {
      exponents[id] += exponent * multiple;
    }
    return true;
  }

  std::optional<Exponents> choose_exponents(const RescaleScope& scope, double limit) const {
    Exponents exponents;
    if (complaint_.cause == Cause::Underflow &&
        !move(blamed_activation(), scope, limit, exponents)) {
      return std::nullopt;
    }
    for (const size_t id : complaint_.region) {
      for (const ValueId output : subject_.layer(id).node->outputs) {
        if (peak_of(output, exponents) > format_.largest &&
            !move(output, scope, limit, exponents)) {
          return std::nullopt;
        }
      }
    }
    std::erase_if(exponents, [](const auto& entry) { return entry.second == 0; });
    return exponents;
  }

  Remedy rescaled(const Exponents& exponents, const RescaleScope& scope) const {
    Rescaled result = rescale(graph_, exponents, scope, type_);
    const auto named = exponents.find(blamed_activation());
    const auto& [id, exponent] = named == exponents.end() ? *exponents.begin() : *named;
    std::vector<std::string> means;
    if (result.constants_changed > 0) {
      means.push_back(fmt::format(
          "{} changed", counted(static_cast<int64_t>(result.constants_changed), "constant")));
    }
    if (result.nodes_added > 0) {
      means.push_back(
          fmt::format("{} added", counted(static_cast<int64_t>(result.nodes_added), "Mul node")));
    }
    const NodeId producer = graph_.producer(id);
    const std::string description = fmt::format(
        "{} {} by {}, with {}. In float32 the outputs stay the same; {} inside moved to another "
        "scale.",
        exponent < 0 ? "Divided" : "Multiplied",
        producer == kNone ? graph_.value(id).name : "the result of " + graph_.node(producer).name,
        readable(std::exp2(std::abs(exponent))), listed(means),
        counted(std::ssize(exponents), "tensor"));
    return {Method::Rescale, std::move(result.graph), description, scope ? Exponents() : exponents};
  }

  const Subject& subject_;
  const Graph& graph_;
  const Survey& ranges_;
  const Complaint& complaint_;
  const std::function<bool(Remedy)>& accept_;
  DType type_;
  FloatFormat format_;
  const Value& blamed_;
};

}  // namespace

std::string_view name_of(Method method) {
  constexpr std::array<std::string_view, 5> kNames = {"float32", "clamp", "epsilon", "rescale",
                                                      "headroom"};
  return kNames.at(static_cast<size_t>(method));
}

void propose_remedies(const Subject& subject, const Survey& ranges, const Complaint& complaint,
                      const RemedyOptions& options, const std::function<bool(Remedy)>& accept) {
  const Proposer proposer(subject, ranges, complaint, accept);
  if (proposer.offer_clamps() || proposer.offer_epsilons() ||
      proposer.offer_rescalings(options.headroom, /*within_region=*/false)) {
    return;
  }
  if (options.may_add_nodes) {
    proposer.offer_rescalings(options.headroom, /*within_region=*/true);
  }
}

}  // namespace plumb
