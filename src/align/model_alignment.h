#pragma once

// Pairs the tensors of two models, on one sample. Unlike a dump's, they have known types and
// layouts, and the model can be run again from any of them, which is how a wrong one is placed.
//
// 1. The reference runs, and all its tensors are kept.
// 2. The model runs node by node. Each result is looked for among the reference's by a few hundred
//    of its values, and then compared whole (recognize.h).
// 3. From a tensor that is found, the run goes on with the reference's values. So an error shows
//    only where it starts, and what follows can still be recognized.
// 4. A wrong tensor resembles nothing. When several layers go by without a counterpart, or a span
//    is not sound, the reference's next tensors are tried in the place of each. The one after which
//    later layers agree again is taken, and the run goes back to it.
//
// The body of an If, a Loop or a Scan counts as one node.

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
