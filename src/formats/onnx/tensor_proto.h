#pragma once

#include <string>

#include "tensor/tensor.h"

namespace plumb {

struct NamedTensor {
  std::string name;  ///< Empty if the file gives none.
  Tensor tensor;
};

/// Reads a file that holds one ONNX TensorProto, such as test_data_set_0/input_0.pb.
NamedTensor read_named_tensor_proto(const std::string& path);

inline Tensor read_tensor_proto(const std::string& path) {
  return read_named_tensor_proto(path).tensor;
}

}  // namespace plumb
