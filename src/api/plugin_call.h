#pragma once

#include <plumb/plugin.h>

#include <exception>
#include <optional>

#include "graph/op.h"
#include "support/error.h"

namespace plumb::api {

/// plumb's side of one call into a plugin. It validates everything that the plugin returns.
class PluginCall : private plumb_call {
 public:
  PluginCall(const plumb_operator& supplied, const OpSpec& spec, Operands operands);
  PluginCall(const PluginCall&) = delete;
  PluginCall& operator=(const PluginCall&) = delete;

  /// Only one of these may be called.
  std::vector<DType> run_type_rule();
  std::vector<Shape> run_shape_rule();
  Tensors run_evaluation();

 private:
  struct Result {
    DType dtype = DType::Undefined;
    std::optional<Shape> shape;
    Tensor memory;  ///< Bytes: the elements, and then a guard.
  };

  template <typename Action>
  static auto guarded(plumb_call* call, const Action& action) noexcept;

  void offer_attribute_readers();
  void offer_result_writers();
  void add_attribute(const Attribute& given);
  const plumb_operand* find_attribute(const char* name) const;
  const plumb_operand* find_number(const char* name, bool may_be_real) const;
  Result& result_at(size_t position);
  void* allocate(size_t position, DType dtype, Shape shape);
  void invoke(plumb_function function, ErrorKind fault);

  const plumb_operator& supplied_;
  std::vector<plumb_operand> operands_;
  std::vector<plumb_attribute> attributes_;
  Tensors attribute_values_;
  std::vector<std::vector<size_t>> text_sizes_;
  std::vector<Result> results_;
  ErrorKind fault_ = ErrorKind::Malformed;
  std::exception_ptr failure_;  // The first error, which is rethrown once the plugin has returned.
};

}  // namespace plumb::api
