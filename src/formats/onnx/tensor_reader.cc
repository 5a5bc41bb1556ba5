#include "formats/onnx/tensor_reader.h"

#include <bit>
#include <cstring>
#include <filesystem>

#include "formats/onnx/parse_file.h"
#include "formats/onnx/tensor_proto.h"
#include "ops/trace.h"
#include "support/error.h"
#include "support/memory.h"
#include "support/parse_number.h"
#include "support/text.h"
#include "tensor/low_bit_tensors.h"

namespace plumb::onnx {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "ONNX stores little-endian elements");

uint64_t byte_size_of(DType dtype, const Shape& shape) {
  return packed_size(dtype, element_count(shape));
}

void require_byte_size(DType dtype, const Shape& shape, uint64_t bytes) {
  if (bytes != byte_size_of(dtype, shape)) {
    fail(ErrorKind::Malformed, "it holds {} bytes, but {} of shape {} takes {}", bytes,
         name_of(dtype), to_string(shape), byte_size_of(dtype, shape));
  }
}

/// Whether a tensor holds such elements as a file does.
bool is_stored_as_held(DType dtype) {
  return !is_4_bit(dtype) && dtype != DType::Bool;
}

Tensor from_bytes(DType dtype, Shape shape, std::span<const std::byte> bytes,
                  std::shared_ptr<const void> owner) {
  require_byte_size(dtype, shape, bytes.size());
  if (bytes.empty()) {
    return {dtype, std::move(shape)};
  }
  if (is_4_bit(dtype)) {
    return unpack_nibbles(bytes, dtype, shape);
  }
  if (dtype == DType::Bool) {
    // A byte other than 0 or 1 is not a valid bool in C++.
    return Tensor::borrow(DType::UInt8, std::move(shape), bytes.data()).converted(DType::Bool);
  }
  if (reinterpret_cast<uintptr_t>(bytes.data()) % size_of(dtype) != 0) {
    Tensor aligned = Tensor::uninitialized(dtype, std::move(shape));
    std::memcpy(aligned.mutable_data(), bytes.data(), bytes.size());
    return aligned;
  }
  return Tensor::borrow(dtype, std::move(shape), bytes.data(),
                        with_charge(std::move(owner), bytes.size()));
}

/// A tensor that lies in the pages of a mapped file, or else is copied from them.
Tensor from_mapping(DType dtype, Shape shape, std::span<const std::byte> bytes,
                    const std::shared_ptr<const MappedFile>& file) {
  require_byte_size(dtype, shape, bytes.size());
  const bool is_aligned = reinterpret_cast<uintptr_t>(bytes.data()) % size_of(dtype) == 0;
  if (is_stored_as_held(dtype) && is_aligned && !bytes.empty()) {
    return Tensor::borrow(dtype, std::move(shape), bytes.data(),
                          as_mapped(with_charge(file, bytes.size())));
  }
  if (!is_stored_as_held(dtype) || bytes.size() < kLeastDeferredBytes) {
    return from_bytes(dtype, std::move(shape), bytes, dropping_pages(as_mapped(file), bytes));
  }
  return Tensor::deferred(dtype, std::move(shape), [file, bytes](std::span<std::byte> elements) {
    const std::shared_ptr<const void> pages = dropping_pages(as_mapped(file), bytes);
    std::memcpy(elements.data(), bytes.data(), bytes.size());
  });
}

template <typename T>
Tensor take_field(google::protobuf::RepeatedField<T>* field, const Shape& shape) {
  if (field->size() != element_count(shape)) {
    fail(ErrorKind::Malformed, "it holds {}, but its shape is {}",
         counted(field->size(), "element"), to_string(shape));
  }
  if (field->empty()) {
    return {kDTypeOf<T>, shape};
  }
  const auto owner = std::make_shared<google::protobuf::RepeatedField<T>>();
  owner->Swap(field);
  return Tensor::borrow(kDTypeOf<T>, shape, owner->data(),
                        with_charge(owner, static_cast<size_t>(owner->size()) * sizeof(T)));
}

/// Each entry is a byte of what raw data would hold.
Tensor take_listed_bytes(TensorProto& proto, DType dtype, const Shape& shape) {
  const Tensor bytes =
      take_field(proto.mutable_int32s(), {proto.int32s_size()}).converted(DType::UInt8);
  return from_bytes(dtype, shape, {bytes.data(), bytes.byte_size()},
                    std::make_shared<const Tensor>(bytes));
}

