#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace plumb {

enum class FileAccess : uint8_t {
  Map,   ///< Pages are read as they are needed. Cutting the file short then ends the process.
  Copy,  ///< It is read at once, and what becomes of the file afterwards does not matter.
};

/// A regular file's bytes, in whole pages of memory, for as long as the object lives.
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

/// If `owner` stands for such a part, gives back the memory of these bytes of it. They are read
/// from the file again when they are next needed.
void drop_mapped_pages(const std::shared_ptr<const void>& owner, std::span<const std::byte> bytes);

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
