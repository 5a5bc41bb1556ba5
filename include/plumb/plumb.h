#pragma once

// plumb's C++ interface, for C++17 and later. docs/embedding.md is its guide.
//
//   const plumb::Engine engine = plumb::load("model.plumb");
//   plumb::Context context(engine);
//   const plumb::Tensors results = context.run({{"image", plumb::view(pixels, {1, 3, 224, 224})}});
//   const float* logits = results["logits"].data<float>();
//
// Later releases only add to these headers. Options may grow, though, so each minor release has its
// own soname and needs a rebuild. Every callback is called on the thread that started the job.

#include <plumb/v1/convert.h>
#include <plumb/v1/data.h>
#include <plumb/v1/diagnose.h>
#include <plumb/v1/diff.h>
#include <plumb/v1/engine.h>
#include <plumb/v1/error.h>
#include <plumb/v1/generate.h>
#include <plumb/v1/inspect.h>
#include <plumb/v1/measure.h>
#include <plumb/v1/tensor.h>

// The symbols are in plumb::v1, so they cannot clash with the library's inner classes of the same
// names. Code that uses those too includes the headers above, and not this one.
namespace plumb {
using namespace v1;
}  // namespace plumb
