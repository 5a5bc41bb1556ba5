#pragma once

#include <span>
#include <string_view>

#include "ops/trace.h"

namespace plumb {

/// An activation that an attribute names, as in recurrent and fused layers.
class NamedActivation {
 public:
  /// Takes what parameters it needs from the front of `alphas` and `betas`, as far as they last.
  /// Fails on a name that it does not know.
  NamedActivation(std::string_view name, std::span<const float>& alphas,
                  std::span<const float>& betas);

  Term apply(Trace& trace, Term x) const;

 private:
  std::string_view type_;
  int parameter_count_ = 0;
  float alpha_ = 0;
  float beta_ = 0;
};

}  // namespace plumb
