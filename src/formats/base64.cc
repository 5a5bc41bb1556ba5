#include "formats/base64.h"

#include <google/protobuf/stubs/strutil.h>

#include <limits>

#include "support/error.h"

namespace plumb {
namespace {

/// Protobuf counts in an int.
void check_base64_length(size_t letters) {
  if (letters > size_t{std::numeric_limits<int>::max()} - 4) {
    fail(ErrorKind::Limit, "an array in base64 must take less than 2 GiB; use an .npz file");
  }
}

}  // namespace

std::string to_base64(std::span<const uint8_t> bytes) {
  check_base64_length(bytes.size() / 3 * 4);
  std::string text;
  google::protobuf::Base64Escape(bytes.data(), static_cast<int>(bytes.size()), &text,
                                 /*do_padding=*/true);
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  check_base64_length(text.size());
  std::string bytes;
  if (!google::protobuf::Base64Unescape({text.data(), text.size()}, &bytes)) {
    return std::nullopt;
  }
  return bytes;
}

}  // namespace plumb
