//===- Deltas.cpp - The codec of deltas, for checkpoints ------------------===//

#include "Internal.h"
#include "Runtime/Delta/Delta.h"

using namespace ballast;
using namespace ballast::runtime;

static ChunkType typeOf(int64_t bytes, BallastElement element) {
  return {bytes, wordBytesFor(ballastElementBytes(element))};
}

bool ballastAppendDelta(const void *value, const void *base, int64_t bytes,
                        BallastElement element, std::string *deltas) {
  std::optional<Delta> delta = subtractChunksInFull(
      static_cast<const std::byte *>(value),
      static_cast<const std::byte *>(base), typeOf(bytes, element), bytes - 1);
  if (delta)
    deltas->append(reinterpret_cast<const char *>(delta->data()),
                   delta->size());
  return delta.has_value();
}

bool ballastAddDelta(void *chunk, int64_t bytes, BallastElement element,
                     const void *delta, int64_t deltaBytes) {
  ChunkType type = typeOf(bytes, element);
  DeltaTerm term{Bytes(static_cast<const std::byte *>(delta), deltaBytes)};
  if (!isValidDelta(term.delta, type))
    return false;
  addDeltas(static_cast<std::byte *>(chunk), nullptr, type, {&term, 1});
  return true;
}
