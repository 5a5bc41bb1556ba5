#include "support/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>
#include <system_error>
#include <utility>

#include "support/error.h"
#include "support/signals.h"

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#endif
#endif

namespace plumb {
namespace {

/// The rest of a mapping's last page can be read, so ASan must be told that it is out of bounds.
void guard_tail([[maybe_unused]] std::span<const std::byte> mapping, [[maybe_unused]] bool is_on) {
#ifdef ASAN_POISON_MEMORY_REGION
  const size_t tail = -mapping.size() % static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  (is_on ? __asan_poison_memory_region : __asan_unpoison_memory_region)(
      mapping.data() + mapping.size(), tail);
#endif
}

std::string last_system_error() {
  return std::generic_category().message(errno);
}

/// Returns 0, or the system's error. A file that ends early gives ENODATA.
int read_fully(int descriptor, size_t offset, std::span<std::byte> bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = ::pread(descriptor, bytes.data() + done, bytes.size() - done,
                                  static_cast<off_t>(offset + done));
    if (count > 0) {
      done += static_cast<size_t>(count);
    } else if (const int error = count == 0 ? ENODATA : errno; error != EINTR) {
      return error;
    }
  }
  return 0;
}

/// As mmap, but the pages are the process's own.
void* copy_pages(int descriptor, size_t size) {
  void* pages = ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (pages == MAP_FAILED) {
    return pages;
  }
  if (const int error = read_fully(descriptor, 0, {static_cast<std::byte*>(pages), size})) {
    ::munmap(pages, size);
    errno = error;
    return MAP_FAILED;
  }
  return pages;
}

/// Hidden, so that no folder of samples lists it, and short, whatever the length of `path`'s name.
std::string draft_beside(const std::string& path) {
  std::random_device random;
  return std::filesystem::path(path)
      .replace_filename(fmt::format(".plumb-{:08x}{:08x}.part", random(), random()))
      .string();
}

std::string path_of_descriptor(int descriptor) {
  return fmt::format("/proc/self/fd/{}", descriptor);
}

/// A file in the folder of `path` that vanishes unless it is linked, or -1 where there are none.
int open_nameless([[maybe_unused]] const std::string& path, [[maybe_unused]] mode_t mode) {
#ifdef O_TMPFILE
  const std::string folder = std::filesystem::path(path).replace_filename(".").string();
  const int descriptor = ::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  if (descriptor < 0 || ::access(path_of_descriptor(descriptor).c_str(), F_OK) == 0) {
    return descriptor;
  }
  ::close(descriptor);
#endif
  return -1;
}

/// The deleter by which `as_mapped` marks an owner.
struct MappedPart {
  std::shared_ptr<const void> owner;

  void operator()(const void* /*memory*/) { owner.reset(); }
};

}  // namespace

std::shared_ptr<const void> as_mapped(std::shared_ptr<const void> owner) {
  const void* memory = owner.get();
  return {memory, MappedPart{std::move(owner)}};
}

std::shared_ptr<const void> dropping_pages(std::shared_ptr<const void> owner,
                                           std::span<const std::byte> bytes) {
  if (std::get_deleter<MappedPart>(owner) == nullptr) {
    return owner;
  }
  return {bytes.data(), [owner = std::move(owner), bytes](const void* /*memory*/) mutable {
            const size_t into_page = reinterpret_cast<uintptr_t>(bytes.data()) %
                                     static_cast<size_t>(::sysconf(_SC_PAGESIZE));
            ::madvise(const_cast<std::byte*>(bytes.data() - into_page), bytes.size() + into_page,
                      MADV_DONTNEED);
            owner.reset();
          }};
}

// Without O_NONBLOCK, opening a pipe that nobody writes to would wait for ever.
OpenFile::OpenFile(std::string path)
    : path_(std::move(path)),
      descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status {};
  const bool is_known = descriptor_ >= 0 && ::fstat(descriptor_, &status) == 0;
  if (!is_known || !S_ISREG(status.st_mode)) {
    const std::string reason = !is_known ? last_system_error()
                               : S_ISDIR(status.st_mode)
                                   ? "expected a file, found a folder"
                                   : "expected a file, found a device or pipe";
    if (descriptor_ >= 0) {
      ::close(descriptor_);
    }
    fail(ErrorKind::Io, "cannot read {}: {}", path_, reason);
  }
  size_ = static_cast<size_t>(status.st_size);
  modified_ = status.st_mtim;
}

