#include "api/boundary.h"
#include "support/text.h"

namespace plumb {
namespace api {
namespace {

template <typename Items, typename NameOf>
std::string quoted(const Items& items, const NameOf& name_for) {
  std::vector<std::string> names;
  for (const auto& item : items) {
    names.push_back(fmt::format("'{}'", name_for(item)));
  }
  return names.empty() ? "none" : listed(names, 12);
}

void require_addressable(const void* data, size_t byte_size, DType dtype) {
  if (data == nullptr && byte_size > 0) {
    fail(ErrorKind::Usage, "its memory is a null pointer");
  }
  if (reinterpret_cast<uintptr_t>(data) % size_of(dtype) != 0) {
    fail(ErrorKind::Usage, "its memory is not aligned to the {} bytes of a {}", size_of(dtype),
         name_of(dtype));
  }
}

/// Memory of the wrong size usually holds the right number of another type's elements.
std::string likely_reason(size_t given, size_t needed, DType dtype) {
  if (is_narrow_float(dtype) && given == 2 * needed) {
    return "; twice the size: does it hold float32?";
  }
  return dtype == DType::Float32 && 2 * given == needed ? "; half the size: does it hold float16?"
                                                        : "";
}

}  // namespace

DType inner_type(v1::ElementType type) {
  try {
    return dtype_from_onnx(static_cast<int64_t>(type));
  } catch (const Error&) {
    fail(ErrorKind::Usage, "{} is not one of plumb's element types", static_cast<int>(type));
  }
}

Tensor borrowed(const v1::Tensor& tensor) {
  const DType dtype = inner_type(tensor.type());
  Tensor inner = Tensor::borrow(dtype, tensor.shape(), tensor.bytes());
  if (inner.byte_size() != tensor.byte_size()) {
    fail(ErrorKind::Usage, "{} of shape {} takes {}, but its memory has {}{}", name_of(dtype),
         to_string(inner.shape()), counted(static_cast<int64_t>(inner.byte_size()), "byte"),
         with_commas(static_cast<int64_t>(tensor.byte_size())),
         likely_reason(tensor.byte_size(), inner.byte_size(), dtype));
  }
  require_addressable(tensor.bytes(), tensor.byte_size(), dtype);
  if (inner.size() == 0) {
    return {dtype, tensor.shape()};  // so that no kernel meets a null pointer
  }
  if (dtype == DType::Bool && std::any_of(inner.data(), inner.data() + inner.size(),
                                          [](std::byte b) { return b > std::byte{1}; })) {
    // In C any nonzero byte is true, but a C++ bool must be 0 or 1.
    return Tensor::borrow(DType::UInt8, tensor.shape(), tensor.bytes()).converted(dtype);
  }
  if (is_4_bit(dtype)) {
    // Only the low four bits of each byte count, as in ml_dtypes.
    return Tensor::borrow(DType::UInt8, tensor.shape(), tensor.bytes()).converted(dtype);
  }
  return inner;
}

Tensor borrowed(const v1::Buffer& buffer) {
  const DType dtype = inner_type(buffer.type);
  require_addressable(buffer.data, buffer.byte_size, dtype);
  const size_t count = std::min<size_t>(buffer.byte_size / size_of(dtype), kMaxElements);
  return count == 0 ? Tensor(dtype, {0})
                    : Tensor::borrow(dtype, {static_cast<int64_t>(count)}, buffer.data);
}

v1::Tensor published(const Tensor& tensor) {
  set_charged(tensor.owner(), false);  // Tensors that the caller keeps are outside the limit.
  return {static_cast<v1::ElementType>(tensor.dtype()), tensor.shape(), tensor.data(),
          tensor.byte_size(), tensor.owner()};
}

size_t find_binding(const std::vector<v1::Binding>& bindings, std::string_view name,
                    std::string_view kind) {
  for (size_t i = 0; i < bindings.size(); ++i) {
    if (bindings[i].name == name) {
      return i;
    }
  }
  fail(ErrorKind::Usage, "the model has no {} '{}'; it has {}", kind, name,
       quoted(bindings, [](const v1::Binding& binding) { return binding.name; }));
}

Tensors in_order(const v1::Tensors& given, const std::vector<v1::Binding>& inputs,
                 const DecoderBindings* decoder) {
  Tensors ordered(inputs.size());
  for (const auto& [name, tensor] : given) {
    Tensor& slot =
        ordered[decoder != nullptr && name.empty() ? decoder->tokens
                                                   : find_binding(inputs, name, "input")];
    if (slot) {
      fail(ErrorKind::Usage, "input '{}' is given twice", name);
    }
    try {
      slot = borrowed(tensor);
    } catch (const Error& error) {
      throw error.within(fmt::format("input '{}'", name));
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!ordered[i] && (decoder == nullptr || !decoder->supplies(i))) {
      fail(ErrorKind::Usage, "input '{}' is missing", inputs[i].name);
    }
  }
  return ordered;
}

}  // namespace api

v1::Error::Error(ErrorKind kind, const std::string& message)
    : std::runtime_error(message), kind_(kind) {}

v1::Error::~Error() = default;

std::string_view v1::name_of(ElementType type) {
  return api::in_public([&] { return plumb::name_of(api::inner_type(type)); });
}

size_t v1::size_of(ElementType type) {
  return api::in_public([&] { return plumb::size_of(api::inner_type(type)); });
}

v1::Tensor v1::Tensor::converted(ElementType type) const {
  return api::in_public([&] {
    const plumb::Tensor result = api::borrowed(*this).converted(api::inner_type(type));
    return api::published(result.owner() ? result : result.clone());
  });
}

void v1::Tensor::require_type(ElementType expected) const {
  if (expected != type_) {
    throw Error(ErrorKind::Usage,
                fmt::format("the tensor holds {}, but was read as {}; convert it first",
                            name_of(type_), name_of(expected)));
  }
}

const v1::Tensor& v1::Tensors::operator[](std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.first == name) {
      return entry.second;
    }
  }
  throw Error(ErrorKind::Usage,
              fmt::format("there is no tensor '{}'; there are {}", name,
                          api::quoted(entries_, [](const Entry& entry) { return entry.first; })));
}

}  // namespace plumb
