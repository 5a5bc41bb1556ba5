#pragma once

#include <string_view>

#include "formats/tensorflow/schema.pb.h"
#include "support/limits.h"

namespace plumb::tensorflow {

bool is_text_graph(std::string_view text);

/// Reads a GraphDef in protobuf's text format. Fails with the line of the first mistake.
void read_text_graph(std::string_view text, const Limits& limits, wire::Graph& graph);

}  // namespace plumb::tensorflow
