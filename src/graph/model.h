#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "graph/image_options.h"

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

/// An operator that a plugin supplies.
struct PluginNeed {
  std::string domain;
  std::string name;
  int64_t version = 0;
};

struct Model {
  Graph graph;
  ModelInfo info;
  std::vector<std::string> notes;  ///< Harmless oddities met while reading it.
  ImageOptions pictures;           ///< How pictures are prepared unless the user says otherwise.
  std::vector<PluginNeed> plugins;
  std::vector<std::string> files;  ///< Those that it was read from: the graph's, then the weights'.
  std::optional<uint64_t> source_hash;  ///< Of the files that an engine is built from.

  /// It comes from an engine file. Simplifying it again could change its results.
  bool is_built = false;
};

}  // namespace plumb
