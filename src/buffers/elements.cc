#include "buffers/elements.h"

#include <array>
#include <cmath>
#include <cstring>

namespace plumb::buffers {
namespace {

constexpr std::array<DType, 11> kStoredTypes = {
    DType::Float64,  DType::Int64, DType::Float32, DType::Int32, DType::UInt32, DType::Float16,
    DType::BFloat16, DType::Int16, DType::UInt16,  DType::UInt8, DType::Int8};

/// A program may widen a misread buffer before saving it, so the values are also narrowed back to
/// these types and their bytes read again.
constexpr std::array<DType, 5> kNarrowTypes = {DType::UInt8, DType::Int8, DType::Int16,
                                               DType::UInt16, DType::Float16};

constexpr int64_t kGlimpse = 256;

template <typename T>
T load(const Elements& elements, int64_t position) {
  std::array<std::byte, sizeof(T)> bytes{};
  const int64_t offset = elements.skipped_bytes + position * static_cast<int64_t>(sizeof(T));
  std::memcpy(bytes.data(), elements.buffer.data() + offset, sizeof(T));
  if (elements.is_swapped) {
    std::reverse(bytes.begin(), bytes.end());
  }
  return std::bit_cast<T>(bytes);
}

bool seems_to_fit(const Elements& wide, DType narrow) {
  const int64_t step = wide.count() / kGlimpse + 1;
  for (int64_t i = 0; i < wide.count(); i += step) {
    const double value = wide[i];
    const bool fits =
        is_float(narrow) ? std::isnan(value) || round_to(narrow, static_cast<float>(value)) == value
                         : value == std::floor(value) && value >= limits_of(narrow).first &&
                               value <= limits_of(narrow).second;
    if (!fits) {
      return false;
    }
  }
  return true;
}

void add_readings(std::vector<Elements>& readings, const Elements& face) {
  for (const bool is_swapped : {false, true}) {
    for (const DType dtype : kStoredTypes) {
      Elements reading{face.buffer, dtype, is_swapped, 0, face.taken_for};
      const bool is_face = dtype == face.dtype && !is_swapped;
      if (is_face || reading.count() == 0 || (is_swapped && reading.width() == 1)) {
        continue;
      }
      readings.push_back(reading);
      reading.skipped_bytes = reading.byte_count() % reading.width();
      if (reading.skipped_bytes > 0) {
        readings.push_back(reading);
      }
    }
  }
}

}  // namespace

double Elements::operator[](int64_t position) const {
  switch (dtype) {
    case DType::Float32:
      return load<float>(*this, position);
    case DType::Float64:
      return load<double>(*this, position);
    case DType::Float16:
      return static_cast<float>(load<Float16>(*this, position));
    case DType::BFloat16:
      return static_cast<float>(load<BFloat16>(*this, position));
    case DType::Int8:
      return load<int8_t>(*this, position);
    case DType::Int16:
      return load<int16_t>(*this, position);
    case DType::UInt16:
      return load<uint16_t>(*this, position);
    case DType::Int32:
      return load<int32_t>(*this, position);
    case DType::UInt32:
      return load<uint32_t>(*this, position);
    case DType::Int64:
      return static_cast<double>(load<int64_t>(*this, position));
    case DType::UInt64:
      return static_cast<double>(load<uint64_t>(*this, position));
    default:
      return load<uint8_t>(*this, position);
  }
}

Elements at_face_value(const DumpedTensor& actual, DType expected) {
  if (actual.typing == Typing::Bare) {
    return {.buffer = actual.tensor, .dtype = expected};
  }
  const DType dtype = actual.tensor.dtype();
  return {.buffer = actual.tensor, .dtype = dtype, .taken_for = dtype};
}

std::vector<Elements> readings_of(const DumpedTensor& actual, DType expected) {
  const Elements face = at_face_value(actual, expected);
  std::vector<Elements> readings = {face};
  if (const int64_t odd_bytes = face.byte_count() % face.width(); odd_bytes > 0) {
    readings.push_back({.buffer = face.buffer, .dtype = face.dtype, .skipped_bytes = odd_bytes});
  }
  add_readings(readings, face);
  if (actual.typing != Typing::Bare && face.width() >= 4) {
    const auto* narrow = std::find_if(kNarrowTypes.begin(), kNarrowTypes.end(),
                                      [&](DType type) { return seems_to_fit(face, type); });
    if (narrow != kNarrowTypes.end()) {
      add_readings(readings, {actual.tensor.converted(*narrow), *narrow, false, 0, *narrow});
    }
  }
  std::stable_sort(readings.begin(), readings.end(),
                   [](const Elements& a, const Elements& b) { return a.width() > b.width(); });
  return readings;
}

std::pair<double, double> limits_of(DType type) {
  const double levels = std::ldexp(1.0, 8 * static_cast<int>(size_of(type)));
  return name_of(type).starts_with('i') ? std::pair(-levels / 2, levels / 2 - 1)
                                        : std::pair(0.0, levels - 1);
}

}  // namespace plumb::buffers
