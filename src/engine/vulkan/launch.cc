#include "engine/vulkan/launch.h"

#include <algorithm>
#include <array>

#include "kernels/parallel.h"

namespace plumb::vulkan {
namespace {

enum Access : uint32_t { kVector, kBroadcast, kStrided };

struct OperandBlock {
  int32_t offset = 0;
  int32_t column_stride = 0;
  int32_t outer_stride = 0;
  int32_t last_column = 0;
  std::array<int32_t, Launch::kMostRowAxes - 1> sizes{};
  std::array<int32_t, Launch::kMostRowAxes - 1> strides{};
};

struct ParameterBlock {
  std::array<OperandBlock, Launch::kMostOperands> operands{};
  std::array<float, Launch::kMostNumbers> numbers{};
  std::array<int32_t, 64> arguments{};
};

Extents row_extents(const Matrix& operand) {
  return merged(operand.view.extents(0, operand.row_axes()));
}

int64_t column_stride(const Matrix& operand) {
  const Extents columns = merged(operand.view.extents(operand.row_axes(), operand.view.rank()));
  return columns.empty() ? 0 : columns.front().stride;
}

Access access_to(const Matrix& operand) {
  const auto is_aligned = [](const Extent& extent) { return extent.stride % 4 == 0; };
  if (column_stride(operand) == 0) {
    return kBroadcast;
  }
  const bool is_vector = column_stride(operand) == 1 && size_of(operand.view.dtype) <= 4 &&
                         operand.view.offset % 4 == 0 && operand.columns() % 4 == 0 &&
                         operand.run % 4 == 0 &&
                         std::ranges::all_of(row_extents(operand), is_aligned);
  return is_vector ? kVector : kStrided;
}

OperandBlock block_of(const Matrix& operand) {
  const Extents rows = row_extents(operand);
  OperandBlock block{static_cast<int32_t>(operand.view.offset),
                     static_cast<int32_t>(column_stride(operand)),
                     static_cast<int32_t>(rows.empty() ? 0 : rows.front().stride),
                     static_cast<int32_t>(operand.columns() - 1)};
  for (size_t axis = 0; axis + 1 < rows.size(); ++axis) {
    block.sizes.at(axis) = static_cast<int32_t>(rows[rows.size() - 1 - axis].size);
    block.strides.at(axis) = static_cast<int32_t>(rows[rows.size() - 1 - axis].stride);
  }
  return block;
}

}  // namespace

void Launch::cover(int64_t rows, int64_t columns) {
  threads = kMostThreads / 2;
  workgroups = divide_up(rows * divide_up(columns, 4), threads);
}

uint32_t form_of(const Matrix& operand) {
  const auto inner_axes =
      static_cast<uint32_t>(std::max<size_t>(row_extents(operand).size(), 1) - 1);
  const DType dtype = operand.view.dtype;
  return static_cast<uint32_t>(dtype) | static_cast<uint32_t>(size_of(dtype)) << 8U |
         access_to(operand) << 16U | inner_axes << 24U;
}

std::vector<std::byte> parameters_of(const Launch& launch) {
  ParameterBlock block;
  for (size_t i = 0; i < launch.operands.size(); ++i) {
    block.operands.at(i) = launch.operands[i].view ? block_of(launch.operands[i]) : OperandBlock();
  }
  for (size_t i = 0; i < launch.numbers.size(); ++i) {
    block.numbers.at(i) = launch.numbers[i];
  }
  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    block.arguments.at(i) = static_cast<int32_t>(launch.arguments[i]);
  }
  const std::span<const std::byte> bytes = std::as_bytes(std::span(&block, 1));
  return {bytes.begin(), bytes.end()};
}

}  // namespace plumb::vulkan
