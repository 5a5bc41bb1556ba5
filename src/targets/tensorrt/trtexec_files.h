#pragma once

// The files that TensorRT's trtexec writes. They are tested against their documented formats only.

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "data/npz.h"

namespace plumb {

/// The tensors of `--exportOutput`, in the file's order. The file names no types, so they are
/// float32, or float64 where whole numbers need it. Its `nan` and `inf`, which are not JSON, and
/// its unescaped names are understood.
NamedTensors read_trtexec_json(const std::string& path);
/// Up to 8.4, trtexec prints int8 values as raw characters. `characters` names those tensors.
NamedTensors parse_trtexec_json(std::string_view text,
                                const std::set<std::string>& characters = {});

/// What the name of a file of `--dumpRawBindingsToFile` says, as in "y.output.1.3.fp32.raw".
struct RawBinding {
  std::string name;  ///< As `file_safe_name` spells it.
  bool is_input = false;
  Shape shape;
  DType dtype = DType::Undefined;  ///< Undefined for a type that plumb lacks, such as fp8.

  /// A size that depends on data is given as -1, and the file does not hold the tensor.
  bool has_open_size() const { return std::count(shape.begin(), shape.end(), -1) > 0; }
};

/// Nothing, if the file is not named so.
std::optional<RawBinding> parse_raw_binding(std::string_view file_name);

/// Fails unless the file is named so, and has the size that its name promises.
NamedTensor read_raw_binding(const std::string& path);

}  // namespace plumb
