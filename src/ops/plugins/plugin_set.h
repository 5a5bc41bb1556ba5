#pragma once

#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "graph/op.h"

namespace plumb {

/// What a plugin says about one of its operators.
struct PluginSignature {
  std::string plugin;  ///< What messages call the plugin.
  std::string domain;
  std::string name;
  int64_t first_version = 1;
  int64_t last_version = std::numeric_limits<int64_t>::max();
  size_t required_inputs = 0;
  size_t optional_inputs = 0;
  size_t output_count = 1;
  std::vector<std::string> attributes;  ///< Globs.
  uint32_t shape_inputs = 0;            ///< A bit for each input.
};

/// An operator that is someone else's code. It meets no narrow floats, and each function gives
/// `output_count` results, which nobody has compared with those of the others. Threads may call it
/// at once. Equal inputs must give equal results, since a node whose inputs are all constant may be
/// evaluated once and stored.
class PluginOperator {
 public:
  explicit PluginOperator(PluginSignature signature) : signature_(std::move(signature)) {}
  virtual ~PluginOperator() = default;

  const PluginSignature& signature() const { return signature_; }

  virtual std::vector<DType> types(const OpSpec& spec, Operands inputs) const = 0;
  virtual std::vector<Shape> shapes(const OpSpec& spec, Operands inputs) const = 0;
  virtual Tensors evaluate(const OpSpec& spec, Operands inputs) const = 0;

 private:
  PluginSignature signature_;
};

using PluginOperatorPtr = std::shared_ptr<const PluginOperator>;

/// The operators of the plugins that the user has loaded.
class PluginSet {
 public:
  /// Fails if it is one of ONNX's standard operators that plumb has, or is in the set already.
  void add(PluginOperatorPtr supplied);

  /// The one for that domain, type and version, or null.
  PluginOperatorPtr find(const OpSpec& spec) const;

  /// The operator for a new node: a plugin's, at the first version from `spec.opset` on that one
  /// serves, or else a built-in one.
  OpPtr make(const OpSpec& spec) const;

  /// What is loaded and how to load more, to follow the name of an operator that is missing.
  std::string advice() const;

 private:
  std::vector<PluginOperatorPtr> operators_;
};

/// A plugin's operator in a graph. It holds the plugin to its own rules, and names it in errors. In
/// a narrow node only its results are rounded, so a check cannot see the sums inside it overflow.
class PluginOp final : public PlainOp {
 public:
  PluginOp(OpSpec spec, PluginOperatorPtr supplied);

  /// The same in another version of its domain. Fails unless the plugin serves that too.
  OpPtr at_version(int version) const;

  Traits traits() const override;
  std::vector<DType> output_types(InputTypes inputs) const override;
  std::vector<Shape> output_shapes(Operands inputs) const override;
  void evaluate(Inputs inputs, Outputs outputs) const override;

 private:
  bool is_shape_input(size_t position) const;
  void require_inputs(InputTypes inputs) const;

  PluginOperatorPtr supplied_;
  std::string label_;
};

inline bool is_plugin(const Op& op) {
  return dynamic_cast<const PluginOp*>(&op) != nullptr;
}

/// "acme::Upsample", or "Upsample" in the default domain.
std::string qualified_name(std::string_view domain, std::string_view name);

}  // namespace plumb
