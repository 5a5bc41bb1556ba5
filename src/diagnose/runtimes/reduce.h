#pragma once

#include "diagnose/runtimes/fault.h"

namespace plumb {

/// The smallest model found that still shows a fault.
struct ReducedModel {
  Trial trial;
  Recording expected;                  ///< plumb's outputs.
  std::string account;                 ///< What goes wrong, in sentences.
  const SourceFile* source = nullptr;  ///< If its nodes are still the file's own.
  bool has_random_weights = false;
};

/// Nothing, if no part of the model shows the fault by itself.
std::optional<ReducedModel> reduce(const Bisection& bisection, const RuntimeFault& fault);

/// The same model with made-up weights and inputs of like size. Nothing, if it no longer fails.
std::optional<ReducedModel> with_random_weights(const Bisection& bisection,
                                                const RuntimeFault& fault,
                                                const ReducedModel& reduction);

}  // namespace plumb
