#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "formats/openvino/ir_files.h"

namespace plumb::openvino {

/// A new IR, to which layers of an old one are copied.
class IrWriter {
 public:
  explicit IrWriter(const IrFiles& old);

  /// With the bytes of its constants, its bodies' included.
  pugi::xml_node copy(pugi::xml_node layer);

  /// Adds bytes to the weights, and gives their offset.
  size_t append(std::span<const std::byte> bytes);

  /// A Parameter or a Result, whose one port is a copy of `port`.
  pugi::xml_node add_terminal(const char* type, const char* side, const std::string& name,
                              pugi::xml_node port);

  void connect(pugi::xml_node from, pugi::xml_node to);

  /// The old file's edges, and all that it says of itself.
  void copy_the_rest();

  /// `paths` are those of the XML and of the weights.
  void save(const std::vector<std::string>& paths) const;

 private:
  const IrFiles& old_;
  pugi::xml_document document_;
  pugi::xml_node net_;
  pugi::xml_node layers_;
  pugi::xml_node edges_;
  uint64_t next_id_ = 0;
  std::string weights_;
  std::map<std::pair<const std::byte*, size_t>, size_t> offsets_;
};

}  // namespace plumb::openvino
