#pragma once

// The files of report/html/page/, which cmake/Page.cmake embeds.

#include <array>
#include <cstdint>
#include <string_view>

namespace plumb {

struct PagePart {
  std::string_view text;
  std::array<uint8_t, 32> sha256;
};

extern const PagePart kPageMarkup;
extern const PagePart kPageStyle;
extern const PagePart kPageScript;

}  // namespace plumb
