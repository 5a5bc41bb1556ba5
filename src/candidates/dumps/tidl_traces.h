#pragma once

// The layer traces of TI's TIDL. They are tested against their documented formats only.

#include <optional>

#include "candidates/dumps/dump.h"

namespace plumb {

/// What a trace's file name says, in the style of 2019, of 2023 or of today.
struct TidlTrace {
  std::string prefix;
  int64_t id = 0;
  Shape shape;
  bool is_float = false;  ///< "_float.bin". A ".y" file names neither its type nor its scale.
};

/// Nothing for another name, and for the padded copy of a trace.
std::optional<TidlTrace> parse_tidl_trace(std::string_view file_name);

/// Today's name for a trace of floats, or of integers.
std::string tidl_trace_name(int64_t id, const Shape& shape, bool is_float);

/// It is named "trace ID". Fails if its size does not suit its shape.
DumpedTensor read_tidl_trace(const std::string& path, const TidlTrace& trace);

bool has_tidl_traces(const std::string& folder);

/// What reads a folder's traces, in the order of their ids. They are named by `layer_info` or, if
/// that is empty, by such a file in the folder or the one above it.
std::function<DumpedTensors()> open_tidl_traces(const std::string& folder,
                                                const std::string& layer_info,
                                                std::vector<std::string>& notes);

}  // namespace plumb
