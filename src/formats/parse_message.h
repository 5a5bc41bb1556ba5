#pragma once

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/message_lite.h>

#include "support/limits.h"

namespace plumb {

/// Adds the stream's fields to the message, and returns whether that succeeded. Protobuf reports
/// excess depth as corruption, so its recursion limit is set above any nesting limit, which the
/// importer enforces with a clearer error.
inline bool merge_message(google::protobuf::io::CodedInputStream& stream,
                          google::protobuf::MessageLite& message) {
  constexpr int kMessagesPerBody = 4;
  stream.SetRecursionLimit(2 * kMessagesPerBody * Limits::kDeepestNesting);
  return message.MergeFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

inline bool parse_message(const void* data, size_t size, google::protobuf::MessageLite& message) {
  if (size > INT_MAX) {
    return false;
  }
  google::protobuf::io::CodedInputStream stream(static_cast<const uint8_t*>(data),
                                                static_cast<int>(size));
  message.Clear();
  return merge_message(stream, message);
}

}  // namespace plumb