OpenFile::~OpenFile() {
  ::close(descriptor_);
}

void OpenFile::read(size_t offset, std::span<std::byte> bytes) const {
  const int error = read_fully(descriptor_, offset, bytes);
  if (error != 0 && error != ENODATA) {
    throw FileChanged(
        fmt::format("cannot read {}: {}", path_, std::generic_category().message(error)));
  }
  // A write stamps the file before it changes a byte, so asking afterwards misses none.
  struct stat status {};
  if (error != 0 || ::fstat(descriptor_, &status) != 0 ||
      std::cmp_not_equal(status.st_size, size_) || status.st_mtim.tv_sec != modified_.tv_sec ||
      status.st_mtim.tv_nsec != modified_.tv_nsec) {
    throw FileChanged(
        fmt::format("{} was changed while plumb was using it; run the command again", path_));
  }
}

MappedFile::MappedFile(const std::string& path, FileAccess access) {
  const OpenFile file(path);
  const size_t size = file.size();
  if (size == 0) {
    return;
  }
  void* address = access == FileAccess::Copy
                      ? copy_pages(file.descriptor(), size)
                      : ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (address == MAP_FAILED) {
    fail(ErrorKind::Io, "cannot read {}: {}", path,
         errno == ENODATA ? "it changed while it was being read" : last_system_error());
  }
  address_ = address;
  size_ = size;
  guard_tail(bytes(), true);
}

MappedFile::~MappedFile() {
  if (address_ != nullptr) {
    guard_tail(bytes(), false);
    ::munmap(address_, size_);
  }
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  struct stat status {};
  const bool exists = ::stat(path_.c_str(), &status) == 0;
  if (!exists && errno == ENAMETOOLONG) {
    fail_with_errno();
  }
  is_direct_ = exists && !S_ISREG(status.st_mode);
  replaces_ = exists && !is_direct_;
  if (is_direct_) {
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    std::error_code ignored;
    if (exists && std::filesystem::is_symlink(path_, ignored)) {
      path_ = std::filesystem::canonical(path_, ignored).string();
    }
    open_draft(exists ? status.st_mode & 0777U : 0666U);
  }
  if (descriptor_ < 0) {
    fail_with_errno();
  }
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) {
    ::close(descriptor_);
  }
  if (!draft_path_.empty()) {
    ::unlink(draft_path_.c_str());
  }
}

void AtomicFile::open_draft(unsigned mode) {
  descriptor_ = open_nameless(path_, mode);
  if (descriptor_ < 0) {
    draft_path_ = draft_beside(path_);
    cleanup_ = std::make_unique<Cleanup>(draft_path_);
    descriptor_ = ::open(draft_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  }
}

/// A link cannot replace a file, so the draft needs a name of its own first.
void AtomicFile::name_draft() {
  std::string name = draft_beside(path_);
  if (::linkat(AT_FDCWD, path_of_descriptor(descriptor_).c_str(), AT_FDCWD, name.c_str(),
               AT_SYMLINK_FOLLOW) != 0) {
    fail_with_errno();
  }
  draft_path_ = std::move(name);
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes = bytes.subspan(static_cast<size_t>(written));
    } else if (errno != EINTR) {
      fail_with_errno();
    }
  }
}

void AtomicFile::commit() {
  // Otherwise a power cut could take the old file and the new one both.
  if (replaces_ && ::fsync(descriptor_) != 0) {
    fail_with_errno();
  }
  const HeldSignals held;
  if (!is_direct_ && draft_path_.empty()) {
    name_draft();
  }
  if (::close(std::exchange(descriptor_, -1)) != 0) {
    fail_with_errno();
  }
  if (!is_direct_ && ::rename(draft_path_.c_str(), path_.c_str()) != 0) {
    fail_with_errno();
  }
  draft_path_.clear();
}

void AtomicFile::fail_with_errno() const {
  fail(ErrorKind::Io, "cannot write {}: {}", path_, last_system_error());
}

void write_file(const std::string& path, std::string_view content) {
  AtomicFile file(path);
  file.write(content);
  file.commit();
}

}  // namespace plumb
