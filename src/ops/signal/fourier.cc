// Fourier transforms. The last axis of a signal holds a real part and, perhaps, an imaginary one.

#include <bit>
#include <complex>
#include <numbers>

#include "ops/array/arguments.h"
#include "ops/signal/family.h"
#include "ops/trace.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

/// Keeps the transform's tables, which are several times its length, within a gigabyte.
constexpr int64_t kMaxLength = int64_t{1} << 22;

/// The forward transform of one length, in O(n log n): by radix 2 for a power of two, and
/// otherwise as a convolution with a chirp (Bluestein's algorithm).
class Fft {
 public:
  explicit Fft(size_t length)
      : padded_(std::has_single_bit(length) ? length : std::bit_ceil(2 * length - 1)) {
    for (size_t i = 0; i < padded_ / 2; ++i) {
      roots_.push_back(turned(i, padded_));
    }
    if (padded_ == length) {
      return;
    }
    filter_.resize(padded_);
    for (size_t i = 0; i < length; ++i) {
      chirp_.push_back(turned(i * i % (2 * length), 2 * length));
      filter_[i] = std::conj(chirp_[i]) / static_cast<double>(padded_);
      filter_[(padded_ - i) % padded_] = filter_[i];
    }
    transform_radix2(filter_);
  }

  void transform(Signal& x) const {
    if (chirp_.empty()) {
      transform_radix2(x);
      return;
    }
    for (size_t i = 0; i < chirp_.size(); ++i) {
      x[i] *= chirp_[i];
    }
    x.resize(padded_);
    transform_radix2(x);
    // Conjugating before and after turns the second transform into the inverse.
    for (size_t i = 0; i < padded_; ++i) {
      x[i] = std::conj(x[i] * filter_[i]);
    }
    transform_radix2(x);
    x.resize(chirp_.size());
    for (size_t i = 0; i < chirp_.size(); ++i) {
      x[i] = std::conj(x[i]) * chirp_[i];
    }
  }

 private:
  /// 1, turned clockwise by `part` of a circle of `whole`.
  static Complex turned(size_t part, size_t whole) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(part);
    return std::polar(1.0, -angle / static_cast<double>(whole));
  }

  void transform_radix2(Signal& x) const {
    for (size_t i = 1, reversed = 0; i < padded_; ++i) {
      size_t bit = padded_ / 2;
      for (; (reversed & bit) != 0; bit /= 2) {
        reversed ^= bit;
      }
      reversed |= bit;
      if (i < reversed) {
        std::swap(x[i], x[reversed]);
      }
    }
    for (size_t half = 1; half < padded_; half *= 2) {
      const size_t root_step = padded_ / (2 * half);
      for (size_t start = 0; start < padded_; start += 2 * half) {
        for (size_t i = 0; i < half; ++i) {
          const Complex odd = x[start + half + i] * roots_[i * root_step];
          x[start + half + i] = x[start + i] - odd;
          x[start + i] += odd;
        }
      }
    }
  }

  size_t padded_;
  Signal roots_;
  Signal chirp_;
  Signal filter_;
};

class Dft final : public PlainOp {
 public:
  explicit Dft(OpReader& reader)
      : PlainOp(reader.spec()),
        axis_(reader.opset() < kAxisInputSince ? reader.get<int64_t>("axis", 1) : -2),
        is_inverse_(reader.flag("inverse")),
        is_onesided_(reader.flag("onesided")) {}

  Traits traits() const override { return {.shape_inputs = {1, 2}}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_class(inputs, 0, TypeClass::Float);
    require_class(inputs, 1, TypeClass::Index);
    require_class(inputs, 2, TypeClass::Index);
    if (inputs.size() > 2 && spec().opset < kAxisInputSince) {
      fail(ErrorKind::Malformed, "'axis' is given as input 3, which needs opset {} or later",
           kAxisInputSince);
    }
    return {inputs[0]};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    Shape shape = inputs[0].shape;
    require_single(inputs[1], "dft_length");
    require_single(inputs[2], "axis");
    const size_t axis = axis_of(shape, inputs[2].value);
    if (axis + 1 == shape.size() || (shape.back() != 1 && shape.back() != 2)) {
      fail(ErrorKind::BadShape,
           "cannot transform axis {} of shape {}: a last axis of size 1 or 2 must follow it", axis,
           to_string(shape));
    }
    const int64_t length = length_of(shape[axis], inputs[1].value);
    if (length < 1 || length > kMaxLength) {
      fail(ErrorKind::BadShape, "the transform has length {}, but must have from 1 to {}", length,
           with_commas(kMaxLength));
    }
    shape[axis] = is_onesided_ && !is_inverse_ ? length / 2 + 1 : length;
    shape.back() = restores_real() ? 1 : 2;
    return {shape};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    const Tensor x = inputs[0].converted(DType::Float64);
    Tensor y = Tensor::uninitialized(DType::Float64, outputs[0].shape());
    const size_t axis = axis_of(x.shape(), inputs[2]);
    const Lines from(x.shape(), axis);
    const Lines to(y.shape(), axis);
    Signal signal(static_cast<size_t>(length_of(x.shape()[axis], inputs[1])));
    const Fft fft(signal.size());
    for (int64_t line = 0; line < to.count(); ++line) {
      from.read(x.values<double>().data(), line, signal);
      transform(fft, signal);
      to.write(signal, line, y.mutable_values<double>().data());
    }
    convert_elements(y, outputs[0]);
  }

