// A libFuzzer target: whatever the bytes, and however they are cut up, the decoder gives the same frames, and encoding
// those gives the bytes back.
// For a long, coverage-guided run:
//   clang++ -std=c++17 -fsanitize=fuzzer,address,undefined -Inative native/frame.cpp native/test/frame_fuzzer.cpp -o fuzzer
//   ./fuzzer -max_total_time=120
#include <cstdlib>

#include "frame.h"

namespace {

struct Reading {
  std::string encodedAgain;
  bool refused = false;
};

Reading read(std::string_view bytes, size_t pieceSize) {
  Reading reading;
  bridge::Decoder decoder;
  try {
    for (size_t offset = 0; offset < bytes.size(); offset += pieceSize) {
      decoder.push(bytes.substr(offset, pieceSize));
      while (const auto frame = decoder.next()) reading.encodedAgain += bridge::encode(*frame);
    }
  } catch (const bridge::FrameError &) {
    reading.refused = true;
  }
  return reading;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char *>(data), size);
  const auto whole = read(bytes, size);
  const auto inPieces = read(bytes, 1 + size % 7);
  if (whole.refused != inPieces.refused || whole.encodedAgain != inPieces.encodedAgain) std::abort();
  if (bytes.substr(0, whole.encodedAgain.size()) != whole.encodedAgain) std::abort();
  return 0;
}
