#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>

// These need FILE and size_t, and must come in this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "data/image.h"
#include "support/error.h"
#include "support/memory.h"

namespace plumb {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;

class JpegDecoder {
 public:
  JpegDecoder() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = give_up;
    errors_.emit_message = give_up_if_pixels_are_lost;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&info_); }

  Image decode(std::string_view bytes) {
    guarded([&] {
      jpeg_create_decompress(&info_);
      jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      jpeg_save_markers(&info_, kExifMarker, 0xFFFF);
      jpeg_read_header(&info_, TRUE);
    });
    const bool is_cmyk = info_.out_color_space == JCS_CMYK;
    if (!is_cmyk && info_.out_color_space != JCS_GRAYSCALE) {
      info_.out_color_space = JCS_RGB;
    }
    Image image = Image::blank(info_.image_width, info_.image_height,
                               info_.out_color_space == JCS_GRAYSCALE ? 1 : 3);
    if (jpeg_has_multiple_scans(&info_) != 0) {
      // libjpeg then holds the whole image's coefficients.
      make_room(sizeof(JCOEF) * info_.image_width * info_.image_height *
                static_cast<size_t>(info_.num_components));
    }
    guarded([&] { jpeg_start_decompress(&info_); });
    std::vector<JSAMPLE> row(size_t{info_.output_width} *
                             static_cast<size_t>(info_.output_components));
    for (int64_t y = 0; y < image.height; ++y) {
      JSAMPROW start = row.data();
      guarded([&] { jpeg_read_scanlines(&info_, &start, 1); });
      if (is_cmyk) {
        convert_cmyk(row, image.pixel(0, y));
      } else {
        std::copy(row.begin(), row.end(), image.pixel(0, y));
      }
    }
    return apply_exif_orientation(std::move(image), exif());
  }

 private:
  /// libjpeg reports errors by a long jump, which must cross no destructor: `call` holds none.
  template <typename Call>
  void guarded(const Call& call) {
    if (setjmp(escape_) != 0) {
      fail(ErrorKind::Malformed, "the JPEG picture cannot be read: {}", message_.data());
    }
    call();
  }

  [[noreturn]] static void give_up(j_common_ptr info) {
    auto* decoder = static_cast<JpegDecoder*>(info->client_data);
    info->err->format_message(info, decoder->message_.data());
    std::longjmp(decoder->escape_, 1);
  }

  /// Left alone, libjpeg would only warn, and paint the rest grey.
  static void give_up_if_pixels_are_lost(j_common_ptr info, int level) {
    const int code = info->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                      code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC)) {
      give_up(info);
    }
  }

  /// CMYK to RGB. Files with Adobe's marker, which is nearly all of them, store it inverted.
  void convert_cmyk(const std::vector<JSAMPLE>& row, uint16_t* rgb) const {
    const auto light = [&](size_t at) {
      return info_.saw_Adobe_marker != 0 ? row[at] : 255 - row[at];
    };
    for (size_t at = 0; at < row.size(); at += 4) {
      for (size_t channel = 0; channel < 3; ++channel) {
        *rgb++ = static_cast<uint16_t>((light(at + channel) * light(at + 3) + 127) / 255);
      }
    }
  }

  std::string_view exif() const {
    for (const auto* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(kExifPrefix)) {
        return data.substr(kExifPrefix.size());
      }
    }
    return {};
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

}  // namespace

Image decode_jpeg(std::string_view bytes) {
  return JpegDecoder().decode(bytes);
}

}  // namespace plumb
