#ifndef PLUMB_PLUGIN_H
#define PLUMB_PLUGIN_H

/* How a shared library supplies operators, for C99 and later. docs/embedding.md is its guide.
 *
 * A plugin defines plumb_plugin_entry and links nothing of plumb's. A struct that begins with its
 * size may grow at its end in a later release; the others never change. So a compiled plugin keeps
 * working, and one that uses a field newer than the running plumb is refused.
 *
 * Loading a plugin runs its code. An engine file names the operators that it needs and never a
 * library, so give the plugin again to run one.
 *
 * plumb holds a plugin to its own rules, and its error names the node and the plugin:
 *
 * - The type and shape that the evaluation asks `output` for must be those that the rules gave.
 * - Float outputs start as a NaN that no arithmetic makes, so unwritten elements are noticed.
 *   Integers start as 0.
 * - A guard of 4,096 bytes follows each output. A longer overrun may crash the process.
 *
 * These checks cost three passes over each result, and nothing is fused across a plugin's node.
 * `plumb inspect` runs no evaluation, so it takes the shape rule at its word.
 *
 * A plugin's node may lie inside a subgraph, but may not have one. For a custom layer of a Caffe or
 * TensorFlow file, put the plugin's operator in its place with `plumb convert --replace`.
 */

#include <plumb/plumb_c.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming): C has no namespaces. */

#define PLUMB_PLUGIN_ABI 1

/* A dense row-major array. A plugin never meets float16 or bfloat16: it is handed float32, and its
 * float32 results are rounded to the type of its first float input. So a check sees its inputs and
 * results overflow, but not the sums inside it. */
typedef struct plumb_operand {
  plumb_type type; /* 0 for an input that is left out. */
  int32_t rank;
  const int64_t* shape;
  int64_t size; /* The number of elements. */
  const void* data;
} plumb_operand;

/* One of the node's attributes. Integers are int64 and floats are float32, of rank 0 or, for a
 * list, rank 1. Text has type PLUMB_TEXT, and its elements are `const char*`. */
typedef struct plumb_attribute {
  const char* name;
  plumb_operand value;
  const size_t* text_sizes; /* For text, the bytes of each element, which may hold zeros. */
  int32_t is_tensor;        /* It was written as a tensor, and not as a number or a list. */
} plumb_attribute;

enum { PLUMB_TEXT = 8 };

/* One call of a rule or an evaluation. All of it lasts only until that call returns. */
typedef struct plumb_call plumb_call;

struct plumb_call {
  size_t struct_size;
  void* user_data; /* The operator's. */
  int64_t version; /* The version of the operator's domain that the model uses. */

  /* The type rule sees only their types. The shape rule sees their shapes too, and the data of
   * those in `shape_inputs`. */
  const plumb_operand* inputs;
  size_t input_count;

  const plumb_attribute* attributes;
  size_t attribute_count;

  /* The attribute's value, or NULL if the node has none of that name. */
  const plumb_operand* (*attribute)(plumb_call* call, const char* name);

  /* An attribute that is one number, or `fallback` if there is none. Anything else fails the call.
   */
  int64_t (*integer)(plumb_call* call, const char* name, int64_t fallback);
  float (*real)(plumb_call* call, const char* name, float fallback);

  /* For the type rule and the shape rule, which call theirs for every output. */
  void (*set_type)(plumb_call* call, size_t output, plumb_type type);
  void (*set_shape)(plumb_call* call, size_t output, int32_t rank, const int64_t* shape);

  /* For the evaluation: memory for an output, all of which it must write. What it asks for is
   * compared with what the rules gave. NULL means that the call has failed: return at once. */
  void* (*output)(plumb_call* call, size_t output, plumb_type type, int32_t rank,
                  const int64_t* shape);

  /* Fails the call. plumb copies the message, and adds the names of the node and the plugin. */
  void (*fail)(plumb_call* call, const char* message);
};

/* Several threads may call these at once. Equal inputs must give equal results, since a node whose
 * inputs are all constant may be evaluated once, and stored. */
typedef void (*plumb_function)(plumb_call* call);

/* It takes precedence over a built-in operator of another domain, such as DCNv2, but may not
 * redefine a standard one. Two plugins may not supply the same operator and version. */
typedef struct plumb_operator {
  size_t struct_size; /* sizeof(plumb_operator) */
  const char* domain; /* NULL or "" is ONNX's default domain. */
  const char* name;
  int64_t first_version; /* The versions of the domain that it serves; 0 leaves that end open. */
  int64_t last_version;

  size_t required_inputs; /* The first so many are never left out. */
  size_t optional_inputs; /* So many more may follow. */
  size_t output_count;    /* It computes them all, though a node may use only the first. */

  /* The attributes that it understands, between spaces; "*" is any. Others are refused. */
  const char* attributes;

  /* Bit i is set if the shape rule reads the elements of input i, which must be among the first 32.
   * A shape may depend on elements in no other way. */
  uint64_t shape_inputs;

  /* Types are decided when the model is loaded, before any shape is known, so there are two rules.
   * The shape rule should also check the inputs. */
  plumb_function types;  /* NULL: every output has the type of the first input. */
  plumb_function shapes; /* NULL: every output has the shape of the first input. */
  plumb_function evaluate;
  void* user_data;
} plumb_operator;

typedef struct plumb_plugin {
  size_t struct_size; /* sizeof(plumb_plugin) */
  int64_t abi;        /* PLUMB_PLUGIN_ABI */
  const char* name;   /* For messages. */
  const plumb_operator* operators;
  size_t operator_count;
} plumb_plugin;

/* What a plugin defines. The result must last as long as the library is loaded. */
PLUMB_API const plumb_plugin* plumb_plugin_entry(void);

/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
