#include "precision/number_format.h"

#include <fmt/core.h>

#include "support/text.h"

namespace plumb {

NumberFormat::NumberFormat(DType stored) : type(stored), bits(bits_of(stored)) {}

NumberFormat NumberFormat::integer(int bits, Granularity scales) {
  NumberFormat format(bits > 8 ? DType::Int16 : (bits > 4 ? DType::Int8 : DType::Int4));
  format.bits = bits;
  format.scales = scales;
  return format;
}

std::optional<NumberFormat> NumberFormat::named(std::string_view name) {
  for (const NumberFormat format :
       {NumberFormat(DType::Float32), NumberFormat(DType::Float16), NumberFormat(DType::BFloat16),
        NumberFormat(DType::Float8E4M3), integer(8), integer(12), integer(16), integer(4)}) {
    if (lowercase(name) == format.name()) {
      return format;
    }
  }
  return std::nullopt;
}

std::string NumberFormat::name() const {
  return fmt::format("{}{}", is_integer(type) ? "int" : (type == DType::BFloat16 ? "bf" : "fp"),
                     bits);
}

std::string NumberFormat::long_name() const {
  return is_integer(type) ? name() : std::string(name_of(type));
}

}  // namespace plumb
