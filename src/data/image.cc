#include "data/image.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <memory>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr uint32_t kUpright = 1;

uint32_t exif_orientation(std::string_view exif) {
  const std::string block = std::string(kExifPrefix).append(exif);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(block.data()),
                              static_cast<unsigned>(block.size())),
      exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < sizeof(ExifShort)) {
    return kUpright;
  }
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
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
    if (!bytes.starts_with(kBmpMagic)) {
      fail(ErrorKind::Malformed, "expected a JPEG, PNG or BMP picture, found {}",
           bytes.empty() ? "an empty file" : "another format; convert it to one of those");
    }
    return decode_bmp(bytes);
  });
}

Image apply_exif_orientation(Image image, std::string_view exif) {
  const uint32_t orientation = exif_orientation(exif);
  if (orientation <= kUpright || orientation > 8) {
    return image;
  }
  // The eight orientations are the combinations of a transpose and two mirrorings.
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
