#pragma once

// Each file of this folder lists its own operators.

#include <string_view>

namespace plumb {

class OpList;

/// The operators that ONNX Runtime's optimizers and quantizers write. It defines what they mean.
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";

void add_fused_ops(OpList& list);
void add_group_query_ops(OpList& list);
void add_multi_head_ops(OpList& list);
void add_packed_weight_ops(OpList& list);
void add_qlinear_ops(OpList& list);
void add_skip_normalization_ops(OpList& list);

}  // namespace plumb
