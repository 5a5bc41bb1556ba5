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

/// For the MemoryScope that each job opens before it reads anything.
int64_t memory_limit_of(const v1::BuildOptions& options);

PluginSet plugins_of(const v1::BuildOptions& options);

/// The model as it is written, cut down to the outputs of `options`. The importer is told which
/// tensors `edits` will need.
Model read_model(const v1::Source& source, const v1::BuildOptions& options,
                 const v1::ConvertOptions& edits = {});

/// The same, simplified and known to run, but not lowered.
Model open_model(const v1::Source& source, const v1::BuildOptions& options);

/// The graph that `model` is judged against. The model gains the reference's files, so that it is
/// never saved over them, and a note if it is an engine from another source.
Graph open_reference(const v1::Source& source, const v1::BuildOptions& options, Model& model);

/// At an integer precision, it changes nothing: see `scheme_of`.
PrecisionRequest request_of(const v1::BuildOptions& options);

/// `data` must outlive them.
std::unique_ptr<Samples> samples_of(const Graph& graph, const ImageOptions& pictures,
                                    const v1::Data& data, FileGuard* guard = nullptr);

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
