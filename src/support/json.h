#pragma once

#include <nlohmann/json.hpp>

#include <optional>

template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(ordered_json& json, const std::optional<T>& value) {
    json = value ? ordered_json(*value) : ordered_json();
  }
};

namespace plumb {

/// Objects keep their keys in the order in which they were set. NaN and infinities become null.
using Json = nlohmann::ordered_json;

/// A model's names need not be UTF-8; such bytes become U+FFFD. Without `indent`, it is one line.
inline std::string json_text(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace plumb
