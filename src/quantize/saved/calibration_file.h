#pragma once

// A calibration in a file: all that `quantize` learned from the data, as arrays in NumPy's .npz
// format. With the same model and options it gives the same plan again, without running anything.

#include <string>

#include "quantize/quantizer.h"

namespace plumb {

/// The data on which a model was calibrated.
struct CalibrationData {
  size_t sample_count = 0;
  uint64_t fingerprint = 0;  ///< Of the data set from which those samples came.
  bool holds_out = false;    ///< As the scheme had it.
};

struct SavedCalibration {
  Quantized quantized;
  CalibrationData data;
};

/// `model` is the one that was quantized, and `target` the name of what it was quantized for.
void save_calibration(const std::string& path, const SavedCalibration& calibration,
                      const Graph& model, std::string_view target);

/// Fails if the file was made from another model, with other options or for another target.
SavedCalibration load_calibration(const std::string& path, const Graph& model, const Scheme& scheme,
                                  std::string_view target);

}  // namespace plumb
