#include "targets/tidl/options_project.h"

#include <fmt/core.h>

#include <optional>
#include <utility>
#include <vector>

#include "data/paths.h"
#include "precision/quantized.h"
#include "support/error.h"
#include "targets/targets.h"
#include "targets/tidl/option_keys.h"
#include "targets/tidl/options.h"
#include "targets/tidl/prequantized.h"
#include "targets/tidl/scheme.h"
#include "targets/tidl/write_options.h"

namespace plumb::tidl {
namespace {

class OptionsProject final : public Project {
 public:
  explicit OptionsProject(Options options)
      : options_(std::move(options)),
        bits_(options_.settings().weight_bits),
        frames_(options_.calibration_frames()),
        takes_onnx_scales_(options_.says_prequantized()),
        takes_tflite_scales_(options_.scale_type() == kQuantizedTfliteType) {}

  const Target& target() const override { return tidl_target(); }

  std::optional<NumberFormat> format() const override {
    return takes_scales() || bits_ > 16 ? std::nullopt
                                        : std::optional(NumberFormat::integer(bits_));
  }

  bool has_data() const override { return false; }
  bool has_model() const override { return false; }
  std::optional<size_t> calibration_samples() const override { return frames_; }
  ImageOptions images() const override { return {}; }

  std::vector<std::string> review(const Model& model) const override {
    std::vector<std::string> notes = options_.notes();
    if (const std::optional<int> stored_bits = stored_feature_bits(model.graph)) {
      require_scales_taken(is_from_tflite(model), *stored_bits);
      notes.emplace_back(
          "the model is run as it is quantized; TIDL takes its scales, but plumb does not rehearse "
          "how the device computes with them");
    } else if (is_quantized(model.graph)) {
      fail(ErrorKind::Usage,
           "{}: only the model's weights are stored as integers; give TIDL the float model, or one "
           "whose activations are quantized too",
           options_.name());
    } else if (takes_scales()) {
      fail(ErrorKind::Usage,
           "{}: {} is for a model whose activations are quantized, and this one's are floats; give "
           "the quantized model, or leave that out",
           options_.name(), scales_option(takes_tflite_scales_));
    } else if (!format()) {
      notes.push_back(fmt::format(
          "{}: with {} = 32 nothing is rounded or folded here, and only a PC can run the result",
          options_.name(), kTensorBitsKey));
    }
    return notes;
  }

  Scheme scheme_for(const PrecisionRequest& precision, const QuantizerRequest& request,
                    const ImageOptions& /*images*/) const override {
    if (takes_scales()) {
      fail(ErrorKind::Usage,
           "{}: with {} the model is not quantized again; leave out <<precision>>", options_.name(),
           scales_option(takes_tflite_scales_));
    }
    const std::optional<bool> is_asymmetric =
        request.symmetric ? std::optional(!*request.symmetric) : std::nullopt;
    Scheme scheme = tidl::scheme_for(precision, request, options_.settings(is_asymmetric));
    if (const std::optional<std::string> beyond = beyond_options(scheme)) {
      fail(ErrorKind::Usage,
           "the options of edgeai-tidl-tools cannot ask for {}; choose with {}, {} and {} instead",
           *beyond, kTensorBitsKey, kLevelKey, kScaleTypeKey);
    }
    return scheme;
  }

  bool is_own_name(const std::string& path) const override {
    return extension_of(path) == ".json" || extension_of(path) == ".txt";
  }

  std::string repaired(const IntegerPlan& plan, const std::string& /*path*/) const override {
    return json_text(options_of(plan), 2) + "\n";
  }

 private:
  bool takes_scales() const { return takes_onnx_scales_ || takes_tflite_scales_; }

  static std::string scales_option(bool is_tflite) {
    return is_tflite ? fmt::format("{} = 3", kScaleTypeKey)
                     : fmt::format("{} = 1", kPrequantizedKey);
  }

  void require_scales_taken(bool is_tflite, int stored_bits) const {
    if (!(is_tflite ? takes_tflite_scales_ : takes_onnx_scales_)) {
      fail(ErrorKind::Usage,
           "{}: the model is already quantized, and TIDL takes the scales of {} file only with {}; "
           "set that, or give the float model",
           options_.name(), is_tflite ? "a TFLite" : "an ONNX", scales_option(is_tflite));
    }
    if (bits_ != 8 || stored_bits != 8) {
      fail(ErrorKind::Usage,
           "{}: TIDL takes a quantized model only at 8 bits, but {} is {} and the model has {}-bit "
           "tensors; for more bits, give the float model",
           options_.name(), kTensorBitsKey, bits_, stored_bits);
    }
  }

  Options options_;
  int bits_;
  size_t frames_;
  bool takes_onnx_scales_;
  bool takes_tflite_scales_;
};

}  // namespace

std::unique_ptr<Project> open_options(const std::string& path_or_text) {
  return std::make_unique<OptionsProject>(Options::open(path_or_text));
}

}  // namespace plumb::tidl
