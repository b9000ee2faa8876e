//===- Tags.h - Snapshots of parameters -------------------------*- C++ -*-===//
//
// A tag holds one entry for each parameter that it covers. Tags share entries,
// and a shared entry never changes: `copy` only shares, and `backup` overwrites
// an entry that it alone holds and takes a new one otherwise.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_RUNTIME_TAGS_H
#define BALLAST_LIB_RUNTIME_TAGS_H

#include "Parameters.h"
#include "Plan.h"

namespace ballast::runtime {

struct Tag {
  struct Entry {
    /// Null in a verify_only tag.
    std::shared_ptr<Arena::Block> data;
    /// Set in a verify_only tag.
    Digest digest = 0;
  };

  void clear() noexcept {
    hasBackup = false;
    entries.clear();
  }

  std::string name;
  /// In order of id, without repeats.
  std::vector<Parameter *> covers;
  bool verifyOnly = false;

  bool hasBackup = false;
  /// Parallel to `covers` while there is a backup.
  std::vector<Entry> entries;
};

class Tags {
public:
  /// `host` hashes the entries, which are in host memory on any device.
  Tags(Device &device, Device &host, BallastStats &stats)
      : device(device), host(host), stats(stats), arena(device.tagMemory()) {}

  /// Fails if a tag of this name exists and differs. `parameters` are those of
  /// the manifest, and null where the store has none yet.
  void checkCompatible(const TagDeclaration &declaration,
                       std::span<Parameter *const> parameters) const;
  Tag &declare(const TagDeclaration &declaration,
               std::span<Parameter *const> parameters);
  Tag &find(std::string_view name);

  // Each fills an empty plan. No other tag op may run until that is finished or
  // dropped.
  void planBackup(Tag &tag, Plan &plan);
  void planRestore(const Tag &tag, Plan &plan);
  void planPeek(const Tag &tag, Parameter &parameter, void *target, Plan &plan);

  void copy(const Tag &source, Tag &target);
  void drop(Tag &tag) noexcept;

private:
  std::vector<Digest> hash(std::span<Parameter *const> parameters);
  std::vector<Tag::Entry> takeEntries(Tag &tag);
  /// Checks `count` parameters of a verify_only tag, from index `first`.
  void verify(const char *op, const Tag &tag, size_t first, size_t count);

  Device &device;
  Device &host;
  BallastStats &stats;
  Arena arena;
  std::map<std::string, Tag, std::less<>> tags;
};

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_TAGS_H
