#include "data/npy.h"

#include <array>
#include <charconv>
#include <cstring>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace plumb {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint32_t kLongestHeader = 1U << 20U;
constexpr size_t kHeaderAlignment = 64;

struct TypeCode {
  std::string_view code;
  DType dtype;
};

// NumPy knows the bfloat16 of ml_dtypes only as two opaque bytes, and saves it so.
constexpr std::array<TypeCode, 13> kTypeCodes = {{
    {"f2", DType::Float16},
    {"f4", DType::Float32},
    {"f8", DType::Float64},
    {"i1", DType::Int8},
    {"i2", DType::Int16},
    {"i4", DType::Int32},
    {"i8", DType::Int64},
    {"u1", DType::UInt8},
    {"u2", DType::UInt16},
    {"u4", DType::UInt32},
    {"u8", DType::UInt64},
    {"b1", DType::Bool},
    {"V2", DType::BFloat16},
}};

/// What follows `'key':` in the header, which is a Python dictionary.
std::string_view field(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start =
      colon == std::string_view::npos ? colon : header.find_first_not_of(": \t", colon);
  if (start == std::string_view::npos) {
    fail(ErrorKind::Malformed, "its NumPy header has no '{}'", key);
  }
  return header.substr(start);
}

void parse_type(std::string_view text, NpyHeader& header) {
  if (text.front() != '\'' && text.front() != '"') {
    fail(ErrorKind::Unsupported, "it holds records with named fields; save a plain numeric array");
  }
  std::string_view code = text.substr(1, text.find(text.front(), 1) - 1);
  header.is_big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) {
    code.remove_prefix(1);
  }
  for (const TypeCode& known : kTypeCodes) {
    if (known.code == code) {
      header.dtype = known.dtype;
      return;
    }
  }
  if (code == "V1" || code == "f1") {
    fail(ErrorKind::Unsupported,
         "it holds 8-bit floats or 4-bit integers, but NumPy does not record which; save the "
         "floats as float32, and the integers as int8");
  }
  if (code.starts_with('O')) {
    fail(ErrorKind::Unsupported,
         "it holds pickled Python objects; save numeric arrays, as in numpy.savez(path, **inputs)");
  }
  fail(ErrorKind::Unsupported, "it holds NumPy type '{}'; expected bool, integers or floats",
       code.substr(0, 16));
}

Shape parse_shape(std::string_view text) {
  const size_t close = text.find(')');
  if (!text.starts_with('(') || close == std::string_view::npos) {
    fail(ErrorKind::Malformed, "the shape in its NumPy header is not a tuple");
  }
  text = text.substr(1, close - 1);
  Shape shape;
  // Python 2 wrote long integers with an L.
  for (size_t start = 0; (start = text.find_first_not_of(", L")) != std::string_view::npos;) {
    int64_t size = 0;
    const auto parsed = std::from_chars(text.data() + start, text.data() + text.size(), size);
    if (parsed.ec != std::errc()) {
      fail(ErrorKind::Malformed, "the shape in its NumPy header is not made of whole numbers");
    }
    shape.push_back(size);
    text.remove_prefix(static_cast<size_t>(parsed.ptr - text.data()));
  }
  return shape;
}

/// Reads up to the first element, and checks that the file holds all that the header promises.
NpyHeader read_header(const ReadBytes& read, uint64_t size) {
  const auto take = [&](size_t count) {
    if (count > size) {
      fail(ErrorKind::Malformed, "it ends before its NumPy header does");
    }
    std::string bytes(count, '\0');
    read(std::as_writable_bytes(std::span(bytes)));
    size -= count;
    return bytes;
  };
  if (size < kNpyMagic.size() || take(kNpyMagic.size()) != kNpyMagic) {
    fail(ErrorKind::Malformed,
         "it does not start as a NumPy array does; write it with numpy.save, or name it .raw if "
         "it holds bare elements");
  }
  const int version = static_cast<unsigned char>(take(2).front());
  if (version < 1 || version > 3) {
    fail(ErrorKind::Unsupported, "it is in version {} of NumPy's format; expected 1 to 3", version);
  }
  const std::string length_bytes = take(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > kLongestHeader) {
    fail(ErrorKind::Limit, "its NumPy header has {} bytes; the limit is {}", with_commas(length),
         with_commas(kLongestHeader));
  }

  const std::string text = take(length);
  NpyHeader header;
  parse_type(field(text, "descr"), header);
  header.is_fortran_order = field(text, "fortran_order").starts_with("True");
  header.shape = parse_shape(field(text, "shape"));
  const int64_t needed = element_count(header.shape) * static_cast<int64_t>(size_of(header.dtype));
  if (static_cast<uint64_t>(needed) != size) {
    fail(ErrorKind::Malformed, "{} of shape {} takes {}, but {} follow the header; {}",
         name_of(header.dtype), to_string(header.shape), counted(needed, "byte"),
         with_commas(static_cast<int64_t>(size)),
         static_cast<uint64_t>(needed) > size ? "was it cut short?"
                                              : "were several arrays saved to one file?");
  }
  return header;
}

