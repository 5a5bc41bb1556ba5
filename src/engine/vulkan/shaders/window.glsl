// A sliding window over images whose rows are pixels. x is the innermost of three spatial axes.

struct Window {
  ivec4 input_size;
  ivec4 output_size;
  ivec4 kernel;
  ivec4 stride;
  ivec4 dilation;
  ivec4 padding;
};

// The coordinates of a row-major index, and in w what is left of it.
ivec4 coordinates(uint index, ivec4 sizes) {
  const uint line = index / uint(sizes.x);
  const uint plane = line / uint(sizes.y);
  const uint rest = plane / uint(sizes.z);
  return ivec4(uvec4(index, line, plane, rest) - uvec4(uvec3(line, plane, rest) * sizes.xyz, 0));
}

// Where the window of an output pixel starts, and in w its image.
ivec4 window_start(const Window window, uint pixel) {
  const ivec4 at = coordinates(pixel, window.output_size);
  return ivec4(at.xyz * window.stride.xyz - window.padding.xyz, at.w);
}

bool is_inside(const Window window, ivec3 at) {
  return all(lessThan(uvec3(at), uvec3(window.input_size.xyz)));
}

uint pixel_at(const Window window, ivec3 at, int image) {
  const ivec4 size = window.input_size;
  return uint(((image * size.z + at.z) * size.y + at.y) * size.x + at.x);
}
