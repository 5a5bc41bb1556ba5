#pragma once

#include <optional>
#include <string>
#include <vector>

#include "diagnose/laboratory.h"
#include "diagnose/subject.h"
#include "measure/range.h"

namespace plumb {

/// One layer's first float result, pooled over the samples. A ratio is absent where nothing could
/// be compared, and kBrokenDb where the layer has a NaN or infinity that float32 has not.
struct LayerRow {
  std::string node;
  std::vector<std::string> sources;
  std::string op;
  DType type = DType::Undefined;
  Shape shape;
  Range range;                     ///< In float32.
  std::optional<double> sqnr_db;   ///< With the error of all layers before it.
  std::optional<double> local_db;  ///< Against float32 on the same inputs: its own error.
};

std::vector<LayerRow> measure_layers(const Subject& subject, Laboratory& laboratory);

/// The same for any two engines, on the nodes that both have in common with the subject.
std::vector<LayerRow> measure_layers(const Subject& subject, const Engine& narrow,
                                     const Engine& wide, Laboratory& laboratory);

}  // namespace plumb
