#pragma once

// Tensors that some program has written to disk.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "data/npz.h"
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
  Shape claimed_shape;    ///< What a layer trace's file name says. Otherwise empty.
  bool is_input = false;  ///< Known to be one of the model's inputs, though it has no name.
  DumpConventions conventions;
};

using DumpedTensors = std::vector<DumpedTensor>;

/// The tensors of one run. They are loaded on demand, so memory does not grow with the samples.
struct DumpedSample {
  std::string name;
  std::function<DumpedTensors()> load;
};

struct Dump {
  std::vector<DumpedSample> samples;  ///< At least one.
  std::vector<std::string> notes;
};

class DumpFormat;

struct DumpOptions {
  std::string
      layer_info;  ///< The names of numbered traces. By default, it is looked for near them.

  /// For a file with the results of several runners: part of the name of the one to take. By
  /// default the format chooses, by whether the dump is the reference.
  std::string runner;
  bool is_reference = false;

  Limits limits;  ///< For arrays that must be unpacked.

  std::vector<const DumpFormat*> formats;  ///< Vendors' formats to read besides plumb's own.

  FileGuard* guard = nullptr;  ///< If there is one, it is told of the files that are read.
};

/// The files in which a vendor's tools dump tensors.
class DumpFormat {
 public:
  virtual ~DumpFormat() = default;

  /// For a list of what a folder may hold, such as "ACME traces".
  virtual std::string_view description() const = 0;

  /// Whether a file of that name holds one tensor, which `read_tensor` reads.
  virtual bool holds_tensor(std::string_view file_name) const = 0;
  virtual DumpedTensor read_tensor(const std::string& path) const = 0;

  /// Whether a JSON file with that text holds whole samples, which `add_json` reads.
  virtual bool holds_samples(std::string_view /*json*/) const { return false; }

  /// These add the samples at a path to `dump`, or return false if the format has none such. JSON
  /// that the user names and no format recognizes is offered too, to get a parser's own error.
  virtual bool add_json(const std::string& /*path*/, const DumpOptions& /*options*/,
                        Dump& /*dump*/) const {
    return false;
  }
  virtual bool add_folder(const std::string& /*path*/, const DumpOptions& /*options*/,
                          Dump& /*dump*/) const {
    return false;
  }

  /// As `--trace-format` spells it. Empty if the format is only read.
  virtual std::string_view name() const { return ""; }

  /// As `write_npy_dump` does.
  virtual std::vector<std::string> write(const std::string& /*folder*/,
                                         const std::string& /*sample*/,
                                         const NamedTensors& /*tensors*/,
                                         FileGuard& /*guard*/) const {
    return {};
  }
};

/// Opens an .npz file, a file of one tensor, a folder of such files, or a vendor's file or folder
/// in one of `options.formats`. Several samples are a folder with a folder, an .npz or a JSON file
/// for each, or the iterations in a vendor's file.
Dump open_dump(const std::string& path, const DumpOptions& options = {});

/// A whole file as bare bytes, mapped.
Tensor map_bytes(const std::string& path);

/// The name with an underscore for each character but letters, digits and "._-,". trtexec names its
/// files so, and plumb does the same.
std::string file_safe_name(std::string_view tensor_name);

/// What is left of a name after any tool's mangling: its runs of letters and digits, in lower
/// case, between single underscores.
std::string plain_name(std::string_view name);

}  // namespace plumb
