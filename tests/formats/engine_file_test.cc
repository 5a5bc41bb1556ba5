#include "formats/engine_file/engine_file.h"

#include <cstring>
#include <functional>

#include "formats/engine_file/description.h"
#include "formats/load_model.h"
#include "helpers/expect_error.h"
#include "helpers/graph_builder.h"
#include "helpers/scratch_folder.h"
#include "ops/shape_walk.h"

namespace plumb::testing {
namespace {

using engine_file::EngineProto;
using engine_file::GraphProto;

std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

GraphPtr branch(const std::string& type) {
  GraphBuilder net(17);
  const ValueId captured = net.input("captured", {1, 2, 3, 3});
  Graph body = net.finish({net.op(type, {captured})});
  body.set_inputs({captured}, /*capture_count=*/1);
  return std::make_shared<const Graph>(std::move(body));
}

Model sample_model() {
  GraphBuilder net(17);
  const ValueId x = net.input("x", {1, 2, -1, 3});
  const ValueId conv = net.op("Conv", {x, net.weights({2, 2, 3, 3}), net.weights({2})},
                              {{"pads", std::vector<int64_t>{1, 1, 1, 1}}});
  const ValueId clipped = net.op("Clip", {conv, kNone, net.scalar(6)});
  const ValueId chosen = net.op("If", {net.constant(Tensor::scalar(true)), clipped},
                                {{"then_branch", branch("Neg")}, {"else_branch", branch("Abs")}});
  const ValueId filled =
      net.op("ConstantOfShape", {net.integers({3})}, {{"value", Tensor::vector<float>({2})}});
  return {.graph = net.finish({net.op("Mul", {chosen, filled})}),
          .info = {.graph_name = "\xff not UTF-8", .metadata = {{"labels", "a,b"}}},
          .pictures = {.mean = {1, 2}, .resize = ResizeMode::Letterbox},
          .plugins = {{"acme", "Swirl", 3}},
          .source_hash = 7};
}

/// A file taken apart and sealed again by the documented layout, as another writer might.
struct Parts {
  std::array<uint64_t, 8> header{};
  std::string description;
  std::string weights;

  explicit Parts(const std::string& file) {
    std::memcpy(header.data(), file.data(), 64);
    description = file.substr(64, header[3]);
    weights = file.substr(64 + (header[3] + 63) / 64 * 64);
  }

