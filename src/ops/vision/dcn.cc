// The spellings of modulated deformable convolution (DCNv2) that predate ONNX's DeformConv.

#include "ops/vision/dcn.h"

#include <nlohmann/json.hpp>

#include "ops/families.h"
#include "ops/nn/layer_rules.h"
#include "ops/registry.h"
#include "ops/trace.h"
#include "ops/vision/family.h"
#include "support/error.h"

namespace plumb {
namespace {

/// Height and width, from an attribute that holds either both or one number for both.
std::vector<int64_t> read_pair(OpReader& reader, std::string_view name, int64_t least) {
  const AttributeValue* value = reader.spec().attributes.find(name);
  std::vector<int64_t> pair = value == nullptr || std::holds_alternative<int64_t>(*value)
                                  ? std::vector{nn::read_size(reader, name, 1, least)}
                                  : nn::read_sizes(reader, name, least);
  if (pair.empty() || pair.size() > 2) {
    fail(ErrorKind::Malformed, "'{}' has {} values, but must have 1 or 2", name, pair.size());
  }
  return {pair.front(), pair.back()};
}

/// The value of whichever of `names` the node uses. A second one is left unread, and so refused.
int64_t read_group_count(OpReader& reader, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (reader.spec().attributes.find(name) != nullptr) {
      return nn::read_size(reader, name);
    }
  }
  return 1;
}

/// DeformConv's attributes, from those that the plugins use. Every one defaults to 1.
Attributes read_geometry(OpReader& reader) {
  const std::vector<int64_t> padding = read_pair(reader, "padding", 0);
  return {{"strides", read_pair(reader, "stride", 1)},
          {"dilations", read_pair(reader, "dilation", 1)},
          {"pads", nn::concatenated(padding, padding)},
          {"group", read_group_count(reader, {"groups", "group"})},
          {"offset_group",
           read_group_count(reader, {"deformable_groups", "deformable_group", "deform_groups"})}};
}

/// A JSON object of integers and lists of integers, as attributes.
Attributes parse_info(const std::string& text) {
  constexpr size_t kMaxLength = 4096;
  const auto is_whole = [](const nlohmann::json& value) { return value.is_number_integer(); };
  const nlohmann::json info =
      text.size() <= kMaxLength ? nlohmann::json::parse(text.empty() ? "{}" : text, nullptr, false)
                                : nlohmann::json();
  if (!info.is_object()) {
    fail(ErrorKind::Malformed, "'info' must be empty, or a JSON object of at most {} bytes",
         kMaxLength);
  }
  Attributes attributes;
  for (const auto& [key, value] : info.items()) {
    if (is_whole(value)) {
      attributes.set(key, value.get<int64_t>());
    } else if (value.is_array() && std::all_of(value.begin(), value.end(), is_whole)) {
      attributes.set(key, value.get<std::vector<int64_t>>());
    } else {
      fail(ErrorKind::Malformed, "'{}' in 'info' must be an integer or a list of them", key);
    }
  }
  return attributes;
}

/// The inputs are x, offsets, mask, weights and an optional bias.
class Dcn final : public DcnOp {
 public:
  explicit Dcn(OpReader& reader) : DcnOp(reader.spec()), geometry_(read_geometry(reader)) {}

  std::vector<DType> output_types(InputTypes inputs) const override {
    return {nn::shared_float_type(inputs, {0, 1, 2, 3, 4})};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    return {trace.apply("DeformConv", {inputs[0], inputs[3], inputs[1], inputs[4], inputs[2]},
                        geometry_)};
  }

  DeformConvForm standard_form(Inputs /*constants*/) const override {
    return {.attributes = geometry_, .inputs = {0, 3, 1, 4, 2}};
  }

 private:
  Attributes geometry_;
};

/// The generic plugin node of tensorRT_Pro. The inputs are x, offsets and mask logits in one
/// tensor, weights and an optional bias.
class DcnPlugin final : public DcnOp {
 public:
  explicit DcnPlugin(OpReader& reader) : DcnOp(reader.spec()) {
    const auto name = reader.get<std::string>("name", "");
    if (name != "DCNv2") {
      fail(ErrorKind::Unsupported, "the plugin '{}' is not supported; only DCNv2 is built in",
           name);
    }
    OpSpec described = spec();
    described.attributes = parse_info(reader.get<std::string>("info", ""));
    OpReader info(described);
    geometry_ = read_geometry(info);
    info.require_all_read();
  }

