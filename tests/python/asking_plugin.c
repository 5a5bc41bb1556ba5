/* test::Ask copies its input, but first sends a byte to the socket in its attribute `socket` and
 * waits for one in return. That lets a test act while plumb is in the middle of a run. */

#define _POSIX_C_SOURCE 200809L

#include <plumb/plugin.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { kPatienceMilliseconds = 120000 };

static int is_answered(int socket) {
  char byte = '?';
  struct pollfd answer = {.fd = socket, .events = POLLIN};
  return write(socket, &byte, 1) == 1 && poll(&answer, 1, kPatienceMilliseconds) == 1 &&
         read(socket, &byte, 1) == 1;
}

static void evaluate(plumb_call* call) {
  if (!is_answered((int)call->integer(call, "socket", -1))) {
    call->fail(call, "nobody answered");
    return;
  }
  const plumb_operand* x = &call->inputs[0];
  float* y = call->output(call, 0, PLUMB_FLOAT32, x->rank, x->shape);
  if (y != NULL) {
    memcpy(y, x->data, (size_t)x->size * sizeof(float));
  }
}

static const plumb_operator ask = {
    .struct_size = sizeof(plumb_operator),
    .domain = "test",
    .name = "Ask",
    .required_inputs = 1,
    .output_count = 1,
    .attributes = "socket",
    .evaluate = evaluate,
};

const plumb_plugin* plumb_plugin_entry(void) {
  static const plumb_plugin plugin = {sizeof(plumb_plugin), PLUMB_PLUGIN_ABI, "asking", &ask, 1};
  return &plugin;
}
