#pragma once

#include <gmock/gmock.h>
#include <plumb/v1/engine.h>
#include <plumb/v1/error.h>

#include "formats/engine_file/engine_file.h"
#include "helpers/graph_builder.h"

namespace plumb::testing {

/// `EXPECT_THAT([&] { ... }, refuses("a phrase of the message"))`.
inline auto refuses(const std::string& phrase) {
  return ::testing::ThrowsMessage<v1::Error>(::testing::HasSubstr(phrase));
}

inline std::string file_of(Graph graph) {
  return engine_file_bytes({.graph = std::move(graph)});
}

inline v1::Source source_of(const std::string& bytes) {
  return v1::Source::from_bytes(bytes.data(), bytes.size());
}

/// From "x", of any number of rows of 3, to its square, "Mul_0".
inline std::string squaring_file(DType dtype = DType::Float32) {
  GraphBuilder net(17);
  const ValueId x = net.input("x", {-1, 3}, dtype);
  return file_of(net.finish({net.op("Mul", {x, x})}));
}

}  // namespace plumb::testing
