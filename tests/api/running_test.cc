#include <plumb/plumb_c.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "helpers/public_interface.h"
#include "helpers/scratch_folder.h"

namespace plumb::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::vector<float> kRow = {1, -2, 3};

v1::Context context_for(const std::string& file) {
  return v1::Context(v1::load(source_of(file)));
}

std::vector<float> floats_of(const v1::Tensor& tensor) {
  return {tensor.data<float>(), tensor.data<float>() + tensor.size()};
}

/// Floats that end where an unreadable page begins, and so are not aligned for any vector.
class Fenced {
 public:
  explicit Fenced(size_t count) : count_(count) {
    const auto page = static_cast<size_t>(::getpagesize());
    size_ = (count * sizeof(float) / page + 2) * page;
    start_ = ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    fence_ = static_cast<char*>(start_) + size_ - page;
    EXPECT_EQ(::mprotect(fence_, page, PROT_NONE), 0);
  }
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;
  ~Fenced() { ::munmap(start_, size_); }

  float* data() const { return static_cast<float*>(fence_) - count_; }
  size_t size() const { return count_; }

 private:
  size_t count_;
  size_t size_;
  void* start_;
  void* fence_;
};

TEST(Engine, DescribesItsBindings) {
  const v1::Engine engine = v1::load(source_of(squaring_file(DType::Float16)));
  ASSERT_EQ(engine.inputs().size(), 1);
  EXPECT_EQ(engine.inputs()[0].name, "x");
  EXPECT_EQ(engine.inputs()[0].type, v1::ElementType::Float16);
  EXPECT_EQ(engine.inputs()[0].shape, (v1::Shape{-1, 3}));
  EXPECT_EQ(engine.outputs()[0].name, "Mul_0");
}

TEST(Engine, SavesByExtensionAndLoadsFromBytesOfEitherKind) {
  const ScratchFolder folder;
  const v1::Engine engine =
      v1::load(source_of(squaring_file()),
               {.precision = v1::Precision::Bf16, .pictures = v1::Pictures{.mean = {1, 2, 3}}});
  const std::vector<float> row = {1.001F, 2, 17};
  for (const char* name : {"a.plumb", "a.ONNX"}) {
    engine.save(folder.path(name));
    v1::Context context = context_for(std::string(MappedFile(folder.path(name)).text()));
    EXPECT_THAT(floats_of(context.run({{"x", v1::view(row, {1, 3})}})["Mul_0"]),
                ElementsAre(1, 4, 288));
  }
  EXPECT_EQ(MappedFile(folder.path("a.plumb")).text(), engine.serialize());
  EXPECT_THAT(v1::load(std::filesystem::path(folder.path("a.plumb"))).pictures().mean,
              ElementsAre(1, 2, 3));
  EXPECT_THAT([&] { engine.save(folder.path("a.trt")); }, refuses("end the name with"));
  EXPECT_THAT([&] { v1::load(source_of("no model")); }, refuses("neither"));
}

