#include "diagnose/remedies/remedies.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <map>

#include "diagnose/floats/explain.h"
#include "diagnose/remedies/rescalings.h"
#include "measure/figures.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Masks of these sizes leave room for the scores that are added to them.
constexpr std::array kMaskSizes = {10000.0F, 30000.0F};

/// Relative to the smallest normal number, which comes first since some devices flush the rest.
constexpr std::array kEpsilonShares = {1.0F, 0x1p-3F, 0x1p-6F, 0x1p-10F};

/// Offers new values for a constant that is out of range. Constants are measured afresh, since an
/// earlier repair may have changed them.
class ConstantProposer {
 public:
  ConstantProposer(const MixedModel& model, const FaultSite& fault, const RemedyTrial& accept)
      : model_(model),
        fault_(fault),
        accept_(accept),
        node_(model.layer(fault.site.layer).node->name),
        type_(model.layer(fault.site.layer).type),
        blamed_(model.value_at(fault.site)),
        from_(fault.stated ? fault.stated->value
                           : static_cast<float>(range_of(blamed_.constant).extreme())) {}

  bool offer_clamps() const {
    return std::any_of(kMaskSizes.begin(), kMaskSizes.end(), [&](float size) {
      return offer(Method::Clamp, [&](float x) {
        return std::isfinite(x) && std::isinf(round_to(type_, x)) ? std::copysign(size, x) : x;
      });
    });
  }

  bool offer_epsilons() const {
    if (!fault_.stated && blamed_.constant.size() != 1) {
      return false;
    }
    return std::any_of(kEpsilonShares.begin(), kEpsilonShares.end(), [&](float share) {
      const float floor = static_cast<float>(format_of(type_).smallest_normal) * share;
      return from_ > 0 && from_ < floor &&
             offer(Method::Epsilon, [&](float x) { return x == from_ ? floor : x; });
    });
  }

 private:
  using NewValue = std::function<float(float)>;

  bool offer(Method method, const NewValue& change) const {
    const std::optional<StatedNumber>& stated = fault_.stated;
    Graph graph =
        stated ? edit_stated_number(model_.graph(), node_, {stated->attribute, change(from_)})
               : with_changed_constants(change, /*only_scalars=*/method == Method::Epsilon);
    return accept_(
        {method, std::move(graph),
         fmt::format("{} the {} '{}' from {} to {}.",
                     method == Method::Clamp ? "Clamped" : "Raised",
                     stated ? "attribute" : "constant",
                     stated ? std::string(stated->attribute) : shortened(blamed_.name, node_),
                     readable(from_), readable(change(from_)))});
  }

  /// Changes the region's constants, for all their readers: those that these samples spared would
  /// meet the same fault on others.
  Graph with_changed_constants(const NewValue& change, bool only_scalars) const {
    std::map<std::string, Tensor> changed;
    LayerSet readers;
    for (const size_t id : fault_.region) {
      for (const Site& site : model_.sites_of(id)) {
        const Value& value = model_.value_at(site);
        if (value.constant && (only_scalars ? value.constant.size() == 1
                                            : range_of(value.constant).overflows(type_))) {
          Tensor result = map_floats(value.constant, change);
          if (result.to_doubles() != value.constant.to_doubles()) {
            changed[identity_of(value)] = std::move(result);
            readers = united(readers, model_.readers_of(value));
          }
        }
      }
    }
    std::vector<ConstantEdit> edits;
    for (const size_t id : readers) {
      for (const Site& site : model_.sites_of(id)) {
        const Value& value = model_.value_at(site);
        const auto found = changed.find(identity_of(value));
        if (found != changed.end() && value.constant.data() != nullptr) {
          edits.push_back({model_.layer(id).node->name, site.position, found->second});
        }
      }
    }
    return edit_constants(model_.graph(), edits);
  }

  const MixedModel& model_;
  const FaultSite& fault_;
  const RemedyTrial& accept_;
  const std::string& node_;
  DType type_;
  const Value& blamed_;
  float from_;
};

}  // namespace

std::string_view name_of(Method method) {
  constexpr std::array<std::string_view, 5> kNames = {"float32", "clamp", "epsilon", "rescale",
                                                      "headroom"};
  return kNames.at(static_cast<size_t>(method));
}

void propose_remedies(const MixedModel& model, const RangeStatistics& ranges,
                      const FaultSite& fault, const RemedyOptions& options,
                      const RemedyTrial& accept) {
  const ConstantProposer constants(model, fault, accept);
  const bool is_mended = (fault.cause == Cause::ConstantRange && constants.offer_clamps()) ||
                         (fault.cause == Cause::Underflow && constants.offer_epsilons());
  if (!is_mended && fault.cause != Cause::PrecisionLoss) {
    propose_rescalings(model, ranges, fault, options, accept);
  }
}

}  // namespace plumb
