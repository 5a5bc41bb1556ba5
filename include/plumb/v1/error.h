#pragma once

#include <plumb/export.h>

#include <stdexcept>
#include <string>

namespace plumb::v1 {

/// Later releases may add kinds.
enum class ErrorKind {
  Malformed = 1,    ///< A file or node breaks the rules of its format.
  Unsupported = 2,  ///< Valid, but not something that plumb can do.
  BadShape = 3,     ///< Sizes do not fit together.
  Limit = 4,        ///< Larger or deeper than plumb's limits.
  Io = 5,           ///< The system refused to read or write.
  Usage = 6,        ///< The request itself is wrong.
};

/// What plumb throws, besides std::bad_alloc and whatever the caller's own callbacks throw.
class PLUMB_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message);
  ~Error() override;

  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace plumb::v1
