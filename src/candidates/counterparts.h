#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace plumb {

/// For each of `wanted`, the position of its namesake among `given`, or kNone. Exact names are
/// paired first, and then those that have the same `plain_name`. No position is given twice.
std::vector<size_t> match_names(std::span<const std::string> wanted,
                                std::span<const std::string> given);

/// Pairs the inputs, or the outputs, of a model and its reference: by `match_names` and, if the
/// lists are equally long, the rest in order.
std::vector<size_t> find_counterparts(std::span<const std::string> wanted,
                                      std::span<const std::string> given);

/// The `name` of each item.
template <typename Item>
std::vector<std::string> item_names(const std::vector<Item>& items) {
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const Item& item : items) {
    names.push_back(item.name);
  }
  return names;
}

/// kNone is passed over.
std::vector<std::string> value_names(const Graph& graph, const std::vector<ValueId>& ids);

}  // namespace plumb
