#pragma once

// Tensors that some program has written to disk.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "support/file_guard.h"
#include "support/limits.h"
#include "tensor/tensor.h"

namespace plumb {

/// How much a file says about its elements.
enum class Typing : uint8_t {
  Typed,    ///< Their type and shape.
  Printed,  ///< Their values and shape, as text.
  Bare,     ///< Nothing: `tensor` is its bytes.
};

/// What is known of the program that wrote a dump. The defaults assume nothing.
struct DumpConventions {
  /// It may skip a Transpose, or store a result in another shape than the model's.
  bool has_own_layouts = false;
  bool is_in_running_order = false;
  bool has_narrow_floats = true;  ///< Bare bytes may be float16 or bfloat16.

  // Sentences for its user, or empty.
  std::string_view border_advice;  ///< For a layer that is wrong only along its border.
  std::string_view float_advice;   ///< How to record floats in place of integers.
};

struct DumpedTensor {
  std::string name;  ///< As the dump spells it.
  std::string path;
  Tensor tensor;
  Typing typing = Typing::Typed;
  Shape claimed_shape;    ///< For a TIDL trace, what the file's name says. Otherwise empty.
  bool is_input = false;  ///< Known to be one of the model's inputs, though it has no name.
  DumpConventions conventions;
};

using DumpedTensors = std::vector<DumpedTensor>;

/// What one run left. It is read when it is asked for, so memory does not grow with the samples.
struct DumpedSample {
  std::string name;
  std::function<DumpedTensors()> load;
};

struct Dump {
  std::vector<DumpedSample> samples;  ///< At least one.
  std::vector<std::string> notes;
};

struct DumpOptions {
  std::string layer_info;  ///< TIDL's list of names. By default, it is looked for near the traces.

  /// Part of the name of one of Polygraphy's runners. By default ONNX Runtime is taken for the
  /// reference, and the first other runner for the suspect.
  std::string runner;
  bool is_reference = false;

  Limits limits;  ///< For arrays that must be unpacked.

  FileGuard* guard = nullptr;  ///< If there is one, it is told of the files that are read.
};

/// Opens a file or a folder, of any of the kinds in docs/traces.md.
Dump open_dump(const std::string& path, const DumpOptions& options = {});

/// A whole file as bare bytes, mapped.
Tensor map_bytes(const std::string& path);

/// What is left of a name after any tool's mangling: its runs of letters and digits, in lower
/// case, between single underscores.
std::string plain_name(std::string_view name);

}  // namespace plumb