TEST(Context, RefusesInputsThatDoNotFitNamingBothSides) {
  v1::Context context = context_for(squaring_file(DType::Float16));
  const v1::Tensor floats = v1::view(kRow, {1, 3});
  const v1::Tensor halves = floats.converted(v1::ElementType::Float16);
  const auto run_with = [&](v1::Shape shape, const void* data, size_t size) {
    return [=, &context] { context.run({{"x", {v1::ElementType::Float16, shape, data, size}}}); };
  };
  EXPECT_THAT(
      [&] {
        context.run({{"x", floats}});
      },
      refuses("input 'x' takes float16, but was given float32"));
  EXPECT_THAT(run_with({3, 1}, halves.bytes(), 6),
              refuses("input 'x' takes shape ?x3, but was given 3x1"));
  EXPECT_THAT(run_with({2, 3}, halves.bytes(), 6),
              refuses("input 'x': float16 of shape 2x3 takes 12 bytes, but its memory has 6"));
  EXPECT_THAT(run_with({1, 3}, kRow.data(), 12), refuses("does it hold float32?"));
  EXPECT_THAT(run_with({-7, 3}, kRow.data(), 6), refuses("input 'x'"));
  EXPECT_THAT(run_with({1, 3}, nullptr, 6), refuses("null"));
  EXPECT_THAT(run_with({1, 3}, static_cast<const char*>(halves.bytes()) + 1, 6),
              refuses("aligned"));
  EXPECT_THAT([&] { context.run({}); }, refuses("input 'x' is missing"));
  EXPECT_THAT([&] { context.run({{"y", halves}}); }, refuses("no input 'y'; it has 'x'"));
  EXPECT_THAT(([&] { context.run({{"x", halves}, {"x", halves}}); }), refuses("twice"));

  const v1::Tensor squares = context.run({{"x", halves}})["Mul_0"];
  EXPECT_THAT([&] { squares.data<float>(); }, refuses("holds float16, but was read as float32"));
  EXPECT_THAT(floats_of(squares.converted(v1::ElementType::Float32)), ElementsAre(1, 4, 9));
}

TEST(Context, RefusesBuffersThatDoNotFitAndLeavesThemAlone) {
  v1::Context context = context_for(squaring_file());
  std::vector<float> memory(8, 7);
  const auto run_into = [&](v1::Buffer buffer) {
    return [&, buffer] {
      context.run({{"x", v1::view(memory.data(), 3, {1, 3})}}, {{"Mul_0", buffer}});
    };
  };
  EXPECT_THAT(run_into(v1::buffer(&memory[4], 2)),
              refuses("output 'Mul_0' has shape 1x3, which takes 3 elements, but its buffer "
                      "holds 2"));
  EXPECT_THAT(run_into({v1::ElementType::Float16, &memory[4], 16}),
              refuses("output 'Mul_0' is float32, but its buffer is for float16"));
  EXPECT_THAT(run_into(v1::buffer(&memory[2], 3)), refuses("overlaps the memory of 'x'"));
  EXPECT_THAT(memory, Each(7));
  run_into(v1::buffer(&memory[3], 5))();
  EXPECT_THAT(memory, ElementsAre(7, 7, 7, 49, 49, 49, 7, 7));
}

TEST(Context, KeepsResultsAndForgetsBuffers) {
  std::optional<v1::Context> context = context_for(squaring_file());
  std::array<float, 3> memory{};
  const v1::Tensors first =
      context->run({{"x", v1::view(kRow, {1, 3})}}, {{"Mul_0", v1::buffer(memory)}});
  EXPECT_EQ(first["Mul_0"].bytes(), memory.data());
  const v1::Tensors second = context->run({{"x", first["Mul_0"]}});
  const v1::Tensors third = context->run({{"x", second["Mul_0"]}});
  EXPECT_EQ(context->run({{"x", v1::view<float>(nullptr, 0, {0, 3})}})["Mul_0"].size(), 0);
  context.reset();
  EXPECT_THAT(memory, ElementsAre(1, 4, 9));
  EXPECT_THAT(floats_of(second["Mul_0"]), ElementsAre(1, 16, 81));
  EXPECT_THAT(floats_of(third["Mul_0"]), ElementsAre(1, 256, 6561));
}

