#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "data/input_spec.h"
#include "data/npz.h"
#include "data/open_samples.h"
#include "data/sample_files.h"

namespace plumb {

/// The samples at some paths, for some of a graph's inputs.
class Source {
 public:
  struct Target {
    InputSpec input;
    size_t position = 0;  ///< Among the graph's inputs.
  };

  /// `is_named` if the user said which input the paths are for. The options and the notes must
  /// outlive the source.
  Source(const std::vector<std::string>& paths, std::vector<Target> targets, bool is_named,
         const DataOptions& options, Notes& notes);

  size_t size() const { return size_; }
  std::string name(size_t index) const;
  /// Whether it is sure that no two samples have one name, and that none is longer than this.
  bool has_unique_names(size_t longest) const;
  std::string origin(size_t index) const;
  std::vector<std::string> files() const;
  bool has_images() const;

  /// One tensor for each target, fitted to it. It is absent for an optional one that is not there.
  Tensors load(size_t index) const;

 private:
  /// A file, or one of the samples stacked in it.
  struct Item {
    size_t file = 0;
    int64_t slice = 0;
    int64_t slice_count = 1;
    DType pixel_type = DType::UInt8;  ///< Of a frame.
    size_t first = 0;                 ///< The index of the file's first sample.
  };

  Item item_at(size_t index) const;

  /// The input for a file that holds one tensor.
  const InputSpec& only_input() const { return targets_[required_.front()].input; }

  void add_items(size_t file, const SampleLayout& layout);
  Tensors read(const Item& item) const;
  Tensor read_nameless(const Item& item) const;
  Tensors read_archive(const std::string& path) const;
  Tensors read_vendor_sample(const Item& item) const;
  Tensors read_test_data_set(const std::string& folder) const;
  Tensor read_slice(const Item& item) const;
  std::vector<size_t> match_keys(const std::vector<std::string>& keys) const;

  std::vector<Target> targets_;
  std::vector<size_t> required_;  // among the targets
  bool is_named_;
  const DataOptions& options_;
  Notes& notes_;
  std::vector<SampleFile> files_;
  std::vector<Item> first_items_;  // of the files that hold any
  size_t size_ = 0;
  std::map<size_t, std::vector<NamedTensors>> vendor_samples_;  // by file, each read whole

  // The stack that was read last, since its next slice is likely to be wanted next.
  mutable std::mutex stack_mutex_;
  mutable size_t stack_file_ = kNone;
  mutable Tensor stack_;
};

}  // namespace plumb
