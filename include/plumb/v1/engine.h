#pragma once

#include <plumb/v1/data.h>
#include <plumb/v1/tensor.h>

#include <functional>
#include <optional>

struct plumb_plugin;  // NOLINT(readability-identifier-naming): see <plumb/plugin.h>.

namespace plumb::v1 {

/// The library's release, such as "0.2.0".
PLUMB_API const char* version() noexcept;

/// A tensor of a reference that runs in another framework.
struct ModuleTensor {
  std::string name;
  std::string layer;  ///< The part of the reference that computed it. Empty for an output.
  std::string type;   ///< What kind of part that is, such as "Conv2d".
  Tensor values;
};

/// Runs such a reference on the model's inputs. It gives the outputs, which are paired with the
/// model's by name or else in order. With `with_layers`, the tensors inside it come first, in
/// running order and under names that differ. It is called on the job's own thread.
using Module = std::function<std::vector<ModuleTensor>(const Tensors& inputs, bool with_layers)>;

/// Where a model or an engine file is.
class Source {
 public:
  /// A string or a std::filesystem::path.
  template <typename Path,
            typename = std::enable_if_t<std::is_convertible_v<const Path&, std::string>>>
  Source(const Path& path) : path_(path) {}

  /// A Caffe .prototxt or an OpenVINO .xml, and weights that do not lie beside it.
  Source(std::string path, std::string weights)
      : path_(std::move(path)), weights_(std::move(weights)) {}

  /// An ONNX model without external data, or an engine file. The bytes need last only until the
  /// call that is given them returns.
  static Source from_bytes(const void* data, size_t size) {
    Source source("");
    source.bytes_ = std::string_view(static_cast<const char*>(data), size);
    return source;
  }

  /// For a reference only.
  static Source from_module(Module module) {
    Source source("");
    source.module_ = std::move(module);
    return source;
  }

  const std::string& path() const noexcept { return path_; }
  const std::string& weights() const noexcept { return weights_; }
  const std::optional<std::string_view>& bytes() const noexcept { return bytes_; }
  const Module& module() const noexcept { return module_; }

 private:
  std::string path_;
  std::string weights_;
  std::optional<std::string_view> bytes_;
  Module module_;
};

/// Operators that plumb lacks, written as <plumb/plugin.h> says.
class Plugin {
 public:
  /// A shared library. Loading it runs its code.
  template <typename Path,
            typename = std::enable_if_t<std::is_convertible_v<const Path&, std::string>>>
  Plugin(const Path& path) : path_(path) {}

  /// Operators of this program's own. Their functions and user data must outlive every engine.
  Plugin(const plumb_plugin* table) : table_(table) {}

  const std::string& path() const noexcept { return path_; }
  const plumb_plugin* table() const noexcept { return table_; }

 private:
  std::string path_;
  const plumb_plugin* table_ = nullptr;
};

/// Int4 is for the weights alone. Later releases may add precisions.
enum class Precision { Fp32, Fp16, Bf16, Int8, Int12, Int16, Fp8, Int4 };

/// The nodes whose names match `glob`, in which * is any text, compute in `precision`.
struct LayerPrecision {
  std::string glob;
  Precision precision = Precision::Fp32;
};

enum class ChannelOrder { Rgb, Bgr };
enum class Resize { Stretch, Crop, Letterbox };

/// Pillow's bilinear and bicubic filters, and OpenCV's INTER_LINEAR.
enum class ResizeFilter { Bilinear, Bicubic, OpenCv };

/// How a picture becomes an input: (pixel - mean) * scale, for pixels of 0 to 255. It applies to
/// picture files among the data, and never to tensors.
struct Pictures {
  std::vector<double> mean = {};   ///< None, one, or one a channel in `channel_order`.
  std::vector<double> scale = {};  ///< Likewise.
  ChannelOrder channel_order = ChannelOrder::Rgb;
  Resize resize = Resize::Stretch;

