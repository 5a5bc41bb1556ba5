/* acme::Upsample repeats each pixel of an NCHW tensor `factor` times across and down.
 *
 *   cc -shared -fPIC -O2 $(pkg-config --cflags plumb) upsample.c -o libupsample.so
 *   plumb run model.onnx --plugin libupsample.so --input photos/ -o results/
 */

#include <plumb/plugin.h>

enum { kRank = 4, kMostFactor = 64 };

static void shapes(plumb_call* call) {
  const plumb_operand* x = &call->inputs[0];
  const int64_t factor = call->integer(call, "factor", 2);
  if (x->type != PLUMB_FLOAT32 || x->rank != kRank) {
    call->fail(call, "the input must be floats, as NCHW");
    return;
  }
  if (factor < 1 || factor > kMostFactor) {
    call->fail(call, "factor must be from 1 to 64");
    return;
  }
  const int64_t shape[kRank] = {x->shape[0], x->shape[1], x->shape[2] * factor,
                                x->shape[3] * factor};
  call->set_shape(call, 0, kRank, shape);
}

/* It is called only on inputs that the shape rule has accepted. */
static void evaluate(plumb_call* call) {
  const plumb_operand* x = &call->inputs[0];
  const int64_t factor = call->integer(call, "factor", 2);
  const int64_t shape[kRank] = {x->shape[0], x->shape[1], x->shape[2] * factor,
                                x->shape[3] * factor};
  float* to = call->output(call, 0, PLUMB_FLOAT32, kRank, shape);
  if (to == NULL) {
    return;
  }
  for (int64_t row = 0; row < shape[0] * shape[1] * shape[2]; ++row) {
    const float* from = (const float*)x->data + row / factor * x->shape[3];
    for (int64_t column = 0; column < shape[3]; ++column) {
      *to++ = from[column / factor];
    }
  }
}

static const plumb_operator operators[] = {{
    .struct_size = sizeof(plumb_operator),
    .domain = "acme",
    .name = "Upsample",
    .first_version = 1,
    .last_version = 1,
    .required_inputs = 1,
    .output_count = 1,
    .attributes = "factor",
    .shapes = shapes,
    .evaluate = evaluate,
}};

const plumb_plugin* plumb_plugin_entry(void) {
  static const plumb_plugin plugin = {
      .struct_size = sizeof(plumb_plugin),
      .abi = PLUMB_PLUGIN_ABI,
      .name = "acme-upsample",
      .operators = operators,
      .operator_count = sizeof(operators) / sizeof(operators[0]),
  };
  return &plugin;
}
