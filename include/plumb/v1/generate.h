#pragma once

// Language models: see docs/language-models.md.

#include <plumb/v1/engine.h>

namespace plumb::v1 {

/// Runs a decoder token by token, and keeps its cache between the calls. It keeps the engine alive.
/// It serves one sequence, or one batch of them, and one call at a time.
class PLUMB_API Generator {
 public:
  /// Throws, saying which tensors are unpaired, unless the engine is a decoder.
  explicit Generator(const Engine& engine, const ContextOptions& options = {});
  Generator(Generator&& other) noexcept;
  Generator& operator=(Generator&& other) noexcept;
  ~Generator();

  /// Forgets any earlier sequence, and reads a prompt. That is the tokens, batch x length, under
  /// their input's name or under "". It may also have a mask, with any padding on the left, and an
  /// encoder's result. Gives the logits of the next token, as float32, batch x vocabulary.
  Tensor start(const Tensors& prompt);

  /// The same for further tokens: integers, batch x count. If it throws, the sequence is as it was.
  Tensor append(const Tensor& tokens);

  /// Starts with the prompt, and takes the likeliest token `count` times. Gives those as int64,
  /// batch x count. A row ends with one of `stop_tokens`, which is repeated until all have ended.
  Tensor generate(const Tensors& prompt, int64_t count,
                  const std::vector<int64_t>& stop_tokens = {});

  /// The tokens that it has read, which leaves out the last that `generate` gave.
  int64_t length() const noexcept;

 private:
  class PLUMB_HIDDEN State;
  State& state();

  std::unique_ptr<State> state_;
};

}  // namespace plumb::v1
