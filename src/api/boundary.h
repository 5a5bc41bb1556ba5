#pragma once

// Conversions between the public classes, in plumb::v1, and the internal ones of the same names.

#include <plumb/v1/convert.h>
#include <plumb/v1/error.h>

#include <sys/types.h>

#include <atomic>
#include <functional>

#include "data/samples.h"
#include "engine/engine.h"
#include "graph/decoder_bindings.h"
#include "graph/model.h"
#include "ops/plugins/plugin_set.h"
#include "precision/plan.h"
#include "support/error.h"
#include "support/file_guard.h"
#include "support/memory.h"
#include "targets/target.h"

namespace plumb {
namespace api {

/// Rethrows the current exception as the public interface's error type.
[[noreturn]] void rethrow_in_public();

/// Every public function that can fail does its work inside this.
template <typename Action>
decltype(auto) in_public(const Action& action) {
  try {
    return action();
  } catch (...) {
    rethrow_in_public();
  }
}

/// Fails if `type` is not a valid enumerator.
DType inner_type(v1::ElementType type);

/// A view of the caller's elements that does not own them. Fails on a wrong size or alignment.
Tensor borrowed(const v1::Tensor& tensor);

/// A one-dimensional view of the buffer.
Tensor borrowed(const v1::Buffer& buffer);

v1::Tensor published(const Tensor& tensor);

/// The position of `name`. Fails, listing the names, if there is no such `kind` of binding.
size_t find_binding(const std::vector<v1::Binding>& bindings, std::string_view name,
                    std::string_view kind);

/// The given tensors, borrowed, in the order of the inputs. Fails unless each has exactly one.
/// With a `decoder`, those that it supplies may be absent, and its tokens may go by the name "".
Tensors in_order(const v1::Tensors& given, const std::vector<v1::Binding>& inputs,
                 const DecoderBindings* decoder = nullptr);

std::vector<v1::Binding> bindings_of(const Graph& graph, const std::vector<ValueId>& ids);

/// Makes sharing a context or a generator between threads an error, where it would be a wrong
/// answer.
class ExclusiveUse {
 public:
  ExclusiveUse(std::atomic<bool>& is_used, std::string_view what) : is_used_(is_used) {
    if (is_used_.exchange(true, std::memory_order_acquire)) {
      fail(ErrorKind::Usage, "{} is already running; give each thread its own", what);
    }
  }
  ExclusiveUse(const ExclusiveUse&) = delete;
  ExclusiveUse& operator=(const ExclusiveUse&) = delete;
  ~ExclusiveUse() { is_used_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool>& is_used_;
};

/// 0 means one for each available CPU.
int thread_count(int threads);

}  // namespace api

class PLUMB_HIDDEN v1::Engine::State {
 public:
  /// The model is typed already.
  explicit State(Model typed, const Target* export_target = nullptr,
                 std::shared_ptr<const Backend> backend = cpu_backend());

  /// Fails in a child of fork() if the engine is on a device, whose driver would hang or crash.
  const plumb::Engine& require_usable() const;

  /// The memory account of the job that built the engine. All its contexts share that limit.
  const std::shared_ptr<MemoryAccount> memory = MemoryScope::account();
  const Model model;
  const plumb::Engine engine;
  const std::vector<Binding> inputs;
  const std::vector<Binding> outputs;
  const Pictures pictures;
  const Device device;
  const Target* const target;  ///< Null if the model needs no other form as ONNX.
  const pid_t process;
};

}  // namespace plumb
