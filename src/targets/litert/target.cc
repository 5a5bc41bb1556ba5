#include "targets/python_target.h"
#include "targets/targets.h"

namespace plumb {
namespace {

class LiteRtTarget final : public PythonTarget {
 public:
  /// A delegate that computes in float16 does so everywhere, whatever the tensors' types.
  TargetTraits traits() const override {
    return {.name = "litert",
            .title = "LiteRT",
            .runtime = "litert",
            .runtime_argument = "DELEGATE",
            .runs_in_python = true,
            .own_format = ".tflite",
            .reads_onnx = false,
            .obeys_node_types = false};
  }

  /// By its quantization specification: 8-bit weights, and 16-bit activations only without a zero
  /// point.
  Scheme scheme_for(const PrecisionRequest& precision,
                    const QuantizerRequest& request) const override {
    const bool is_wide =
        request.activation_bits.value_or(precision.format ? precision.format->bits : 8) > 8;
    refuse_if(precision.is_weights_only(), "LiteRT",
              "ONNX form of int4 weights with float activations");
    refuse_if(request.weight_bits > 8, "LiteRT", "weights of over 8 bits");
    refuse_if(is_wide && request.symmetric == false, "LiteRT", "zero point for 16-bit activations");
    Scheme scheme = make_scheme(precision, request);
    scheme.weight_bits = std::min(scheme.weight_bits, 8);
    scheme.symmetric = scheme.symmetric || is_wide;
    scheme.allows_unsigned = false;
    scheme.allows_16_bits = is_wide;
    return scheme;
  }

  Advice advise(const Export& /*model*/) const override {
    return {.notes = {"LiteRT does not read ONNX; convert the file, and then check the result with "
                      "<<reference>> and <<on litert>>"}};
  }
};

}  // namespace

const Target& litert_target() {
  static const LiteRtTarget target;
  return target;
}

}  // namespace plumb
