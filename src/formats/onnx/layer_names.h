#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace plumb {

/// The names that an ONNX model, in `bytes` or else at `path`, gives its convolutions, matrix
/// products and table lookups. A graph cannot tell them, since reading makes up a name for each
/// node that lacks one. Nothing for another format.
std::optional<std::set<std::string>> onnx_layer_names(const std::string& path,
                                                      std::optional<std::string_view> bytes);

}  // namespace plumb
