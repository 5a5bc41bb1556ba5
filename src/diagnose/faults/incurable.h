#pragma once

#include "diagnose/finding.h"
#include "diagnose/subject.h"
#include "diagnose/verdict/judge.h"

namespace plumb {

/// What can be said of a failure that is still there with every layer in float32: an output is
/// typed too narrowly, the damage is in the file, or the model is not the reference's twin.
Finding explain_incurable(const Subject& subject, Judge& judge, const SampleIds& samples);

}  // namespace plumb
