#pragma once

#include <functional>

#include "diagnose/models/model_pair.h"
#include "diagnose/repair.h"

namespace plumb {

/// Repairs a model that arrived quantized: the fewest layers and tensors that are enough go back to
/// floats, with the reference's weights. `pair` aligns the two, and `variant` puts a graph under
/// the same test.
std::unique_ptr<RepairSearch> search_stored_repairs(
    EngineUnderTest& model, std::function<const ModelPair&(const Verdict&)> pair,
    std::function<std::shared_ptr<ModelUnderTest>(Graph)> variant);

}  // namespace plumb
