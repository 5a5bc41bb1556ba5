#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace plumb {

/// Raised when a key is removed or changes its meaning; adding a key does not raise it.
inline constexpr int kJsonSchemaVersion = 1;

/// A JSON value to be written. Objects keep their keys in the order in which they were set.
class Json {
 public:
  using Member = std::pair<std::string, Json>;
  using Array = std::vector<Json>;
  using Object = std::vector<Member>;
  using Content = std::variant<std::monostate, bool, int64_t, double, std::string, Array, Object>;

  /// Null.
  Json();
  Json(bool value);
  Json(int64_t value);
  Json(double value);  ///< Written as null unless it is finite.
  Json(std::string text);
  Json(std::string_view text) : Json(std::string(text)) {}
  Json(const char* text) : Json(std::string(text)) {}

  template <std::integral T>
  Json(T value) : Json(static_cast<int64_t>(value)) {}

  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}

  template <typename T>
  Json(const std::vector<T>& items) : Json(array()) {
    for (const T& item : items) {
      push_back(Json(item));
    }
  }

  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  static Json array();
  static Json object(Object members = {});

  /// The member of an object, added if it is new. A null becomes an object. The reference lasts
  /// until the next member is added.
  Json& operator[](std::string_view key);

  /// Appends to an array. A null becomes an array.
  void push_back(Json item);

  const Content& content() const { return content_; }

  /// Indented text that ends in a newline. Bytes that are not UTF-8 become U+FFFD.
  std::string dump() const;

 private:
  Content content_;
};

/// Replaces the file at `path` atomically.
void write_json_file(const std::string& path, const Json& value);

}  // namespace plumb
