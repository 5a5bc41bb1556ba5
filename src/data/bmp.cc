#include <array>
#include <bit>

#include "data/image.h"
#include "support/error.h"

namespace plumb {
namespace {

// Offsets from the start of the file.
constexpr int64_t kPixelsAt = 10;
constexpr int64_t kHeaderAt = 14;
constexpr int64_t kWidthAt = 18;
constexpr int64_t kHeightAt = 22;
constexpr int64_t kDepthAt = 28;
constexpr int64_t kCompressionAt = 30;
constexpr int64_t kMasksAt = 54;

constexpr uint32_t kShortestHeader = 40;
constexpr uint32_t kShortestHeaderWithAlpha = 56;
constexpr uint32_t kUncompressed = 0;
constexpr uint32_t kBitFields = 3;

/// Where red, green, blue and alpha lie in a pixel.
using Masks = std::array<uint32_t, 4>;

class BmpDecoder {
 public:
  explicit BmpDecoder(std::string_view bytes)
      : bytes_(bytes),
        header_size_(number(kHeaderAt, 4)),
        depth_(number(kDepthAt, 2)),
        compression_(number(kCompressionAt, 4)) {}

  Image decode() const {
    require_plain_variant();
    const int64_t width = static_cast<int32_t>(number(kWidthAt, 4));
    const int64_t signed_height = static_cast<int32_t>(number(kHeightAt, 4));
    const int64_t height = std::abs(signed_height);
    const int64_t row_size = (width * depth_ + 31) / 32 * 4;
    const int64_t start = number(kPixelsAt, 4);
    if (height > 0 && (width * depth_ + 7) / 8 > std::ssize(bytes_) / height) {
      fail_as_cut_short();
    }
    const Masks masks = channel_masks();
    Image image = Image::blank(width, height, masks[3] == 0 ? 3 : 4);
    for (int64_t y = 0; y < height; ++y) {
      // Rows are stored from the bottom, unless the height is negative.
      const int64_t row = start + row_size * (signed_height < 0 ? y : height - 1 - y);
      for (int64_t x = 0; x < width; ++x) {
        const uint32_t colour = colour_at(row, x);
        for (size_t channel = 0; channel < static_cast<size_t>(image.channels); ++channel) {
          image.pixel(x, y)[channel] = extract(colour, masks[channel]);
        }
      }
    }
    return image;
  }

 private:
  [[noreturn]] static void fail_as_cut_short() {
    fail(ErrorKind::Malformed, "the BMP picture cannot be read: it was cut short");
  }

  static uint16_t extract(uint32_t colour, uint32_t mask) {
    if (mask == 0) {
      return 0;
    }
    const auto shift = static_cast<unsigned>(std::countr_zero(mask));
    const uint64_t largest = mask >> shift;
    return static_cast<uint16_t>((uint64_t{(colour & mask) >> shift} * 255 + largest / 2) /
                                 largest);
  }

  uint32_t number(int64_t at, int64_t width) const {
    if (at + width > std::ssize(bytes_)) {
      fail_as_cut_short();
    }
    uint32_t value = 0;
    for (int64_t i = width - 1; i >= 0; --i) {
      value = value * 256 + static_cast<unsigned char>(bytes_[static_cast<size_t>(at + i)]);
    }
    return value;
  }

  void require_plain_variant() const {
    const bool is_known_depth = depth_ == 24 || (std::has_single_bit(depth_) && depth_ <= 32);
    const bool has_fields = compression_ == kBitFields && depth_ >= 16;
    if (header_size_ < kShortestHeader || !is_known_depth ||
        (compression_ != kUncompressed && !has_fields)) {
      fail(ErrorKind::Unsupported,
           "the BMP picture is compressed, or of an unusual kind; save it uncompressed or as PNG");
    }
  }

  Masks channel_masks() const {
    if (compression_ == kBitFields) {
      return {number(kMasksAt, 4), number(kMasksAt + 4, 4), number(kMasksAt + 8, 4),
              header_size_ >= kShortestHeaderWithAlpha ? number(kMasksAt + 12, 4) : 0};
    }
    return depth_ == 16 ? Masks{0x7C00, 0x03E0, 0x001F, 0} : Masks{0xFF0000, 0xFF00, 0xFF, 0};
  }

  uint32_t colour_at(int64_t row, int64_t x) const {
    const int64_t bit = x * depth_;
    if (depth_ > 8) {
      return number(row + bit / 8, depth_ / 8);
    }
    const auto shift = static_cast<uint32_t>(8 - depth_ - bit % 8);
    const int64_t index = (number(row + bit / 8, 1) >> shift) & ((1U << depth_) - 1);
    return number(kHeaderAt + header_size_ + 4 * index, 3);
  }

  std::string_view bytes_;
  uint32_t header_size_;
  uint32_t depth_;
  uint32_t compression_;
};

}  // namespace

Image decode_bmp(std::string_view bytes) {
  return BmpDecoder(bytes).decode();
}

}  // namespace plumb
