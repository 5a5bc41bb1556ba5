#include "formats/engine_file/engine_file.h"

// The header alone, so that the state may be on the stack and no library is needed at run time.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <bit>
#include <cstring>
#include <fstream>

#include "formats/engine_file/description.h"
#include "formats/parse_message.h"
#include "support/files.h"
#include "support/memory.h"
#include "support/text.h"

namespace plumb {
namespace engine_file {
namespace {

static_assert(std::endian::native == std::endian::little, "engine files are little-endian");

constexpr std::array<char, 8> kMagic = {'\x89', 'P', 'L', 'U', 'M', 'B', '\r', '\n'};
constexpr uint64_t kVersion = 1;
constexpr uint64_t kMaxDescriptionBytes = uint64_t{1} << 30;
constexpr std::array<std::byte, kAlignment> kPadding = {};
constexpr std::string_view kAdvice = "Copy or build it again";

/// The magic, the version and the last field keep their places in every version, so that damage
/// can be told from a newer file.
struct Header {
  std::array<char, 8> magic = kMagic;
  uint64_t version = kVersion;
  uint64_t file_size = 0;
  uint64_t description_size = 0;
  uint64_t content_hash = 0;
  std::array<uint64_t, 2> reserved = {};
  uint64_t header_hash = 0;

