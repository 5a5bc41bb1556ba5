#include "data/image.h"

#include <algorithm>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr uint32_t kOrientationTag = 0x0112;
constexpr uint32_t kUpright = 1;

uint32_t exif_orientation(std::string_view exif) {
  const bool is_big_endian = exif.starts_with("MM");
  const auto number = [&](size_t at, size_t width) {
    uint32_t value = 0;
    for (size_t i = 0; i < width && at + width <= exif.size(); ++i) {
      const size_t byte = at + (is_big_endian ? i : width - 1 - i);
      value = value * 256 + static_cast<unsigned char>(exif[byte]);
    }
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + 12 * i;
    if (number(entry, 2) == kOrientationTag) {
      return number(entry + 8, 2);
    }
  }
  return kUpright;
}

}  // namespace

Image Image::blank(int64_t width, int64_t height, int64_t channels) {
  if (width <= 0 || height <= 0) {
    fail(ErrorKind::Malformed, "a picture cannot be {} by {} pixels", width, height);
  }
  if (width > kMaxPixels / height) {
    fail(ErrorKind::Limit, "a picture of {} by {} is over the limit of {} pixels", width, height,
         with_commas(kMaxPixels));
  }
  return {.width = width,
          .height = height,
          .channels = channels,
          .samples = std::vector<uint16_t>(static_cast<size_t>(width * height * channels))};
}

Image read_image(const std::string& path) {
  const MappedFile file(path);
  const std::string_view bytes = file.text();
  return within(path, [&] {
    if (bytes.starts_with(kJpegMagic)) {
      return decode_jpeg(bytes);
    }
    if (bytes.starts_with(kPngMagic)) {
      return decode_png(bytes);
    }
    if (!bytes.starts_with("BM")) {
      fail(ErrorKind::Malformed, "expected a JPEG, PNG or BMP picture, found {}",
           bytes.empty() ? "an empty file" : "another format; convert it to one of those");
    }
    return decode_bmp(bytes);
  });
}

Image turned_upright(Image image, std::string_view exif) {
  const uint32_t orientation = exif_orientation(exif);
  if (orientation <= kUpright || orientation > 8) {
    return image;
  }
  // Each of the eight is a choice of three: swap the axes, mirror the columns, mirror the rows.
  const bool swaps = orientation >= 5;
  const bool mirrors_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool mirrors_y =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image turned = swaps ? Image::blank(image.height, image.width, image.channels)
                       : Image::blank(image.width, image.height, image.channels);
  turned.white = image.white;
  for (int64_t y = 0; y < image.height; ++y) {
    for (int64_t x = 0; x < image.width; ++x) {
      const int64_t across = mirrors_x ? image.width - 1 - x : x;
      const int64_t down = mirrors_y ? image.height - 1 - y : y;
      std::copy_n(image.pixel(x, y), image.channels,
                  swaps ? turned.pixel(down, across) : turned.pixel(across, down));
    }
  }
  return turned;
}

}  // namespace plumb
