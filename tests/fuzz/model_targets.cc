// Models are read, inspected and, if they are small, simplified and run.

#include <array>

#include "data/npy.h"
#include "data/npz.h"
#include "data/open_samples.h"
#include "engine/engine.h"
#include "formats/engine_file/engine_file.h"
#include "formats/load_model.h"
#include "fuzz/targets.h"
#include "kernels/thread_pool.h"
#include "passes/simplify.h"
#include "quantize/lower.h"
#include "quantize/saved/calibration_file.h"
#include "shapes/inspection.h"
#include "targets/tidl/frames.h"
#include "targets/tidl/load_network.h"
#include "targets/tidl/options.h"
#include "targets/tidl/settings.h"

namespace plumb::fuzz {
namespace {

constexpr int64_t kMostMacs = 2'000'000;

void use(const Model& model) {
  if (inspect(model.graph).total.macs > kMostMacs) {
    return;
  }
  const Engine engine(simplify(model.graph));
  ThreadPool pool(1);
  Context(engine, pool).run(open_samples(engine.graph(), {})->load(0).inputs);
}

std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

/// With a header and checksums that fit, by the layout in formats/engine_file/engine_file.h.
std::string sealed(const std::string& description, const std::string& weights) {
  constexpr size_t kBlock = 64;
  std::string content = description;
  content.resize((content.size() + kBlock - 1) / kBlock * kBlock);
  content += weights;
  constexpr uint64_t kMagic = 0x0A0D'424D'554C'5089;
  std::array<uint64_t, 8> header = {kMagic, 1, kBlock + content.size(), description.size(),
                                    hash_of(bytes_of(content))};
  header.back() = hash_of(std::as_bytes(std::span(header).first(header.size() - 1)));
  return std::string(reinterpret_cast<const char*>(header.data()), kBlock) + content;
}

}  // namespace

void read_model(const InputFiles& files) {
  use(load_model(files.front().path, {.limits = small_limits()}));
}

void read_config(const InputFiles& files) {
  if (files.front().content.find('{') != std::string::npos) {
    const tidl::Options options(files.front().path, files.front().content);
    options.notes();
    options.settings();
    options.calibration_frames();
    return;
  }
  const tidl::Config config(files.front().path, files.front().content);
  config.notes();
  tidl::named_files(config);
  if (tidl::names_frames(config)) {
    tidl::frames_of(config);
  }
  tidl::settings_of(config);
  inspect(tidl::load_network(config, {.limits = small_limits()}).graph);
}

void read_engine(const InputFiles& files) {
  const std::string file = sealed(files.front().content, files.back().content);
  use(read_engine_file(bytes_of(file), {}, small_limits()));
}

void read_calibration(const InputFiles& files) {
  // The arrays come as files of their own, since the archive's checksums would stop most changes.
  NamedTensors arrays;
  for (const InputFile& file : std::span(files).subspan(1)) {
    std::string name = file.name;
    std::replace(name.begin(), name.end(), '-', '/');
    arrays.push_back({name, read_npy(std::as_bytes(std::span(file.content)))});
  }
  const std::string path = files.front().path + ".npz";
  write_npz(path, arrays);
  const Graph model = simplify(load_model(files.front().path, {.limits = small_limits()}).graph);
  lower(load_calibration(path, model, {}, "plumb").quantized.plan);
}

}  // namespace plumb::fuzz
