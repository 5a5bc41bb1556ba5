#include "data/jpeg_writer.h"

#include <csetjmp>
#include <cstdio>
#include <cstdlib>

// It needs FILE and size_t.
// clang-format off
#include <jpeglib.h>
// clang-format on

#include "support/error.h"

namespace plumb {
namespace {

constexpr int kQuality = 80;

class JpegEncoder {
 public:
  JpegEncoder() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = give_up;
  }
  JpegEncoder(const JpegEncoder&) = delete;
  JpegEncoder& operator=(const JpegEncoder&) = delete;
  ~JpegEncoder() {
    jpeg_destroy_compress(&info_);
    std::free(bytes_);
  }

  std::vector<uint8_t> encode(std::span<const uint8_t> rgb, int64_t width, int64_t height) {
    // libjpeg reports errors by a long jump, so nothing below has a destructor.
    if (setjmp(escape_) != 0) {
      fail(ErrorKind::Limit, "a picture of {}x{} pixels cannot be written as JPEG", width, height);
    }
    jpeg_create_compress(&info_);
    jpeg_mem_dest(&info_, &bytes_, &size_);
    info_.image_width = static_cast<JDIMENSION>(width);
    info_.image_height = static_cast<JDIMENSION>(height);
    info_.input_components = 3;
    info_.in_color_space = JCS_RGB;
    jpeg_set_defaults(&info_);
    jpeg_set_quality(&info_, kQuality, TRUE);
    jpeg_start_compress(&info_, TRUE);
    while (info_.next_scanline < info_.image_height) {
      auto* row = const_cast<JSAMPROW>(&rgb[size_t{3} * info_.image_width * info_.next_scanline]);
      jpeg_write_scanlines(&info_, &row, 1);
    }
    jpeg_finish_compress(&info_);
    return {bytes_, bytes_ + size_};
  }

 private:
  [[noreturn]] static void give_up(j_common_ptr info) {
    std::longjmp(static_cast<JpegEncoder*>(info->client_data)->escape_, 1);
  }

  jpeg_compress_struct info_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
  unsigned char* bytes_ = nullptr;
  unsigned long size_ = 0;
};

}  // namespace

std::vector<uint8_t> encode_jpeg(std::span<const uint8_t> rgb, int64_t width, int64_t height) {
  return JpegEncoder().encode(rgb, width, height);
}

}  // namespace plumb
