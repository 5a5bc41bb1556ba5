#include "data/input_spec.h"

#include <cmath>

#include "graph/decoder_bindings.h"
#include "measure/figures.h"
#include "ops/quantized/real_bindings.h"
#include "support/error.h"
#include "support/parse_number.h"
#include "support/text.h"
#include "tensor/low_bit_tensors.h"

namespace plumb {
namespace {

Shape parse_sizes(std::string_view text) {
  Shape shape;
  for (size_t start = 0; text != "scalar" && start <= text.size();) {
    const size_t end = std::min(text.find_first_of("xX,", start), text.size());
    const std::optional<int64_t> size = parse_number<int64_t>(text.substr(start, end - start));
    if (!size) {
      fail(ErrorKind::Usage, "expected sizes such as 1x3x224x224, found '{}'", text);
    }
    shape.push_back(*size);
    start = end + 1;
  }
  element_count(shape);
  return shape;
}

InputSpec& input_for_shape(std::vector<InputSpec>& inputs, std::string_view request) {
  const size_t equals = request.rfind('=');
  if (equals == std::string_view::npos && inputs.size() == 1) {
    return inputs.front();
  }
  const std::string given(request.substr(0, equals));
  for (const std::string& name : {given, other_spelling(given)}) {
    for (InputSpec& input : inputs) {
      if (equals != std::string_view::npos && input.name == name) {
        return input;
      }
    }
  }
  fail(ErrorKind::Usage, "expected NAME=SIZES, where NAME is an input; the model has {}",
       quoted_names(inputs));
}

/// Fixes the sizes of one input, and returns the symbols that they stand for.
DeclaredShape fix_sizes(InputSpec& input, const Shape& sizes) {
  if (input.shape && !fits(*input.shape, sizes)) {
    fail(ErrorKind::BadShape, "it does not fit {}; only open sizes can be chosen", describe(input));
  }
  DeclaredShape fixed;
  DeclaredShape symbols;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    fixed.push_back({.size = sizes[axis]});
    if (input.shape && !(*input.shape)[axis].symbol.empty()) {
      symbols.push_back({sizes[axis], (*input.shape)[axis].symbol});
    }
  }
  input.shape = fixed;
  return symbols;
}

void fill_symbols(DeclaredShape& shape, const DeclaredShape& symbols) {
  for (Dim& dim : shape) {
    for (const Dim& known : symbols) {
      if (!dim.is_fixed() && dim.symbol == known.symbol) {
        dim = {.size = known.size};
      }
    }
  }
}

Shape with_batch(Shape shape) {
  shape.insert(shape.begin(), 1);
  return shape;
}

/// What would make `shape` fit, if it is one of the usual mistakes.
std::string shape_advice(const DeclaredShape& declared, const Shape& shape) {
  const size_t rank = shape.size();
  if (fits(declared, with_batch(shape))) {
    return "; the batch axis is missing, so save x[None]";
  }
  if (rank > 0 && fits(declared, Shape(shape.begin() + 1, shape.end()))) {
    return shape[0] == 1 ? "; it has one axis too many, so save x[0]"
                         : "; several samples go in one .npy, or in an .npz each";
  }
  if (rank == 4 && fits(declared, {shape[0], shape[3], shape[1], shape[2]})) {
    return "; it looks like NHWC where the model wants NCHW, so save x.transpose(0, 3, 1, 2)";
  }
  if (rank == 4 && fits(declared, {shape[0], shape[2], shape[3], shape[1]})) {
    return "; it looks like NCHW where the model wants NHWC, so save x.transpose(0, 2, 3, 1)";
  }
  if (rank == 3 && fits(declared, {1, shape[2], shape[0], shape[1]})) {
    return "; it looks like HWC where the model wants NCHW, so save x.transpose(2, 0, 1)[None]";
  }
  if (rank == 4 && fits(declared, {shape[0], shape[1], shape[3], shape[2]})) {
    return "; are height and width swapped?";
  }
  if (rank > 0 && rank == declared.size()) {
    Shape rebatched = shape;
    rebatched[0] = declared[0].size;
    if (declared[0].is_fixed() && fits(declared, rebatched)) {
      return fmt::format("; the model's first size is fixed at {}", declared[0].size);
    }
  }
  return "";
}

/// The first value that `converted` does not hold as `original` does.
std::optional<double> first_changed(const Tensor& original, const Tensor& converted,
                                    bool may_round) {
  const std::vector<double> before = original.to_doubles();
  const std::vector<double> after = converted.to_doubles();
  // Doubles cannot tell large integers apart, so integers must also survive a round trip.
  const Tensor returned = converted.converted(original.dtype());
  const size_t width = size_of(original.dtype());
  for (size_t i = 0; i < before.size(); ++i) {
    const std::byte* element = original.data() + i * width;
    const bool came_back = is_float(original.dtype()) || is_float8(original.dtype()) ||
                           std::equal(element, element + width, returned.data() + i * width);
    const bool is_same = before[i] == after[i] || (std::isnan(before[i]) && std::isnan(after[i]));
    if (!(is_same && came_back) && !(may_round && std::isfinite(after[i]))) {
      return before[i];
    }
  }
  return std::nullopt;
}

Tensor fit_type(const Tensor& data, const InputSpec& input, bool round_to_narrow, Notes& notes) {
  if (input.levels && is_float(data.dtype())) {
    if (const Range range = range_of(data); range.nans() == 0 && range.infinities() == 0 &&
                                            are_reals_for(input, range.min(), range.max())) {
      return quantized_for(input, data, notes);
    }
  }
  Tensor converted = Tensor::uninitialized(input.dtype, data.shape());
  convert_without_saturation(data, converted);
  const std::string_view from = name_of(data.dtype());
  const std::string_view to = name_of(input.dtype);
  const bool narrows = is_narrow_float(input.dtype);
  if (narrows && round_to_narrow) {
    notes.add(fmt::format("{} data was rounded to {} for input '{}'", from, to, input.name));
    return converted;
  }
  const bool may_round = data.dtype() == DType::Float64 && input.dtype == DType::Float32;
  if (const std::optional<double> changed = first_changed(data, converted, may_round)) {
    fail(ErrorKind::Usage,
         "the data is {}, and {} cannot hold its value {} exactly; save it as {}{}", from,
         describe(input), fmt::format("{:.9g}", *changed), to,
         narrows ? ", or add <<round-inputs>>" : "");
  }
  const bool may_be_pixels = data.dtype() == DType::UInt8 && is_float(input.dtype);
  notes.add(fmt::format("{} data was {} to {} for input '{}'{}", from,
                        may_round ? "rounded" : "converted", to, input.name,
                        may_be_pixels ? ", with no scaling" : ""));
  return converted;
}

}  // namespace

