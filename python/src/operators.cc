// Python functions as a plugin, through the same interface as a shared library.

#include <plumb/plugin.h>

#include <cstring>

#include "exchange.h"

namespace plumb::python {
namespace {

Shape shape_of(const plumb_operand& operand) {
  return {operand.shape, operand.shape + operand.rank};
}

nb::tuple pack_operand(const plumb_operand& operand) {
  const size_t count = operand.data == nullptr ? 0 : static_cast<size_t>(operand.size);
  return pack(operand.type, shape_of(operand), operand.data, count * plumb_type_size(operand.type));
}

/// Text is bytes, or a list of them.
nb::object pack_attribute(const plumb_attribute& attribute) {
  const plumb_operand& value = attribute.value;
  if (value.type != PLUMB_TEXT) {
    return pack_operand(value);
  }
  nb::list texts;
  for (int64_t i = 0; i < value.size; ++i) {
    texts.append(
        nb::bytes(static_cast<const char* const*>(value.data)[i], attribute.text_sizes[i]));
  }
  return value.rank == 0 ? nb::object(texts[0]) : nb::object(texts);
}

/// Calls a method of the plumb._operators.Adapter behind the call, and hands each of its results
/// to `give`.
template <typename Give>
void forward(plumb_call* call, const char* method, const Give& give) {
  const nb::gil_scoped_acquire gil;
  const nb::handle adapter(static_cast<PyObject*>(call->user_data));
  try {
    nb::list inputs;
    for (size_t i = 0; i < call->input_count; ++i) {
      inputs.append(pack_operand(call->inputs[i]));
    }
    nb::list attributes;
    for (size_t i = 0; i < call->attribute_count; ++i) {
      const plumb_attribute& given = call->attributes[i];
      attributes.append(
          nb::make_tuple(to_text(given.name), given.is_tensor != 0, pack_attribute(given)));
    }
    const nb::object results = adapter.attr(method)(inputs, attributes);
    size_t position = 0;
    for (const nb::handle result : results) {
      give(position++, result);
    }
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) {
      throw Interruption{std::current_exception()};
    }
    call->fail(call, nb::cast<nb::bytes>(adapter.attr("describe")(error.value())).c_str());
  }
}

void types(plumb_call* call) {
  forward(call, "types", [&](size_t position, nb::handle type) {
    call->set_type(call, position, nb::cast<plumb_type>(type));
  });
}

void shapes(plumb_call* call) {
  forward(call, "shapes", [&](size_t position, nb::handle sizes) {
    const auto shape = nb::cast<Shape>(sizes);
    call->set_shape(call, position, static_cast<int32_t>(shape.size()), shape.data());
  });
}

void evaluate(plumb_call* call) {
  forward(call, "evaluate", [&](size_t position, nb::handle packed) {
    const Tensor result = unpack(packed);
    void* memory = call->output(call, position, static_cast<plumb_type>(result.type()),
                                static_cast<int32_t>(result.shape().size()), result.shape().data());
    if (memory != nullptr && result.byte_size() > 0) {
      std::memcpy(memory, result.bytes(), result.byte_size());
    }
  });
}

/// It does not own the adapter. Python objects do, so that the collector can see their cycles.
class Operator {
 public:
  Operator(nb::handle adapter, std::string plugin, std::string domain, std::string name,
           std::pair<int64_t, int64_t> versions, size_t output_count, uint64_t shape_inputs)
      : plugin_(std::move(plugin)),
        domain_(std::move(domain)),
        name_(std::move(name)),
        entry_{.struct_size = sizeof(plumb_operator),
               .domain = domain_.c_str(),
               .name = name_.c_str(),
               .first_version = versions.first,
               .last_version = versions.second,
               .optional_inputs = SIZE_MAX,
               .output_count = output_count,
               .attributes = "*",
               .shape_inputs = shape_inputs,
               .types = nb::cast<bool>(adapter.attr("has_types")) ? types : nullptr,
               .shapes = nb::cast<bool>(adapter.attr("has_shapes")) ? shapes : nullptr,
               .evaluate = evaluate,
               .user_data = adapter.ptr()},
        table_{sizeof(plumb_plugin), PLUMB_PLUGIN_ABI, plugin_.c_str(), &entry_, 1} {}
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;

  const plumb_plugin* table() const { return &table_; }

 private:
  std::string plugin_;
  std::string domain_;
  std::string name_;
  plumb_operator entry_;
  plumb_plugin table_;
};

}  // namespace

Plugin to_plugin(nb::handle plugin) {
  return nb::cast<const Operator&>(plugin).table();
}

void define_operators(nb::module_& module) {
  nb::class_<Operator>(module, "Operator")
      .def(nb::init<nb::handle, std::string, std::string, std::string, std::pair<int64_t, int64_t>,
                    size_t, uint64_t>());
}

}  // namespace plumb::python
