#include "candidates/counterparts.h"

#include <algorithm>
#include <map>

#include "candidates/dumps/dump.h"

namespace plumb {

std::vector<size_t> match_names(std::span<const std::string> wanted,
                                std::span<const std::string> given) {
  std::vector<size_t> places(wanted.size(), kNone);
  std::vector<bool> is_taken(given.size());
  for (const bool is_exact : {true, false}) {
    const auto key_of = [&](const std::string& name) { return is_exact ? name : plain_name(name); };
    std::multimap<std::string, size_t> free;
    for (size_t i = 0; i < given.size(); ++i) {
      // A name without ASCII letters or digits has no plain form.
      if (!is_taken[i] && (is_exact || !key_of(given[i]).empty())) {
        free.emplace(key_of(given[i]), i);
      }
    }
    for (size_t i = 0; i < wanted.size() && !free.empty(); ++i) {
      const auto [first, end] = free.equal_range(key_of(wanted[i]));
      if (places[i] == kNone && first != end) {
        places[i] = first->second;
        is_taken[first->second] = true;
        free.erase(first);
      }
    }
  }
  return places;
}

std::vector<size_t> find_counterparts(std::span<const std::string> wanted,
                                      std::span<const std::string> given) {
  std::vector<size_t> places = match_names(wanted, given);
  size_t next = 0;
  for (size_t& place : places) {
    if (place == kNone && wanted.size() == given.size()) {
      while (std::find(places.begin(), places.end(), next) != places.end()) {
        ++next;
      }
      place = next;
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
