#include "targets/tidl/option_keys.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>
#include <vector>

#include "support/parse_number.h"
#include "support/spelling.h"
#include "support/text.h"
#include "targets/tidl/dict_text.h"

namespace plumb::tidl {
namespace {

constexpr std::string_view kAdvanced = "advanced_options:";
constexpr size_t kLongestShown = 100;

/// Keys for files, logs, scheduling and memory, which leave the numbers as they are.
constexpr std::string_view kIdleKeys =
    "tidl_tools_path artifacts_folder debug_level platform version import priority "
    "max_pre_empt_delay core_number core_start_idx max_num_subgraphs max_dynamic_dims model_type "
    "ti_internal_nc_flag";
constexpr std::string_view kIdleAdvancedKeys =
    "network_name c7x_firmware_version log_file_name nc_temp_info_dir temp_buffer_dir batch_mode "
    "max_num_subgraph_nodes enable_rt_multi_subgraph_support model_group_id packetize_mode "
    "partial_init_during_compile high_resolution_optimization add_data_convert_ops inference_mode "
    "num_cores single_core_layers_names_list m_spatial_split_layers_names_list "
    "m_channel_split_layers_names_list graph_optimization_level enable_shape_folding "
    "optimize_batchnorm_higherdims";

struct UnrehearsedKey {
  std::string_view key;
  std::string_view effect;
  std::optional<double> usual = {};  ///< The number at which it is as good as absent.
};

constexpr std::string_view kOnCpu =
    "the layers that it keeps off the accelerator run in float, but are rounded here";
constexpr std::string_view kDetects =
    "TIDL decodes the boxes in its own way, and not by the model's nodes";
constexpr std::string_view kOtherScales = "TIDL's scales may differ from those here";
constexpr std::string_view kOtherBiases =
    "TIDL calibrates biases in steps, and plumb corrects them at once";
constexpr std::string_view kOtherLayers = "TIDL may compute some layers in another way";

constexpr auto kUnrehearsedKeys = std::to_array<UnrehearsedKey>({
    {"advanced_options:mixed_precision_factor",
     "TIDL gives 16 bits to layers of its own choice, which have 8 here; <<plumb fix>> finds a "
     "list to use instead",
     -1},
    {"deny_list", kOnCpu},
    {"deny_list:layer_type", kOnCpu},
    {"deny_list:layer_name", kOnCpu},
    {"allow_list:layer_name", kOnCpu},
    {"advanced_options:calibration_iterations", kOtherBiases, 50},
    {"bias_calibration_factor", kOtherBiases, 0.05},
    {"advanced_options:quant_params_proto_path",
     "if that file exists, TIDL takes its scales from it"},
    {"advanced_options:copy_tensor_quant_spec", kOtherScales},
    {"advanced_options:enable_tfr_optimization", kOtherScales, 0},
    {"advanced_options:enable_concat_no_op", kOtherScales, 1},
    {"advanced_options:softmax16BitScaleUpdate", kOtherScales, 0},
    {"advanced_options:net_inelement_type", kOtherScales},
    {"advanced_options:use16BitForTopK", kOtherLayers, 1},
    {"advanced_options:mp_16bit_resolved_feature_names_list", kOtherLayers},
    {"advanced_options:native_layer_names_list", kOtherLayers},
    {"advanced_options:enable_custom_layers", kOtherLayers, 0},
    {"advanced_options:custom_layers_names_list", kOtherLayers},
    {"object_detection:meta_arch_type", kDetects, -1},
    {"object_detection:meta_layers_names_list", kDetects},
    {"object_detection:confidence_threshold", kDetects},
    {"object_detection:nms_type", kDetects},
    {"object_detection:nms_threshold", kDetects},
    {"object_detection:top_k", kDetects},
    {"object_detection:keep_top_k", kDetects},
});

std::vector<std::string> known_option_keys() {
  std::vector<std::string> keys = split(kIdleKeys, " ");
  keys.insert(keys.end(),
              {kTensorBitsKey, kPrecisionModeKey, kLevelKey, kScaleTypeKey, kPrequantizedKey,
               kFoldKey, kFramesKey, kWideFeaturesKey, kWideWeightsKey});
  for (const std::string& name : split(kIdleAdvancedKeys, " ")) {
    keys.push_back(std::string(kAdvanced) + name);
  }
  for (const FlagKey& each : kFlagKeys) {
    keys.emplace_back(each.key);
  }
  for (const UnrehearsedKey& each : kUnrehearsedKeys) {
    keys.emplace_back(each.key);
  }
  return keys;
}

/// The known key that `key` is. Or else one that it is near, perhaps but for case or its prefix.
std::optional<std::string> meant_option(const std::string& key) {
  static const std::vector<std::string> known = known_option_keys();
  const std::string name = lowercase(key.substr(key.find(':') + 1));
  for (const std::string& spelling : {key, lowercase(key), name, std::string(kAdvanced) + name}) {
    if (std::optional<std::string> meant = nearest_spelling(spelling, known)) {
      return meant;
    }
  }
  return std::nullopt;
}

bool is_as_if_absent(const UnrehearsedKey& key, const Json& value) {
  const std::string text = value.is_string() ? value.get<std::string>() : json_text(value);
  return value.is_null() || trimmed(text).empty() ||
         (key.usual && parse_number<double>(text) == key.usual);
}

}  // namespace

std::optional<std::string> remark_on(const std::string& key, const Json& value) {
  const std::optional<std::string> meant = meant_option(key);
  if (!meant) {
    return fmt::format("plumb does not know the key '{}', and rehearses the model without it",
                       key.substr(0, kLongestShown));
  }
  if (*meant != key) {
    return fmt::format(
        "there is no key '{}', so it is skipped, as TIDL skips it without a word; did you mean {}?",
        key.substr(0, kLongestShown), *meant);
  }
  const auto* found = std::find_if(kUnrehearsedKeys.begin(), kUnrehearsedKeys.end(),
                                   [&](const UnrehearsedKey& each) { return each.key == key; });
  if (found == kUnrehearsedKeys.end() || is_as_if_absent(*found, value)) {
    return std::nullopt;
  }
  return fmt::format("{} = {} is not rehearsed: {}", key,
                     python_literal(value).substr(0, kLongestShown), found->effect);
}

}  // namespace plumb::tidl
