#include "formats/openvino/ir_writer.h"

#include <algorithm>
#include <sstream>

namespace plumb::openvino {

IrWriter::IrWriter(const IrFiles& old) : old_(old), net_(document_.append_child("net")) {
  for (const pugi::xml_attribute attribute : old.root().attributes()) {
    net_.append_copy(attribute);
  }
  layers_ = net_.append_child("layers");
  edges_ = net_.append_child("edges");
  for (const pugi::xml_node layer : old.root().child("layers").children("layer")) {
    next_id_ = std::max<uint64_t>(next_id_, layer.attribute("id").as_uint() + uint64_t{1});
  }
}

pugi::xml_node IrWriter::copy(pugi::xml_node layer) {
  const pugi::xml_node copied = layers_.append_copy(layer);
  for (const pugi::xpath_node found :
       copied.select_nodes("descendant-or-self::layer[@type='Const']/data")) {
    const std::span<const std::byte> bytes = old_.bytes_of(found.node());
    const auto [entry, is_new] = offsets_.try_emplace({bytes.data(), bytes.size()}, 0);
    entry->second = is_new ? append(bytes) : entry->second;
    found.node().attribute("offset") = entry->second;
  }
  return copied;
}

size_t IrWriter::append(std::span<const std::byte> bytes) {
  constexpr size_t kAlignment = 8;
  weights_.resize((weights_.size() + kAlignment - 1) / kAlignment * kAlignment);
  weights_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return weights_.size() - bytes.size();
}

pugi::xml_node IrWriter::add_terminal(const char* type, const char* side, const std::string& name,
                                      pugi::xml_node port) {
  pugi::xml_node layer = layers_.append_child("layer");
  layer.append_attribute("id") = next_id_++;
  layer.append_attribute("name") = name.c_str();
  layer.append_attribute("type") = type;
  layer.append_attribute("version") = "opset1";
  pugi::xml_node own = layer.append_child(side).append_copy(port);
  own.remove_attribute("names");
  return own;
}

void IrWriter::connect(pugi::xml_node from, pugi::xml_node to) {
  pugi::xml_node edge = edges_.append_child("edge");
  edge.append_attribute("from-layer") = from.parent().parent().attribute("id").value();
  edge.append_attribute("from-port") = from.attribute("id").value();
  edge.append_attribute("to-layer") = to.parent().parent().attribute("id").value();
  edge.append_attribute("to-port") = to.attribute("id").value();
}

void IrWriter::copy_the_rest() {
  net_.remove_child(edges_);
  for (const pugi::xml_node child : old_.root().children()) {
    if (std::string_view(child.name()) != "layers") {
      net_.append_copy(child);
    }
  }
}

void IrWriter::save(const std::vector<std::string>& paths) const {
  std::ostringstream text;
  document_.save(text);
  AtomicFile xml(paths.front());
  xml.write(text.str());
  write_file(paths.back(), weights_);
  xml.commit();
}

}  // namespace plumb::openvino
