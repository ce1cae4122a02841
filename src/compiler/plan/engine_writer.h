#pragma once

#include <vector>

#include "compiler/plan/file_writer.h"
#include "compiler/plan/sections.h"
#include "format/metadata.h"

namespace ingot {

// Lays out each of the engine's plans and writes it, appending its footprint to `footprints`.
flatbuffers::Offset<fb::Engine> write_engine(const CompiledEngine& engine,
                                             flatbuffers::FlatBufferBuilder& builder,
                                             Sections& sections,
                                             std::vector<PlanFootprint>& footprints);

}  // namespace ingot
