#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/notes.h"

namespace plumb {

enum class SampleKind : uint8_t {
  Npz,
  Npy,
  Picture,
  Raw,
  TensorProto,
  TestDataSet,  ///< A folder of input_0.pb, input_1.pb and so on.
  List,
};

struct SampleFile {
  std::string path;
  SampleKind kind = SampleKind::Raw;
};

/// The files that a path stands for: itself, or those in a folder or list. There is at least one,
/// and none is a list.
std::vector<SampleFile> find_sample_files(const std::string& path, Notes& notes);

}  // namespace plumb
