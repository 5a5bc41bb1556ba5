#include "candidates/counterparts.h"

#include <algorithm>

namespace plumb {

std::vector<size_t> find_counterparts(std::span<const std::string> wanted,
                                      std::span<const std::string> given) {
  std::vector<size_t> places(wanted.size(), kNone);
  std::vector<bool> is_taken(given.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (const auto namesake = std::find(given.begin(), given.end(), wanted[i]);
        namesake != given.end()) {
      places[i] = static_cast<size_t>(namesake - given.begin());
      is_taken[places[i]] = true;
    }
  }
  if (wanted.size() != given.size()) {
    return places;
  }
  size_t next = 0;
  for (size_t& place : places) {
    if (place == kNone) {
      while (is_taken[next]) {
        ++next;
      }
      place = next++;
    }
  }
  return places;
}

std::vector<std::string> value_names(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<std::string> names;
  for (const ValueId id : ids) {
    if (id != kNone) {
      names.push_back(graph.value(id).name);
    }
  }
  return names;
}

}  // namespace plumb
