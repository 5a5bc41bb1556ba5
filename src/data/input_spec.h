#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/notes.h"
#include "graph/graph.h"
#include "ops/quantized/quant_params.h"

namespace plumb {

/// What one input of a graph takes.
struct InputSpec {
  std::string name;
  DType dtype = DType::Undefined;
  std::optional<DeclaredShape> shape;
  Limits limits;
  std::optional<QuantParams> levels;  ///< If its integers stand for reals.
  bool is_optional = false;           ///< A decoder's, which plumb supplies if a sample lacks it.
  std::string if_missing;             ///< What to tell a user whose sample lacks it, if anything.
};

/// Whether floats from `least` to `most` are meant as the reals that an input's levels stand for.
/// They are, unless they lie far outside the range of those.
bool are_reals_for(const InputSpec& input, double least, double most);

/// Such floats as levels, with a note.
Tensor quantized_for(const InputSpec& input, const Tensor& reals, Notes& notes);

/// The other spelling of a tensor's name in TensorFlow: "x:0" for "x", and "x" for "x:0".
std::string other_spelling(const std::string& name);

/// "input 'x' (float32, [batch]x3)", for messages.
std::string describe(const InputSpec& input);

/// "'a' and 'b'".
std::string quoted_names(std::span<const std::string> names);
std::string quoted_names(std::span<const InputSpec> inputs);

/// The name, perhaps empty, and the sizes of "[NAME=]1x3x224x224".
std::pair<std::string, Shape> parse_shape_request(std::string_view request);

/// The graph's inputs, with the sizes of `shapes` ("[NAME=]1x3x224x224") filled in. A size given
/// for a symbolic dimension applies to every input that uses the symbol.
std::vector<InputSpec> input_specs(const Graph& graph, std::span<const std::string> shapes);

/// `data` in the input's type. Fails, with the likely reason, if its shape does not fit or its
/// values would change. Rounding from float64 to float32 is allowed, and rounding to a narrow float
/// if `round_to_narrow`. A shape is never rearranged: the error says what would fit.
Tensor fit_to_input(const Tensor& data, const InputSpec& input, bool round_to_narrow, Notes& notes);

}  // namespace plumb