  Bytes bytes() const { return std::as_bytes(std::span(this, 1)); }
  uint64_t own_hash() const { return hash_of(bytes().first(offsetof(Header, header_hash))); }
};
static_assert(sizeof(Header) == kAlignment);

std::string size_text(uint64_t size) {
  return counted(static_cast<int64_t>(std::min<uint64_t>(size, INT64_MAX)), "byte");
}

Header read_header(Bytes bytes) {
  if (!is_engine_file(bytes)) {
    fail(ErrorKind::Malformed, "it is not an engine file");
  }
  if (bytes.size() < sizeof(Header)) {
    fail(ErrorKind::Malformed, "the engine file is cut short, at {}. {}", size_text(bytes.size()),
         kAdvice);
  }
  Header header;
  std::memcpy(&header, bytes.data(), sizeof(Header));
  if (header.header_hash != header.own_hash() || header.version == 0) {
    fail(ErrorKind::Malformed, "the engine file's header is damaged. {}", kAdvice);
  }
  if (header.version > kVersion) {
    fail_as_newer(fmt::format("version {} of the engine file; this one reads version {}",
                              header.version, kVersion));
  }
  if (header.reserved != Header().reserved) {
    fail_as_newer("an unknown field of its header");
  }
  if (bytes.size() != header.file_size) {
    fail(ErrorKind::Malformed, "the engine file is {}: it has {}, but was written with {}. {}",
         bytes.size() < header.file_size ? "cut short" : "too long", size_text(bytes.size()),
         size_text(header.file_size), kAdvice);
  }
  return header;
}

std::vector<Bytes> find_blobs(const EngineProto& proto, Bytes weights) {
  std::vector<Bytes> blobs;
  uint64_t end = 0;
  for (const BlobProto& blob : proto.blobs()) {
    const uint64_t offset = understood(blob).offset();
    if (offset % kAlignment != 0 || offset < end || offset > weights.size() ||
        blob.size() > weights.size() - offset) {
      fail(ErrorKind::Malformed, "blob {} is misaligned, out of order or outside the file",
           blobs.size());
    }
    blobs.push_back(weights.subspan(offset, blob.size()));
    end = offset + blob.size();
  }
  return blobs;
}

Description parse_content(const Header& header, Bytes content) {
  if (hash_of(content) != header.content_hash) {
    fail(ErrorKind::Malformed, "the engine file is damaged: its checksum does not match. {}",
         kAdvice);
  }
  Description description;
  if (header.description_size > kMaxDescriptionBytes ||
      aligned(header.description_size) > content.size() ||
      !parse_message(content.data(), header.description_size, description.proto)) {
    fail(ErrorKind::Malformed, "the engine file's description cannot be read. {}", kAdvice);
  }
  const auto& features = description.proto.features();
  std::vector<std::string> unknown(features.begin(), features.end());
  std::erase(unknown, kPictureResizing);
  if (!unknown.empty()) {
    fail_as_newer(listed(unknown));
  }
  description.blobs =
      find_blobs(description.proto, content.subspan(aligned(header.description_size)));
  return description;
}

/// Hands `write` the file piece by piece, so that the weights are never copied.
template <typename Write>
void write_pieces(const Model& model, const Write& write) {
  require_supported(model.graph);
  const Description description = describe_model(model);
  const std::string text = description.proto.SerializeAsString();
  if (text.empty() || text.size() > kMaxDescriptionBytes) {
    fail(ErrorKind::Limit, "an engine's graph, without its weights, must take under {}",
         size_text(kMaxDescriptionBytes));
  }
  // What could not be loaded is refused now, and not on the machine that it was sent to.
  within("the model cannot be saved as an engine",
         [&] { read_description(description, {}, model.graph.limits()); });

  std::vector<Bytes> pieces;
  const auto add_padded = [&](Bytes bytes) {
    pieces.push_back(bytes);
    pieces.push_back(Bytes(kPadding).first(aligned(bytes.size()) - bytes.size()));
  };
  add_padded(std::as_bytes(std::span(text)));
  std::for_each(description.blobs.begin(), description.blobs.end(), add_padded);

  Header header{.file_size = sizeof(Header), .description_size = text.size()};
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  for (const Bytes piece : pieces) {
    XXH3_64bits_update(&state, piece.data(), piece.size());
    header.file_size += piece.size();
  }
  header.content_hash = XXH3_64bits_digest(&state);
  header.header_hash = header.own_hash();
  write(header.bytes());
  std::for_each(pieces.begin(), pieces.end(), write);
}

std::shared_ptr<const void> aligned_copy(Bytes bytes) {
  const std::shared_ptr<void> copy = allocate_charged(aligned(bytes.size()), kAlignment);
  std::memcpy(copy.get(), bytes.data(), bytes.size());
  return copy;
}

}  // namespace
}  // namespace engine_file

uint64_t hash_of(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

uint64_t hash_of_file(const std::string& path) {
  std::ifstream stream(path, std::ios::binary);
  std::vector<char> piece(size_t{128} << 10U);
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  while (stream.read(piece.data(), std::ssize(piece)).gcount() > 0) {
    XXH3_64bits_update(&state, piece.data(), static_cast<size_t>(stream.gcount()));
  }
  if (!stream.eof()) {
    fail(ErrorKind::Io, "cannot read {} to its end", path);
  }
  return XXH3_64bits_digest(&state);
}

bool is_engine_file(std::span<const std::byte> bytes) {
  // Without the line ending, so that a transfer as text is reported as damage.
  constexpr size_t kTellingBytes = 6;
  return bytes.size() >= kTellingBytes &&
         std::memcmp(bytes.data(), engine_file::kMagic.data(), kTellingBytes) == 0;
}

Model read_engine_file(std::span<const std::byte> bytes, std::shared_ptr<const void> owner,
                       const Limits& limits) {
  const engine_file::Header header = engine_file::read_header(bytes);
  if (!owner) {
    owner = engine_file::aligned_copy(bytes);
    bytes = {static_cast<const std::byte*>(owner.get()), bytes.size()};
  }
  return read_description(parse_content(header, bytes.subspan(sizeof(header))), owner, limits);
}

std::optional<Model> load_engine_file(const std::string& path, const LoadOptions& options) {
  if (!is_engine_file(MappedFile(path).bytes())) {
    return std::nullopt;
  }
  const size_t size = MappedFile(path).bytes().size();
  within(path, [&] { options.limits.require_memory(static_cast<int64_t>(size), "the engine"); });
  make_room(size);
  // Copied and not mapped: an engine is long-lived, and an update may overwrite its file.
  const auto file = std::make_shared<const MappedFile>(path, FileAccess::Copy);
  return within(path, [&] {
    return read_engine_file(file->bytes(), with_charge(file, size), options.limits);
  });
}

void save_engine_file(const Model& model, const std::string& path) {
  AtomicFile file(path);
  engine_file::write_pieces(model, [&](engine_file::Bytes piece) { file.write(piece); });
  file.commit();
}

std::string engine_file_bytes(const Model& model) {
  std::string bytes;
  engine_file::write_pieces(model, [&](engine_file::Bytes piece) {
    bytes.append(reinterpret_cast<const char*>(piece.data()), piece.size());
  });
  return bytes;
}

}  // namespace plumb
