#pragma once

#include <memory>

#include "engine/compiler.h"
#include "engine/vulkan/program.h"

namespace plumb::vulkan {

/// Gives each group to a shader or, if there is none for it, to the CPU's kernels.
std::unique_ptr<Compiler> make_compiler(const EngineOptions& options, ThreadPool& pool,
                                        std::shared_ptr<Pipelines> pipelines, Scratch& scratch);

}  // namespace plumb::vulkan
