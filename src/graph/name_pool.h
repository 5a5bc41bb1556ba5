#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

namespace plumb {

/// Hands out names that differ from each other and from all that were reserved.
class NamePool {
 public:
  /// Whether the name was still free.
  bool reserve(const std::string& name) { return taken_.insert(name).second; }

  std::string claim(const std::string& wanted) {
    std::string name = wanted;
    while (!reserve(name)) {
      name = wanted + "_" + std::to_string(++repeats_[wanted] + 1);
    }
    return name;
  }

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, size_t> repeats_;
};

}  // namespace plumb
