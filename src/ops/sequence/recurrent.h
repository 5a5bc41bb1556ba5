#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ops/nn/named_activation.h"
#include "ops/trace.h"

namespace plumb {

class OpReader;

/// What RNN, GRU and LSTM share. The inputs of all steps are projected in one product, and the
/// steps are then unrolled. A subclass supplies the step. A sequence of length 0 ends in its
/// initial state.
class RecurrentLayer : public CompositeOp {
 public:
  std::vector<DType> output_types(InputTypes inputs) const final;
  Terms expand(Trace& trace, InputList<Term> inputs) const final;

 protected:
  /// Each is batch x hidden. Only LSTM has a cell.
  struct State {
    Term hidden;
    Term cell;
  };

  /// The parameters of one direction.
  struct Cell {
    int64_t size;
    Term recurrence;  ///< hidden x (gates x hidden), ready to be multiplied from the left.
    Term bias;        ///< That of the recurrence, or absent.
    Term peepholes;   ///< Those of three gates, or absent.
    std::span<const NamedActivation> activations;
  };

  /// The next state, from one step's projected input, which is batch x (gates x hidden).
  using Step = std::function<State(Term projected, State state)>;

  RecurrentLayer(OpReader& reader, int64_t gates, const std::vector<std::string>& activations);

  /// Work that is the same for all steps is done here, once.
  virtual Step make_step(Trace& trace, const Cell& cell) const = 0;

  /// A gate's activation, with its input clipped if the node asks for that.
  Term activate(Trace& trace, const NamedActivation& activation, Term x) const;

 private:
  enum class Direction { Forward, Reverse, Both };

  struct Sizes {
    int64_t steps;
    int64_t batch;
    int64_t hidden;
  };

  /// One direction's results, each with an axis of size one for the direction.
  struct Pass {
    Term sequence;
    State last;
  };

  int64_t directions() const { return direction_ == Direction::Both ? 2 : 1; }
  bool has_cell() const { return is("LSTM"); }

  void read_activations(OpReader& reader, const std::vector<std::string>& defaults);
  Sizes check_shapes(const Trace& trace, const Terms& inputs) const;
  Pass run_direction(Trace& trace, const Terms& inputs, const Sizes& sizes, Term active,
                     int64_t index) const;

  int64_t gates_;
  Direction direction_;
  bool is_batch_first_;
  std::optional<int64_t> hidden_size_;
  std::optional<float> clip_;
  std::vector<NamedActivation> activations_;
};

}  // namespace plumb
