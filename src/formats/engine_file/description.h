#pragma once

// Between a model and the message that describes it, for the files of this folder only.

#include <memory>
#include <span>
#include <vector>

#include "formats/engine_file/schema.pb.h"
#include "graph/model.h"
#include "support/error.h"

namespace plumb::engine_file {

inline constexpr size_t kAlignment = 64;

constexpr size_t aligned(size_t offset) {
  return (offset + kAlignment - 1) / kAlignment * kAlignment;
}

/// An entry of `features`: PicturesProto has a `shorter_side` or a `filter`.
inline constexpr std::string_view kPictureResizing = "picture_resizing";

using Bytes = std::span<const std::byte>;

struct Description {
  EngineProto proto;
  std::vector<Bytes> blobs;  ///< The contents of `proto.blobs()`.
  Tensors packed;            ///< Keeps alive the blobs that are packed copies of 4-bit tensors.
};

/// The blobs point into the model's tensors, or into `packed`.
Description describe_model(const Model& model);

/// Validates all of the description. The constants point into the blobs, which `owner` keeps alive.
Model read_description(const Description& description, const std::shared_ptr<const void>& owner,
                       const Limits& limits);

[[noreturn]] void fail_as_newer(std::string_view what);

/// A field from a later release may change what the rest means, so it is never passed over.
template <typename Message>
const Message& understood(const Message& message) {
  if (!message.unknown_fields().empty()) {
    fail_as_newer("an unknown field of " + message.GetTypeName());
  }
  return message;
}

}  // namespace plumb::engine_file