Tensor take_listed(TensorProto& proto, DType dtype, const Shape& shape) {
  switch (dtype) {
    case DType::Float32:
      return take_field(proto.mutable_floats(), shape);
    case DType::Float64:
      return take_field(proto.mutable_doubles(), shape);
    case DType::Int64:
      return take_field(proto.mutable_int64s(), shape);
    case DType::UInt32:
    case DType::UInt64:
      return take_field(proto.mutable_uint64s(), shape).converted(dtype);
    case DType::Float16:
    case DType::BFloat16: {
      const auto bits = std::make_shared<const Tensor>(
          take_field(proto.mutable_int32s(), shape).converted(DType::UInt16));
      return Tensor::borrow(dtype, shape, bits->data(), bits);
    }
    default:
      return is_low_bit(dtype) ? take_listed_bytes(proto, dtype, shape)
                               : take_field(proto.mutable_int32s(), shape).converted(dtype);
  }
}

uint64_t parse_byte_count(const EntryProto& entry) {
  const std::optional<uint64_t> count = parse_number<uint64_t>(entry.value());
  if (!count) {
    fail(ErrorKind::Malformed, "the {} of its external data is '{}', not a number of bytes",
         entry.key(), entry.value());
  }
  return *count;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !folder.empty() && !relative.empty() && *relative.begin() != "..";
}

/// The real path of an external file, which must be in the model's folder or below it.
std::string confined_path(const std::string& model_path, const std::string& location) {
  if (model_path.empty()) {
    fail(ErrorKind::Usage, "its elements are in another file, '{}'; load the model by its path",
         location.c_str());
  }
  const fs::path relative(location);
  const bool climbs = std::find(relative.begin(), relative.end(), "..") != relative.end();
  if (location.empty() || location.find('\0') != std::string::npos || relative.is_absolute() ||
      climbs) {
    fail(ErrorKind::Malformed,
         "its external data is said to be at '{}', but must be a relative path inside the model's "
         "folder, without '..'",
         location.c_str());
  }
  std::error_code error;
  const fs::path folder = fs::absolute(model_path, error).parent_path();
  const fs::path file = fs::canonical(folder / relative, error);
  if (error) {
    fail(ErrorKind::Io, "cannot read its external data, '{}': {}. Copy that file beside the model",
         location, error.message());
  }
  // A download cache links the model and its data alike into one store, which is then its folder.
  const fs::path real_folder = fs::canonical(model_path, error).parent_path();
  if (!lies_in(file, fs::canonical(folder, error)) && !lies_in(file, real_folder)) {
    fail(ErrorKind::Malformed,
         "its external data, '{}', is a link that leads out of the model's folder; put the file "
         "itself there",
         location);
  }
  return file.string();
}

/// The flat position of each listed element of a sparse tensor.
std::vector<int64_t> sparse_positions(const Tensor& indices, int64_t count, const Shape& shape) {
  const bool is_flat = indices.shape() == Shape{count};
  if (!is_flat && indices.shape() != Shape{count, std::ssize(shape)}) {
    fail(ErrorKind::Malformed, "it has {} sparse values, but indices of shape {}", count,
         to_string(indices.shape()));
  }
  const Shape sizes = is_flat ? Shape{element_count(shape)} : shape;
  const std::vector<int64_t> coordinates = indices.to_int64s();
  std::vector<int64_t> positions(static_cast<size_t>(count));
  for (size_t i = 0; i < coordinates.size(); ++i) {
    const int64_t size = sizes[i % sizes.size()];
    if (coordinates[i] < 0 || coordinates[i] >= size) {
      fail(ErrorKind::Malformed, "the sparse index {} lies outside its shape, {}", coordinates[i],
           to_string(shape));
    }
    int64_t& position = positions[i / sizes.size()];
    position = position * size + coordinates[i];
  }
  return positions;
}

}  // namespace

Tensor TensorReader::take(TensorProto& proto) {
  const DType dtype = dtype_from_onnx(proto.element_type());
  Shape shape(proto.dims().begin(), proto.dims().end());
  if (std::any_of(shape.begin(), shape.end(), [](int64_t size) { return size < 0; })) {
    fail(ErrorKind::Malformed, "its shape, {}, has a negative size", to_string(shape));
  }
  if (proto.has_segment()) {
    fail(ErrorKind::Unsupported, "tensors stored in segments are not supported");
  }
  if (proto.location() == kExternalLocation) {
    return map_external(proto, dtype, std::move(shape));
  }
  if (file_ && proto.has_raw_offset() && !proto.has_raw()) {
    return defer_embedded(proto, dtype, std::move(shape));
  }
  if (proto.raw().empty()) {
    return take_listed(proto, dtype, shape);
  }
  const std::shared_ptr<const std::string> raw(proto.release_raw());
  return from_bytes(dtype, std::move(shape), std::as_bytes(std::span(*raw)), raw);
}

