#pragma once

// The shaders, for the groups of a trace.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/vulkan/site.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/nn/window.h"

namespace plumb::vulkan {

// Each of these returns false, having defined nothing, if the group is not one that it can lower.

bool lower_product(const Site& site);
bool lower_attention(const Site& site);
bool lower_pool(const Site& site);
bool lower_reduce(const Site& site);
bool lower_along_rows(const Site& site);
bool lower_resize(const Site& site);
bool lower_by_positions(const Site& site);
bool lower_integer(const Site& site);
void lower_pointwise(const Site& site);

/// Whether one shader should take an attention whose first product has these sizes.
bool suits_attention(const Adapter& adapter, const MatMulSizes& scores);

/// What follows a sum: it gives the formula that ends in the result, from its argument on.
using Epilogue = std::function<void(FormulaWriter&)>;

/// The zero points of two quantized factors: one for the left, and one for each channel.
struct ZeroPoints {
  View left;
  View right;
};

/// A convolution or a matrix product of the head's first two inputs.
bool emit_product(const Site& site, const Op& product, const std::optional<ZeroPoints>& zeros,
                  const Epilogue& epilogue);

/// The head's product, in another form: dense stacks of floats, both with the depth innermost.
void emit_stacked_product(const Site& site, std::string kernel, const View& left, const View& right,
                          const View& result);

bool emit_winograd(const Site& site, const Conv& conv, const Epilogue& epilogue);

enum class Fold : int64_t { Sum, SumOfMagnitudes, SumOfSquares, Max, Min };

/// Whether `emit_reduction` can fold so many elements into one.
bool can_reduce(int64_t count);

/// `result` has the rank of `input`, and 1 on each axis that is reduced.
void emit_reduction(DeviceBuilder& builder, const View& input, const View& result, Fold fold,
                    const Epilogue& epilogue);

struct Sliding {
  enum Kind : int64_t { kWeighted, kSum, kMax };

  Kind kind = kSum;
  std::string kernel;
  Window window;
  View image;
  View weights;
  std::optional<ZeroPoints> zeros;
};

/// A depthwise convolution or a pool.
bool emit_sliding(const Site& site, const Sliding& sliding, const Epilogue& epilogue);

/// The fields of shaders/window.glsl's `Window`. Nothing if it is beyond the shaders.
std::optional<std::vector<int64_t>> window_arguments(const Window& window);

/// With its last two axes exchanged.
View transposed(const View& matrices);

/// Whether each filter reads one channel of its own.
bool is_depthwise(const Conv& conv, const Shape& weights);

/// A vector with a value for each channel, as a view that broadcasts to an image of that rank.
View per_channel(const View& values, size_t rank);

}  // namespace plumb::vulkan
