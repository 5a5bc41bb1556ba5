#include "support/error.h"

namespace plumb {

Error Error::within(std::string_view place) const {
  return {kind_, fmt::format("{}: {}", place, what())};
}

void detail::throw_error(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args));
}

}  // namespace plumb