 private:
  static constexpr int kAxisInputSince = 20;

  /// The signals that run along one axis of a tensor.
  class Lines {
   public:
    Lines(const Shape& shape, size_t axis)
        : around_(Shape(shape.begin(), shape.end() - 1), axis), parts_(shape.back()) {}

    int64_t count() const { return around_.line_count(); }

    /// Cuts the line, or pads it with zeros, to the length of `signal`.
    void read(const double* elements, int64_t line, Signal& signal) const {
      std::fill(signal.begin(), signal.end(), 0);
      for (int64_t i = 0; i < std::min(around_.length, std::ssize(signal)); ++i) {
        const double* parts = elements + offset(line, i);
        signal[static_cast<size_t>(i)] = {parts[0], parts_ == 2 ? parts[1] : 0};
      }
    }

    void write(const Signal& signal, int64_t line, double* elements) const {
      for (int64_t i = 0; i < around_.length; ++i) {
        const Complex value = signal[static_cast<size_t>(i)];
        const std::array<double, 2> parts = {value.real(), value.imag()};
        std::copy_n(parts.begin(), parts_, elements + offset(line, i));
      }
    }

   private:
    int64_t offset(int64_t line, int64_t index) const {
      return (around_.line_start(line) + index * around_.inner) * parts_;
    }

    AroundAxis around_;
    int64_t parts_;
  };

  /// Whether the input is half of a real signal's spectrum.
  bool restores_real() const { return is_inverse_ && is_onesided_; }

  size_t axis_of(const Shape& shape, const Tensor& given) const {
    return resolve_axis(given ? given.to_int64() : axis_, shape.size());
  }

  int64_t length_of(int64_t size, const Tensor& given) const {
    if (given) {
      return given.to_int64();
    }
    return restores_real() ? 2 * (size - 1) : size;
  }

  void transform(const Fft& fft, Signal& signal) const {
    const size_t length = signal.size();
    for (size_t i = length / 2 + 1; restores_real() && i < length; ++i) {
      signal[i] = std::conj(signal[length - i]);
    }
    fft.transform(signal);
    if (is_inverse_) {
      // The inverse is the forward transform with time running backwards, scaled.
      std::reverse(signal.begin() + 1, signal.end());
      for (Complex& value : signal) {
        value /= static_cast<double>(length);
      }
    }
  }

  int64_t axis_;
  bool is_inverse_;
  bool is_onesided_;
};

class Stft final : public CompositeOp {
 public:
  explicit Stft(OpReader& reader)
      : CompositeOp(reader.spec()), is_onesided_(reader.flag("onesided", true)) {}

  Traits traits() const override { return {.shape_inputs = {1, 3}}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    require_class(inputs, 0, TypeClass::Float);
    require_class(inputs, 1, TypeClass::Index);
    require_same_type(inputs, 0, 2);
    require_class(inputs, 3, TypeClass::Index);
    return {inputs[0]};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Shape& shape = trace.shape(inputs[0]);
    if (shape.size() != 2 && shape.size() != 3) {
      fail(ErrorKind::BadShape, "expected a batch of signals, found a tensor of shape {}",
           to_string(shape));
    }
    // PyTorch leaves out the last axis of a real signal.
    const Term signal =
        trace.reshape(inputs[0], {shape[0], shape[1], shape.size() == 3 ? shape[2] : 1});
    const Term window = inputs[2];
    int64_t length = window ? element_count(trace.shape(window)) : shape[1];
    if (inputs[3]) {
      length = trace[inputs[3]].value.to_int64();
    }
    const Term indices = frame_indices(trace, shape[1], length, trace[inputs[1]].value.to_int64());
    Term frames = trace.apply("Gather", {signal, indices}, {{"axis", int64_t{1}}});
    if (window) {
      frames = trace.apply("Mul", {frames, trace.reshape(window, {length, 1})});
    }
    return {trace.apply("DFT", {frames}, {{"onesided", int64_t{is_onesided_ ? 1 : 0}}})};
  }

 private:
  /// One row for each frame, holding the positions of its samples.
  static Term frame_indices(Trace& trace, int64_t samples, int64_t length, int64_t hop) {
    if (length < 1 || length > samples || hop < 1) {
      fail(ErrorKind::BadShape, "cannot cut frames of length {}, {} apart, from {} samples", length,
           hop, samples);
    }
    const auto range = [&](int64_t limit, int64_t step) {
      return trace.apply("Range",
                         {trace.integers({0}), trace.integers({limit}), trace.integers({step})});
    };
    const Term starts = trace.reshape(range(samples - length + 1, hop), {-1, 1});
    return trace.apply("Add", {starts, range(length, 1)});
  }

  bool is_onesided_;
};

}  // namespace

void add_fourier_ops(OpList& list) {
  list.add<Dft>("DFT", {1, 3});
  list.add<Stft>("STFT", {2, 4});
}

}  // namespace plumb
