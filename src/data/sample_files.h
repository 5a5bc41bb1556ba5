#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "data/notes.h"
#include "tensor/dtype.h"

namespace plumb {

enum class SampleKind : uint8_t {
  Npz,
  Npy,
  Image,
  Raw,
  TensorProto,
  TestDataSet,  ///< A folder of input_0.pb, input_1.pb and so on.
  Polygraphy,   ///< The JSON of its --save-inputs.
  List,
  Frames,  ///< Planes of pixels with no header, frame after frame, as TIDL reads them.
};

struct SampleFile {
  std::string path;
  SampleKind kind = SampleKind::Raw;
};

/// How a file of frames is read.
struct FrameFormat {
  DType pixel_type = DType::UInt8;
  size_t most = std::numeric_limits<size_t>::max();
};

struct SampleFiles {
  std::vector<SampleFile> files;
  FrameFormat frames;
};

/// The files that a path stands for: itself, or those in a folder, list or TIDL config. There is at
/// least one, and none is a list.
SampleFiles find_sample_files(const std::string& path, Notes& notes);

}  // namespace plumb
