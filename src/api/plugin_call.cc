#include "api/plugin_call.h"

#include <cstring>

#include "support/text.h"

namespace plumb::api {
namespace {

constexpr int64_t kGuardBytes = 4096;

/// Marks unwritten memory. It is a float32 NaN, and repeated a float64 NaN, with a payload that
/// arithmetic never produces.
constexpr uint32_t kUnwritten = 0x7ffa5a5a;
constexpr auto kWordBytes = static_cast<int64_t>(sizeof(kUnwritten));

plumb_operand operand_of(DType dtype, const Shape& shape, const void* data) {
  return {static_cast<plumb_type>(dtype), static_cast<int32_t>(shape.size()), shape.data(),
          dtype == DType::Undefined ? 0 : element_count(shape), data};
}

/// Text becomes pointers into the attribute.
struct AttributeAsTensor {
  static Tensor pointers(std::span<const std::string> texts, Shape shape) {
    static_assert(sizeof(const char*) == sizeof(uint64_t));
    Tensor tensor(DType::UInt64, std::move(shape));
    for (size_t i = 0; i < texts.size(); ++i) {
      const char* text = texts[i].c_str();
      std::memcpy(tensor.mutable_data() + i * sizeof(text), &text, sizeof(text));
    }
    return tensor;
  }

