#pragma once

#include "formats/source_file.h"

namespace plumb::onnx {

/// Null if the file is not ONNX, or if it and its external weights would not fit in one file.
std::unique_ptr<SourceFile> open_source(const std::string& path, const Limits& limits);

}  // namespace plumb::onnx