  /// Unless it is 0, it takes the place of `resize`: a picture is scaled until its shorter side has
  /// this length, and its centre is kept, as torchvision's Resize and CenterCrop do.
  int64_t shorter_side = 0;

  ResizeFilter resize_filter = ResizeFilter::Bilinear;
};

/// How ranges are chosen. Later releases may add methods.
enum class Calibration { MinMax, Percentile, Entropy, Mse };

/// Whose limits the quantizer keeps. Later releases may add runtimes.
enum class Runtime { Plumb, TensorRt, OpenVino, OnnxRuntime, Tidl, LiteRt };

/// How an integer precision or FP8 is reached.
struct QuantizerOptions {
  Data calibrate = {};  ///< What ranges are learned from. By default, the data of the call.
  std::optional<Calibration> calibration = {};  ///< By default Mse, or MinMax if that does better.
  std::optional<bool> per_channel = {};         ///< The scales of weights. By default, true.
  std::optional<bool> symmetric = {};           ///< Of activations. By default, false.
  bool power_of_two = false;                    ///< Only such scales.
  std::optional<int> weight_bits = {};          ///< From 4 to 16. By default, the precision's.
  std::optional<int> activation_bits = {};      ///< Likewise.
  bool tuning = true;  ///< Balancing, compensated rounding and other adjustments, if they help.
  bool quantize_all = false;         ///< Round every tensor but the outputs.
  Runtime runtime = Runtime::Plumb;  ///< For a TIDL import config, Plumb stands for Tidl.
  /// The options of edgeai-tidl-tools: a dictionary's text, as JSON or as a Python literal, or the
  /// path of a file that holds it. They set the precision, and imply Runtime::Tidl.
  std::string target_options = {};
  /// So many 4-bit weights along a matrix product's sum share a scale. By default, 32 in
  /// Int4, and otherwise a whole channel's.
  std::optional<int> block_size = {};
  bool quantize_embeddings = false;   ///< Round embedding tables too.
  std::string save_calibration = {};  ///< A file for what was learned from the data.
  /// Such a file, in place of `calibrate`. It is refused if the model or the options differ.
  std::string load_calibration = {};
  /// In Int4, the layers that gain most get 8 bits until the model has so many bytes.
  std::optional<int64_t> max_size = {};
};

/// What a model and its data may ask for; docs/limits.md describes them. 0 is the default.
struct Limits {
  int64_t max_tensor = 0;      ///< Bytes. By default, 4 GiB.
  int64_t max_memory = 0;      ///< Bytes. By default, the machine's.
  int64_t max_nesting = 0;     ///< By default 64, and at most 256.
  int64_t max_iterations = 0;  ///< By default, 1,000,000.
};

/// What to make of a model. Inputs and outputs keep their types at every precision.
struct BuildOptions {
  std::optional<Precision> precision = {};            ///< By default, as the model is typed.
  std::vector<LayerPrecision> layer_precisions = {};  ///< Later ones win.
  Precision accumulate = Precision::Fp32;             ///< For the sums of float16 nodes.
  std::vector<std::string> outputs = {};  ///< Any tensors, in place of the model's own outputs.
  std::optional<Pictures> pictures = {};  ///< By default, those that an engine file holds.
  std::vector<Plugin> plugins = {};  ///< An engine file needs them again, and loads none by itself.
  std::optional<QuantizerOptions> quantizer = {};  ///< At a float precision, only its `runtime`.
  Limits limits = {};                              ///< They hold for every run of the engine too.

  /// Sizes that neither the model nor the data give, or new ones for a Caffe network. A model's
  /// only input may go by the name "". This and `round_inputs` are not for `load`.
  std::vector<std::pair<std::string, Shape>> shapes = {};
  bool round_inputs = false;  ///< Round a file's wider floats for a narrow input, as a check does.

  /// How the device computes inside a float16 node. With `Fp16`, intermediate values are half too,
  /// and subnormals are zero. By default a model runs with `Fp32`, and is checked and fixed for
  /// both.
  std::optional<Precision> arithmetic = {};

