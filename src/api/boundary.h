#pragma once

// Between the public classes, in plumb::v1, and the inner ones of the same names.

#include <plumb/v1/convert.h>
#include <plumb/v1/error.h>

#include <functional>

#include "data/samples.h"
#include "engine/engine.h"
#include "graph/model.h"
#include "ops/plugins/plugin_set.h"
#include "precision/plan.h"
#include "support/error.h"
#include "support/file_guard.h"
#include "support/memory.h"

namespace plumb {
namespace api {

/// Throws the exception being handled as the public interface promises it.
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

/// Fails on a number that is no type.
DType inner_type(v1::ElementType type);

/// The caller's elements, without their owner. Fails unless they are all there, and aligned.
Tensor borrowed(const v1::Tensor& tensor);

/// Its elements in a row.
Tensor borrowed(const v1::Buffer& buffer);

v1::Tensor published(const Tensor& tensor);

/// The position of `name`. Fails, listing the names, if there is no such `kind` of binding.
size_t find_binding(const std::vector<v1::Binding>& bindings, std::string_view name,
                    std::string_view kind);

/// The given tensors, borrowed, in the order of the inputs. Fails unless each has exactly one.
Tensors in_order(const v1::Tensors& given, const std::vector<v1::Binding>& inputs);

std::vector<v1::Binding> bindings_of(const Graph& graph, const std::vector<ValueId>& ids);

/// 0 stands for all.
int thread_count(int threads);

}  // namespace api

class PLUMB_HIDDEN v1::Engine::State {
 public:
  /// The model is typed already.
  explicit State(Model typed);

  /// That of the job that made it. It goes on to hold for all contexts together.
  const std::shared_ptr<MemoryAccount> memory = MemoryScope::account();
  const Model model;
  const plumb::Engine engine;
  const std::vector<Binding> inputs;
  const std::vector<Binding> outputs;
  const Pictures pictures;
};

}  // namespace plumb
