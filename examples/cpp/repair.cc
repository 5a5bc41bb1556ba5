// Says where a model fails in float16, and writes a repaired engine.
//
//   repair examples/keypad/model.onnx examples/keypad/samples keypad.plumb

#include <plumb/plumb.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: repair MODEL DATA OUT.plumb\n";
    return 2;
  }
  plumb::BuildOptions half;
  half.precision = plumb::Precision::Fp16;
  try {
    for (const plumb::Finding& finding : plumb::check(argv[1], argv[2], half).findings) {
      std::cout << finding.cause << " at " << finding.node << '\n';
    }
    const plumb::Result result = plumb::fix(argv[1], argv[2], half);
    std::cout << result.text;
    if (!result.engine) {
      return 1;
    }
    result.engine->save(argv[3]);
  } catch (const plumb::Error& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
