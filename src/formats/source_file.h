#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/load_options.h"
#include "graph/graph.h"

namespace plumb {

/// How an input or output of a graph appears in the file from which the graph was read.
struct FileBinding {
  std::string name;
  /// To the file's layout and type for an input, and from them for an output. Null if they agree.
  std::function<Tensor(const Tensor&)> convert;

  Tensor converted(const Tensor& tensor) const { return convert ? convert(tensor) : tensor; }
};

/// In the order of the graph's inputs and outputs. Several outputs may be one tensor of the file.
struct FileBindings {
  std::vector<FileBinding> inputs;
  std::vector<FileBinding> outputs;

  /// Those of a file that has the graph's own names, layouts and types.
  static FileBindings of(const Graph& graph);
};

/// New values for some of a file's constants, by the numbers that the file gives them.
using FileConstants = std::map<size_t, Tensor>;

/// A model file as its author wrote it, with all that plumb does not know of. Another runtime is
/// given this and not plumb's reading of it, which might lack whatever provokes a bug.
class SourceFile {
 public:
  SourceFile() = default;
  SourceFile(const SourceFile&) = delete;
  SourceFile& operator=(const SourceFile&) = delete;
  virtual ~SourceFile() = default;

  /// With its dot.
  virtual std::string_view extension() const = 0;

  /// Whether the file has this value of a graph that was read from it, in any layout.
  virtual bool has(const Value& /*value*/) const { return true; }

  /// Writes the file with the inputs and outputs of `cut`, a part of such a graph, and without the
  /// weights that they do not need. Nothing, with nothing written, if it cannot be cut there.
  virtual std::optional<FileBindings> save_cut(const Graph& cut, const std::string& path) const = 0;

  /// The float constants that a node of the file reads, in float32 and in the file's layout.
  virtual FileConstants constants_of(const std::string& /*node*/) const { return {}; }

  /// Writes the whole file with those constants changed, and rounded to the types that it stores.
  virtual void save_with(const FileConstants& /*constants*/, const std::string& /*path*/) const {}

  /// The files that writing to `path` makes.
  virtual std::vector<std::string> files_at(const std::string& path) const { return {path}; }
};

/// `as_read` is the graph that `load_model` gave. Null unless the file is in the format that has
/// this extension: ".onnx", ".tflite" or ".xml".
std::unique_ptr<SourceFile> open_source(const std::string& path, std::string_view extension,
                                        const Graph& as_read, const LoadOptions& options);

}  // namespace plumb
