#pragma once

#include <memory>
#include <optional>
#include <pugixml.hpp>
#include <span>
#include <string>

#include "support/files.h"

namespace plumb::openvino {

/// The two files of an IR: the XML of its layers, and the .bin of its weights.
class IrFiles {
 public:
  /// Null if the file is in another format. `weights` is by default the .bin beside it.
  static std::unique_ptr<IrFiles> open(const std::string& path, const std::string& weights);

  pugi::xml_node root() const { return document_.child("net"); }
  const std::string& weights_path() const { return weights_path_; }

  /// The bytes of a Const. A model without any needs no .bin.
  std::span<const std::byte> bytes_of(pugi::xml_node data) const;

 private:
  pugi::xml_document document_;
  std::string weights_path_;
  mutable std::optional<MappedFile> weights_;
};

}  // namespace plumb::openvino
