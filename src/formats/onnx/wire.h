#pragma once

// ONNX's messages, for the files of this folder only: protobuf stays out of every other header.

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "formats/onnx/schema.pb.h"
#include "graph/name_pool.h"

namespace plumb::onnx {

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

/// The values of AttributeProto::kind that plumb knows.
enum class AttributeKind {
  Unstated = 0,
  Float = 1,
  Integer = 2,
  String = 3,
  Tensor = 4,
  Graph = 5,
  Floats = 6,
  Integers = 7,
  Strings = 8,
  SparseTensor = 11,
};

/// TensorProto::location of elements that are in another file.
inline constexpr int kExternalLocation = 1;

/// ONNX's default domain has two names; plumb uses the empty one.
inline std::string plain_domain(const std::string& domain) {
  return domain == "ai.onnx" ? "" : domain;
}

}  // namespace plumb::onnx
