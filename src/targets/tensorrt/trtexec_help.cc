#include "targets/tensorrt/trtexec_help.h"

#include <cctype>
#include <charconv>

namespace plumb {

TrtexecHelp::TrtexecHelp(std::string text) : text_(std::move(text)) {
  release_ = lists("--noTF32") ? 701 : 700;
  constexpr std::string_view kBanner = "[TensorRT v";
  const size_t at = text_.find(kBanner);
  int number = 0;
  if (at != std::string::npos) {
    std::from_chars(text_.data() + at + kBanner.size(), text_.data() + text_.size(), number);
  }
  if (number > 0) {
    title_ = "TensorRT v" + std::to_string(number);
    // 8.6.1 is 8601, and 10.7.0 is 100700.
    release_ = number < 100'000 ? number / 1000 * 100 + number / 100 % 10 : number / 100;
  }
}

/// The flag must start a line, since other options' help may mention a flag that was removed.
bool TrtexecHelp::lists(std::string_view flag) const {
  for (size_t at = text_.find(flag); at != std::string::npos; at = text_.find(flag, at + 1)) {
    const size_t before = at == 0 ? std::string::npos : text_.find_last_not_of(" \t", at - 1);
    const bool starts_line = before == std::string::npos || text_[before] == '\n';
    if (starts_line && std::isalnum(static_cast<unsigned char>(text_[at + flag.size()])) == 0) {
      return true;
    }
  }
  return false;
}

}  // namespace plumb
