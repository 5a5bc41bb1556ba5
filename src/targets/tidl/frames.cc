#include "targets/tidl/frames.h"

#include <fmt/core.h>

#include <array>
#include <limits>

#include "targets/tidl/load_network.h"

namespace plumb::tidl {
namespace {

// The values of inFileFormat.
constexpr int kImageFormat = 0;
constexpr int kRawFormat = 1;
constexpr int kListFormat = 2;
constexpr int kRandomFormat = 4;

constexpr int kMostFrames = 1'000'000'000;

// Indexed by inElementType.
constexpr std::array<DType, 7> kPixelTypes = {DType::UInt8,  DType::Int8,      DType::UInt16,
                                              DType::Int16,  DType::Undefined, DType::Undefined,
                                              DType::Float32};

int file_format_of(const Config& config) {
  return config.integer("inFileFormat", config.is_import() ? kListFormat : kRawFormat, 0, 9);
}

}  // namespace

Manifest frames_of(const Config& config) {
  const int format = file_format_of(config);
  if (format > kListFormat) {
    config.refuse("inFileFormat", "0 for a picture, 1 for raw frames or 2 for a list");
  }
  constexpr std::array kKinds = {SampleKind::Image, SampleKind::Frames, SampleKind::List};
  Manifest frames{.kind = kKinds.at(static_cast<size_t>(format)),
                  .layout = {.pixel_type = pixel_type_of(config), .most = 1},
                  .named_files = files_named_by(config),
                  .notes = config.notes()};
  frames.path = config.file("inData");
  frames.wrong_kind_message = fmt::format(
      "{}: with this inFileFormat, TIDL would read {} as {}, which it is not; 0 is for a "
      "picture, 1 for raw frames and 2 for a list",
      config.path(), frames.path, format == kImageFormat ? "a picture" : "raw frames");
  const int count = config.integer("numFrames", config.is_import() ? -1 : 1, -1, kMostFrames);
  if (count == 0) {
    config.refuse("numFrames", "at least 1, or -1 for every line of a list");
  }
  if (count > 0) {
    frames.layout.most = static_cast<size_t>(count);
  } else if (format == kListFormat) {
    frames.layout.most = std::numeric_limits<size_t>::max();
  }
  return frames;
}

bool names_frames(const Config& config) {
  return config.has("inData") && file_format_of(config) != kRandomFormat;
}

DType pixel_type_of(const Config& config) {
  const int number = config.integer("inElementType", 0, 0, kPixelTypes.size() - 1);
  const DType type = kPixelTypes.at(static_cast<size_t>(number));
  if (type == DType::Undefined) {
    config.refuse("inElementType", "0 to 3 for integers, or 6 for float");
  }
  return type;
}

}  // namespace plumb::tidl
