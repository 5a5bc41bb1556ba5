/* test::Faulty copies its input, except that its attribute `fault` makes it break one rule.
 * test::Tile has two outputs, a type rule, and a shape that an input's elements decide. */

#include <plumb/plugin.h>
#include <string.h>

#ifndef ABI
#define ABI PLUMB_PLUGIN_ABI
#endif

static int has_fault(plumb_call* call, const char* name) {
  const plumb_operand* fault = call->attribute(call, "fault");
  return fault != NULL && fault->type == PLUMB_TEXT &&
         strcmp(*(const char* const*)fault->data, name) == 0;
}

static void faulty_shapes(plumb_call* call) {
  const plumb_operand* x = &call->inputs[0];
  const int64_t wrong[] = {has_fault(call, "negative") ? -7 : 2, 5};
  if (has_fault(call, "rule") || has_fault(call, "negative")) {
    call->set_shape(call, 0, 2, wrong);
  } else if (!has_fault(call, "no shape")) {
    call->set_shape(call, has_fault(call, "index") ? 9 : 0, x->rank, x->shape);
  }
}

static void faulty_evaluate(plumb_call* call) {
  const plumb_operand* x = &call->inputs[0];
  if (has_fault(call, "refuses")) {
    call->fail(call, "not today");
  }
  if (has_fault(call, "no output")) {
    return;
  }
  const plumb_type type = has_fault(call, "type") ? PLUMB_INT32 : PLUMB_FLOAT32;
  float* y = call->output(call, 0, type, x->rank, x->shape);
  const int64_t count = x->size + has_fault(call, "long") - has_fault(call, "short");
  for (int64_t i = 0; y != NULL && i < count; ++i) {
    y[i] = ((const float*)x->data)[i % x->size];
  }
}

static void tile_types(plumb_call* call) {
  call->set_type(call, 0, PLUMB_FLOAT32);
  call->set_type(call, 1, PLUMB_INT64);
}

static int64_t tiled_size(const plumb_call* call) {
  return call->inputs[0].size * *(const int64_t*)call->inputs[1].data;
}

static void tile_shapes(plumb_call* call) {
  const int64_t size = tiled_size(call);
  call->set_shape(call, 0, 1, &size);
  call->set_shape(call, 1, 0, NULL);
}

static void tile_evaluate(plumb_call* call) {
  const plumb_operand* x = &call->inputs[0];
  const int64_t size = tiled_size(call);
  const float gain = call->real(call, "gain", 1);
  float* y = call->output(call, 0, PLUMB_FLOAT32, 1, &size);
  int64_t* version = call->output(call, 1, PLUMB_INT64, 0, NULL);
  if (y == NULL || version == NULL) {
    return;
  }
  for (int64_t i = 0; i < size; ++i) {
    y[i] = gain * ((const float*)x->data)[i % x->size];
  }
  *version = call->version;
}

static const plumb_operator operators[] = {
    {.struct_size = sizeof(plumb_operator),
     .domain = "test",
     .name = "Faulty",
     .required_inputs = 1,
     .output_count = 1,
     .attributes = "fault",
     .shapes = faulty_shapes,
     .evaluate = faulty_evaluate},
    {.struct_size = sizeof(plumb_operator),
     .domain = "test",
     .name = "Tile",
     .required_inputs = 2,
     .output_count = 2,
     .attributes = "gain",
     .shape_inputs = 1 << 1,
     .types = tile_types,
     .shapes = tile_shapes,
     .evaluate = tile_evaluate},
};

const plumb_plugin* plumb_plugin_entry(void) {
  static const plumb_plugin plugin = {sizeof(plumb_plugin), ABI, "trials", operators, 2};
  return &plugin;
}