TEST(Context, GivesOutputsThatNoKernelWrites) {
  GraphBuilder net(17);
  const ValueId x = net.input("x", {3});
  const ValueId flags = net.input("flags", {3}, DType::Bool);
  const ValueId constant = net.scalar(5);
  const ValueId picked = net.op("Compress", {x, flags});
  const std::vector<std::string> names = {net.name(constant), net.name(picked)};
  v1::Context context = context_for(file_of(net.finish({x, constant, picked})));

  std::vector<float> row = kRow;
  const std::array<uint8_t, 3> truths = {255, 0, 2};
  const v1::Tensors inputs = {{"x", v1::view(row, {3})},
                              {"flags", {v1::ElementType::Bool, {3}, truths.data(), 3}}};
  const v1::Tensors owned = context.run(inputs);
  std::array<float, 7> memory{};
  const v1::Tensors placed = context.run(inputs, {{"x", v1::buffer(&memory[0], 3)},
                                                  {names[0], v1::buffer(&memory[3], 1)},
                                                  {names[1], v1::buffer(&memory[4], 3)}});
  row[0] = 100;
  EXPECT_EQ(floats_of(owned["x"]), kRow);
  EXPECT_THAT(memory, ElementsAre(1, -2, 3, 5, 1, 3, 0));
  EXPECT_THAT(placed[names[1]].shape(), ElementsAre(2));
}

TEST(Context, StaysInsideTheCallersMemory) {
  for (const int64_t side : {1, 3, 7, 17, 33}) {
    GraphBuilder net(17);
    const Shape shape = {1, 5, side, side};
    const ValueId x = net.input("x", shape);
    const Attributes padded = {{"pads", std::vector<int64_t>{1, 1, 1, 1}}};
    Attributes depthwise = padded;
    depthwise.set("group", int64_t{5});
    Attributes pooled = padded;
    pooled.set("kernel_shape", std::vector<int64_t>{3, 3});
    const ValueId conv = net.op("Conv", {x, net.weights({7, 5, 3, 3})}, padded);
    v1::Context context = context_for(file_of(net.finish(
        {conv, net.op("Flatten", {conv}), net.op("Conv", {x, net.weights({5, 1, 3, 3})}, depthwise),
         net.op("Conv", {x, net.weights({3, 5, 1, 1})}), net.op("MaxPool", {x}, pooled),
         net.op("MatMul", {x, net.weights({side, 3})}), net.op("MatMul", {x, x}),
         net.op("Softmax", {x}), net.op("Tanh", {x}), net.op("Transpose", {x}),
         net.op("ReduceMean", {x}), net.op("GlobalAveragePool", {x}),
         net.op("LayerNormalization", {x, net.weights({side})}),
         net.op("Concat", {x, x}, {{"axis", int64_t{1}}})})));

    std::mt19937 random(1);
    const Tensor values = random_tensor(shape, random);
    const Fenced input(static_cast<size_t>(values.size()));
    std::memcpy(input.data(), values.data(), values.byte_size());
    const v1::Tensors inputs = {{"x", v1::view(input, shape)}};
    const v1::Tensors expected = context.run(inputs);
    std::vector<std::unique_ptr<Fenced>> memory;
    v1::Buffers buffers;
    for (const auto& [name, tensor] : expected) {
      memory.push_back(std::make_unique<Fenced>(tensor.size()));
      buffers.emplace_back(name, v1::buffer(*memory.back()));
    }
    for (const auto& [name, tensor] : context.run(inputs, buffers)) {
      EXPECT_EQ(floats_of(tensor), floats_of(expected[name])) << name << " at " << side;
    }
  }
}

/// The message of an error, which is then freed; empty for success.
std::string outcome(plumb_error* error) {
  std::string message = plumb_error_message(error);
  plumb_error_free(error);
  return message;
}