  std::vector<DType> output_types(InputTypes inputs) const override {
    return {nn::shared_float_type(inputs, {0, 1, 2, 3})};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Shape& shape = trace.shape(inputs[1]);
    nn::require_rank("the offsets and mask", shape, 4);
    const int64_t third = nn::split_evenly(shape[1], "channels of offsets and mask", 3, "parts");
    const Term offsets = trace.slice(inputs[1], 1, 0, 2 * third);
    const Term mask = trace.apply("Sigmoid", {trace.slice(inputs[1], 1, 2 * third, 3 * third)});
    return {trace.apply("DeformConv", {inputs[0], inputs[2], offsets, inputs[3], mask}, geometry_)};
  }

  DeformConvForm standard_form(Inputs /*constants*/) const override {
    return {.attributes = geometry_, .inputs = {0, 2, 1, 3}, .offsets_hold_mask = true};
  }

 private:
  Attributes geometry_;
};

/// torchvision's function, with every argument as an input.
class TorchvisionDeformConv final : public DcnOp {
 public:
  enum Input : size_t {
    kX,
    kWeights,
    kOffsets,
    kMask,
    kBias,
    kStrideH,
    kStrideW,
    kPadH,
    kPadW,
    kDilationH,
    kDilationW,
    kGroups,
    kOffsetGroups,
    kUsesMask,
    kInputCount,
  };

  explicit TorchvisionDeformConv(OpReader& reader) : DcnOp(reader.spec()) {}

  Traits traits() const override {
    return {.shape_inputs = {kStrideH, kStrideW, kPadH, kPadW, kDilationH, kDilationW, kGroups,
                             kOffsetGroups, kUsesMask}};
  }

  std::vector<DType> output_types(InputTypes inputs) const override {
    for (size_t i = kStrideH; i < kInputCount; ++i) {
      if (inputs[i] == DType::Undefined || is_float(inputs[i])) {
        fail(ErrorKind::Malformed, "input {} must be present, and hold one integer", i + 1);
      }
    }
    return {nn::shared_float_type(inputs, {kX, kWeights, kOffsets, kMask, kBias})};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    Tensors constants;
    for (const Term input : inputs) {
      constants.push_back(trace[input].value);
    }
    const DeformConvForm form = standard_form(constants);
    Terms arguments;
    for (const size_t position : form.inputs) {
      arguments.push_back(inputs[position]);
    }
    return {trace.apply("DeformConv", arguments, form.attributes)};
  }

  DeformConvForm standard_form(Inputs constants) const override {
    const auto number = [&](Input input) {
      if (!constants[input]) {
        fail(ErrorKind::Unsupported, "input {} must be a constant", static_cast<size_t>(input) + 1);
      }
      return constants[input].to_int64();
    };
    DeformConvForm form{
        .attributes = {{"strides", Shape{number(kStrideH), number(kStrideW)}},
                       {"pads", Shape{number(kPadH), number(kPadW), number(kPadH), number(kPadW)}},
                       {"dilations", Shape{number(kDilationH), number(kDilationW)}},
                       {"group", number(kGroups)},
                       {"offset_group", number(kOffsetGroups)}},
        .inputs = {kX, kWeights, kOffsets, kBias}};
    if (number(kUsesMask) != 0) {
      form.inputs.push_back(kMask);
    }
    return form;
  }
};

}  // namespace

void add_dcn_ops(OpList& list) {
  for (const std::string_view type :
       {"DCNv2", "MMCVModulatedDeformConv2d", "ModulatedDeformConv2d"}) {
    list.add<Dcn>(type, {4, 5}, kAnyDomain);
  }
  list.add<DcnPlugin>("Plugin", {3, 4}, kAnyDomain);
  list.add<TorchvisionDeformConv>("deform_conv2d", {3, TorchvisionDeformConv::kInputCount},
                                  kAnyDomain);
}

}  // namespace plumb
