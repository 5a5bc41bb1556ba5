#pragma once

// Pairs the tensors of two models, on one sample. Unlike a dump's, they have known types and
// layouts, and the model can be run again from any of them, which is how a wrong one is placed.

#include "align/interpreter.h"
#include "align/model_span.h"
#include "align/reference_run.h"

namespace plumb {

struct ModelAlignment {
  ReferenceRun reference;
  std::vector<Counterpart> counterparts;  ///< By value of the model.
  TensorValues values;                    ///< The model's, with the reference's where it has them.
  std::vector<bool> is_data;              ///< Whether each depends on the inputs.

  /// The span that ends with a computed value.
  ModelSpan span_before(const Graph& model, ValueId end) const;
};

/// Both graphs are in float32, and the model's integer operators are written out. `sound_db` is the
/// ratio that a span of floats reaches if it computes what the reference does.
ModelAlignment align_models(const Graph& model, const Graph& reference, const Sample& sample,
                            Workspace& workspace, double sound_db);

}  // namespace plumb
