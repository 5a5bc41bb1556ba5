#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace plumb {

inline constexpr std::string_view kJpegMagic = "\xFF\xD8\xFF";
inline constexpr std::string_view kPngMagic = "\x89PNG\r\n\x1A\n";
inline constexpr std::string_view kBmpMagic = "BM";
inline constexpr std::string_view kExifPrefix("Exif\0\0", 6);
inline constexpr int64_t kMaxPixels = int64_t{1} << 27;

/// Rows from the top, with each pixel's channels together: grey or RGB, then perhaps alpha.
struct Image {
  /// Black. Fails unless there are 1 to kMaxPixels pixels.
  static Image blank(int64_t width, int64_t height, int64_t channels);

  bool is_grey() const { return channels < 3; }
  bool has_alpha() const { return channels % 2 == 0; }

  uint16_t* pixel(int64_t x, int64_t y) { return &samples[index_of(x, y)]; }
  const uint16_t* pixel(int64_t x, int64_t y) const { return &samples[index_of(x, y)]; }
  size_t index_of(int64_t x, int64_t y) const {
    return static_cast<size_t>((y * width + x) * channels);
  }

  int64_t width = 0;
  int64_t height = 0;
  int64_t channels = 0;
  uint16_t white = 255;  ///< 65,535 if the file has 16 bits a sample.
  std::vector<uint16_t> samples;
};

/// A JPEG, PNG or BMP file, known by its content, and turned upright if its EXIF data says so.
/// Gamma and colour profiles are not applied. One that was cut short is refused.
Image read_image(const std::string& path);

/// Each takes bytes that start with its magic number.
Image decode_jpeg(std::string_view bytes);
Image decode_png(std::string_view bytes);
Image decode_bmp(std::string_view bytes);

/// A PNG that holds numbers: a palette's indices in place of its colours, and fewer than 8 bits
/// without stretching them to 255.
Image decode_png_indices(std::string_view bytes);

/// `image` as a viewer shows it, given its EXIF block from the TIFF header on. A damaged block
/// changes nothing.
Image apply_exif_orientation(Image image, std::string_view exif);

}  // namespace plumb
