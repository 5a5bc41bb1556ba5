#pragma once

// The .plumb file: a typed graph with its names and weights. Its nodes are ONNX operators, each
// with its opset, and its precision is the types of the values and the Cast nodes between them. It
// holds nothing that depends on the processor, and no time, path, release number or code. Plugins
// are only listed, by domain, name and version.
//
// This is version 1. Numbers are little-endian. Hashes are 64-bit XXH3 with no seed, as `xxhsum
// -H3` prints them. They find accidents and are no signature, so the graph is then verified as
// strictly as an ONNX model's.
//
//   Offset  Bytes  Content
//        0      8  89 50 4C 55 4D 42 0D 0A, which is "\x89PLUMB\r\n"
//        8      8  The version
//       16      8  The size of the file
//       24      8  The size of the description, at most 1 GiB
//       32      8  The hash of everything from offset 64
//       40     16  Zeros
//       56      8  The hash of the 56 bytes before
//       64         The description: an EngineProto of schema.proto
//
// The weights follow at the next multiple of 64. They are blobs of row-major elements, each padded
// with zeros to a multiple of 64. 4-bit integers are packed two to a byte, with the first in its
// lower half, and are unpacked when the file is opened.
//
// Every later release must read every version 1 file. The format grows by these rules:
//
// - The magic, the version and the header's hash keep their places, so damage is told from a newer
//   file.
// - A reader refuses an unknown version, field, element type or opset, and an unknown entry of
//   `features`. It passes over only `remarks`. With an unknown operator, a file can be inspected
//   but not run.
// - A writer sets a new field only where it matters, and names it in `features`. So a model that
//   needs nothing new stays readable by older releases.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "formats/load_options.h"
#include "graph/model.h"

namespace plumb {

/// Whether the bytes begin as an engine file does.
bool is_engine_file(std::span<const std::byte> bytes);

/// Validates the whole file, and reads it. If `owner` keeps the bytes alive and they are aligned to
/// 64, the model's constants point into them. Otherwise they are copied.
Model read_engine_file(std::span<const std::byte> bytes, std::shared_ptr<const void> owner = {},
                       const Limits& limits = {});

/// The same from a file, or nothing if it is not an engine file.
std::optional<Model> load_engine_file(const std::string& path, const LoadOptions& options);

/// The same model always gives the same bytes. These fail on an operator that plumb cannot run.
/// Constants that were folded through a function such as exp can differ in the last bit between C
/// libraries.
void save_engine_file(const Model& model, const std::string& path);
std::string engine_file_bytes(const Model& model);

/// XXH3 of 64 bits: a file's checksums, and its record of its source.
uint64_t hash_of(std::span<const std::byte> bytes);

/// The same, of a file that is read a piece at a time: mapped, it would all be resident.
uint64_t hash_of_file(const std::string& path);

}  // namespace plumb
