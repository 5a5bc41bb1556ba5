#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tensor/tensor.h"

namespace plumb {

class Graph;
using GraphPtr = std::shared_ptr<const Graph>;

using AttributeValue =
    std::variant<int64_t, float, std::string, Tensor, GraphPtr, std::vector<int64_t>,
                 std::vector<float>, std::vector<std::string>>;

struct Attribute {
  std::string name;
  AttributeValue value;
};

/// A node's attributes, in the order in which they were given.
class Attributes {
 public:
  Attributes();
  Attributes(std::initializer_list<Attribute> attributes);
  // Out of line, so that each file that holds attributes need not compile the variant's copies.
  Attributes(const Attributes& other);
  Attributes(Attributes&& other) noexcept;
  Attributes& operator=(const Attributes& other);
  Attributes& operator=(Attributes&& other) noexcept;
  ~Attributes();

  const AttributeValue* find(std::string_view name) const;
  void set(std::string_view name, AttributeValue value);
  void erase(std::string_view name);

  auto begin() const { return attributes_.begin(); }
  auto end() const { return attributes_.end(); }

 private:
  std::vector<Attribute> attributes_;
};

}  // namespace plumb
