#include <array>
#include <cmath>
#include <set>

#include "shapes/resizing.h"

namespace plumb::shapes {
namespace {

using Shapes = std::vector<Shape>;

/// A dimension's size at the failing node, and the size that the node would accept.
struct Want {
  int64_t found;
  int64_t wanted;
};

constexpr int64_t kLargestStride = 128;
constexpr std::array<int64_t, 22> kUsualSizes = {224, 256, 640, 512, 416, 320, 384, 299,
                                                 300, 227, 128, 112, 96,  64,  48,  32,
                                                 28,  16,  608, 448, 800, 1024};

constexpr std::array<std::array<int64_t, 2>, 7> kUsualFrames = {
    {{240, 320}, {480, 640}, {360, 640}, {384, 640}, {720, 1280}, {1080, 1920}, {512, 1024}}};

bool is_image(const Shape& shape) {
  return shape.size() >= 4;
}

/// The pairs that a failing Reshape suggests, matching its target to its input from either end.
void add_reshape_wants(const std::vector<Operand>& inputs, std::vector<Want>& wants) {
  const Shape& from = inputs[0].shape;
  const Shape to = inputs[1].value.to_int64s();
  for (size_t i = std::min(from.size(), to.size()); i > 0; --i) {
    wants.push_back({from[from.size() - i], to[to.size() - i]});
  }
  for (size_t i = 0; i < std::min(from.size(), to.size()); ++i) {
    wants.push_back({from[i], to[i]});
  }
  double count = 1;
  for (const int64_t size : to) {
    count *= static_cast<double>(size == -1 ? 1 : size);
  }
  if (std::abs(count) < static_cast<double>(kMaxElements)) {
    wants.push_back({element_count(from), static_cast<int64_t>(count)});
  }
}

std::vector<Want> wants_of(const ShapeWalk& walk, const std::vector<Mismatch>& mismatches) {
  std::vector<Want> wants;
  const NodeId failed = walk.failure()->node;
  const std::vector<Operand> inputs = walk.operands(failed);
  if (walk.graph().node(failed).op->is("Reshape") && Operands(inputs)[1].value) {
    add_reshape_wants(inputs, wants);
  }
  for (const Mismatch& mismatch : mismatches) {
    for (const size_t axis : mismatch.trail.front().axes) {
      wants.push_back({inputs[mismatch.input].shape[axis], mismatch.wanted[axis]});
    }
  }
  std::erase_if(wants, [](const Want& want) {
    return want.found < 1 || want.wanted < 1 || want.wanted > kMaxElements ||
           want.found == want.wanted;
  });
  return wants;
}

int64_t scaled(int64_t size, const Want& want, double power = 1) {
  const double ratio = static_cast<double>(want.wanted) / static_cast<double>(want.found);
  return std::llround(static_cast<double>(size) * std::pow(ratio, power));
}

class Candidates {
 public:
  explicit Candidates(const std::vector<Operand>& inputs) : inputs_(inputs) {
    for (const Operand& input : inputs) {
      given_.push_back(input.shape);
    }
    seen_.insert(given_);
  }

  std::vector<std::vector<Operand>> all(const std::vector<Want>& wants) && {
    add(with_batch(given_, 1));
    add_layouts();
    add_multiples();
    for (const Shapes& base : {given_, with_batch(given_, 1)}) {
      add_wanted(base, wants);
    }
    for (const Shapes& base : {given_, with_batch(given_, 1)}) {
      for (const int64_t size : kUsualSizes) {
        add(with_maps(base, [&](int64_t /*old*/, size_t /*side*/) { return size; }));
        add(with_lengths(base, size));
      }
      for (const std::array<int64_t, 2>& frame : kUsualFrames) {
        add(with_maps(base, [&](int64_t /*old*/, size_t side) { return frame[side % 2]; }));
      }
    }
    return std::move(found_);
  }

