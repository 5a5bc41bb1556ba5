#pragma once

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace plumb {

enum class FileAccess : uint8_t {
  Map,   ///< Its parts are read as they are needed, so it must not be written to meanwhile.
  Copy,  ///< It is read at once, and what becomes of the file afterwards does not matter.
};

/// A file no longer gives the bytes that it had when it was opened. This does not derive from
/// Error, so that a search cannot mistake it for a failing model variant.
class FileChanged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A regular file that is kept open for reading. Its path may be removed, or given to another file.
class OpenFile {
 public:
  explicit OpenFile(std::string path);
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  int descriptor() const { return descriptor_; }

  /// As it was when the file was opened.
  size_t size() const { return size_; }

  /// Fills `bytes`, from any thread. Throws FileChanged if the file has been written to.
  void read(size_t offset, std::span<std::byte> bytes) const;

 private:
  std::string path_;
  int descriptor_ = -1;
  size_t size_ = 0;
  std::timespec modified_{};
};

/// A regular file's bytes, in whole pages of memory, for as long as the object lives. With
/// FileAccess::Map, cutting the file short ends the process.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path, FileAccess access = FileAccess::Map);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return {static_cast<std::byte*>(address_), size_}; }
  std::string_view text() const { return {static_cast<char*>(address_), size_}; }

 private:
  void* address_ = nullptr;
  size_t size_ = 0;
};

/// Makes `owner` stand for a part of a file that was opened with FileAccess::Map.
std::shared_ptr<const void> as_mapped(std::shared_ptr<const void> owner);

/// If `owner` stands for such a part, an owner that gives back the memory of these bytes of it when
/// it dies. They are read from the file again when they are next needed. Otherwise `owner` itself.
std::shared_ptr<const void> dropping_pages(std::shared_ptr<const void> owner,
                                           std::span<const std::byte> bytes);

class Cleanup;

/// A file that appears whole or not at all. Until `commit`, whatever is at the path is untouched.
/// The temporary file is unnamed, or else watched by a `Cleanup`, so it goes even if the process is
/// killed. A link is followed, and a device or pipe, which cannot be replaced, is written directly.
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
  void open_draft(unsigned mode);
  void name_draft();
  [[noreturn]] void fail_with_errno() const;

  std::string path_;
  std::string draft_path_;  // empty while the draft has no name
  int descriptor_ = -1;
  bool is_direct_ = false;
  bool replaces_ = false;
  std::unique_ptr<Cleanup> cleanup_;
};

/// Replaces the file at `path` atomically.
void write_file(const std::string& path, std::string_view content);

}  // namespace plumb
