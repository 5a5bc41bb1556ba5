#pragma once

#include <string>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace plumb {

/// What a model file says about itself. An export carries it over.
struct ModelInfo {
  std::string graph_name;
  std::string producer;
  std::string producer_version;
  std::string domain;
  std::string description;
  int64_t version = 0;
  int64_t ir_version = 0;
  std::vector<std::pair<std::string, std::string>> metadata;
};

struct Model {
  Graph graph;
  ModelInfo info;
  std::vector<std::string> notes;  ///< Harmless oddities met while reading it.
};

}  // namespace plumb
