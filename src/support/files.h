#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace plumb {

/// A regular file, mapped read-only for as long as the object lives.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return {static_cast<std::byte*>(address_), size_}; }
  std::string_view text() const { return {static_cast<char*>(address_), size_}; }

 private:
  void* address_ = nullptr;
  size_t size_ = 0;
};

/// A file that appears whole or not at all. Until `commit`, whatever is at the path is untouched.
/// A link is followed, and a device or pipe, which cannot be replaced, is written directly.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void commit();

 private:
  [[noreturn]] void fail_with_errno() const;

  std::string path_;
  std::string draft_path_;
  int descriptor_ = -1;
};

/// Replaces the file at `path` atomically.
void write_file(const std::string& path, std::string_view content);

}  // namespace plumb
