#pragma once

// Finds what a program has done to a tensor on its way into a buffer.
// 1. The buffer's size gives the element types and the arrangements that are possible.
// 2. Each is screened on pairs of elements whose expected values differ much, by whether the buffer
//    rises and falls with them. No scale or stray value changes that, and the cost does not grow
//    with the tensor (landmarks.h).
// 3. A scale and an offset are fitted to the best, on about 2,000 elements. The explanation with
//    the fewest mistakes wins, in round numbers where those do as well (scaling.h).
// 4. Among so many guesses, some fit by chance. So the bits of the values that an explanation gets
//    right are counted, and must exceed the bits that it takes to choose it among the guesses by
//    `kSpareEvidence`. One that is not exact must also reach `kLeastAgreement`, and follow the
//    differences between neighbouring elements.
//
// The caller then restores the whole tensor and compares it, allowing for rounding or truncation in
// the stored type. Resizing and cropping are not undone.

#include <optional>

#include "buffers/explanation.h"

namespace plumb::buffers {

/// The simplest combination of element type, layout and scaling that fits the data, if any does.
/// The fit need not be exact. Without `allow_padding`, only readings with exactly the target's
/// number of elements are tried.
std::optional<Explanation> find_explanation(const Target& target, const DumpedTensor& actual,
                                            bool allow_padding = true);

}  // namespace plumb::buffers
