#pragma once

/* What the shared library exports, and the parts of exported classes that it does not. */
#define PLUMB_API __attribute__((visibility("default")))
#define PLUMB_HIDDEN __attribute__((visibility("hidden")))