  std::string sealed() {
    std::string content = description;
    content.resize((content.size() + 63) / 64 * 64);
    content += weights;
    header[2] = 64 + content.size();
    header[3] = description.size();
    header[4] = hash_of(bytes_of(content));
    header[7] = hash_of(std::as_bytes(std::span(header).first(7)));
    return std::string(reinterpret_cast<const char*>(header.data()), 64) + content;
  }
};

std::string edited(const std::function<void(EngineProto&)>& edit) {
  Parts parts(engine_file_bytes(sample_model()));
  EngineProto proto;
  EXPECT_TRUE(proto.ParseFromString(parts.description));
  edit(proto);
  parts.description = proto.SerializeAsString();
  return parts.sealed();
}

auto reading(std::string file) {
  return [file = std::move(file)] { read_engine_file(bytes_of(file)); };
}

auto reading_graph(const std::function<void(GraphProto&)>& edit) {
  return reading(edited([&](EngineProto& proto) { edit(*proto.mutable_graph()); }));
}

TEST(EngineFile, KeepsEverythingAndIsWrittenTheSameWayAgain) {
  const std::string file = engine_file_bytes(sample_model());
  const Model model = read_engine_file(bytes_of(file));
  EXPECT_EQ(engine_file_bytes(model), file);
  EXPECT_EQ(Parts(file).sealed(), file);
  EXPECT_TRUE(model.is_built);
  EXPECT_EQ(model.info.graph_name, sample_model().info.graph_name);
  EXPECT_EQ(model.info.metadata, sample_model().info.metadata);
  EXPECT_EQ(model.pictures, sample_model().pictures);
  EXPECT_EQ(model.source_hash, 7);
  EXPECT_EQ(model.plugins.at(0).version, 3);
  EXPECT_EQ(model.graph.node(1).inputs[1], kNone);
  EXPECT_EQ(model.graph.node(0).sources, sample_model().graph.node(0).sources);
}

TEST(EngineFile, WeightsAreAlignedAndNotCopied) {
  const ScratchFolder folder;
  save_engine_file(sample_model(), folder.path("a.plumb"));
  const Model model = load_model(folder.path("a.plumb"));
  const Tensor& weights = model.graph.constant(model.graph.node(0).inputs[1]);
  const auto file = std::static_pointer_cast<const MappedFile>(weights.owner());
  ASSERT_TRUE(is_engine_file(file->bytes()));
  EXPECT_GT(weights.data(), file->bytes().data());
  EXPECT_LT(weights.data(), &file->bytes().back());
  EXPECT_EQ(reinterpret_cast<uintptr_t>(weights.data()) % 64, 0);
}

TEST(EngineFile, EveryChangedByteAndEveryCutIsNoticed) {
  const std::string file = engine_file_bytes(sample_model());
  for (size_t i = 6; i < file.size(); ++i) {
    std::string damaged = file;
    damaged[i] ^= 0x10;
    EXPECT_THAT(reading(damaged), fails_saying("damaged")) << i;
    EXPECT_THAT(reading(file.substr(0, i)), fails_saying("cut short")) << i;
  }
  EXPECT_THAT(reading(file + "\n"), fails_saying("too long"));
}

TEST(EngineFile, WhatALaterReleaseAddsIsRefused) {
  for (const size_t field : {1, 5, 6}) {
    Parts parts(engine_file_bytes(sample_model()));
    parts.header[field] = 2;
    EXPECT_THAT(reading(parts.sealed()), fails_saying("needs a newer plumb"));
  }
  EXPECT_THAT(reading(edited([](EngineProto& proto) { proto.add_features("quantized types"); })),
              fails_saying("needs a newer plumb, for quantized types"));
  EXPECT_THAT(reading_graph([](GraphProto& graph) { graph.mutable_values(0)->set_type(23); }),
              fails_saying("needs a newer plumb, for element type 23"));
  EXPECT_THAT(reading_graph([](GraphProto& graph) { graph.mutable_nodes(0)->set_opset(900); }),
              fails_saying("needs a newer plumb, for opset 900"));
  EXPECT_NO_THROW(reading(edited([](EngineProto& proto) { proto.add_remarks()->set_key("a"); }))());
}

TEST(EngineFile, AnUnknownFieldIsRefusedInEveryMessage) {
  constexpr size_t kMessages = 14;
  for (size_t i = 0; i < kMessages; ++i) {
    const std::string file = edited([&](EngineProto& proto) {
      GraphProto& graph = *proto.mutable_graph();
      auto& pads = *graph.mutable_nodes(0)->mutable_attributes(0);
      auto& shape = *graph.mutable_values(0)->mutable_declared();
      const std::array<google::protobuf::MessageLite*, kMessages> messages = {
          &proto,
          &graph,
          &pads,
          &shape,
          pads.mutable_integers(),
          shape.mutable_dims(0),
          graph.mutable_nodes(0),
          graph.mutable_values(0),
          graph.mutable_values(1)->mutable_constant(),
          proto.mutable_blobs(0),
          proto.mutable_info(),
          proto.mutable_info()->mutable_metadata(0),
          proto.mutable_pictures(),
          proto.mutable_plugins(0)};
      messages[i]->MergeFromString("\xA0\x06\x01");  // field 100 is 1
    });
    EXPECT_THAT(reading(file), fails_saying("an unknown field")) << i;
  }
}

TEST(EngineFile, AMissingPluginIsNamed) {
  const std::string file = edited([](EngineProto& proto) {
    proto.mutable_graph()->mutable_nodes(1)->set_domain("acme");
    proto.mutable_graph()->mutable_nodes(1)->set_type("Swirl");
  });
  const Model model = read_engine_file(bytes_of(file));
  EXPECT_THAT([&] { require_supported(model.graph); }, fails_saying("version 3 of a plugin"));
}

TEST(EngineFile, ASealedFileThatBreaksTheRulesIsRefused) {
  const std::vector<std::pair<std::string, std::function<void(GraphProto&)>>> cases = {
      {"refers to value", [](GraphProto& g) { g.set_outputs(0, int64_t{1} << 40); }},
      {"refers to value", [](GraphProto& g) { g.mutable_nodes(0)->set_inputs(0, -7); }},
      {"refers to blob",
       [](GraphProto& g) { g.mutable_values(1)->mutable_constant()->set_blob(99); }},
      {"takes", [](GraphProto& g) { g.mutable_values(1)->mutable_constant()->set_shape(0, 900); }},
      {"but holds", [](GraphProto& g) { g.mutable_values(1)->set_type(11); }},
      {"exactly one", [](GraphProto& g) { g.add_inputs(1); }},
      {"used twice", [](GraphProto& g) { g.mutable_values(1)->set_name("x"); }},
      {"nothing before it", [](GraphProto& g) { g.mutable_nodes()->SwapElements(0, 1); }},
      {"is missing", [](GraphProto& g) { g.mutable_nodes(0)->set_inputs(1, -1); }},
      {"captures", [](GraphProto& g) { g.set_capture_count(UINT64_MAX); }},
      {"capture", [](GraphProto& g) { g.mutable_nodes(2)->set_inputs(1, -1); }},
      {"must have outputs", [](GraphProto& g) { g.clear_outputs(); }},
      {"no place", [](GraphProto& g) { g.mutable_nodes(0)->set_domain("plumb.internal"); }},
      {"cannot be read", [](GraphProto& g) {
         GraphProto* inner = &g;
         for (int depth = 0; depth < 3 * Limits::kDeepestNesting; ++depth) {
           inner = inner->add_nodes()->add_attributes()->mutable_body();
         }
       }}};
  for (const auto& [phrase, edit] : cases) {
    EXPECT_THAT(reading_graph(edit), fails_saying(phrase));
  }
  for (const uint64_t number : {uint64_t{1} << 40, UINT64_MAX - 63}) {
    EXPECT_THAT(reading(edited([&](EngineProto& p) { p.mutable_blobs(1)->set_offset(number); })),
                fails_saying("blob 1"));
    EXPECT_THAT(reading(edited([&](EngineProto& p) { p.mutable_blobs(1)->set_size(number); })),
                fails_saying("blob 1"));
  }
}

TEST(EngineFile, NoSealedMutationCrashes) {
  const Parts original(engine_file_bytes(sample_model()));
  size_t accepted = 0;
  for (size_t i = 0; i < original.description.size(); ++i) {
    for (const int byte : {0, 1, 2, 3, 5, 7, 9, 10, 16, 127, 255}) {
      Parts parts = original;
      parts.description[i] = static_cast<char>(byte);
      try {
        const Model model = read_engine_file(bytes_of(parts.sealed()));
        ++accepted;
        const std::vector<Operand> inputs = {{model.graph.value(0).dtype, {1, 2, 3, 3}}};
        const ShapeWalk walk(model.graph, inputs);
      } catch (const Error&) {
        continue;
      }
    }
  }
  EXPECT_GT(accepted, 100);
}

}  // namespace
}  // namespace plumb::testing
