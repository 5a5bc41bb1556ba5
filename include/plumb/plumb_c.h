#ifndef PLUMB_C_H
#define PLUMB_C_H

/* plumb's C interface, for C99 and later. docs/embedding.md is its guide.
 *
 * A function that can fail returns an error, which the caller frees, or NULL for success. On
 * failure it leaves what its pointers point to untouched. No exception crosses this interface.
 * Later releases only add to this header.
 */

#include <plumb/export.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming): C has no namespaces. */

/* The library's release, such as "0.2.0". */
PLUMB_API const char* plumb_version(void);

typedef struct plumb_error plumb_error;

enum {
  PLUMB_ERROR_MALFORMED = 1,   /* A file or node breaks the rules of its format. */
  PLUMB_ERROR_UNSUPPORTED = 2, /* Valid, but not something that plumb can do. */
  PLUMB_ERROR_BAD_SHAPE = 3,   /* Sizes do not fit together. */
  PLUMB_ERROR_LIMIT = 4,       /* Larger than plumb's limits, or than memory. */
  PLUMB_ERROR_IO = 5,          /* The system refused to read or write. */
  PLUMB_ERROR_USAGE = 6,       /* The request itself is wrong. */
  PLUMB_ERROR_INTERNAL = 7     /* A fault of plumb's own. */
};

/* For NULL, these give 0 and "". The message lasts as long as the error. */
PLUMB_API int32_t plumb_error_kind(const plumb_error* error);
PLUMB_API const char* plumb_error_message(const plumb_error* error);
PLUMB_API void plumb_error_free(plumb_error* error);

/* Element types, numbered as ONNX numbers them. */
typedef int32_t plumb_type;

enum {
  PLUMB_FLOAT32 = 1,
  PLUMB_UINT8 = 2,
  PLUMB_INT8 = 3,
  PLUMB_UINT16 = 4,
  PLUMB_INT16 = 5,
  PLUMB_INT32 = 6,
  PLUMB_INT64 = 7,
  PLUMB_BOOL = 9,
  PLUMB_FLOAT16 = 10,
  PLUMB_FLOAT64 = 11,
  PLUMB_UINT32 = 12,
  PLUMB_UINT64 = 13,
  PLUMB_BFLOAT16 = 16,
  /* These four take a byte an element. Of a 4-bit integer that you give, only the low four bits
   * count; one that you get is an int8_t or a uint8_t. */
  PLUMB_FLOAT8E4M3 = 17,
  PLUMB_FLOAT8E5M2 = 19,
  PLUMB_UINT4 = 21,
  PLUMB_INT4 = 22
};

/* The bytes of one element, or 0 if that is no type. */
PLUMB_API size_t plumb_type_size(plumb_type type);

/* A dense row-major array for the input or output `name`. */
typedef struct plumb_tensor {
  const char* name;
  plumb_type type;
  int32_t rank;
  const int64_t* shape;
  const void* data;
  size_t byte_size;
} plumb_tensor;

/* The caller's memory for the output `name`. It may be larger than the output turns out to be. */
typedef struct plumb_buffer {
  const char* name;
  plumb_type type;
  void* data;
  size_t byte_size;
} plumb_buffer;

/* Writes the values of `from` in the type of `to`. Neither needs a name. Floats round to nearest,
 * and overflow to infinity. */
PLUMB_API plumb_error* plumb_convert(const plumb_tensor* from, const plumb_buffer* to);

/* A model that is ready to run. It never changes, so threads may share it. One on a GPU takes and
 * gives the host's memory, and is an error to use after fork. */
typedef struct plumb_engine plumb_engine;

/* These take an engine file, or a model, which then runs as it is typed. The bytes are copied. */
PLUMB_API plumb_error* plumb_engine_load(const char* path, plumb_engine** engine);
PLUMB_API plumb_error* plumb_engine_load_bytes(const void* data, size_t size,
                                               plumb_engine** engine);

/* The same, with the paths of shared libraries that supply operators: see <plumb/plugin.h>. */
PLUMB_API plumb_error* plumb_engine_load_with_plugins(const char* path, const char* const* plugins,
                                                      size_t plugin_count, plumb_engine** engine);
PLUMB_API plumb_error* plumb_engine_load_bytes_with_plugins(const void* data, size_t size,
                                                            const char* const* plugins,
                                                            size_t plugin_count,
                                                            plumb_engine** engine);

/* What a model and its inputs may ask for, in loading and in every run: see docs/limits.md. Start
 * from zeros, which are the defaults, and set `struct_size` to sizeof(plumb_load_options). */
typedef struct plumb_load_options {
  size_t struct_size;
  const char* const* plugins;
  size_t plugin_count;
  int64_t max_tensor; /* Bytes. */
  int64_t max_memory; /* Bytes. */
  int64_t max_nesting;
  int64_t max_iterations;
  const char* device; /* "cpu", "vulkan" or "vulkan:N": see docs/gpu.md. NULL is the CPU. */
} plumb_load_options;

