//===- Arena.cpp - Packed, long-lived blocks ------------------------------===//

#include "Arena.h"

#include "Type.h"

#include <algorithm>

using namespace ballast::runtime;

/// Bounds what one surviving block keeps pinned. A larger block is a slab.
static constexpr int64_t slabLimit = int64_t{64} << 20;

static int64_t padded(int64_t bytes) {
  return roundUp(std::max<int64_t>(bytes, 1), bufferAlignment);
}

Arena::Block::Block(Arena &arena, Spares::node_type node)
    : arena(&arena), node(std::move(node)) {
  ++this->node.mapped().slab->liveBlocks;
  arena.payload += bytes();
}

Arena::Block &Arena::Block::operator=(Block &&other) noexcept {
  release();
  arena = other.arena;
  node = std::move(other.node);
  return *this;
}

void Arena::Block::release() noexcept {
  if (!node)
    return;
  --node.mapped().slab->liveBlocks;
  arena->payload -= bytes();
  arena->spares.insert(std::move(node));
}

void Arena::addSlabs(std::span<const int64_t> sizes) {
  while (!sizes.empty()) {
    size_t count = 1;
    int64_t bytes = padded(sizes.front());
    while (count < sizes.size() && padded(sizes[count]) <= slabLimit - bytes)
      bytes += padded(sizes[count++]);

    Slab &slab = slabs.emplace_back(Slab{Buffer(memory, bytes)});
    std::byte *next = slab.buffer.data();
    for (int64_t size : sizes.first(count)) {
      spares.emplace(size, Place{&slab, next});
      next += padded(size);
    }
    sizes = sizes.subspan(count);
  }
}

std::vector<Arena::Block> Arena::take(std::span<const int64_t> sizes) {
  std::vector<Block> blocks(sizes.size());
  std::vector<int64_t> missing;
  auto takeSpares = [&] {
    missing.clear();
    for (size_t index = 0; index < sizes.size(); ++index) {
      if (blocks[index].node)
        continue;
      auto spare = spares.lower_bound(sizes[index]);
      if (spare != spares.end() && spare->first == sizes[index])
        blocks[index] = Block(*this, spares.extract(spare));
      else
        missing.push_back(sizes[index]);
    }
  };

  takeSpares();
  try {
    addSlabs(missing);
  } catch (...) {
    // Memory is short, so half a batch must not stay behind.
    trim();
    throw;
  }
  takeSpares();
  return blocks;
}

void Arena::trim() noexcept {
  std::erase_if(spares, [](const auto &spare) {
    return spare.second.slab->liveBlocks == 0;
  });
  slabs.remove_if([](const Slab &slab) { return slab.liveBlocks == 0; });
  for (auto &[bytes, place] : spares)
    memory.discard(place.data, bytes);
}

int64_t Arena::heldBytes() const {
  int64_t bytes = 0;
  for (const Slab &slab : slabs)
    bytes += slab.buffer.capacity();
  return bytes;
}

bool Arena::overlaps(const void *data, int64_t bytes) const {
  return std::ranges::any_of(slabs, [&](const Slab &slab) {
    return overlap(slab.buffer.data(), slab.buffer.capacity(), data, bytes);
  });
}
