#include "formats/text_file.h"

#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kStartBytes = size_t{1} << 20U;

/// ICU counts in 32 bits.
constexpr size_t kLargestMarkedBytes = size_t{1} << 29U;

/// Files that were concatenated have one at the start of each part.
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

}  // namespace

std::string decode_text(std::string_view bytes) {
  const auto size = static_cast<int32_t>(std::min(bytes.size(), kLargestMarkedBytes));
  UErrorCode status = U_ZERO_ERROR;
  const char* encoding = ucnv_detectUnicodeSignature(bytes.data(), size, nullptr, &status);
  if (encoding == nullptr) {
    return replaced(bytes, kByteOrderMark, "");
  }
  if (bytes.size() > kLargestMarkedBytes) {
    fail(ErrorKind::Limit,
         "text with a byte order mark may have up to 512 MiB; save it as plain UTF-8");
  }
  std::string text;
  icu::UnicodeString(bytes.data(), size, encoding).toUTF8String(text);
  return replaced(text, kByteOrderMark, "");
}

std::string decode_start(std::string_view bytes) {
  return decode_text(bytes.substr(0, kStartBytes));
}

std::vector<TextLine> decode_lines(std::string_view bytes) {
  const std::string text = replaced(decode_text(bytes), "\r\n", "\n");
  std::vector<TextLine> lines;
  for (size_t start = 0, number = 1; start < text.size(); ++number) {
    const size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    const std::string_view line = std::string_view(text).substr(start, end - start);
    if (!trimmed(line).empty()) {
      lines.push_back({number, std::string(line)});
    }
    start = end + 1;
  }
  return lines;
}

}  // namespace plumb
