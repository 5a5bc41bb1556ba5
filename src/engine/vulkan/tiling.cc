#include "engine/vulkan/tiling.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "kernels/parallel.h"

namespace plumb::vulkan {
namespace {

/// A processor hides the latency of memory only if it has about this many threads to switch among.
constexpr int64_t kThreadsPerProcessor = 256;

/// Up to so many rows, a product only waits for its weights, and tiles would be mostly empty.
constexpr int64_t kFewRows = 2;

/// A slice must repay writing and reading its sums.
constexpr int64_t kShortestSliceQuads = 32;
constexpr int64_t kMostSlices = 16;

int64_t power_of_two_from(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
}

int64_t busy_threads(const Adapter& adapter) {
  return adapter.processors * kThreadsPerProcessor;
}

/// The threads that share a row of `quads`, of which there are `rows`. 1 if each has its own.
int64_t team_size(const Adapter& adapter, int64_t rows, int64_t quads) {
  if (quads <= 4) {
    return 1;
  }
  const int64_t wanted = std::max(divide_up(busy_threads(adapter), rows), quads / 32);
  return std::clamp<int64_t>(power_of_two_from(std::min(wanted, quads)),
                             std::min<int64_t>(adapter.subgroup_size, Launch::kMostThreads),
                             Launch::kMostThreads);
}

/// Sets what shaders/team.glsl needs. Its constant has the id 10.
void assign_teams(int64_t rows, int64_t team, int64_t& workgroups, int64_t& threads,
                  std::vector<int64_t>& constants, size_t first_id) {
  threads = team == 1 ? Launch::kMostThreads / 4 : team;
  workgroups = team == 1 ? divide_up(rows, threads) : rows;
  constants.resize(10 - first_id);
  constants.push_back(team == 1 ? 1 : 0);
}

struct Tile {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t threads = 0;
  int64_t step_quads = 0;
  int64_t shared_bytes = 0;
  int64_t registers = 0;  // of one thread, for its sums and factors
  double work = 0;  // of one thread on one quad of the depth, in reads of a quad of shared memory
  std::vector<int64_t> constants;
};

/// A thread has `rows` x 4 `quads` sums, and the threads stand `down` x `across`.
Tile register_tile(const ProductSizes& sizes, int64_t down, int64_t across, int64_t rows,
                   int64_t quads) {
  // A step reads at least 32 bytes of each row, which is a sector of a GPU's cache.
  const int64_t step = sizes.is_integer ? 8 : 4;
  const int64_t quad_bytes = sizes.is_integer ? 4 : sizes.is_half ? 8 : 16;
  Tile tile{down * rows, 4 * across * quads, down * across, step};
  tile.shared_bytes = (tile.rows + tile.columns + 4) * (step * quad_bytes + 4);
  const int64_t words = sizes.is_integer ? 1 : 4;
  const auto fetches = [&](int64_t count) { return divide_up(count * step, tile.threads); };
  tile.registers =
      4 * quads * (rows + words) + fetches(tile.rows) * (words + 4) + fetches(tile.columns) * words;
  // A GPU multiplies two quads by two in about the time that it reads one.
  tile.work = static_cast<double>(rows + 4 * quads + rows * quads);
  tile.constants = {step, across, rows, quads, sizes.has_half_sums ? 1 : 0, sizes.is_half ? 1 : 0};
  return tile;
}

std::vector<Tile> register_tiles(const Adapter& adapter, const ProductSizes& sizes) {
  constexpr int64_t kMostRows = 16;
  // A thread has 256 registers on a discrete GPU and half as many elsewhere, and needs some itself.
  const int64_t most_registers = adapter.info.kind == DeviceKind::IntegratedGpu ? 96 : 216;
  // More would not let enough threads share a processor.
  constexpr int64_t kMostSharedBytesOfThread = 192;
  std::vector<Tile> tiles;
  for (const auto& [down, across] :
       {std::pair(8, 8), {16, 4}, {32, 2}, {4, 16}, {16, 8}, {8, 16}, {4, 32}, {16, 16}, {8, 32}}) {
    for (int64_t rows = 2; rows <= kMostRows; ++rows) {
      tiles.push_back(register_tile(sizes, down, across, rows, 2));
    }
    for (const int64_t rows : {2, 4}) {
      tiles.push_back(register_tile(sizes, down, across, rows, 1));
    }
  }
  std::erase_if(tiles, [&](const Tile& tile) {
    return tile.registers > most_registers ||
           tile.shared_bytes > kMostSharedBytesOfThread * tile.threads;
  });
  return tiles;
}

std::vector<Tile> matrix_tiles(const Adapter& adapter, const MatrixShape& shape, bool is_integer) {
  const int64_t threads = 4 * adapter.subgroup_size;
  const int64_t step = round_up(is_integer ? 16 : 8, shape.depth / 4);
  std::vector<Tile> tiles;
  for (const auto& [down, across] : {std::pair(4, 4), {4, 2}, {2, 2}, {2, 1}, {1, 2}, {1, 1}}) {
    Tile tile{2 * down * shape.rows, 2 * across * shape.columns, threads, step};
    tile.shared_bytes = (tile.rows + tile.columns) * (step * (is_integer ? 4 : 8) + 20) +
                        4 * tile.rows * tile.columns;
    tile.work = static_cast<double>(2 * (tile.rows + tile.columns)) / static_cast<double>(threads);
    tile.constants = {step, shape.rows, shape.columns, shape.depth, down, across};
    if (threads <= Launch::kMostThreads && threads % step == 0) {
      tiles.push_back(tile);
    }
  }
  return tiles;
}

/// In reads of a quad from shared memory. Threads that fit on the device together cost no more than
/// one does, and the others come after them.
double estimate_cost(const Adapter& adapter, const Tile& tile, const Tiling& tiling) {
  constexpr double kFetch = 3;  // of a quad from the device's memory, into shared memory
  constexpr double kStore = 6;
  constexpr double kSecondLaunch = 400;
  const auto threads = static_cast<double>(tile.threads);
  const double fetches = static_cast<double>(tile.rows + tile.columns) / threads;
  const double stores = static_cast<double>(tile.rows * tile.columns) / 4 / threads;
  const double of_thread =
      static_cast<double>(tiling.slice_quads) * (tile.work + kFetch * fetches) +
      kStore * stores * (tiling.slices > 1 ? 2 : 1);
  const double rounds =
      static_cast<double>(tiling.workgroups) * threads / static_cast<double>(busy_threads(adapter));
  return std::max(rounds, 1.0) * of_thread + (tiling.slices > 1 ? kSecondLaunch : 0);
}

/// Without workgroups if no tile fits the device.
Tiling cheapest(const Adapter& adapter, const ProductSizes& sizes, const std::vector<Tile>& tiles) {
  const bool may_slice = !sizes.is_integer && !sizes.has_half_sums;
  const int64_t most_slices =
      may_slice ? std::clamp<int64_t>(sizes.depth_quads / kShortestSliceQuads, 1, kMostSlices) : 1;
  Tiling best;
  double least = std::numeric_limits<double>::infinity();
  for (const Tile& tile : tiles) {
    for (int64_t cuts = 1; cuts <= most_slices; cuts *= 2) {
      Tiling tiling{.threads = tile.threads,
                    .constants = tile.constants,
                    .slice_quads = round_up(divide_up(sizes.depth_quads, cuts), tile.step_quads)};
      tiling.slices = divide_up(sizes.depth_quads, tiling.slice_quads);
      tiling.workgroups = tiling.slices * sizes.matrices * divide_up(sizes.rows, tile.rows) *
                          divide_up(sizes.columns, tile.columns);
      const double cost = estimate_cost(adapter, tile, tiling);
      if (cost < least && tile.shared_bytes <= adapter.limits().maxComputeSharedMemorySize) {
        least = cost;
        best = std::move(tiling);
      }
    }
  }
  return best;
}

}  // namespace

Tiling choose_tiling(const Adapter& adapter, const ProductSizes& sizes) {
  if (sizes.rows <= kFewRows && !sizes.is_integer && !sizes.has_half_sums) {
    Tiling tiling{"row_product"};
    const int64_t teams = sizes.matrices * sizes.rows * divide_up(sizes.columns, 4);
    assign_teams(teams, team_size(adapter, teams, sizes.depth_quads), tiling.workgroups,
                 tiling.threads, tiling.constants, 5);
    return tiling;
  }
  const std::optional<MatrixShape>& shape =
      sizes.is_integer ? adapter.byte_matrices : adapter.half_matrices;
  if (shape && (sizes.is_integer || sizes.is_half) && !sizes.has_half_sums) {
    Tiling tiling = cheapest(adapter, sizes, matrix_tiles(adapter, *shape, sizes.is_integer));
    tiling.shader = sizes.is_integer ? "matrix_product_integers" : "matrix_product";
    tiling.uses_matrices = true;
    if (tiling.workgroups > 0) {
      return tiling;
    }
  }
  Tiling tiling = cheapest(adapter, sizes, register_tiles(adapter, sizes));
  tiling.shader = !sizes.is_integer                       ? "tiled_product"
                  : adapter.info.has_integer_dot_products ? "tiled_product_dot"
                                                          : "tiled_product_integers";
  return tiling;
}

Launch rows_launch(const Adapter& adapter, RowKind kind, std::string kernel, const Matrix& result,
                   const Matrix& input) {
  Launch launch{.shader = "rows",
                .kernel = std::move(kernel),
                .constants = {static_cast<int64_t>(kind)},
                .arguments = {input.rows(), input.columns(), input.columns(), 0},
                .operands = {result, input}};
  assign_teams(input.rows(), team_size(adapter, input.rows(), divide_up(input.columns(), 4)),
               launch.workgroups, launch.threads, launch.constants, 1);
  return launch;
}

int64_t choose_lines(const Adapter& adapter, int64_t quads, int64_t run) {
  constexpr int64_t kFewestRows = 4;
  constexpr int64_t kMostRows = 1024;
  const int64_t to_fill =
      std::max(divide_up(busy_threads(adapter), quads), Launch::kMostThreads / quads);
  const int64_t lines = std::max(std::min(to_fill, divide_up(run, kFewestRows)), run / kMostRows);
  return std::min<int64_t>(power_of_two_from(lines), Launch::kMostThreads);
}

}  // namespace plumb::vulkan
