#pragma once

// Inputs and outputs keep the file's names, types and layouts. Inside, layouts and their names are
// as for TensorFlow (tensorflow/step.h). Float16 and sparse weights become dense float32 constants.
//
// LiteRT approximates in fixed point where plumb rounds an exact result. So an integer result may
// differ by a level, and a network's by several. An LSTM starts each run from zeros, where LiteRT
// goes on from the run before.

#include <optional>
#include <string>

#include "formats/load_options.h"
#include "graph/model.h"

namespace plumb {

/// Reads a TFLite model. Nothing if the file is in another format.
std::optional<Model> load_tflite(const std::string& path, const LoadOptions& options);

}  // namespace plumb
