#include "data/decoder_inputs.h"

#include <numeric>

#include "support/error.h"

namespace plumb {
namespace {

/// A matrix with `element(row, column)` in each place, for one of the decoder's inputs.
template <typename Element>
Tensor input_of(const DecoderBindings& decoder, size_t input, int64_t rows, int64_t columns,
                const Element& element) {
  Tensor matrix = Tensor::uninitialized(DType::Int64, {rows, columns});
  const std::span<int64_t> values = matrix.mutable_values<int64_t>();
  for (int64_t i = 0; i < matrix.size(); ++i) {
    values[i] = element(i / columns, i % columns);
  }
  return matrix.converted(decoder.inputs[input].dtype);
}

Tensor ones_for(const DecoderBindings& decoder, size_t input, int64_t rows, int64_t columns) {
  return input_of(decoder, input, rows, columns, [](int64_t /*row*/, int64_t /*i*/) { return 1; });
}

Tensor cache_positions(const DecoderBindings& decoder, int64_t begin, int64_t end) {
  const auto count_on = [&](int64_t /*row*/, int64_t i) { return begin + i; };
  return input_of(decoder, decoder.cache_positions, 1, end - begin, count_on)
      .reshaped({end - begin});
}

Tensor cache_flag(const DecoderBindings& decoder, bool has_past) {
  const Value& flag = decoder.inputs[decoder.cache_flag];
  const bool is_scalar = flag.declared && flag.declared->empty();
  return Tensor::of<bool>(is_scalar ? Shape() : Shape{1}, {has_past}).converted(flag.dtype);
}

Tensor columns_of(const Tensor& matrix, int64_t begin, int64_t end) {
  const int64_t width = matrix.shape().back();
  const auto size = static_cast<int64_t>(size_of(matrix.dtype()));
  Tensor part = Tensor::uninitialized(matrix.dtype(), {matrix.shape().front(), end - begin});
  for (int64_t row = 0; row < matrix.shape().front(); ++row) {
    std::copy_n(matrix.data() + (row * width + begin) * size, (end - begin) * size,
                part.mutable_data() + row * (end - begin) * size);
  }
  return part;
}

/// The tokens that the given tensors of the cache hold.
int64_t past_length(const DecoderBindings& decoder, const Tensors& inputs) {
  for (const CachePair& pair : decoder.caches) {
    if (pair.kind == CachePair::Kind::Growing && inputs[pair.past]) {
      return inputs[pair.past].shape()[pair.length_axis];
    }
  }
  return 0;
}

/// One tensor of the cache before any token: its open length is 0, and a fixed state is zeros.
Tensor blank_cache(const DecoderBindings& decoder, const CachePair& pair, int64_t batch) {
  const Value& past = decoder.inputs[pair.past];
  Shape shape;
  for (const Dim& dim : past.declared.value()) {
    shape.push_back(dim.is_fixed() ? dim.size : (shape.size() == pair.batch_axis ? batch : 0));
  }
  return {past.dtype, shape};
}

void supply_caches(const DecoderBindings& decoder, int64_t past, Tensors& inputs) {
  for (const CachePair& pair : decoder.caches) {
    if (!inputs[pair.past] && past > 0) {
      fail(ErrorKind::Usage, "it has a part of the cache, but not '{}'; give all of it, or none",
           decoder.inputs[pair.past].name);
    }
    if (!inputs[pair.past]) {
      inputs[pair.past] = blank_cache(decoder, pair, batch_of(decoder, inputs));
    }
  }
}

Tensor positions_for(const DecoderBindings& decoder, const Tensors& inputs, int64_t past) {
  const int64_t batch = batch_of(decoder, inputs);
  const int64_t total = past + length_of(decoder, inputs);
  std::vector<int64_t> kept(static_cast<size_t>(batch * total), 1);
  if (decoder.mask != kNone) {
    if (const Tensor& mask = inputs[decoder.mask]; mask.shape() != Shape{batch, total}) {
      fail(ErrorKind::Usage,
           "'{}' is {}, but must be {}x{} for the positions to follow from it; give '{}' too",
           decoder.inputs[decoder.mask].name, to_string(mask.shape()), batch, total,
           decoder.inputs[decoder.positions].name);
    }
    kept = inputs[decoder.mask].to_int64s();
  }
  for (auto row = kept.begin(); row != kept.end(); row += total) {
    std::partial_sum(row, row + total, row);
  }
  return input_of(decoder, decoder.positions, batch, total - past, [&](int64_t row, int64_t i) {
    return std::max<int64_t>(kept[row * total + past + i] - 1, 0);
  });
}

void require_tokens(const DecoderBindings& decoder, const Tensor& tokens) {
  if (tokens.rank() != 2 || tokens.size() == 0) {
    fail(ErrorKind::Usage, "'{}' is {}, but must be batch x length, with at least one token",
         decoder.inputs[decoder.tokens].name, to_string(tokens.shape()));
  }
  // A lookup would count from the end of its table.
  if (const int64_t least = std::ranges::min(tokens.to_int64s()); least < 0) {
    fail(ErrorKind::Usage,
         "'{}' holds {}, but no token is negative; give the tokens, not the labels",
         decoder.inputs[decoder.tokens].name, least);
  }
}

void require_readable_padding(const DecoderBindings& decoder, const Tensors& inputs) {
  if (decoder.takes_left_padding || decoder.mask == kNone) {
    return;
  }
  const std::vector<int64_t> mask = inputs[decoder.mask].to_int64s();
  const size_t length = mask.size() / static_cast<size_t>(batch_of(decoder, inputs));
  for (size_t i = 1; length > 0 && i < mask.size(); ++i) {
    if (i % length != 0 && mask[i - 1] == 0 && mask[i] != 0) {
      fail(ErrorKind::Usage,
           "'{}' has padding on the left, and GroupQueryAttention would attend to that; give each "
           "text by itself",
           decoder.inputs[decoder.mask].name);
    }
  }
}

/// The inputs that have an element for each of a step's own tokens.
std::vector<size_t> inputs_by_token(const DecoderBindings& decoder) {
  std::vector<size_t> inputs = decoder.by_token;
  inputs.insert(inputs.end(), {decoder.tokens, decoder.positions});
  std::erase(inputs, kNone);
  return inputs;
}

}  // namespace

Tensors complete_inputs(const DecoderBindings& decoder, Tensors inputs) {
  const auto lacks = [&](size_t input) { return input != kNone && !inputs[input]; };
  if (std::all_of(inputs.begin(), inputs.end(), [](const Tensor& x) { return bool{x}; })) {
    return inputs;
  }
  require_tokens(decoder, inputs[decoder.tokens]);
  const int64_t past = past_length(decoder, inputs);
  const int64_t batch = batch_of(decoder, inputs);
  const int64_t total = past + length_of(decoder, inputs);
  supply_caches(decoder, past, inputs);
  if (lacks(decoder.mask)) {
    inputs[decoder.mask] = ones_for(decoder, decoder.mask, batch, total);
  }
  require_readable_padding(decoder, inputs);
  if (lacks(decoder.positions)) {
    inputs[decoder.positions] = positions_for(decoder, inputs, past);
  }
  if (lacks(decoder.cache_positions)) {
    inputs[decoder.cache_positions] = cache_positions(decoder, past, total);
  }
  if (lacks(decoder.cache_flag)) {
    inputs[decoder.cache_flag] = cache_flag(decoder, past > 0);
  }
  if (lacks(decoder.encoder_mask)) {
    const Shape& states = inputs[decoder.encoder_states].shape();
    inputs[decoder.encoder_mask] =
        ones_for(decoder, decoder.encoder_mask, batch, states.size() > 1 ? states[1] : 1);
  }
  return inputs;
}

void require_prompt(const DecoderBindings& decoder, const Tensors& inputs) {
  const Tensor& tokens = inputs[decoder.tokens];
  require_tokens(decoder, tokens);
  if (past_length(decoder, inputs) > 0) {
    fail(ErrorKind::Usage,
         "a generation starts from an empty cache, but the past tensors hold {} tokens; leave "
         "them out, and give the whole prompt",
         past_length(decoder, inputs));
  }
  std::vector<size_t> matrices = inputs_by_token(decoder);
  matrices.push_back(decoder.mask);
  for (const size_t input : matrices) {
    if (input != kNone && inputs[input].shape() != tokens.shape()) {
      fail(ErrorKind::Usage, "'{}' is {}, but must be {}, as the tokens are",
           decoder.inputs[input].name, to_string(inputs[input].shape()), to_string(tokens.shape()));
    }
  }
  require_readable_padding(decoder, inputs);
  const int64_t length = length_of(decoder, inputs);
  const std::vector<int64_t> last =
      decoder.mask == kNone ? std::vector<int64_t>()
                            : columns_of(inputs[decoder.mask], length - 1, length).to_int64s();
  if (const auto padded = std::find(last.begin(), last.end(), 0); padded != last.end()) {
    fail(ErrorKind::Usage,
         "row {} of '{}' ends with padding, which would be continued in place of the prompt; pad "
         "on the left",
         padded - last.begin(), decoder.inputs[decoder.mask].name);
  }
}

Tensors with_left_padding(const DecoderBindings& decoder, Tensors prompt) {
  require_prompt(decoder, prompt);
  const int64_t length = length_of(decoder, prompt);
  const std::vector<int64_t> mask = prompt[decoder.mask].to_int64s();
  prompt[decoder.mask] =
      input_of(decoder, decoder.mask, batch_of(decoder, prompt), length,
               [&](int64_t row, int64_t i) { return i < length / 2 ? 0 : mask[row * length + i]; });
  if (decoder.positions != kNone) {
    prompt[decoder.positions] = positions_for(decoder, prompt, 0);
  }
  return prompt;
}

Tensors continued(const DecoderBindings& decoder, Tensors sequence, const Tensor& tokens) {
  require_tokens(decoder, tokens);
  const int64_t batch = batch_of(decoder, sequence);
  const int64_t length = length_of(decoder, sequence);
  const int64_t count = tokens.shape().back();
  const auto extend = [&](size_t input, const auto& next) {
    if (input != kNone) {
      const std::vector<int64_t> old = sequence[input].to_int64s();
      sequence[input] =
          input_of(decoder, input, batch, length + count, [&](int64_t row, int64_t i) {
            return i < length ? old[row * length + i]
                              : next(row, i - length, old[(row + 1) * length - 1]);
          });
    }
  };
  const std::vector<int64_t> ids = tokens.to_int64s();
  extend(decoder.tokens,
         [&](int64_t row, int64_t i, int64_t /*last*/) { return ids[row * count + i]; });
  extend(decoder.mask, [](int64_t /*row*/, int64_t /*i*/, int64_t /*last*/) { return int64_t{1}; });
  extend(decoder.positions, [](int64_t /*row*/, int64_t i, int64_t last) { return last + 1 + i; });
  for (const size_t input : decoder.by_token) {
    extend(input, [](int64_t /*row*/, int64_t /*i*/, int64_t last) { return last; });
  }
  if (decoder.cache_positions != kNone) {
    sequence[decoder.cache_positions] = cache_positions(decoder, 0, length + count);
  }
  return sequence;
}

Tensors step_of(const DecoderBindings& decoder, Tensors sequence, int64_t begin, int64_t end) {
  for (const size_t input : inputs_by_token(decoder)) {
    sequence[input] = columns_of(sequence[input], begin, end);
  }
  if (decoder.mask != kNone) {
    sequence[decoder.mask] = columns_of(sequence[decoder.mask], 0, end);
  }
  if (decoder.cache_positions != kNone) {
    sequence[decoder.cache_positions] = cache_positions(decoder, begin, end);
  }
  if (decoder.cache_flag != kNone) {
    sequence[decoder.cache_flag] = cache_flag(decoder, begin > 0);
  }
  return sequence;
}

}  // namespace plumb
