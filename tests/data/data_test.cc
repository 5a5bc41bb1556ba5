// What the program's own tests cannot see. Real files, written by NumPy and Pillow, are tried in
// tests/python.

#include <gtest/gtest.h>

#include "data/image_input.h"
#include "data/jpeg_writer.h"
#include "data/list_file.h"
#include "data/npy.h"
#include "data/npz.h"
#include "data/open_samples.h"
#include "helpers/expect_error.h"
#include "helpers/graph_builder.h"
#include "helpers/scratch_folder.h"

namespace plumb {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using testing::fails_saying;
using ::testing::Ge;
using testing::GraphBuilder;
using ::testing::HasSubstr;
using ::testing::Lt;
using testing::ScratchFolder;

std::string npy_with(const std::string& header, const std::string& elements = "") {
  return std::string(kNpyMagic) + std::string{1, 0, static_cast<char>(header.size()), 0} + header +
         elements;
}

TEST(Npy, ReadsHeadersThatOtherWritersMake) {
  const ScratchFolder folder;
  // Unpadded, so the elements are not aligned; in another order; and with Python 2's integers.
  const std::string header = R"({"shape":(2L,),"fortran_order":False,"descr":"<i2"})";
  const Tensor tensor = read_npy_file(folder.write("a.npy", npy_with(header, "\1\1\2\1")));
  EXPECT_THAT(tensor.to_int64s(), ElementsAre(257, 258));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.data()) % 2, 0U);
}

TEST(Npy, RefusesAShapeThatTheFileDoesNotHold) {
  const ScratchFolder folder;
  const auto read_with = [&](const std::string& shape) {
    const std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': " + shape + "}";
    read_npy_file(folder.write("a.npy", npy_with(header, "1234")));
  };
  EXPECT_THAT([&] { read_with("(2000000000,)"); }, fails_saying("cut short"));
  EXPECT_THAT([&] { read_with("(0,)"); }, fails_saying("several arrays"));
  EXPECT_THAT([&] { read_with("(-7,)"); }, fails_saying("negative"));
  EXPECT_THAT([&] { read_with("(9223372036854775807, 2)"); }, fails_saying("limit"));
  EXPECT_THAT([&] { read_with("(99999999999999999999,)"); }, fails_saying("whole numbers"));
  EXPECT_THAT([&] { read_with("1"); }, fails_saying("not a tuple"));
}

TEST(Npz, ReadsWhatItWrites) {
  const ScratchFolder folder;
  const Tensor numbers = Tensor::of<int32_t>({2, 1}, {3, -4});
  write_npz(folder.path("a.npz"),
            {{"/a:0", numbers}, {"größe.npy", Tensor(DType::Bool, {0, 2})}, {"/a:0", numbers}});
  const NpzReader archive(folder.path("a.npz"));
  ASSERT_THAT(archive.keys(), ElementsAre("/a:0", "größe.npy"));
  EXPECT_THAT(archive.read(0).to_int64s(), ElementsAre(3, -4));
  EXPECT_THAT(archive.read(1).shape(), ElementsAre(0, 2));
}

TEST(Npz, AFailedWriteKeepsTheOldFile) {
  const ScratchFolder folder;
  const std::string path = folder.write("a.npz", "old");
  const NamedTensors tensors = {{std::string("a\0b", 3), Tensor::scalar(1.0F)}};
  EXPECT_THAT([&] { write_npz(path, tensors); }, fails_saying("cannot hold the name"));
  EXPECT_EQ(MappedFile(path).text(), "old");
}

std::vector<std::string> entries_of(const std::string& name, const std::string& text) {
  const ScratchFolder folder;
  Notes notes;
  std::vector<std::string> entries;
  for (const ListedFile& entry : read_list_entries(folder.write(name, text), notes)) {
    entries.push_back(entry.path + "|" + entry.label);
  }
  return entries;
}

TEST(ListFile, APathEndsAtItsQuoteOrExtension) {
  EXPECT_THAT(entries_of("a.txt", "v1.2 x\\a, b.png 3 cat\na.png masks/a.png\n'a.b c.png',4\n"),
              ElementsAre("v1.2 x/a, b.png|3 cat", "a.png|masks/a.png", "a.b c.png|4"));
  EXPECT_THAT(entries_of("a.txt", "my folder\nimg 7 3\nimg 7\tbig cat\n"),
              ElementsAre("my folder|", "img 7|3", "img 7|big cat"));
}

TEST(ListFile, ListsMayBeConcatenatedWithTheirByteOrderMarks) {
  EXPECT_THAT(entries_of("a.txt", "\xEF\xBB\xBFx.png\r\n\xEF\xBB\xBFy.png"),
              ElementsAre("x.png|", "y.png|"));
}

