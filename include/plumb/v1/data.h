#pragma once

#include <plumb/v1/tensor.h>

#include <functional>

namespace plumb::v1 {

/// Samples for a model's inputs.
class Data {
 public:
  /// Gives the sample at an index, the same each time. It is called on the caller's thread. A
  /// model's only input may go by the name "". It is called many times for each index. Samples are
  /// held to the rules for files, so a check rounds floats for a float16 input, with a note.
  using Loader = std::function<Tensors(size_t index)>;

  /// None. `check` then makes up random inputs, which prove little.
  Data() = default;

  /// What `--input` takes: "[NAME=]PATH" of an array, picture or list, or of a folder of them.
  template <typename Path,
            typename = std::enable_if_t<std::is_convertible_v<const Path&, std::string>>>
  Data(const Path& path) : paths_(1, path) {}
  Data(std::vector<std::string> paths) : paths_(std::move(paths)) {}

  /// Samples that are made when they are asked for, so memory need not grow with their number.
  Data(size_t count, Loader loader) : count_(count), loader_(std::move(loader)) {}

  const std::vector<std::string>& paths() const noexcept { return paths_; }
  size_t count() const noexcept { return count_; }
  const Loader& loader() const noexcept { return loader_; }

 private:
  std::vector<std::string> paths_;
  size_t count_ = 0;
  Loader loader_;
};

}  // namespace plumb::v1
