#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "candidates/dumps/dump.h"
#include "candidates/runtime.h"
#include "data/sample_format.h"
#include "diagnose/integers/integer_under_test.h"
#include "formats/load_options.h"
#include "graph/image_options.h"
#include "graph/model.h"
#include "support/json.h"

namespace plumb {

/// A sentence on how to load a model, and the lines to type or paste for it.
struct Instruction {
  std::string text;
  std::vector<std::string> lines;
};

struct Advice {
  std::vector<Instruction> instructions;
  std::vector<std::string> notes;
  Json json = Json::object();  ///< The keys that it adds to the report.
};

/// A model that has been made for a target.
struct Export {
  const Graph& graph;
  const IntegerPlan* plan;        ///< Null at a float precision.
  std::string path;               ///< Empty for an engine that is still in memory.
  std::string source;             ///< The file from which it was made.
  std::string calibration_cache;  ///< The path of a calibration cache, if one was written.
};

/// A model's layers as a vendor's own tools list them.
struct LayerListing {
  std::string csv;
  std::string summary;  ///< Such as "48 rows, with 1.1 GMACs".
};

class Target;

/// What a user tells a vendor's tools about quantizing a model: a file that also names the model
/// and is given in its place, or options that are given beside it.
class Project {
 public:
  virtual ~Project() = default;

  virtual const Target& target() const = 0;

  /// Nothing if the project does not quantize the model.
  virtual std::optional<NumberFormat> format() const = 0;

  /// Whether it names samples too, so that it can serve as data.
  virtual bool has_data() const = 0;

  /// Whether it names the model too.
  virtual bool has_model() const { return true; }

  /// How many of the samples calibrate, from the first on. Nothing for all of them.
  virtual std::optional<size_t> calibration_samples() const { return std::nullopt; }

  /// Notes on the project. Fails if it does not suit the model.
  virtual std::vector<std::string> review(const Model& /*model*/) const { return {}; }

  /// How it prepares images.
  virtual ImageOptions images() const = 0;

  /// The quantization scheme that the device would use. The user's options override the file's.
  virtual Scheme scheme_for(const PrecisionRequest& precision, const QuantizerRequest& request,
                            const ImageOptions& images) const = 0;

  /// Whether a file of that name would be such a project, and not a model.
  virtual bool is_own_name(const std::string& path) const = 0;

  /// The project file's text, updated with the plan's settings, to be written to `path`.
  virtual std::string repaired(const IntegerPlan& plan, const std::string& path) const = 0;
};

struct TargetTraits {
  std::string_view name;              ///< In options, such as "openvino".
  std::string_view title;             ///< In messages, such as "OpenVINO".
  std::string_view runtime;           ///< Its name in --on. Empty if plumb cannot run it.
  std::string_view runtime_argument;  ///< The placeholder after that name, such as "DEVICE".
  bool runs_in_python = false;
  std::string_view own_format = ".onnx";  ///< A user's file of this kind is handed to it as it is.
  bool reads_onnx = true;
  bool has_floats = true;
  bool obeys_node_types = true;  ///< It keeps the float32 nodes of a narrow model in float32.
  bool takes_calibration_cache = false;
  bool lists_layers = false;
  bool takes_options = false;
};

/// All that is known of one vendor. The defaults describe plumb's own engine.
class Target {
 public:
  virtual ~Target() = default;

  virtual TargetTraits traits() const { return {"plumb", "plumb"}; }

  /// Fails if the request asks for what the target cannot do.
  virtual Scheme scheme_for(const PrecisionRequest& precision,
                            const QuantizerRequest& request) const {
    return make_scheme(precision, request);
  }

  virtual IntegerRules integer_rules(const Scheme& /*scheme*/) const { return {}; }

  /// An equivalent graph, in the form that the target imports correctly.
  virtual Graph export_form(Graph typed) const { return typed; }

  virtual Advice advise(const Export& /*model*/) const { return {}; }

  /// What makes the vendor's own quantizer leave these nodes of an ONNX file in float.
  virtual std::vector<Exclusion> exclusions(const std::vector<std::string>& /*nodes*/) const {
    return {};
  }

  /// These four are called only if the matching trait is set.
  virtual std::string calibration_cache(const IntegerPlan& /*plan*/) const { return ""; }
  virtual std::unique_ptr<Runtime> open_runtime(const RuntimeOptions& /*options*/,
                                                const TemporaryFolder& /*scratch*/) const {
    return nullptr;
  }
  virtual LayerListing list_layers(const Graph& /*as_read*/, const std::vector<Operand>& /*inputs*/,
                                   const Scheme& /*scheme*/) const {
    return {};
  }
  virtual std::unique_ptr<Project> open_options(const std::string& /*path_or_text*/) const {
    return nullptr;
  }

  /// The target that does the work when the runtime is given that argument, such as a provider.
  virtual const Target& delegate(const std::string& /*argument*/) const { return *this; }

  /// Null unless the file is one of its projects.
  virtual std::unique_ptr<Project> open_project(const std::string& /*path*/) const {
    return nullptr;
  }

  /// The files that a vendor's config at `path` refers to, which a job must not overwrite.
  virtual std::vector<std::string> named_files(const std::string& /*path*/) const { return {}; }

  /// Loads the model that a vendor's config at `path` refers to. Nothing for any other file.
  virtual std::optional<Model> load_model(const std::string& /*path*/,
                                          const LoadOptions& /*options*/) const {
    return std::nullopt;
  }

  /// Null if it has no files of its own for samples, or for dumps.
  virtual const SampleFormat* sample_format() const { return nullptr; }
  virtual const DumpFormat* dump_format() const { return nullptr; }
};

/// If `is_asked`, fails with a message that `target` does not support `what`.
void refuse_if(bool is_asked, std::string_view target, std::string_view what);

}  // namespace plumb
