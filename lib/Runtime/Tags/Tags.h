//===- Tags.h - Tags, and their tuned storage -------------------*- C++ -*-===//
//
// A tag is a named backup of some parameters. `Tags` lists all tags of a store.
// It is also the optimized `TagStorage`, which keeps the backups of all tags
// but the reference lowering's. Those tags are called "tuned".
//
// The tag engine (TagEngine.h) holds the data of a tuned tag, among each
// covered parameter's `holdings`. A verify_only tag holds one digest for each
// parameter instead.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_RUNTIME_TAGS_TAGS_H
#define BALLAST_LIB_RUNTIME_TAGS_TAGS_H

#include "Runtime/Store/Parameters.h"
#include "TagEngine.h"
#include "TagStorage.h"

namespace ballast::runtime {

/// A tag's declaration, and its backup if the tag is tuned. A tag is never
/// removed or moved, so a pointer to one is valid as long as the store.
struct Tag {
  /// The parameter's index in `covers`, if the tag covers it.
  std::optional<size_t> find(const Parameter &parameter) const;
  /// Gives nothing unless the tag covers the parameter and has a backup.
  std::optional<HeldValue> valueOf(const Parameter &parameter) const;
  /// Fails unless `TagStorage::isUsable` is true of the tag.
  void checkUsable() const;

  TagId id = 0;
  std::string name;
  /// The parameters that the tag covers, in order of id and without repeats.
  std::vector<Parameter *> covers;
  /// Their names, for `BallastTagInfo`.
  std::vector<const char *> names;
  bool verifyOnly = false;
  BallastPlace place = BallastPlaceHost;
  /// What keeps the backup. It is never null once the tag is declared.
  TagStorage *storage = nullptr;

  // The members from here on are used only for a tuned tag, and stay empty for
  // the reference lowering's. Code that may meet either kind must call
  // `storage->hasBackup` rather than read the flag below.
  bool hasBackup = false;
  /// The `holdings` of each of `covers`.
  std::vector<Holdings *> holdings;
  /// A verify_only tag has these in place of entries, one for each of `covers`.
  std::vector<Digest> digests;
};

class Tags final : public TagStorage {
public:
  Tags(Device &device, HostDevice &host, Parameters &parameters,
       BallastStats &stats)
      : engine(host, device, device.tagMemory()), parameters(parameters),
        stats(stats) {}
  /// Empties the tags, since the parameters outlive the engine's memory.
  ~Tags() override;

  /// Fails if the store has a tag of this name that is declared differently.
  /// `declared` is what `declaration.covers` indexes, with null for a parameter
  /// that the store does not have yet.
  void checkCompatible(const TagDeclaration &declaration,
                       const TagStorage &storage,
                       std::span<Parameter *const> declared) const;
  /// Returns the tag of this name, which it creates if there is none.
  Tag &declare(const TagDeclaration &declaration, TagStorage &storage,
               std::span<Parameter *const> declared);
  /// Fails if there is no such tag.
  Tag &find(std::string_view name);
  /// In order of name.
  std::span<Tag *const> all() const { return sorted; }

  /// Makes a tuned tag cover other parameters. If it holds a backup, `fill` has
  /// to give it a value for each new one, as a backup or a copy does. If that
  /// fails, the tag covers what it did.
  void cover(Tag &tag, std::vector<Parameter *> covers,
             const std::function<void()> &fill);

  // These three are the ops for lowered code, which makes the copies itself.
  // Each fills an empty plan, and no other tag op may run until that plan is
  // finished or dropped.
  /// See `BackupOptions` for `mayWait`.
  void planBackup(Tag &tag, Plan &plan, bool mayWait = true);
  /// The parameters in `unwanted` keep their bytes, and count as restored.
  void planRestore(const Tag &tag, Plan &plan,
                   std::span<Parameter *const> unwanted = {});
  void planPeek(const Tag &tag, Parameter &parameter, void *target,
                Device &copier, Plan &plan);

  void backup(Tag &tag) override;
  void restore(const Tag &tag) override;
  void peek(const Tag &tag, Parameter &parameter, void *target,
            Device &copier) override;
  void copy(const Tag &source, Tag &target) override;
  void drop(Tag &tag) noexcept override;
  bool hasBackup(const Tag &tag) const override { return tag.hasBackup; }
  bool isUsable(const Tag &tag) const override {
    return !engine.isForked || tag.place != BallastPlaceDisk || tag.verifyOnly;
  }
  HeldValue valueAt(const Tag &tag, size_t index) const override;
  std::vector<TagValue> capture(LoadTransaction &load, const Tag &tag,
                                std::span<Parameter *const> captured,
                                std::span<const Input> inputs) override;
  std::function<void()> prepareUpdate(PendingTags pending) override;

  /// Describes a parameter to the engine. `held` is its value in `tag`, if that
  /// is given and has one.
  LiveTensor describe(Parameter &parameter, const Tag *tag = nullptr) const;
  /// Gives each chunk of these readable parameters the version of an equal
  /// entry, if there is one.
  void recognise(std::span<Parameter *const> live);

  TagEngine engine;
  std::unique_ptr<Trace> trace;

private:
  /// Attributes the allocations, transfers and waits that follow to this op and
  /// tag, for hooks and memory reports.
  void announce(const char *op, const Tag &tag) noexcept {
    engine.host.observer.origin.operation = op;
    engine.host.observer.origin.tag = tag.name.c_str();
  }
  void notePeak();
  std::shared_ptr<TagOp> begin(const char *op, const Tag &tag, int64_t *total);
  LiveTensors describe(std::span<Parameter *const> live, const Tag &tag) const;
  /// Makes the tag empty, without freeing spare memory.
  void clear(Tag &tag) noexcept;

  std::vector<Digest> hash(TagOp &op, std::span<Parameter *const> hashed);
  /// Fails unless `count` parameters of a verify_only tag, from `covers[first]`
  /// on, still have the tag's digests.
  void verify(TagOp &op, const Tag &tag, size_t first, size_t count);
  void copyDigests(const Tag &source, Tag &target);

  Parameters &parameters;
  BallastStats &stats;
  std::map<std::string, Tag, std::less<>> tags;
  std::vector<Tag *> sorted;
};

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_TAGS_TAGS_H
