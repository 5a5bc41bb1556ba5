#pragma once

// The .plumb file: a typed graph with its weights. docs/engine-file.md defines the format.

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
void save_engine_file(const Model& model, const std::string& path);
std::string engine_file_bytes(const Model& model);

/// XXH3 of 64 bits: a file's checksums, and its record of its source.
uint64_t hash_of(std::span<const std::byte> bytes);

/// The same, of a file that is read a piece at a time: mapped, it would all be resident.
uint64_t hash_of_file(const std::string& path);

}  // namespace plumb
