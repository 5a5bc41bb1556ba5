#pragma once

#include <cstdint>

#include "data/npz.h"
#include "support/file_guard.h"

namespace plumb {

enum class DumpFormat : uint8_t {
  Npy,         ///< SAMPLE/0007_conv1.npy
  Tidl,        ///< SAMPLE/ with float traces and a layer_info.txt
  Polygraphy,  ///< SAMPLE.json, as --save-outputs writes it
};

/// Writes one sample's tensors into `folder`, which is made if need be. Returns the files of the
/// sample's own folder that are left from an earlier run.
std::vector<std::string> write_dump(const std::string& folder, const std::string& sample,
                                    const NamedTensors& tensors, DumpFormat format,
                                    FileGuard& guard);

}  // namespace plumb
