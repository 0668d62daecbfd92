#include "frame.h"

namespace bridge {
namespace {

constexpr size_t numberBytes = 4;

void appendNumber(std::string &bytes, size_t number) {
  for (size_t index = 0; index < numberBytes; ++index) bytes.push_back(static_cast<char>(number >> (8 * index)));
}

std::string_view take(std::string_view &bytes, size_t count) {
  if (bytes.size() < count) throw FrameError("A frame ends too early.");
  const auto taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

uint32_t takeNumber(std::string_view &bytes) {
  const auto digits = take(bytes, numberBytes);
  uint32_t number = 0;
  for (size_t index = 0; index < numberBytes; ++index) {
    number |= uint32_t{static_cast<uint8_t>(digits[index])} << (8 * index);
  }
  return number;
}

size_t fieldCountOf(Kind kind) {
  const auto index = static_cast<size_t>(kind);
  if (index >= std::size(kinds)) throw FrameError("A frame is of no known kind.");
  return kinds[index].fieldCount;
}

void assertFits(size_t size) {
  if (size > maxFrameBytes) throw FrameError("A frame is over the limit of 128 MiB.");
}

}  // namespace

std::string encode(const Frame &frame) {
  if (frame.fields.size() != fieldCountOf(frame.kind)) throw FrameError("A frame has the wrong number of fields.");
  size_t size = 1 + numberBytes;
  for (const auto &field : frame.fields) size += numberBytes + field.size();
  assertFits(size);

  std::string bytes;
  bytes.reserve(numberBytes + size);
  appendNumber(bytes, size);
  bytes.push_back(static_cast<char>(frame.kind));
  appendNumber(bytes, frame.id);
  for (const auto &field : frame.fields) {
    appendNumber(bytes, field.size());
    bytes += field;
  }
  return bytes;
}

void Decoder::push(std::string_view bytes) {
  // A fresh string, so that one large frame does not hold its memory for good.
  if (consumed_ > 0) buffer_.substr(consumed_).swap(buffer_);
  consumed_ = 0;
  buffer_ += bytes;
}

std::optional<Frame> Decoder::next() {
  auto rest = std::string_view(buffer_).substr(consumed_);
  if (rest.size() < numberBytes) return std::nullopt;
  const size_t size = takeNumber(rest);
  assertFits(size);
  if (rest.size() < size) return std::nullopt;

  auto body = rest.substr(0, size);
  Frame frame{static_cast<Kind>(take(body, 1)[0]), takeNumber(body), {}};
  for (size_t left = fieldCountOf(frame.kind); left > 0; --left) {
    const size_t fieldSize = takeNumber(body);
    frame.fields.emplace_back(take(body, fieldSize));
  }
  if (!body.empty()) throw FrameError("A frame has bytes after its last field.");
  consumed_ += numberBytes + size;
  return frame;
}

}  // namespace bridge
