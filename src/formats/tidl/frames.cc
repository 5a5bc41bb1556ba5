#include "formats/tidl/frames.h"

#include <array>
#include <limits>

namespace plumb::tidl {
namespace {

constexpr int kRandomFormat = 4;
constexpr int kMostFrames = 1'000'000'000;

// Indexed by inElementType.
constexpr std::array<DType, 7> kPixelTypes = {DType::UInt8,  DType::Int8,      DType::UInt16,
                                              DType::Int16,  DType::Undefined, DType::Undefined,
                                              DType::Float32};

int file_format_of(const Config& config) {
  const FileFormat usual = config.is_import() ? FileFormat::List : FileFormat::Raw;
  return config.integer("inFileFormat", static_cast<int>(usual), 0, 9);
}

}  // namespace

Frames frames_of(const Config& config) {
  const int format = file_format_of(config);
  if (format > static_cast<int>(FileFormat::List)) {
    config.refuse("inFileFormat", "0 for a picture, 1 for raw frames or 2 for a list");
  }
  Frames frames{.format = static_cast<FileFormat>(format),
                .pixel_type = pixel_type_of(config),
                .notes = config.notes()};
  frames.path = config.file("inData");
  const int count = config.integer("numFrames", config.is_import() ? -1 : 1, -1, kMostFrames);
  if (count == 0) {
    config.refuse("numFrames", "at least 1, or -1 for every line of a list");
  }
  if (count > 0) {
    frames.most = static_cast<size_t>(count);
  } else if (frames.format == FileFormat::List) {
    frames.most = std::numeric_limits<size_t>::max();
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
