#pragma once

// A model's layers and shapes, without running it.

#include <plumb/v1/diagnose.h>

namespace plumb::v1 {

struct InspectOptions {
  bool layers = false;   ///< List every layer in the text, however many there are.
  std::string csv = {};  ///< A file for TIDL's table of layers, at the quantizer's `weight_bits`.
};

struct TensorInfo {
  std::string name;
  std::optional<ElementType> type;  ///< Absent if it is not known.
  std::optional<Shape> shape;       ///< Absent if it cannot be known without running the model.
};

struct Layer {
  std::string node;
  std::string op;
  std::vector<TensorInfo> outputs;
  int64_t parameters = 0;  ///< A constant counts where it is first read.
  int64_t macs = 0;        ///< Multiply-accumulates.
};

/// It fails if sizes do not fit, and its findings name the node that made the wrong one. It is
/// inconclusive if plumb cannot run the model.
struct Inspection : Report {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<Layer> layers;  ///< In running order.
};

/// The sizes of inputs are those of the data, or else of `options.shapes`, or else the model's own.
PLUMB_API Inspection inspect(const Source& model, const Data& data = {},
                             const BuildOptions& options = {}, const InspectOptions& listing = {});

}  // namespace plumb::v1
