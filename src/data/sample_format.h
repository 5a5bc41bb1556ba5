#pragma once

#include <cstdint>
#include <limits>

#include <optional>
#include <string>
#include <vector>

#include "data/npz.h"

namespace plumb {

enum class SampleKind : uint8_t {
  Npz,
  Npy,
  Image,
  Raw,
  TensorProto,
  TestDataSet,  ///< A folder of input_0.pb, input_1.pb and so on.
  List,
  Frames,  ///< Planes of pixels with no header, frame after frame.
  Vendor,  ///< Whole samples, which a `SampleFormat` reads.
};

struct SampleLayout {
  DType pixel_type = DType::UInt8;                   ///< Of frames.
  size_t most = std::numeric_limits<size_t>::max();  ///< Frames, or lines of a list, to take.
};

/// What a vendor's config says about the data that it points to.
struct Manifest {
  std::string path;
  SampleKind kind = SampleKind::List;  ///< List, Image or Frames.
  SampleLayout layout;
  std::string wrong_kind_message;        ///< The error if the file is of another kind.
  std::vector<std::string> named_files;  ///< All that the config names, to be guarded.
  std::vector<std::string> notes;
};

/// A vendor's files that can be given as data.
class SampleFormat {
 public:
  virtual ~SampleFormat() = default;

  /// Nothing, unless the file is a config that points to data.
  virtual std::optional<Manifest> read_manifest(const std::string& /*path*/) const {
    return std::nullopt;
  }

  /// Asked only about a file that is in none of plumb's own formats.
  virtual bool holds_samples(const std::string& /*path*/) const { return false; }
  virtual std::vector<NamedTensors> read_samples(const std::string& /*path*/) const { return {}; }
};

using SampleFormats = std::vector<const SampleFormat*>;

}  // namespace plumb