Tensor from_fortran_order(const Tensor& stored) {
  const Shape& shape = stored.shape();
  const std::vector<int64_t> strides = strides_of(shape);
  const auto width = static_cast<int64_t>(size_of(stored.dtype()));
  Tensor result = Tensor::uninitialized(stored.dtype(), shape);
  std::vector<int64_t> index(shape.size());
  int64_t offset = 0;
  for (int64_t i = 0; i < stored.size(); ++i) {
    std::copy_n(stored.data() + i * width, width, result.mutable_data() + offset * width);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) {
        break;
      }
      offset -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return result;
}

Tensor read_elements(const NpyHeader& header, const ReadBytes& read) {
  Tensor tensor = Tensor::uninitialized(header.dtype, header.shape);
  const std::span<std::byte> bytes(tensor.mutable_data(), tensor.byte_size());
  read(bytes);
  if (header.is_big_endian) {
    const size_t width = size_of(header.dtype);
    for (size_t start = 0; start < bytes.size(); start += width) {
      std::reverse(bytes.data() + start, bytes.data() + start + width);
    }
  }
  if (header.dtype == DType::Bool) {
    std::replace_if(
        bytes.begin(), bytes.end(), [](std::byte byte) { return byte != std::byte{0}; },
        std::byte{1});
  }
  return header.is_fortran_order ? from_fortran_order(tensor) : tensor;
}

/// Reads from the front of `rest`, and shortens it.
ReadBytes reader_of(std::span<const std::byte>& rest) {
  return [&rest](std::span<std::byte> buffer) {
    std::copy_n(rest.begin(), buffer.size(), buffer.begin());
    rest = rest.subspan(buffer.size());
  };
}

std::string preamble_of(const Tensor& tensor) {
  std::string type;
  for (const TypeCode& known : kTypeCodes) {
    if (known.dtype == tensor.dtype()) {
      type = fmt::format("{}{}", size_of(known.dtype) == 1 ? '|' : '<', known.code);
    }
  }
  std::string sizes;
  for (const int64_t size : tensor.shape()) {
    sizes += fmt::format("{},", size);
  }
  std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({})}}", type, sizes);

  std::string preamble(kNpyMagic);
  const size_t unpadded = preamble.size() + 4 + header.size() + 1;
  header.append((kHeaderAlignment - unpadded % kHeaderAlignment) % kHeaderAlignment, ' ');
  header += '\n';
  preamble +=
      {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  return preamble + header;
}

}  // namespace

Tensor read_npy(const ReadBytes& read, uint64_t size) {
  return read_elements(read_header(read, size), read);
}

Tensor read_npy(std::span<const std::byte> bytes) {
  const uint64_t size = bytes.size();
  return read_npy(reader_of(bytes), size);
}

Tensor read_npy_file(const std::string& path) {
  const auto file = std::make_shared<MappedFile>(path);
  return within(path, [&] {
    std::span<const std::byte> rest = file->bytes();
    const NpyHeader header = read_header(reader_of(rest), rest.size());
    const bool is_aligned = (file->bytes().size() - rest.size()) % size_of(header.dtype) == 0;
    if (is_aligned && !header.is_fortran_order && !header.is_big_endian &&
        header.dtype != DType::Bool) {
      return Tensor::borrow(header.dtype, header.shape, rest.data(), file);
    }
    return read_elements(header, reader_of(rest));
  });
}

NpyHeader read_npy_header(const std::string& path) {
  const MappedFile file(path);
  std::span<const std::byte> rest = file.bytes();
  return within(path, [&] { return read_header(reader_of(rest), file.bytes().size()); });
}

NpyParts npy_parts(const Tensor& tensor) {
  const Tensor stored = tensor.converted(numpy_type(tensor.dtype()));
  return {preamble_of(stored), stored};
}

}  // namespace plumb
