#pragma once

// What the readers of ONNX models and of engine files both ask of a node. An engine file keeps
// nodes as ONNX spelled them, so it must be able to hold whatever was read.

namespace plumb::node_limits {

/// The earliest version of ONNX's default domain that plumb reads.
inline constexpr int kEarliestOpset = 7;

/// Attributes are found by a linear search, so very many would make reading quadratic.
inline constexpr int kMaxAttributes = 256;

}  // namespace plumb::node_limits
