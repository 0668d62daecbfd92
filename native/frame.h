// The messages between the shim and the Node child. Both ends compile this one codec.
//
// On the wire, in little-endian order: u32 size of the rest, u8 kind, u32 id, then each field as u32 size and bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace bridge {

// The child finds its end of the socket pair here.
constexpr int childDescriptor = 3;
constexpr size_t maxFrameBytes = size_t{128} << 20;

enum class Kind : uint8_t { call, reply, event, moduleCall, moduleReply, moduleWatch, moduleEvent, moduleReloaded };

struct KindInfo {
  const char *name;
  size_t fieldCount;
};

// Indexed by Kind. src/doors/module/bridge.ts names the fields.
constexpr KindInfo kinds[] = {{"call", 2},        {"reply", 1},       {"event", 2},       {"moduleCall", 4},
                              {"moduleReply", 1}, {"moduleWatch", 1}, {"moduleEvent", 3}, {"moduleReloaded", 1}};

struct Frame {
  Kind kind;
  uint32_t id;
  // Always as many as the kind has.
  std::vector<std::string> fields;
};

struct FrameError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Throws FrameError for a frame that the decoder would refuse.
std::string encode(const Frame &frame);

// Takes a byte stream in pieces of any size. After a FrameError the stream is beyond repair.
class Decoder {
 public:
  void push(std::string_view bytes);
  std::optional<Frame> next();

 private:
  std::string buffer_;
  size_t consumed_ = 0;
};

}  // namespace bridge