 private:
  void add(const Shapes& shapes) {
    if (!seen_.insert(shapes).second) {
      return;
    }
    std::vector<Operand> inputs = inputs_;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (shapes[i] != given_[i]) {
        if (*std::min_element(shapes[i].begin(), shapes[i].end()) < 1) {
          return;
        }
        inputs[i] = {inputs[i].dtype, shapes[i]};
      }
    }
    found_.push_back(std::move(inputs));
  }

  /// Changes the first axis of each input that shares it with the first input.
  static Shapes with_batch(Shapes shapes, int64_t batch) {
    const int64_t old = shapes.empty() || shapes[0].size() < 2 ? -1 : shapes[0][0];
    for (Shape& shape : shapes) {
      if (!shape.empty() && shape[0] == old) {
        shape[0] = batch;
      }
    }
    return shapes;
  }

  /// Changes the spatial dimensions of each input, guessing channels first or last from its shape.
  template <typename Change>
  static Shapes with_maps(Shapes shapes, const Change& change) {
    for (Shape& shape : shapes) {
      const size_t first = is_image(shape) && shape.back() < shape[1] && shape.back() <= 4 ? 1 : 2;
      for (size_t side = 0; side + 2 < shape.size(); ++side) {
        shape[first + side] = change(shape[first + side], side);
      }
    }
    return shapes;
  }

  static Shapes with_lengths(Shapes shapes, int64_t length) {
    for (Shape& shape : shapes) {
      if (shape.size() > 1 && !is_image(shape)) {
        shape[1] = length;
      }
    }
    return shapes;
  }

  void add_layouts() {
    for (size_t i = 0; i < given_.size(); ++i) {
      if (given_[i].size() < 3) {
        continue;
      }
      Shapes shapes = given_;
      std::rotate(shapes[i].begin() + 1, shapes[i].end() - 1, shapes[i].end());
      add(shapes);
      shapes = given_;
      std::rotate(shapes[i].begin() + 1, shapes[i].begin() + 2, shapes[i].end());
      add(shapes);
    }
  }

  void add_multiples() {
    for (int64_t stride = 2; stride <= kLargestStride; stride *= 2) {
      add(with_maps(given_, [&](int64_t size, size_t /*side*/) {
        return (size + stride - 1) / stride * stride;
      }));
    }
  }

  void add_wanted(const Shapes& base, const std::vector<Want>& wants) {
    for (size_t i = 0; i < wants.size(); ++i) {
      const Want& want = wants[i];
      const Want& next = wants[std::min(i + 1, wants.size() - 1)];
      Shapes replaced = base;
      for (Shape& shape : replaced) {
        std::replace(shape.begin(), shape.end(), want.found, want.wanted);
      }
      add(replaced);
      add(with_maps(
          base, [&](int64_t size, size_t side) { return scaled(size, side == 0 ? want : next); }));
      add(with_maps(base, [&](int64_t size, size_t /*side*/) { return scaled(size, want, 0.5); }));
    }
    for (const Want& want : wants) {
      add_single_changes(base, want);
    }
  }

  void add_single_changes(const Shapes& base, const Want& want) {
    constexpr size_t kMostInputsChanged = 8;
    for (size_t i = 0; i < std::min(base.size(), kMostInputsChanged); ++i) {
      for (size_t axis = 0; axis < base[i].size(); ++axis) {
        const int64_t size = base[i][axis];
        for (const int64_t changed : {scaled(size, want), size + want.wanted - want.found}) {
          Shapes shapes = base;
          shapes[i][axis] = changed;
          add(shapes);
        }
      }
    }
  }

  const std::vector<Operand>& inputs_;
  Shapes given_;
  std::set<Shapes> seen_;
  std::vector<std::vector<Operand>> found_;
};

}  // namespace

std::vector<std::vector<Operand>> other_inputs(const ShapeWalk& failing,
                                               const std::vector<Mismatch>& mismatches) {
  return Candidates(failing.inputs()).all(wants_of(failing, mismatches));
}

}  // namespace plumb::shapes
