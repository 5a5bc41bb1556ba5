#include "ops/plugins/plugin_set.h"

#include <bit>
#include <optional>

#include "ops/registry.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kMostShapeInputs = 32;

bool serves(const PluginSignature& signature, int64_t version) {
  return signature.first_version <= version && version <= signature.last_version;
}

std::string versions_of(const PluginSignature& signature) {
  if (signature.last_version == std::numeric_limits<int64_t>::max()) {
    return fmt::format("versions from {}", signature.first_version);
  }
  return signature.first_version == signature.last_version
             ? fmt::format("version {}", signature.first_version)
             : fmt::format("versions {} to {}", signature.first_version, signature.last_version);
}

void require_understood(const Attribute& attribute, const PluginSignature& signature) {
  const std::vector<std::string>& known = signature.attributes;
  if (std::none_of(known.begin(), known.end(),
                   [&](const std::string& glob) { return glob_matches(glob, attribute.name); })) {
    fail(ErrorKind::Unsupported, "plugin '{}' does not know the attribute '{}'; it takes {}",
         signature.plugin, attribute.name, known.empty() ? "none" : listed(known));
  }
  const auto* tensor = std::get_if<Tensor>(&attribute.value);
  if (std::holds_alternative<GraphPtr>(attribute.value) || (tensor != nullptr && !*tensor)) {
    fail(ErrorKind::Unsupported,
         "attribute '{}' cannot be handed to plugin '{}', which gets numbers, text and tensors",
         attribute.name, signature.plugin);
  }
}

/// InputSet is made from a list of fixed length, in which a position may repeat.
template <size_t... Positions>
InputSet input_set(uint32_t bits, std::index_sequence<Positions...> /*all*/) {
  if (bits == 0) {
    return {};
  }
  const auto lowest = static_cast<size_t>(std::countr_zero(bits));
  return {((bits >> Positions & 1U) != 0 ? Positions : lowest)...};
}

}  // namespace

std::string qualified_name(std::string_view domain, std::string_view name) {
  return fmt::format("{}{}{}", domain, domain.empty() ? "" : "::", name);
}

void PluginSet::add(PluginOperatorPtr supplied) {
  const PluginSignature& added = supplied->signature();
  const std::string name = qualified_name(added.domain, added.name);
  // Passes and analyses know the standard operators by name, and rely on their meaning.
  const OpDefinition* built_in = find_op(added.domain, added.name);
  if (added.domain == kInternalDomain || (built_in != nullptr && built_in->domain.empty())) {
    fail(ErrorKind::Usage,
         "plugin '{}' may not redefine the standard operator {}; give it a domain of its own",
         added.plugin, name);
  }
  for (const PluginOperatorPtr& other : operators_) {
    const PluginSignature& known = other->signature();
    const int64_t version = std::max(known.first_version, added.first_version);
    if (known.domain == added.domain && known.name == added.name && serves(known, version) &&
        serves(added, version)) {
      fail(ErrorKind::Usage, "plugins '{}' and '{}' both supply {} at version {}; load only one",
           known.plugin, added.plugin, name, version);
    }
  }
  operators_.push_back(std::move(supplied));
}

PluginOperatorPtr PluginSet::find(const OpSpec& spec) const {
  for (const PluginOperatorPtr& supplied : operators_) {
    const PluginSignature& known = supplied->signature();
    if (known.domain == spec.domain && known.name == spec.type && serves(known, spec.opset)) {
      return supplied;
    }
  }
  return nullptr;
}

OpPtr PluginSet::make(const OpSpec& spec) const {
  std::vector<int64_t> versions = {spec.opset};
  for (const PluginOperatorPtr& supplied : operators_) {
    // The version of the default domain is the graph's, and not the node's to choose.
    if (!spec.domain.empty() && supplied->signature().first_version > spec.opset) {
      versions.push_back(supplied->signature().first_version);
    }
  }
  std::sort(versions.begin(), versions.end());
  for (const int64_t version : versions) {
    OpSpec versioned = spec;
    versioned.opset = static_cast<int>(version);
    if (PluginOperatorPtr supplied = find(versioned)) {
      return std::make_shared<PluginOp>(std::move(versioned), std::move(supplied));
    }
  }
  if (find_op(spec.domain, spec.type) == nullptr) {
    fail(ErrorKind::Unsupported, "operator {} is not supported; {}",
         qualified_name(spec.domain, spec.type), advice());
  }
  return make_op(spec);
}

