#pragma once

#include "formats/source_file.h"

namespace plumb::openvino {

/// Null if the file is in another format.
std::unique_ptr<SourceFile> open_source(const std::string& path, const Graph& as_read,
                                        const LoadOptions& options);

}  // namespace plumb::openvino
