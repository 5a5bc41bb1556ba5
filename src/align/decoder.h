#pragma once

// How a dump stores one of the model's tensors: its element type, layout and scale.

#include <optional>

#include "buffers/search.h"

namespace plumb {

/// Ratios above this all count as a perfect match.
inline constexpr double kCertainDb = 60;

struct Decoding {
  buffers::Explanation storage;
  double db = 0;  ///< How closely it then matches, with the mean left out. At most kCertainDb.

  /// Integers that are too unlike the tensor to reveal their scale. It was chosen to give them the
  /// right magnitude.
  bool is_scale_guessed = false;
};

/// The shape that a dump gives a tensor. Nothing for bare bytes without one.
std::optional<Shape> dumped_shape(const DumpedTensor& dumped);

/// Whether it could hold so many elements.
bool has_room_for(const DumpedTensor& dumped, int64_t count);

/// Reads dumped tensors as one tensor of the model, whose values it is given.
class Decoder {
 public:
  explicit Decoder(const Tensor& values);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  /// The best reading. Floats are never rescaled, nor is a tensor of the right shape transposed,
  /// since that would hide a fault. Unless `is_named`, one that is plainly unrelated gives nothing.
  std::optional<Decoding> decode(const DumpedTensor& dumped, bool is_named) const;

  /// Its values, in the shape and type of the model's tensor.
  Tensor restore(const Decoding& decoding) const;

  /// "uint8, scale 32, NHWC".
  std::string describe(const Decoding& decoding) const;

 private:
  std::vector<buffers::Elements> readings_of(const DumpedTensor& dumped) const;
  std::vector<buffers::Arrangement> arrangements_of(const DumpedTensor& dumped,
                                                    bool is_named) const;
  Decoding fit(const buffers::Elements& elements, const buffers::Arrangement& arrangement) const;

  buffers::Target target_;
  buffers::Landmarks landmarks_;
};

}  // namespace plumb
