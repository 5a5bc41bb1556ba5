#pragma once

#include "formats/tidl/config.h"
#include "tensor/dtype.h"

namespace plumb::tidl {

/// In the order of inFileFormat's values.
enum class FileFormat : uint8_t { Image, Raw, List };

/// The data that a config names: an import config's for calibration, an inference config's to run.
struct Frames {
  std::string path;
  FileFormat format = FileFormat::List;
  size_t most = 1;
  DType pixel_type = DType::UInt8;  ///< Of raw frames.
  std::vector<std::string> notes;   ///< Those of the config too.
};

Frames frames_of(const Config& config);

/// Whether inData names what `frames_of` can give, and TIDL would not make up its data.
bool names_frames(const Config& config);

/// By inElementType.
DType pixel_type_of(const Config& config);

}  // namespace plumb::tidl
