// The readers behind open_recording.
#pragma once

#include <memory>

#include "tasks/audio/byte_stream.h"
#include "tasks/audio/reader.h"

namespace ingot::audio {

std::unique_ptr<Reader> open_raw(ByteStream stream, const RawFormat& raw);
// Reads integer and floating-point samples itself, and passes other encodings to libsndfile.
std::unique_ptr<Reader> open_wav(ByteStream stream);
std::unique_ptr<Reader> open_with_sndfile(ByteStream stream);

}  // namespace ingot::audio
