#pragma once

#include "formats/source_file.h"

namespace plumb::tflite {

/// Null if the file is in another format.
std::unique_ptr<SourceFile> open_source(const std::string& path, const Limits& limits);

}  // namespace plumb::tflite