bool are_reals_for(const InputSpec& input, double least, double most) {
  // A range that was calibrated on other samples may cut off the ends of these.
  const double width = input.levels ? input.levels->high() - input.levels->low() : 0;
  return input.levels && least >= input.levels->low() - width / 4 &&
         most <= input.levels->high() + width / 4;
}

Tensor quantized_for(const InputSpec& input, const Tensor& reals, Notes& notes) {
  const QuantParams& levels = input.levels.value();
  notes.add(fmt::format("the data was quantized for input '{}', whose {} levels stand for {} to {}",
                        input.name, name_of(input.dtype), readable(levels.low()),
                        readable(levels.high())));
  return to_levels(reals, levels);
}

std::string other_spelling(const std::string& name) {
  return name.ends_with(":0") ? name.substr(0, name.size() - 2) : name + ":0";
}

std::string describe(const InputSpec& input) {
  return fmt::format("input '{}' ({}, {})", input.name, name_of(input.dtype),
                     input.shape ? to_string(*input.shape) : "any shape");
}

std::string quoted_names(std::span<const std::string> names) {
  std::vector<std::string> quoted;
  for (const std::string& name : names) {
    quoted.push_back(fmt::format("'{}'", name));
  }
  return names.empty() ? "none" : listed(quoted);
}

std::string quoted_names(std::span<const InputSpec> inputs) {
  std::vector<std::string> names;
  for (const InputSpec& input : inputs) {
    names.push_back(input.name);
  }
  return quoted_names(names);
}

std::pair<std::string, Shape> parse_shape_request(std::string_view request) {
  const size_t equals = request.rfind('=');
  const std::string_view name = equals == std::string_view::npos ? "" : request.substr(0, equals);
  return {std::string(name), parse_sizes(request.substr(equals + 1))};
}

std::vector<InputSpec> input_specs(const Graph& graph, std::span<const std::string> shapes) {
  std::vector<InputSpec> inputs;
  for (const ValueId id : graph.inputs()) {
    const Value& value = graph.value(id);
    inputs.push_back(
        {value.name, value.dtype, value.declared, graph.limits(), binding_params(graph, id)});
  }
  const std::optional<DecoderBindings> decoder = find_decoder(graph);
  const std::string obstacle = why_no_decoder(graph);
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i].is_optional = decoder && decoder->supplies(i);
    if (!obstacle.empty()) {
      inputs[i].if_missing =
          ". plumb supplies a decoder's cache, mask and positions, but here " + obstacle;
    }
  }
  DeclaredShape symbols;
  for (const std::string& request : shapes) {
    within("<<shape>> " + request, [&] {
      InputSpec& input = input_for_shape(inputs, request);
      const DeclaredShape more = fix_sizes(input, parse_shape_request(request).second);
      symbols.insert(symbols.end(), more.begin(), more.end());
    });
  }
  for (InputSpec& input : inputs) {
    if (input.shape) {
      fill_symbols(*input.shape, symbols);
    }
  }
  return inputs;
}

Tensor fit_to_input(const Tensor& data, const InputSpec& input, bool round_to_narrow,
                    Notes& notes) {
  if (input.shape && !fits(*input.shape, data.shape())) {
    fail(ErrorKind::BadShape, "data of shape {} does not fit {}{}", to_string(data.shape()),
         describe(input), shape_advice(*input.shape, data.shape()));
  }
  return data.dtype() == input.dtype ? data : fit_type(data, input, round_to_narrow, notes);
}

}  // namespace plumb