  Tensor operator()(int64_t number) const { return Tensor::scalar(number); }
  Tensor operator()(float number) const { return Tensor::scalar(number); }
  Tensor operator()(const std::vector<int64_t>& list) const { return Tensor::vector(list); }
  Tensor operator()(const std::vector<float>& list) const { return Tensor::vector(list); }
  Tensor operator()(const Tensor& x) const { return x.converted(carrier_of(x.dtype())); }
  Tensor operator()(const GraphPtr& /*refused_earlier*/) const { return {}; }
  Tensor operator()(const std::string& text) const { return pointers({&text, 1}, {}); }
  Tensor operator()(const std::vector<std::string>& texts) const {
    return pointers(texts, {std::ssize(texts)});
  }
};

DType checked_type(plumb_type type) {
  const DType dtype = dtype_from_onnx(type);
  if (is_narrow_float(dtype) || dtype == DType::Undefined) {
    fail(ErrorKind::Malformed, "a result may not be {}; give float32, which plumb rounds",
         name_of(dtype));
  }
  return dtype;
}

Shape checked_shape(int32_t rank, const int64_t* sizes) {
  if (rank < 0 || static_cast<size_t>(rank) > kMaxRank || (rank > 0 && sizes == nullptr)) {
    fail(ErrorKind::Malformed, "a shape needs a rank from 0 to {}, and as many sizes; found {}",
         kMaxRank, rank);
  }
  Shape shape(sizes, sizes + rank);
  element_count(shape);
  return shape;
}

int64_t byte_count(DType dtype, const Shape& shape) {
  return element_count(shape) * static_cast<int64_t>(size_of(dtype));
}

/// Fills float outputs and the guard with kUnwritten. Integer outputs are zeroed instead, since any
/// marker could be a valid result.
Tensor marked_memory(DType dtype, int64_t bytes) {
  Tensor memory = Tensor::uninitialized(DType::UInt32, {(bytes + kGuardBytes) / kWordBytes});
  const std::span<uint32_t> words = memory.mutable_values<uint32_t>();
  std::fill(words.begin(), words.end(), kUnwritten);
  if (!is_float(dtype)) {
    std::fill_n(memory.mutable_data(), bytes, std::byte{0});
  }
  return memory;
}

bool is_guard_intact(const Tensor& memory, int64_t bytes) {
  const std::span<const std::byte> mark = std::as_bytes(std::span(&kUnwritten, 1));
  for (auto i = static_cast<size_t>(bytes); i < memory.byte_size(); ++i) {
    if (memory.data()[i] != mark[i % mark.size()]) {
      return false;
    }
  }
  return true;
}

int64_t count_unwritten(const Tensor& memory, const Tensor& result) {
  if (!is_float(result.dtype())) {
    return 0;
  }
  const std::span<const uint32_t> words = memory.values<uint32_t>();
  const size_t step = size_of(result.dtype()) / sizeof(kUnwritten);
  int64_t count = 0;
  for (size_t i = 0; i < result.byte_size() / sizeof(kUnwritten); i += step) {
    count += words[i] == kUnwritten && words[i + step - 1] == kUnwritten ? 1 : 0;
  }
  return count;
}

}  // namespace

PluginCall::PluginCall(const plumb_operator& supplied, const OpSpec& spec, Operands operands)
    : plumb_call{.struct_size = sizeof(plumb_call),
                 .user_data = supplied.user_data,
                 .version = spec.opset},
      supplied_(supplied),
      results_(supplied.output_count) {
  for (const Operand& operand : operands) {
    operands_.push_back(operand_of(operand.dtype, operand.shape, operand.value.data()));
  }
  // Each operand points at its tensor's shape, so the tensors must not be copied as they grow.
  attribute_values_.reserve(static_cast<size_t>(spec.attributes.end() - spec.attributes.begin()));
  for (const Attribute& given : spec.attributes) {
    add_attribute(given);
  }
  inputs = operands_.data();
  input_count = operands_.size();
  attributes = attributes_.data();
  attribute_count = attributes_.size();
  offer_attribute_readers();
  offer_result_writers();
}

/// No exception may unwind through the plugin, so a failure gives it zero or null.
template <typename Action>
auto PluginCall::guarded(plumb_call* call, const Action& action) noexcept {
  auto& self = static_cast<PluginCall&>(*call);
  try {
    return action(self);
  } catch (...) {
    if (!self.failure_) {
      self.failure_ = std::current_exception();
    }
    return decltype(action(self))();
  }
}

void PluginCall::offer_attribute_readers() {
  attribute = [](plumb_call* call, const char* name) {
    return guarded(call, [&](PluginCall& self) { return self.find_attribute(name); });
  };
  integer = [](plumb_call* call, const char* name, int64_t fallback) {
    const plumb_operand* found =
        guarded(call, [&](PluginCall& self) { return self.find_number(name, false); });
    return found == nullptr ? fallback : *static_cast<const int64_t*>(found->data);
  };
  real = [](plumb_call* call, const char* name, float fallback) {
    const plumb_operand* found =
        guarded(call, [&](PluginCall& self) { return self.find_number(name, true); });
    if (found == nullptr) {
      return fallback;
    }
    return found->type == PLUMB_FLOAT32
               ? *static_cast<const float*>(found->data)
               : static_cast<float>(*static_cast<const int64_t*>(found->data));
  };
}

void PluginCall::offer_result_writers() {
  set_type = [](plumb_call* call, size_t position, plumb_type type) {
    guarded(call, [&](PluginCall& self) { self.result_at(position).dtype = checked_type(type); });
  };
  set_shape = [](plumb_call* call, size_t position, int32_t rank, const int64_t* shape) {
    guarded(call,
            [&](PluginCall& self) { self.result_at(position).shape = checked_shape(rank, shape); });
  };
  output = [](plumb_call* call, size_t position, plumb_type type, int32_t rank,
              const int64_t* shape) {
    return guarded(call, [&](PluginCall& self) {
      return self.allocate(position, checked_type(type), checked_shape(rank, shape));
    });
  };
  fail = [](plumb_call* call, const char* message) {
    guarded(call, [&](PluginCall& self) {
      throw Error(self.fault_, message == nullptr ? "it failed" : message);
    });
  };
}

void PluginCall::add_attribute(const Attribute& given) {
  const Tensor& value =
      attribute_values_.emplace_back(std::visit(AttributeAsTensor(), given.value));
  plumb_operand operand = operand_of(value.dtype(), value.shape(), value.data());
  std::vector<size_t>& sizes = text_sizes_.emplace_back();
  if (const auto* text = std::get_if<std::string>(&given.value)) {
    operand.type = PLUMB_TEXT;
    sizes.push_back(text->size());
  } else if (const auto* texts = std::get_if<std::vector<std::string>>(&given.value)) {
    operand.type = PLUMB_TEXT;
    for (const std::string& each : *texts) {
      sizes.push_back(each.size());
    }
  }
  attributes_.push_back({given.name.c_str(), operand, sizes.data(),
                         std::holds_alternative<Tensor>(given.value) ? 1 : 0});
}

const plumb_operand* PluginCall::find_attribute(const char* name) const {
  for (const plumb_attribute& known : attributes_) {
    if (name != nullptr && std::strcmp(known.name, name) == 0) {
      return &known.value;
    }
  }
  return nullptr;
}

const plumb_operand* PluginCall::find_number(const char* name, bool may_be_real) const {
  const plumb_operand* found = find_attribute(name);
  if (found == nullptr || (found->rank == 0 && (found->type == PLUMB_INT64 ||
                                                (may_be_real && found->type == PLUMB_FLOAT32)))) {
    return found;
  }
  plumb::fail(ErrorKind::Malformed, "attribute '{}' must be one {}", name,
              may_be_real ? "number" : "integer");
}

PluginCall::Result& PluginCall::result_at(size_t position) {
  if (position >= results_.size()) {
    plumb::fail(ErrorKind::Malformed, "it gave a result at index {}, but declares {}", position,
                counted(std::ssize(results_), "output"));
  }
  return results_[position];
}

void* PluginCall::allocate(size_t position, DType dtype, Shape shape) {
  Result& result = result_at(position);
  if (result.memory) {
    plumb::fail(ErrorKind::Malformed, "it asked twice for output {}", position + 1);
  }
  if (failure_) {
    return nullptr;
  }
  result.memory = marked_memory(dtype, byte_count(dtype, shape));
  result.dtype = dtype;
  result.shape = std::move(shape);
  return result.memory.mutable_data();
}

void PluginCall::invoke(plumb_function function, ErrorKind fault) {
  fault_ = fault;
  try {
    function(this);
  } catch (const std::exception& error) {
    plumb::fail(fault, "it threw an exception: {}", error.what());
  }
  if (failure_) {
    std::rethrow_exception(failure_);
  }
}

std::vector<DType> PluginCall::run_type_rule() {
  invoke(supplied_.types, ErrorKind::Malformed);
  std::vector<DType> types;
  for (const Result& result : results_) {
    if (result.dtype == DType::Undefined) {
      plumb::fail(ErrorKind::Malformed, "its type rule gave output {} no type", types.size() + 1);
    }
    types.push_back(result.dtype);
  }
  return types;
}

std::vector<Shape> PluginCall::run_shape_rule() {
  invoke(supplied_.shapes, ErrorKind::BadShape);
  std::vector<Shape> shapes;
  for (const Result& result : results_) {
    if (!result.shape) {
      plumb::fail(ErrorKind::Malformed, "its shape rule gave output {} no shape",
                  shapes.size() + 1);
    }
    shapes.push_back(*result.shape);
  }
  return shapes;
}

Tensors PluginCall::run_evaluation() {
  // Forbid these during evaluation, where they would change the record of what was allocated.
  set_type = [](plumb_call* call, size_t, plumb_type) {
    call->fail(call, "only the type rule may set a type");
  };
  set_shape = [](plumb_call* call, size_t, int32_t, const int64_t*) {
    call->fail(call, "only the shape rule may set a shape");
  };
  invoke(supplied_.evaluate, ErrorKind::Malformed);
  Tensors tensors;
  for (const Result& result : results_) {
    const size_t number = tensors.size() + 1;
    if (!result.memory) {
      plumb::fail(ErrorKind::Malformed, "it did not compute output {}", number);
    }
    const Tensor& tensor = tensors.emplace_back(
        Tensor::borrow(result.dtype, *result.shape, result.memory.data(), result.memory.owner()));
    if (!is_guard_intact(result.memory, byte_count(result.dtype, *result.shape))) {
      plumb::fail(ErrorKind::Malformed, "it wrote past the end of output {}, which is {}", number,
                  to_string(tensor.shape()));
    }
    if (const int64_t count = count_unwritten(result.memory, tensor); count > 0) {
      plumb::fail(ErrorKind::Malformed, "it left {} of output {}, which is {}, unwritten",
                  counted(count, "element"), number, to_string(tensor.shape()));
    }
  }
  return tensors;
}

}  // namespace plumb::api
