#include "diagnose/remedies/float_remedy.h"

#include <fmt/core.h>

#include <map>

#include "diagnose/floats/explain.h"
#include "measure/figures.h"
#include "support/text.h"

namespace plumb {
namespace {

/// Changes the region's constants for all their readers, including those outside the region, which
/// could fail in the same way on other samples.
Graph with_changed_constants(const FaultSite& fault, const NewValue& change, bool only_scalars) {
  const MixedModel& model = fault.model;
  std::map<std::string, Tensor> changed;
  LayerSet readers;
  for (const size_t id : fault.region) {
    for (const Site& site : model.sites_of(id)) {
      const Value& value = model.value_at(site);
      if (value.constant && (only_scalars ? value.constant.size() == 1
                                          : range_of(value.constant).overflows(fault.type()))) {
        Tensor result = map_floats(value.constant, change);
        if (result.to_doubles() != value.constant.to_doubles()) {
          changed[identity_of(value)] = std::move(result);
          readers = united(readers, model.readers_of(value));
        }
      }
    }
  }
  std::vector<ConstantEdit> edits;
  for (const size_t id : readers) {
    for (const Site& site : model.sites_of(id)) {
      const Value& value = model.value_at(site);
      const auto found = changed.find(identity_of(value));
      if (found != changed.end() && value.constant.data() != nullptr) {
        edits.push_back({model.layer(id).node->name, site.position, found->second});
      }
    }
  }
  return edit_constants(model.graph(), edits);
}

}  // namespace

float blamed_number(const FaultSite& fault) {
  return fault.stated
             ? fault.stated->value
             : static_cast<float>(range_of(fault.model.value_at(fault.site).constant).extreme());
}

Edit edit_numbers(const FaultSite& fault, const NewValue& change, bool only_scalars,
                  std::string method, std::string_view verb) {
  const std::string& node = fault.model.layer(fault.site.layer).node->name;
  const float from = blamed_number(fault);
  const std::optional<StatedNumber>& stated = fault.stated;
  const std::string what =
      stated ? fmt::format("attribute '{}'", stated->attribute)
             : fmt::format("constant '{}'", shortened(fault.model.value_at(fault.site).name, node));
  return {
      std::move(method),
      stated ? edit_stated_number(fault.model.graph(), node, {stated->attribute, change(from)})
             : with_changed_constants(fault, change, only_scalars),
      fmt::format("{} the {} from {} to {}.", verb, what, readable(from), readable(change(from)))};
}

}  // namespace plumb