TEST(C, RunsAndLeavesItsResultsAloneOnFailure) {
  const std::string file = squaring_file(DType::Float16);
  plumb_engine* engine = nullptr;
  EXPECT_THAT(outcome(plumb_engine_load_bytes(file.data(), file.size() - 1, &engine)),
              HasSubstr("cut short"));
  EXPECT_EQ(engine, nullptr);
  ASSERT_EQ(outcome(plumb_engine_load_bytes(file.data(), file.size(), &engine)), "");

  plumb_binding binding{};
  ASSERT_EQ(outcome(plumb_engine_input(engine, 0, &binding)), "");
  EXPECT_THAT(outcome(plumb_engine_output(engine, plumb_engine_output_count(engine), &binding)),
              HasSubstr("no binding 1"));
  EXPECT_STREQ(binding.name, "x");
  EXPECT_EQ(plumb_type_size(binding.type), 2);
  EXPECT_THAT(std::vector(binding.shape, binding.shape + binding.rank), ElementsAre(-1, 3));

  plumb_context* context = nullptr;
  EXPECT_NE(outcome(plumb_context_create(engine, -7, &context)), "");
  EXPECT_EQ(context, nullptr);
  ASSERT_EQ(outcome(plumb_context_create(engine, 0, &context)), "");
  plumb_engine_free(engine);

  const std::array<int64_t, 2> shape = {1, 3};
  const plumb_tensor floats = {"x", PLUMB_FLOAT32, 2, shape.data(), kRow.data(), 12};
  std::array<uint16_t, 3> bits{};
  const plumb_buffer room = {nullptr, PLUMB_FLOAT16, bits.data(), sizeof(bits)};
  ASSERT_EQ(outcome(plumb_convert(&floats, &room)), "");
  EXPECT_THAT(bits, ElementsAre(0x3C00, 0xC000, 0x4200));
  const plumb_tensor halves = {"x", PLUMB_FLOAT16, 2, shape.data(), bits.data(), sizeof(bits)};

  plumb_tensor output{};
  EXPECT_THAT(outcome(plumb_context_output(context, "Mul_0", &output)), HasSubstr("not run"));
  ASSERT_EQ(outcome(plumb_context_run(context, &halves, 1, nullptr, 0)), "");
  ASSERT_EQ(outcome(plumb_context_output(context, "Mul_0", &output)), "");
  EXPECT_THAT(outcome(plumb_context_run(context, &floats, 1, nullptr, 0)),
              HasSubstr("takes float16, but was given float32"));
  EXPECT_THAT(outcome(plumb_context_output(context, "y", &output)), HasSubstr("'Mul_0'"));
  ASSERT_EQ(outcome(plumb_convert(&output, &room)), "");
  EXPECT_THAT(bits, ElementsAre(0x3C00, 0x4400, 0x4880));
  plumb_context_free(context);
}

TEST(C, TurnsMisuseIntoErrors) {
  plumb_engine* engine = nullptr;
  plumb_error* missing = plumb_engine_load("no such file.plumb", &engine);
  EXPECT_EQ(plumb_error_kind(missing), PLUMB_ERROR_IO);
  plumb_error_free(missing);
  EXPECT_EQ(outcome(plumb_engine_load(nullptr, &engine)), "path is NULL");
  EXPECT_EQ(outcome(plumb_engine_load("a", nullptr)), "engine is NULL");
  EXPECT_EQ(outcome(plumb_context_run(nullptr, nullptr, 0, nullptr, 0)), "context is NULL");
  EXPECT_EQ(outcome(plumb_context_run(nullptr, nullptr, 1, nullptr, 0)), "inputs is NULL");
  EXPECT_EQ(plumb_type_size(8), 0);

  float value = 1;
  const plumb_buffer room = {nullptr, PLUMB_FLOAT64, &value, sizeof(value)};
  const auto convert = [&](plumb_type type, int32_t rank) {
    const plumb_tensor tensor = {"x", type, rank, nullptr, &value, sizeof(value)};
    return outcome(plumb_convert(&tensor, &room));
  };
  EXPECT_THAT(convert(PLUMB_FLOAT32, 0), HasSubstr("take 8 bytes, but the buffer has 4"));
  EXPECT_THAT(convert(PLUMB_FLOAT32, -1), HasSubstr("rank"));
  EXPECT_THAT(convert(257, 0), HasSubstr("257 is not one of"));
  EXPECT_EQ(value, 1);
}

}  // namespace
}  // namespace plumb::testing