  /// Where the model runs: "cpu", which is the default, "vulkan" for the best GPU, or "vulkan:N".
  /// An engine stays there, and its file does not record it. docs/gpu.md is the guide.
  std::string device = {};
};

/// Something that plumb can run on.
struct Device {
  std::string id;  ///< What `BuildOptions::device` takes.
  std::string name;
  /// As in JSON: "cpu", "discrete-gpu", "integrated-gpu", "virtual-gpu" or "software".
  std::string kind;
  std::string driver;
  int64_t memory_bytes = 0;  ///< 0 if it is not known.
  std::string obstacle;      ///< Why plumb cannot use it. Empty if it can.
};

/// The CPU, and then every Vulkan device. Without a driver, that is the CPU alone.
PLUMB_API std::vector<Device> devices();

/// An input or output, as the model declares it.
struct Binding {
  std::string name;
  ElementType type = ElementType::Float32;
  std::optional<Shape> shape;        ///< With -1 for an open size. Absent if the rank is open too.
  std::vector<std::string> symbols;  ///< For each size, its name, such as "batch", or nothing.
};

/// A model that is ready to run. It never changes, so threads may share it, and copies are cheap.
/// Its contexts share its packed weights. Its file may be changed or removed once it is loaded. On
/// a GPU, inputs and outputs are still in the host's memory, and using it after `fork` is an error.
class PLUMB_API Engine {
 public:
  class PLUMB_HIDDEN State;
  explicit Engine(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  // Moving copies, so no engine is ever empty.
  Engine(const Engine&) = default;
  Engine& operator=(const Engine&) = default;

  const std::vector<Binding>& inputs() const noexcept;
  const std::vector<Binding>& outputs() const noexcept;
  const Device& device() const noexcept;

  /// How pictures were prepared when the engine was built. `Context::run` does not apply it.
  const Pictures& pictures() const noexcept;

  /// Harmless oddities met while reading the model.
  const std::vector<std::string>& notes() const noexcept;

  /// Writes an engine file (.plumb) or a typed ONNX model (.onnx), whole or not at all. Returns
  /// notes on what ONNX cannot express. It refuses the files that the engine was made from.
  std::vector<std::string> save(const std::string& path) const;

  /// The bytes of its engine file.
  std::string serialize() const;

 private:
  friend class Context;
  friend class Generator;
  std::shared_ptr<const State> state_;
};

/// Opens an engine file, or builds an engine from a model without checking its numbers. To
/// quantize, which runs the model, use `build`. A device that cannot be used is an error.
PLUMB_API Engine load(const Source& source, const BuildOptions& options = {});

struct ContextOptions {
  int threads = 1;  ///< The caller's included. 0 is one for each available CPU.
};

/// The working memory and threads for running an engine, which it keeps alive. It serves one call
/// at a time, so each thread needs its own; two calls at once are an error.
class PLUMB_API Context {
 public:
  explicit Context(const Engine& engine, const ContextOptions& options = {});
  Context(Context&& other) noexcept;
  Context& operator=(Context&& other) noexcept;
  ~Context();

  /// Returns every output, in the engine's order. Inputs are read where they lie, and need only
  /// their element's alignment, and no padding. Each must have its binding's type and fit its
  /// shape: nothing is converted.
  ///
  /// An output without a buffer owns its elements, and outlives the context. One with a buffer is
  /// written there by the last kernel. It is copied only if it is an input, a constant, or the
  /// result of control flow or of an operator whose shape depends on data. A buffer must not
  /// overlap an input or another buffer. A wrong name, type or input is refused before anything is
  /// written, but a failure part of the way through the model may leave some buffers written.
  ///
  /// The first run at each input shape makes a plan, and the very first packs the weights, so run
  /// once before timing.
  Tensors run(const Tensors& inputs, const Buffers& buffers = {});

 private:
  class PLUMB_HIDDEN State;
  std::unique_ptr<State> state_;
};

}  // namespace plumb::v1
