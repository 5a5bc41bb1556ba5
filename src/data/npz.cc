#include "data/npz.h"

#include <zip.h>

#include <array>
#include <deque>
#include <unordered_set>

#include "data/npy.h"
#include "support/error.h"
#include "support/files.h"

namespace plumb {
namespace {

constexpr std::string_view kSuffix = ".npy";

/// Deflate's greatest compression ratio. A larger claimed size is refused before allocating.
constexpr uint64_t kGreatestInflation = 1032;
constexpr int64_t kUsualHeaderBytes = 128;
constexpr size_t kPieceBytes = 1 << 16;

/// A fixed date in 2000, so that equal tensors make equal files.
constexpr time_t kEntryTime = 946'771'200;

using Archive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

std::string describe_zip_error(int code) {
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  std::string text = zip_error_strerror(&error);
  zip_error_fini(&error);
  return text;
}

Archive open_for_reading(const std::string& path) {
  // Mapping it first gives the usual messages for a missing file, a folder or a pipe.
  if (MappedFile(path).text().starts_with(kNpyMagic)) {
    fail(ErrorKind::Malformed, "{} holds one bare array, not an archive; name it .npy", path);
  }
  int code = 0;
  Archive archive(zip_open(path.c_str(), ZIP_RDONLY, &code), zip_discard);
  if (!archive) {
    fail(ErrorKind::Malformed, "{} is not a whole .npz archive ({}); copy or write it again", path,
         describe_zip_error(code));
  }
  return archive;
}

Tensor read_entry(zip_t* archive, size_t index, uint64_t archive_size, const Limits& limits) {
  zip_stat_t entry;
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(archive, index, 0),
                                                               zip_fclose);
  if (!file || zip_stat_index(archive, index, 0, &entry) != 0) {
    fail(ErrorKind::Malformed, "it cannot be unpacked: {}", zip_strerror(archive));
  }
  if (entry.size / (entry.comp_method == ZIP_CM_STORE ? 1 : kGreatestInflation) > archive_size) {
    fail(ErrorKind::Malformed, "it claims {} bytes, more than the archive can hold", entry.size);
  }
  // Less a header of the usual size, so that an array may be as large as the limit itself.
  limits.require_tensor(static_cast<int64_t>(entry.size) - kUsualHeaderBytes, "it");
  const auto read = [&](std::span<std::byte> buffer) {
    while (!buffer.empty()) {
      const zip_int64_t count = zip_fread(file.get(), buffer.data(), buffer.size());
      if (count <= 0) {
        fail(ErrorKind::Malformed, "it is damaged: {}",
             count < 0 ? zip_file_strerror(file.get()) : "it ends early");
      }
      buffer = buffer.subspan(static_cast<size_t>(count));
    }
  };
  Tensor tensor = read_npy(read, entry.size);
  // The checksum is compared only on reading past the end.
  if (char extra = 0; zip_fread(file.get(), &extra, 1) != 0) {
    fail(ErrorKind::Malformed, "it is damaged: {}", zip_file_strerror(file.get()));
  }
  return tensor;
}

/// libzip reads `entry` only when the archive is closed.
bool add_entry(zip_t* archive, const std::string& name, NpyParts& entry) {
  const std::array<zip_buffer_fragment_t, 2> parts = {
      {{reinterpret_cast<zip_uint8_t*>(entry.preamble.data()), entry.preamble.size()},
       {reinterpret_cast<zip_uint8_t*>(entry.elements.mutable_data()),
        entry.elements.byte_size()}}};
  zip_source_t* source = zip_source_buffer_fragment(archive, parts.data(), parts.size(), 0);
  const zip_int64_t added = zip_file_add(archive, name.c_str(), source, ZIP_FL_ENC_GUESS);
  if (added < 0) {
    zip_source_free(source);
    return false;
  }
  const auto index = static_cast<zip_uint64_t>(added);
  return zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_mtime(archive, index, kEntryTime, 0) == 0;
}

using ZipSource = std::unique_ptr<zip_source_t, void (*)(zip_source_t*)>;

/// Made in memory, since libzip's own temporary file would outlive an interrupted process.
ZipSource make_archive(const NamedTensors& tensors) {
  ZipSource memory(zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  std::deque<NpyParts> entries;
  Archive archive(memory ? zip_open_from_source(memory.get(), ZIP_TRUNCATE, nullptr) : nullptr,
                  zip_discard);
  if (!archive) {
    throw std::bad_alloc();
  }
  zip_source_keep(memory.get());  // The archive has taken one reference for its own.
  std::unordered_set<std::string> written;
  for (const auto& [name, tensor] : tensors) {
    if (!written.insert(name).second) {
      continue;
    }
    entries.push_back(npy_parts(tensor));
    if (name.find('\0') != std::string::npos ||
        !add_entry(archive.get(), name + std::string(kSuffix), entries.back())) {
      fail(ErrorKind::Io, "an archive cannot hold the name '{}'", name);
    }
  }
  if (zip_close(archive.get()) != 0) {
    fail(ErrorKind::Io, "{}", zip_strerror(archive.get()));
  }
  std::ignore = archive.release();  // Closing has freed it.
  return memory;
}

}  // namespace

NpzReader::NpzReader(std::string path, const Limits& limits)
    : path_(std::move(path)), limits_(limits), archive_(open_for_reading(path_)) {
  const zip_int64_t count = zip_get_num_entries(archive_.get(), 0);
  for (zip_int64_t index = 0; index < count; ++index) {
    const char* name = zip_get_name(archive_.get(), static_cast<zip_uint64_t>(index), 0);
    std::string_view key = name == nullptr ? "" : name;
    if (key.ends_with(kSuffix)) {
      key.remove_suffix(kSuffix.size());
    }
    keys_.emplace_back(key);
  }
}

Tensor NpzReader::read(size_t index) const {
  const uint64_t archive_size = MappedFile(path_).bytes().size();
  return within(fmt::format("{}: array '{}'", path_, keys_.at(index)),
                [&] { return read_entry(archive_.get(), index, archive_size, limits_); });
}

void write_npz(const std::string& path, const NamedTensors& tensors) {
  if (tensors.empty()) {
    // libzip would write nothing rather than this: an end record and nothing else.
    write_file(path, "PK\x05\x06" + std::string(18, '\0'));
    return;
  }
  const ZipSource archive = within("cannot write " + path, [&] { return make_archive(tensors); });
  AtomicFile file(path);
  std::vector<std::byte> piece(kPieceBytes);
  zip_source_open(archive.get());
  while (const zip_int64_t count = zip_source_read(archive.get(), piece.data(), piece.size())) {
    if (count < 0) {
      fail(ErrorKind::Io, "cannot write {}: {}", path,
           zip_error_strerror(zip_source_error(archive.get())));
    }
    file.write(std::span(piece).first(static_cast<size_t>(count)));
  }
  file.commit();
}

}  // namespace plumb
