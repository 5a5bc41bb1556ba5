#pragma once

// Named vectors in an .npz file, read back with their types and sizes checked.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "data/npz.h"
#include "support/error.h"

namespace plumb {

class ArchiveWriter {
 public:
  void put(std::string name, Tensor array) {
    arrays_.push_back({std::move(name), std::move(array)});
  }

  template <typename T>
  void put(std::string name, const std::vector<T>& values) {
    put(std::move(name), Tensor::vector(values));
  }

  void put_texts(std::string name, const std::vector<std::string>& texts);
  void write(const std::string& path) const { write_npz(path, arrays_); }

 private:
  NamedTensors arrays_;
};

class ArchiveReader {
 public:
  ArchiveReader(const std::string& path, const Limits& limits);

  bool has(const std::string& name) const { return places_.contains(name); }

  /// Fails if the array is missing, has another type, or has a size other than one that is given.
  Tensor array(const std::string& name, DType type, std::optional<size_t> size = {}) const;

  template <typename T>
  std::vector<T> get(const std::string& name, std::optional<size_t> size = {}) const {
    const Tensor found = array(name, kDTypeOf<T>, size);
    return {found.values<T>().begin(), found.values<T>().end()};
  }

  std::vector<std::string> texts(const std::string& name) const;

 private:
  NpzReader reader_;
  std::map<std::string, size_t> places_;
};

}  // namespace plumb
