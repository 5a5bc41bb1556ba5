#include "compare/accuracy/head_guesses.h"

#include <algorithm>
#include <array>
#include <set>

namespace plumb {

OutputTable OutputTable::transposed() const {
  return {{columns.output, rows, !columns.is_transposed, 0, rows}, width()};
}

std::vector<OutputTable> Guesswork::tables(int64_t batch) const {
  std::vector<OutputTable> found;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Shape& shape = outputs[i].shape();
    if (!is_float(outputs[i].dtype()) || shape.size() < 2 || shape.back() == 0 ||
        (shape.size() == 2 ? 1 : shape.front()) != batch) {
      continue;
    }
    const int64_t width = shape.back();
    const int64_t rows = outputs[i].size() / batch / width;
    // YOLOv4's boxes have an axis of 1 before the last.
    if (shape.end()[-2] == rows || (width == 4 && shape.size() == 4 && shape[1] == rows)) {
      found.push_back({{.output = i, .row_width = width, .count = width}, rows});
    }
  }
  return found;
}

void Guesswork::add(Head head, HeadFit fit) {
  std::set<size_t> read;
  for (const BoxColumns& table : head.tables) {
    read.insert({table.box.output, table.scores.output});
    if (table.label) {
      read.insert(table.label.output);
    }
  }
  if (head.count_output) {
    read.insert(*head.count_output);
  }
  head.outputs.assign(read.begin(), read.end());
  const BoxColumns& first = head.tables.front();
  if (!first.strides.empty() || head.size_input) {
    head.has_fractions = false;
  } else if (!head.has_fractions) {
    head.has_fractions = are_fractions({first.box, outputs, first.picture ? 1 : pictures.count});
  }
  guesses.push_back({std::move(head), fit});
}

std::vector<HeadGuess> guess_detectors(const Tensors& outputs, const Tensors& inputs) {
  constexpr int64_t kMostChannels = 16;
  constexpr int64_t kShortestSide = 16;
  const std::optional<PictureBatch> pictures = input_pictures(inputs);
  if (!pictures) {
    return {};
  }
  Guesswork work{outputs, inputs, *pictures, {}};
  guess_split_heads(work);
  guess_joined_heads(work);
  if (pictures->channels > kMostChannels ||
      std::min(pictures->size.width, pictures->size.height) < kShortestSide) {
    for (HeadGuess& guess : work.guesses) {
      guess.fit = HeadFit::Possible;  // The input is hardly a picture.
    }
  }
  return std::move(work.guesses);
}

std::string_view describe_layout(HeadKind head) {
  constexpr std::array<std::string_view, kHeadNames.size()> kLayouts = {
      "a score for each of two or more classes",
      "rows of 7",
      "a box, its objectness and its scores in each row",
      "a box and its scores in each row",
      "rows of 6",
      "a box, its objectness and its scores for each cell at strides of 8, 16, 32 and so on",
      "scores of 0 to 1 and four sets of bins for each cell at strides of 8, 16, 32 and so on",
      "a box and its scores in each row, or rows of 4 and as many rows of logits",
      "rows of 4 and as many rows of logits",
      "rows of 4 and as many rows of scores",
      "rows of 4, and a score and a class for each",
      "rows of 4, and a score and a class for each",
      "a class, or a score for each class, at every pixel",
      "logits for each token of the input"};
  return kLayouts.at(static_cast<size_t>(head));
}

}  // namespace plumb
