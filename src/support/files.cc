#include "support/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "support/error.h"

namespace plumb {
namespace {

std::string last_system_error() {
  return std::generic_category().message(errno);
}

class ReadDescriptor {
 public:
  // Without O_NONBLOCK, opening a pipe that nobody writes to would wait for ever.
  explicit ReadDescriptor(const std::string& path)
      : number_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {}
  ReadDescriptor(const ReadDescriptor&) = delete;
  ReadDescriptor& operator=(const ReadDescriptor&) = delete;
  ~ReadDescriptor() {
    if (number_ >= 0) {
      ::close(number_);
    }
  }

  int number() const { return number_; }

 private:
  int number_;
};

}  // namespace

MappedFile::MappedFile(const std::string& path) {
  const ReadDescriptor file(path);
  struct stat status {};
  if (file.number() < 0 || ::fstat(file.number(), &status) != 0) {
    fail(ErrorKind::Io, "cannot read {}: {}", path, last_system_error());
  }
  if (!S_ISREG(status.st_mode)) {
    fail(ErrorKind::Io, "cannot read {}: expected a file, found a {}", path,
         S_ISDIR(status.st_mode) ? "folder" : "device or pipe");
  }
  if (status.st_size == 0) {
    return;
  }
  const auto size = static_cast<size_t>(status.st_size);
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (address == MAP_FAILED) {
    fail(ErrorKind::Io, "cannot map {}: {}", path, last_system_error());
  }
  address_ = address;
  size_ = size;
}

MappedFile::~MappedFile() {
  if (address_ != nullptr) {
    ::munmap(address_, size_);
  }
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  struct stat status {};
  const bool exists = ::stat(path_.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    std::error_code ignored;
    if (exists && std::filesystem::is_symlink(path_, ignored)) {
      path_ = std::filesystem::canonical(path_, ignored).string();
    }
    draft_path_ = fmt::format("{}.{}.part", path_, ::getpid());
    const mode_t mode = exists ? status.st_mode & 0777U : 0666U;
    descriptor_ = ::open(draft_path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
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
  if (::close(std::exchange(descriptor_, -1)) != 0) {
    fail_with_errno();
  }
  if (!draft_path_.empty() && ::rename(draft_path_.c_str(), path_.c_str()) != 0) {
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
