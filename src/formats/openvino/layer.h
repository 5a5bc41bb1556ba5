#pragma once

// What the rule for one of OpenVINO's operations works with.

#include <map>

#include "formats/draft/formulas.h"
#include "formats/load_options.h"
#include "formats/openvino/ir_files.h"
#include "formats/openvino/network.h"
#include "formats/tensorflow/step.h"

namespace plumb::openvino {

/// The name suffix of the integers to which a FakeQuantize rounds its tensor.
inline constexpr std::string_view kLevelsSuffix = ":levels";

/// What all networks of one model share while they are translated.
struct Reading {
  const IrFiles& files;
  const LoadOptions& options;
  Names names;
  int64_t constant_bytes = 0;
};

/// One output of a layer. Integers are dequantized by a Convert, perhaps a Subtract, and a
/// Multiply, so the first steps are put off until it is known what follows them.
struct Slot {
  ValueId id = kNone;
  ValueId levels = kNone;  ///< While `id` is kNone, the value is `levels` less `zeros`, in float32.
  Tensor zeros;
};

/// The translation of one network: the main graph, or a body.
class Scope {
 public:
  Scope(Reading& reading, pugi::xml_node xml, int depth);

  Reading& reading() const { return reading_; }
  const Network& network() const { return network_; }
  int depth() const { return depth_; }
  tensorflow::Translation& translation() { return translation_; }
  Draft& draft() { return translation_.draft; }

  /// Gives a body's Parameter its value. The main graph's become inputs by themselves.
  void bind(size_t parameter, ValueId id);

  void translate_layers();

  const Slot& slot(Port port) const { return slots_[port.layer][port.output]; }
  ValueId value(Port port);

 private:
  void visit(size_t position);
  ValueIds translated(const LayerDef& def);
  void cut(Port port);

  Reading& reading_;
  Network network_;
  int depth_;
  tensorflow::Translation translation_;
  std::vector<std::vector<Slot>> slots_;  // by layer and output
};

/// One layer, being translated. Like OpenVINO, it passes over attributes that it has no use for,
/// of which older converters wrote many.
class Layer {
 public:
  Layer(Scope& scope, const LayerDef& def) : scope_(scope), def_(def) {}

  const LayerDef& def() const { return def_; }
  const std::string& type() const { return def_.type; }
  int version() const { return def_.version; }
  Scope& scope() const { return scope_; }
  Draft& draft() const { return scope_.draft(); }

  bool has(size_t input) const { return input < def_.inputs.size(); }
  bool is_read(size_t output) const;

  /// Each of these fails if the layer has too few inputs.
  const Slot& slot(size_t input) const;
  ValueId input(size_t position) const;
  ValueIds inputs(size_t count) const;
  ValueId indices(size_t position) const { return draft().cast(input(position), DType::Int64); }
  const Facts& facts(size_t position) const { return draft()[input(position)]; }

  /// These fail as Unsupported, calling the input `what`, unless that much is known of it.
  const Tensor& constant(size_t position, std::string_view what) const;
  const Shape& fixed_shape(size_t position, std::string_view what) const;
  size_t rank(size_t position) const;

  /// An input of axes, counted from the start of input 0.
  std::vector<int64_t> axes(size_t position) const;

  /// Attributes. One without a fallback is required. Words are in lower case.
  std::string word(const char* name, std::optional<std::string_view> fallback = {}) const;
  int64_t integer(const char* name, std::optional<int64_t> fallback = {}) const;
  double real(const char* name, std::optional<double> fallback = {}) const;
  bool flag(const char* name, bool fallback = false) const;
  Shape integers(const char* name, Shape fallback = {}) const;
  std::vector<float> reals(const char* name) const;
  DType element_type(const char* name, std::optional<std::string_view> fallback = {}) const;

  /// Fails as Unsupported, naming the attribute's value.
  [[noreturn]] void refuse(const char* attribute) const;

  /// Applies the rule for an operation that OpenVINO took over from TensorFlow.
  ValueIds as_tensorflow(const std::string& type, const ValueIds& inputs,
                         Attributes attributes = {}) const;

 private:
  pugi::xml_attribute attribute(const char* name, bool is_required) const;

  Scope& scope_;
  const LayerDef& def_;
};

/// A Parameter's or a Const's shape, with kOpen for a size that is not fixed. Nothing if its rank
/// is open too.
std::optional<Shape> declared_shape_of(const Layer& layer);

Tensor read_constant(const Layer& layer);

/// The result of a step of decompression, if the layer is one. It is put off or a DequantizeLinear.
std::optional<Slot> decompress(const Layer& layer);

/// Returns the first outputs. Any others must be unread.
using Rule = std::function<ValueIds(Layer&)>;
using Rules = std::map<std::string_view, Rule, std::less<>>;

void add_array_rules(Rules& rules);
void add_control_rules(Rules& rules);
void add_detection_rules(Rules& rules);
void add_math_rules(Rules& rules);
void add_normalization_rules(Rules& rules);
void add_resampling_rules(Rules& rules);
void add_sequence_rules(Rules& rules);
void add_window_rules(Rules& rules);
ValueIds fake_quantize(Layer& layer);

}  // namespace plumb::openvino
