#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace plumb::vulkan {

/// The SPIR-V of a shader, by the name that cmake/Vulkan.cmake gives it. Empty if there is none.
std::span<const uint32_t> find_shader(std::string_view name);

}  // namespace plumb::vulkan
