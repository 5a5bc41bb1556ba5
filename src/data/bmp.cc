#include <stb_image.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "data/image.h"
#include "support/error.h"
#include "support/memory.h"

namespace plumb {
namespace {

/// stb takes missing bytes for zeros without a word, so it reads through these callbacks, which
/// notice when it asks for more than there is.
struct BmpStream {
  static int read(void* user, char* buffer, int size) {
    auto& stream = *static_cast<BmpStream*>(user);
    stream.is_cut_short = stream.is_cut_short || stream.rest.empty();
    const int count = static_cast<int>(stream.rest.copy(buffer, static_cast<size_t>(size)));
    skip(user, count);
    return count;
  }
  static void skip(void* user, int count) {
    std::string_view& rest = static_cast<BmpStream*>(user)->rest;
    rest.remove_prefix(std::min(rest.size(), static_cast<size_t>(count)));
  }
  static int at_end(void* user) { return static_cast<BmpStream*>(user)->rest.empty() ? 1 : 0; }

  std::string_view rest;
  bool is_cut_short = false;
};

constexpr stbi_io_callbacks kBmpCallbacks = {BmpStream::read, BmpStream::skip, BmpStream::at_end};

void check_bmp(bool is_decoded, bool is_cut_short) {
  if (is_cut_short) {
    fail(ErrorKind::Malformed, "the BMP picture cannot be read: it was cut short");
  }
  if (!is_decoded) {
    fail(ErrorKind::Unsupported,
         "the BMP picture is compressed, damaged or of an unusual kind; save it as PNG");
  }
}

}  // namespace

Image decode_bmp(std::string_view bytes) {
  int width = 0;
  int height = 0;
  int channels = 0;
  BmpStream header{bytes};
  const int is_known =
      stbi_info_from_callbacks(&kBmpCallbacks, &header, &width, &height, &channels);
  // stb reads too little of the palette after the 12-byte header of OS/2.
  constexpr size_t kHeaderSizeOffset = 14;
  check_bmp(is_known != 0 && bytes.at(kHeaderSizeOffset) != 12, header.is_cut_short);
  // The height is negative if the rows are stored from the top. A pixel takes at least one bit.
  const int64_t rows = std::abs(int64_t{height});
  check_bmp(true, width * rows / 8 > std::ssize(bytes));

  Image image = Image::blank(width, rows, channels);
  make_room(image.samples.size());
  BmpStream stream{bytes};
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_callbacks(&kBmpCallbacks, &stream, &width, &height, nullptr, channels),
      stbi_image_free);
  check_bmp(pixels != nullptr, stream.is_cut_short);
  std::copy_n(pixels.get(), image.samples.size(), image.samples.begin());
  return image;
}

}  // namespace plumb