TEST(ListFile, RefusesALineThatCouldNameTwoFiles) {
  const ScratchFolder folder;
  folder.write("a", "");
  folder.write("a 1", "");
  Notes notes;
  EXPECT_THAT([&] { read_list_file(folder.write("list", "a 1\n"), notes); },
              fails_saying("line 1: the path could be 'a' or 'a 1'"));
  EXPECT_EQ(read_list_file(folder.write("list", "'a' 1\n"), notes).at(0).path, folder.path("a"));
}

TEST(ListFile, ReadsTables) {
  EXPECT_THAT(entries_of("a.csv", "\"a;\"\"b\"\".png\",target\r\nc.png,\r\n"),
              ElementsAre("a;\"b\".png|target", "c.png|"));
  EXPECT_THAT(entries_of("a.tsv", "\tclass\tfile\n\tx, y\ta.png\n"), ElementsAre("a.png|x, y"));
  EXPECT_THAT(entries_of("a.csv", "file,split,kind\na.png,val,3\n"), ElementsAre("a.png|"));
}

TEST(ListFile, RefusesATableWhoseColumnsAreInDoubt) {
  EXPECT_THAT([] { entries_of("a.csv", "file,label\na.png,x, y\n"); },
              fails_saying("line 2: it has 3 cells, but the first row has 2"));
  EXPECT_THAT([] { entries_of("a.csv", "a.png,1\n\"b.png,2\n"); }, fails_saying("left open"));
  EXPECT_THAT([] { entries_of("a.csv", ",photo,label\n0,a.png,1\n"); },
              fails_saying("no column of the heading is titled file"));
}

TEST(Pictures, AnAxisCalledChannelsMustStillHaveFew) {
  const ScratchFolder folder;
  const std::vector<uint8_t> jpeg = encode_jpeg(std::vector<uint8_t>(12), 2, 2);
  const std::string path = folder.write("a.jpg", std::string(jpeg.begin(), jpeg.end()));
  const auto read_with = [&](int64_t channels) {
    Notes notes;
    const InputSpec input{"x", DType::Float32,
                          DeclaredShape{{1}, {channels, "channels"}, {2}, {2}}};
    return read_image_input(path, input, {}, notes);
  };
  EXPECT_THAT(read_with(-1).shape(), ElementsAre(1, 3, 2, 2));
  EXPECT_THAT([&] { read_with(64); }, fails_saying("1, 3 or 4 channels"));
}

TEST(RandomSamples, SuitWhatEachInputIsFor) {
  GraphBuilder net;
  const ValueId ids = net.input("tokens", {-1, 200}, DType::Int32);
  const ValueId mask = net.input("attention_mask", {1, 3}, DType::Int64);
  const ValueId positions = net.input("position_ids", {2, 3}, DType::Int64);
  const ValueId image = net.input("image", {-1, 3, -1, -1}, DType::Float16);
  const ValueId flat = net.op("Reshape", {ids, net.integers({-1})});
  const ValueId words = net.op("Gather", {net.weights({50, 7}), flat}, {{"axis", int64_t{1}}});
  const auto samples = open_samples(net.finish({words, mask, positions, image}), {});

  const Tensors inputs = samples->load(0).inputs;
  EXPECT_THAT(inputs[0].to_int64s(), AllOf(Each(AllOf(Ge(0), Lt(7))), Contains(6)));
  EXPECT_THAT(inputs[1].to_int64s(), ElementsAre(1, 1, 1));
  EXPECT_THAT(inputs[2].to_int64s(), ElementsAre(0, 1, 2, 0, 1, 2));
  EXPECT_EQ(inputs[3].dtype(), DType::Float16);
  EXPECT_THAT(samples->notes(), ElementsAre(HasSubstr("image=1x3x224x224")));
  EXPECT_TRUE(samples->is_random());
  EXPECT_NE(samples->load(1).inputs[0].to_int64s(), inputs[0].to_int64s());
  EXPECT_EQ(samples->load(0).inputs[0].to_int64s(), inputs[0].to_int64s());
}

TEST(Samples, LaterOnesAreReadOnlyWhenAskedFor) {
  const ScratchFolder folder;
  write_npz(folder.path("a.npz"), {{"x", Tensor::vector<float>({5})}});
  folder.write("b.npz", "damaged");
  GraphBuilder net;
  const auto samples = open_samples(net.finish({net.input("x", {1})}), {.inputs = {folder.path()}});
  ASSERT_EQ(samples->size(), 2U);
  EXPECT_EQ(samples->load(0).inputs[0].to_double(), 5);
  EXPECT_THAT([&] { samples->load(1); }, fails_saying("b.npz is not a whole .npz"));
}

}  // namespace
}  // namespace plumb
