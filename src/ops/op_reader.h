#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/op.h"

namespace plumb {

/// What an operator's constructor reads its attributes from. It remembers which were asked for,
/// so that one that nobody understood is an error and never silently ignored.
///
/// T is any of AttributeValue's types.
class OpReader {
 public:
  explicit OpReader(const OpSpec& spec) : spec_(spec) {}

  const OpSpec& spec() const { return spec_; }
  int opset() const { return spec_.opset; }

  template <typename T>
  std::optional<T> find(std::string_view name);

  template <typename T>
  T get(std::string_view name, T fallback) {
    std::optional<T> found = find<T>(name);
    return found ? std::move(*found) : std::move(fallback);
  }

  template <typename T>
  T require(std::string_view name) {
    std::optional<T> found = find<T>(name);
    if (!found) {
      fail_as_missing(name);
    }
    return std::move(*found);
  }

  bool flag(std::string_view name, bool fallback = false) {
    return get<int64_t>(name, fallback ? 1 : 0) != 0;
  }

  /// The meaning of a string attribute that must be one of `choices`; the first is the default.
  template <typename T>
  T choice(std::string_view name, std::initializer_list<std::pair<std::string_view, T>> choices) {
    std::vector<std::string> words;
    for (const auto& known : choices) {
      words.emplace_back(known.first);
    }
    return (choices.begin() + position_among(name, words))->second;
  }

  /// Accepts an attribute that cannot change the result.
  void ignore(std::string_view name) { asked_.emplace_back(name); }

  void require_all_read() const;

 private:
  [[noreturn]] static void fail_as_missing(std::string_view name);
  size_t position_among(std::string_view name, const std::vector<std::string>& words);

  const OpSpec& spec_;
  std::vector<std::string> asked_;
};

}  // namespace plumb
