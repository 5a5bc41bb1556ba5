#pragma once

// How a float model is repaired.
// 1. The faults are found as in a check, but with a goal of `kFloatAimDb` above the pass mark.
//    Where that is out of reach, or rounding is diffuse, the search settles for less.
// 2. For each fault, the edits of its `CauseRule` are run, the gentlest first, and the first that
//    is about as accurate as float32 nodes is kept. Otherwise the region stays in float32. Other
//    copies of a broken block get the same, since the next sample may break those
//    (choose_repairs.h).
// 3. An edit that may alter the float32 function must also pass on derived inputs: a raised epsilon
//    can ruin quiet ones, and a clamped mask can work only because of rounding (stress_test.h).
// 4. A NaN or an infinity on zero or wholly masked inputs is repaired, even if no sample shows it
//    (latent_faults.h).
// 5. A few more nodes stay in float32 if that buys headroom (remedies/headroom.h).
//
// A rule of the user's for a layer is never overridden. Missing the mark on a derived input is
// reported but fails nothing, since float16 has a narrow range and such data may never occur.

#include <memory>

#include "diagnose/floats/float_under_test.h"
#include "diagnose/repair.h"

namespace plumb {

/// How far above the pass mark a float repair aims.
inline constexpr double kFloatAimDb = 10;

/// The model must outlive the search.
std::unique_ptr<RepairSearch> search_float_repairs(const FloatUnderTest& model,
                                                   const SampleIds& samples,
                                                   const RepairOptions& options);

}  // namespace plumb
