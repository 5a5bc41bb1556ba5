#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>

namespace plumb {

enum class ErrorKind {
  Malformed,    ///< A file or node breaks the rules of its format.
  Unsupported,  ///< Valid, but not something that plumb can do.
  BadShape,     ///< Sizes do not fit together.
  Limit,        ///< Larger or deeper than plumb's stated limits.
  Io,           ///< The system refused to read or write.
  Usage,        ///< The request itself is wrong.
  Memory,       ///< Over the job's limit on memory. To users, it is one more Limit.
};

/// The one exception that plumb throws. Its message says what was found, what was expected and,
/// where there is something to do, what to do.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

  /// The kind that users are told.
  ErrorKind public_kind() const { return kind_ == ErrorKind::Memory ? ErrorKind::Limit : kind_; }

  /// The same error, with the file, node or tensor that it concerns put in front.
  Error within(std::string_view place) const;

 private:
  ErrorKind kind_;
};

namespace detail {
[[noreturn]] void throw_error(ErrorKind kind, fmt::string_view format, fmt::format_args args);
}  // namespace detail

template <typename... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  detail::throw_error(kind, format, fmt::make_format_args(args...));
}

/// Calls `action`, and names `place` in any Error that comes out of it.
template <typename Action>
decltype(auto) within(std::string_view place, Action&& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw error.within(place);
  }
}

}  // namespace plumb
