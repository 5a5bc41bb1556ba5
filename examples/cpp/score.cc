// Scores a sound with the keypad network of examples/keypad, as a model or an engine file.
//
//   score keypad.plumb < SAMPLES      160 numbers, as text

#include <plumb/plumb.h>

#include <array>
#include <iomanip>
#include <iostream>
#include <iterator>
#include <vector>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: score ENGINE < SAMPLES\n";
    return 2;
  }
  const std::vector<float> sound(std::istream_iterator<float>(std::cin), {});
  std::array<float, 12> scores{};
  try {
    const plumb::Engine engine = plumb::load(argv[1]);  // once, for all threads
    plumb::Context context(engine);                     // one for each thread
    context.run({{"sound", plumb::view(sound, {1, 160})}}, {{"scores", plumb::buffer(scores)}});
  } catch (const plumb::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  for (const float score : scores) {
    std::cout << std::setprecision(9) << score << '\n';
  }
}