PLUMB_API plumb_error* plumb_engine_load_with_options(const char* path,
                                                      const plumb_load_options* options,
                                                      plumb_engine** engine);
PLUMB_API plumb_error* plumb_engine_load_bytes_with_options(const void* data, size_t size,
                                                            const plumb_load_options* options,
                                                            plumb_engine** engine);

PLUMB_API void plumb_engine_free(plumb_engine* engine);

/* Something that plumb can run on. Its pointers last as long as the list or engine that gave it. */
typedef struct plumb_device {
  const char* id; /* What `device` takes in plumb_load_options. */
  const char* name;
  const char* kind; /* "cpu", "discrete-gpu", "integrated-gpu", "virtual-gpu" or "software". */
  const char* driver;
  int64_t memory_bytes; /* 0 if it is not known. */
  const char* obstacle; /* Why plumb cannot use it, or "". */
} plumb_device;

PLUMB_API plumb_error* plumb_engine_device(const plumb_engine* engine, plumb_device* device);

/* The CPU, and then every Vulkan device. Without a driver, that is the CPU alone. */
typedef struct plumb_device_list plumb_device_list;

PLUMB_API plumb_error* plumb_device_list_create(plumb_device_list** list);
PLUMB_API void plumb_device_list_free(plumb_device_list* list);
PLUMB_API size_t plumb_device_list_count(const plumb_device_list* list);
PLUMB_API plumb_error* plumb_device_list_get(const plumb_device_list* list, size_t index,
                                             plumb_device* device);

/* An input or output, as the model declares it. Its pointers last as long as the engine. */
typedef struct plumb_binding {
  const char* name;
  plumb_type type;
  int32_t rank;         /* -1 if it is open. */
  const int64_t* shape; /* With -1 for an open size. */
} plumb_binding;

PLUMB_API size_t plumb_engine_input_count(const plumb_engine* engine);
PLUMB_API size_t plumb_engine_output_count(const plumb_engine* engine);
PLUMB_API plumb_error* plumb_engine_input(const plumb_engine* engine, size_t index,
                                          plumb_binding* binding);
PLUMB_API plumb_error* plumb_engine_output(const plumb_engine* engine, size_t index,
                                           plumb_binding* binding);

/* The working memory and threads for running an engine. Each calling thread needs its own. It stays
 * usable after the engine is freed. */
typedef struct plumb_context plumb_context;

/* `threads` includes the caller's; 0 is one for each available CPU. */
PLUMB_API plumb_error* plumb_context_create(const plumb_engine* engine, int32_t threads,
                                            plumb_context** context);
PLUMB_API void plumb_context_free(plumb_context* context);

/* Reads the inputs where they lie; they need only their element's alignment, and no padding. Each
 * must have its binding's type and fit its shape: nothing is converted. An output that has a buffer
 * is written there. A buffer must not overlap an input or another buffer. If the model itself fails
 * part of the way through, some buffers may have been written already.
 *
 * The first run at each input shape makes a plan, and the very first packs the weights, so run once
 * before timing. */
PLUMB_API plumb_error* plumb_context_run(plumb_context* context, const plumb_tensor* inputs,
                                         size_t input_count, const plumb_buffer* buffers,
                                         size_t buffer_count);

/* An output of the last run that succeeded. Its pointers last until the next one does, or the
 * context is freed, so it may be an input of that run. */
PLUMB_API plumb_error* plumb_context_output(const plumb_context* context, const char* name,
                                            plumb_tensor* output);

/* Runs a decoder token by token, and keeps its cache: see docs/language-models.md. Each calling
 * thread needs its own. It stays usable after the engine is freed. */
typedef struct plumb_generator plumb_generator;

/* Fails unless the engine is a decoder. `threads` is as for a context. */
PLUMB_API plumb_error* plumb_generator_create(const plumb_engine* engine, int32_t threads,
                                              plumb_generator** generator);
PLUMB_API void plumb_generator_free(plumb_generator* generator);

/* Forgets any earlier sequence, and reads a prompt: "input_ids", and perhaps a mask or an encoder's
 * result. `logits` gets those of the next token, as float32, batch x vocabulary. Its pointers last
 * until the generator's next call succeeds, or it is freed. */
PLUMB_API plumb_error* plumb_generator_start(plumb_generator* generator, const plumb_tensor* prompt,
                                             size_t input_count, plumb_tensor* logits);

/* The same for further tokens: integers, batch x count, which need no name. */
PLUMB_API plumb_error* plumb_generator_append(plumb_generator* generator,
                                              const plumb_tensor* tokens, plumb_tensor* logits);

/* Starts with the prompt, and takes the likeliest token `count` times. `tokens` gets those as
 * int64, batch x count, and lasts as logits do. */
PLUMB_API plumb_error* plumb_generator_generate(plumb_generator* generator,
                                                const plumb_tensor* prompt, size_t input_count,
                                                int64_t count, plumb_tensor* tokens);

/* The tokens that it has read. */
PLUMB_API int64_t plumb_generator_length(const plumb_generator* generator);

/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
