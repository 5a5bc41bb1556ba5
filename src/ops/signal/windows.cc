// Weights over time and over frequency.

#include <cmath>
#include <numbers>

#include "ops/array/arguments.h"
#include "ops/signal/family.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

DType read_output_type(OpReader& reader) {
  return dtype_from_onnx(reader.get("output_datatype", static_cast<int64_t>(DType::Float32)));
}

/// The Hann, Hamming and Blackman windows, which are all sums of cosines.
class CosineWindow final : public PlainOp {
 public:
  explicit CosineWindow(OpReader& reader)
      : PlainOp(reader.spec()),
        dtype_(read_output_type(reader)),
        is_periodic_(reader.flag("periodic", true)) {}

  Traits traits() const override { return {.shape_inputs = {0}}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_class(inputs, 0, TypeClass::Index);
    return {dtype_};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    require_single(inputs[0], "size");
    return {Shape{inputs[0].value.to_int64()}};
  }

  void evaluate(Inputs /*inputs*/, Outputs outputs) const override {
    const std::array<double, 3> weights = cosine_weights();
    const auto period = static_cast<double>(outputs[0].size() - (is_periodic_ ? 0 : 1));
    Tensor window = Tensor::uninitialized(DType::Float64, outputs[0].shape());
    double position = 0;
    for (double& value : window.mutable_values<double>()) {
      const double angle = 2 * std::numbers::pi * position / period;
      value = weights[0] - weights[1] * std::cos(angle) + weights[2] * std::cos(2 * angle);
      position += 1;
    }
    convert_elements(window, outputs[0]);
  }

 private:
  std::array<double, 3> cosine_weights() const {
    if (is("HannWindow")) {
      return {0.5, 0.5, 0};
    }
    if (is("HammingWindow")) {
      return {25.0 / 46, 21.0 / 46, 0};
    }
    return {0.42, 0.5, 0.08};
  }

  DType dtype_;
  bool is_periodic_;
};

double to_mel(double hertz) {
  return 2595 * std::log10(1 + hertz / 700);
}

double to_hertz(double mel) {
  return 700 * (std::pow(10, mel / 2595) - 1);
}

/// One triangle for each mel band, over the bins of a one-sided spectrum.
class MelWeightMatrix final : public PlainOp {
 public:
  explicit MelWeightMatrix(OpReader& reader)
      : PlainOp(reader.spec()), dtype_(read_output_type(reader)) {}

  Traits traits() const override { return {.shape_inputs = {0, 1}}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    for (size_t i = 0; i < inputs.size(); ++i) {
      require_class(inputs, i, i < 3 ? TypeClass::Index : TypeClass::Float);
    }
    return {dtype_};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    require_single(inputs[0], "num_mel_bins");
    require_single(inputs[1], "dft_length");
    require_single(inputs[2], "sample_rate");
    require_single(inputs[3], "lower_edge_hertz");
    require_single(inputs[4], "upper_edge_hertz");
    const int64_t length = inputs[1].value.to_int64();
    if (length < 1) {
      fail(ErrorKind::BadShape, "'dft_length' is {}, but must be positive", length);
    }
    return {Shape{length / 2 + 1, inputs[0].value.to_int64()}};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    const int64_t bins = outputs[0].shape()[0];
    const int64_t bands = outputs[0].shape()[1];
    Tensor matrix(DType::Float64, outputs[0].shape());
    double* weights = matrix.mutable_values<double>().data();
    for (int64_t band = 0; band < bands; ++band) {
      const int64_t left = corner(inputs, band, bins - 1);
      const int64_t peak = corner(inputs, band + 1, bins - 1);
      const int64_t right = corner(inputs, band + 2, bins);
      for (int64_t bin = left; bin < right; ++bin) {
        const int64_t foot = bin < peak ? left : right;
        weights[bin * bands + band] =
            static_cast<double>(std::abs(bin - foot)) / static_cast<double>(std::abs(peak - foot));
      }
      weights[peak * bands + band] = 1;
    }
    convert_elements(matrix, outputs[0]);
  }

 private:
  /// The bin of one of the triangles' corners, which are evenly spaced in mels.
  static int64_t corner(Inputs inputs, int64_t index, int64_t last_bin) {
    const double rate = inputs[2].to_double();
    const double lower = inputs[3].to_double();
    const double upper = inputs[4].to_double();
    const double step = (to_mel(upper) - to_mel(lower)) / (inputs[0].to_double() + 2);
    const double hertz = to_hertz(to_mel(lower) + static_cast<double>(index) * step);
    const double bin = std::floor((inputs[1].to_double() + 1) * hertz / rate);
    const bool is_inside = step >= 0 && bin >= 0 && bin <= static_cast<double>(last_bin);
    if (!is_inside) {
      fail(ErrorKind::Malformed, "{} to {} Hz is not a band of a signal sampled at {} Hz",
           readable(lower), readable(upper), readable(rate));
    }
    return static_cast<int64_t>(bin);
  }

  DType dtype_;
};

}  // namespace

void add_window_ops(OpList& list) {
  list.add<CosineWindow>("HannWindow");
  list.add<CosineWindow>("HammingWindow");
  list.add<CosineWindow>("BlackmanWindow");
  list.add<MelWeightMatrix>("MelWeightMatrix", {5, 5});
}

}  // namespace plumb