std::string PluginSet::advice() const {
  std::vector<std::string> names;
  for (const PluginOperatorPtr& supplied : operators_) {
    const PluginSignature& known = supplied->signature();
    names.push_back(fmt::format("{} ({}, in '{}')", qualified_name(known.domain, known.name),
                                versions_of(known), known.plugin));
  }
  return fmt::format("{}; load one for it with <<plugin FILE>>",
                     names.empty() ? "no plugin is loaded"
                                   : "the loaded plugins supply only " + listed(names, 20));
}

PluginOp::PluginOp(OpSpec spec, PluginOperatorPtr supplied)
    : PlainOp(std::move(spec)),
      supplied_(std::move(supplied)),
      label_(fmt::format("plugin '{}'", supplied_->signature().plugin)) {
  const PluginSignature& signature = supplied_->signature();
  if (!serves(signature, this->spec().opset)) {
    fail(ErrorKind::Unsupported, "{} supplies it for {}, and not for {}", label_,
         versions_of(signature), this->spec().opset);
  }
  if (output_count() == 0 || output_count() > signature.output_count) {
    fail(ErrorKind::Malformed, "it has {} outputs, but {} computes {}", output_count(), label_,
         signature.output_count);
  }
  for (const Attribute& attribute : this->spec().attributes) {
    require_understood(attribute, signature);
  }
}

OpPtr PluginOp::at_version(int version) const {
  OpSpec versioned = spec();
  versioned.opset = version;
  return std::make_shared<PluginOp>(std::move(versioned), supplied_);
}

Traits PluginOp::traits() const {
  const InputSet inputs =
      input_set(supplied_->signature().shape_inputs, std::make_index_sequence<kMostShapeInputs>());
  // Rounding a scale factor could change a size.
  return {.shape_inputs = inputs, .float32_inputs = inputs};
}

bool PluginOp::is_shape_input(size_t position) const {
  return position < kMostShapeInputs && (supplied_->signature().shape_inputs >> position & 1U) != 0;
}

void PluginOp::require_inputs(InputTypes inputs) const {
  const PluginSignature& signature = supplied_->signature();
  for (size_t i = 0; i < signature.required_inputs; ++i) {
    if (inputs[i] == DType::Undefined) {
      fail(ErrorKind::Malformed, "input {} is missing; {} requires the first {}", i + 1, label_,
           signature.required_inputs);
    }
  }
  if (inputs.size() - signature.required_inputs > signature.optional_inputs) {
    fail(ErrorKind::Malformed, "it has {} inputs, but {} takes at most {}", inputs.size(), label_,
         signature.required_inputs + signature.optional_inputs);
  }
}

std::vector<DType> PluginOp::output_types(InputTypes inputs) const {
  require_inputs(inputs);
  std::vector<Operand> carried;
  std::optional<DType> format;  // that of the first float input, which float32 results take
  for (const DType type : inputs) {
    if (!format && carrier_of(type) == DType::Float32 && !is_shape_input(carried.size())) {
      format = type;
    }
    carried.push_back({carrier_of(type)});
  }
  std::vector<DType> types = within(label_, [&] { return supplied_->types(spec(), carried); });
  std::replace(types.begin(), types.end(), DType::Float32, format.value_or(DType::Float32));
  return types;
}

std::vector<Shape> PluginOp::output_shapes(Operands inputs) const {
  std::vector<Operand> carried;
  for (const Operand& input : inputs) {
    const DType type = carrier_of(input.dtype);
    const bool is_read = input.value && is_shape_input(carried.size());
    carried.push_back({type, input.shape, is_read ? input.value.converted(type) : Tensor()});
  }
  std::vector<Shape> shapes = within(label_, [&] { return supplied_->shapes(spec(), carried); });
  shapes.resize(output_count());
  return shapes;
}

void PluginOp::evaluate(Inputs inputs, Outputs outputs) const {
  std::vector<Operand> operands;
  for (const Tensor& input : inputs) {
    operands.push_back({input.dtype(), input.shape(), input});
  }
  const Tensors results = within(label_, [&] { return supplied_->evaluate(spec(), operands); });
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& result = results.at(i);
    if (result.shape() != outputs[i].shape()) {
      fail(ErrorKind::Malformed,
           "{} contradicts its own shape rule: it computed output {} as {}, but the rule gives {}",
           label_, i + 1, to_string(result.shape()), to_string(outputs[i].shape()));
    }
    if (result.dtype() != outputs[i].dtype()) {
      fail(ErrorKind::Malformed,
           "{} contradicts its own type rule: it computed output {} as {}, but the rule gives {}",
           label_, i + 1, name_of(result.dtype()), name_of(outputs[i].dtype()));
    }
    std::copy_n(result.data(), result.byte_size(), outputs[i].mutable_data());
  }
}

}  // namespace plumb