Tensor TensorReader::take(SparseTensorProto& proto) {
  const Shape shape(proto.dims().begin(), proto.dims().end());
  const Tensor values = take(*proto.mutable_values());
  sparse_bytes_ += require_within(limits_, values.dtype(), shape);
  limits_.require_memory(sparse_bytes_, "the sparse tensors up to here");
  const std::vector<int64_t> positions =
      sparse_positions(take(*proto.mutable_indices()), values.size(), shape);
  Tensor dense(values.dtype(), shape);
  const size_t width = size_of(values.dtype());
  for (size_t i = 0; i < positions.size(); ++i) {
    std::memcpy(dense.mutable_data() + static_cast<size_t>(positions[i]) * width,
                values.data() + i * width, width);
  }
  return dense;
}

/// They are read and not mapped, since protobuf does not align them.
Tensor TensorReader::defer_embedded(const TensorProto& proto, DType dtype, Shape shape) {
  const uint64_t size = proto.raw_size();
  require_byte_size(dtype, shape, size);
  // A damaged file may have set these private fields itself, so they are checked.
  if (size > file_->size() - deferred_bytes_ || proto.raw_offset() > file_->size() - size) {
    fail(ErrorKind::Malformed, "its elements are said to lie outside the file");
  }
  deferred_bytes_ += size;
  const auto read = [file = file_, offset = proto.raw_offset()](std::span<std::byte> elements) {
    file->read(offset, elements);
  };
  if (is_stored_as_held(dtype)) {
    return Tensor::deferred(dtype, std::move(shape), read);
  }
  std::vector<std::byte> bytes(size);
  read(bytes);
  return from_bytes(dtype, std::move(shape), bytes, {});
}

Tensor TensorReader::map_external(const TensorProto& proto, DType dtype, Shape shape) {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = byte_size_of(dtype, shape);
  for (const EntryProto& entry : proto.external()) {
    if (entry.key() == "location") {
      location = entry.value();
    } else if (entry.key() == "offset") {
      offset = parse_byte_count(entry);
    } else if (entry.key() == "length") {
      length = parse_byte_count(entry);
    }
  }
  if (is_4_bit(dtype)) {
    // Unpacking makes a copy, and many tensors may name the same bytes.
    copied_bytes_ += require_within(limits_, dtype, shape);
    limits_.require_memory(copied_bytes_, "the model's external data");
  }
  const std::shared_ptr<const MappedFile> file = external_file(location);
  const std::span<const std::byte> bytes = file->bytes();
  if (offset > bytes.size() || length > bytes.size() - offset) {
    fail(ErrorKind::Malformed,
         "it takes {} bytes from offset {} of '{}', which has only {}. That file is cut short, or "
         "belongs to another model; copy it again",
         length, offset, location, bytes.size());
  }
  return access_ == FileAccess::Map
             ? from_mapping(dtype, std::move(shape), bytes.subspan(offset, length), file)
             : from_bytes(dtype, std::move(shape), bytes.subspan(offset, length), file);
}

std::shared_ptr<const MappedFile> TensorReader::external_file(const std::string& location) {
  std::shared_ptr<const MappedFile>& file = files_[location];
  if (!file) {
    const std::string path = confined_path(path_, location);
    if (access_ == FileAccess::Copy) {
      copied_bytes_ += std::ssize(MappedFile(path).bytes());
      limits_.require_memory(copied_bytes_, "the model's external data");
    }
    file = std::make_shared<const MappedFile>(path, access_);
  }
  return file;
}

std::vector<std::string> TensorReader::external_paths() const {
  std::vector<std::string> paths;
  for (const auto& entry : files_) {
    paths.push_back(confined_path(path_, entry.first));
  }
  return paths;
}

}  // namespace plumb::onnx

namespace plumb {

NamedTensor read_named_tensor_proto(const std::string& path) {
  onnx::TensorProto proto;
  if (!onnx::parse_file(path, proto) || !proto.has_element_type()) {
    fail(ErrorKind::Malformed, "{} is not an ONNX TensorProto, or is cut short", path);
  }
  return {proto.name(), within(path, [&] { return onnx::TensorReader(path, {}).take(proto); })};
}

}  // namespace plumb
