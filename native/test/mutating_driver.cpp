// Runs the fuzz target with any compiler: seeded streams of valid frames, with a few bytes changed or cut off.
#include <iostream>
#include <random>

#include "frame.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(int count, char **arguments) {
  if (count != 3) return std::cerr << "Usage: frame_fuzzer SEED RUNS\n", 2;
  std::mt19937 random(std::stoul(arguments[1]));
  const auto runs = std::stoul(arguments[2]);
  for (size_t run = 0; run < runs; ++run) {
    std::string bytes;
    for (size_t frames = 1 + random() % 3; frames > 0; --frames) {
      const size_t kind = random() % std::size(bridge::kinds);
      bridge::Frame frame{static_cast<bridge::Kind>(kind), static_cast<uint32_t>(random()), {}};
      while (frame.fields.size() < bridge::kinds[kind].fieldCount) frame.fields.emplace_back(random() % 12, 'x');
      bytes += bridge::encode(frame);
    }
    for (size_t changes = random() % 3; changes > 0; --changes) bytes[random() % bytes.size()] = static_cast<char>(random());
    if (random() % 4 == 0) bytes.resize(random() % bytes.size());
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t *>(bytes.data()), bytes.size());
  }
  std::cout << runs << " runs\n";
}
