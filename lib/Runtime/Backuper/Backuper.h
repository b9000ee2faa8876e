//===- Backuper.h - Tags of tensors that others own -------------*- C++ -*-===//
//
// This is the state behind BackuperCalls.h, which says what the ops promise.
// Backuper.cpp has the tag ops, and Lending.cpp keeps loans and their tags in
// step.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_RUNTIME_BACKUPER_BACKUPER_H
#define BALLAST_LIB_RUNTIME_BACKUPER_BACKUPER_H

#include "Children.h"
#include "Gpus.h"
#include "LentMemory.h"
#include "Runtime/Tags/TagEngine.h"

struct BallastTrack {
  int64_t bytes;
  int wordBytes;
  ballast::runtime::Versions versions = {};
  ballast::runtime::Holdings holdings = {};
  /// The loans that follow a tag, or that are a tag's own memory.
  std::vector<BallastLoan *> loans = {};
  /// Whether `Backuper::cover` or `closeTracks` has met the track. It is false
  /// between ops.
  bool isMarked = false;
  std::string name;
};

struct BallastLoan {
  template <typename... Arguments>
  explicit BallastLoan(BallastBackuper &owner, Arguments &&...arguments)
      : owner(owner), memory(std::forward<Arguments>(arguments)...) {}

  BallastBackuper &owner;
  ballast::runtime::LentMemory memory;
  /// Null unless the loan is among the track's `loans`.
  BallastTrack *track = nullptr;
  /// Set while the loan follows a tag.
  std::optional<ballast::runtime::TagId> tag;
  /// Whether the loan still has to show a change of its tag. Its bytes must
  /// then not be taken for the borrower's writes.
  bool isStale = false;
  /// Whether the memory is the borrower's, and so ends with the last release.
  bool isForeign = false;
  /// The releases to come. Once this is 0 it stays so.
  std::atomic<int64_t> borrowers = 1;
  BallastLoan *nextEnded = nullptr;
  std::list<BallastLoan>::iterator position;
};

struct BallastBackuper {
  using TagId = ballast::runtime::TagId;
  using Tracks = std::span<BallastTrack *const>;
  using Loans = std::span<BallastLoan *const>;

  explicit BallastBackuper(const BallastBackuperOptions &options);
  /// A child may still read the file, which the system frees once none does.
  ~BallastBackuper() { memory.leaveFile(); }

  /// Fails in the child of a `fork` that cannot use the backuper.
  std::unique_lock<std::mutex> lock();
  /// Takes the lock, notices forks, and frees the loans that have ended. Every
  /// function below that touches a tag's data needs this.
  std::unique_lock<std::mutex> enter();

  BallastTrack &openTrack(const char *name, int64_t bytes,
                          int64_t elementBytes);
  void closeTracks(Tracks closed);

  void backup(TagId tag, std::span<const BallastTracked> given, bool adds);
  void restore(TagId tag, std::span<BallastTracked> given);
  void copy(TagId source, TagId target);
  void drop(TagId tag, bool keepsMemory = false) noexcept;
  void read(TagId tag, BallastTrack *track, int64_t offset,
            std::span<std::byte> target) const;
  bool hasTag(TagId tag) const { return tags.contains(tag); }
  void hash(std::span<const BallastTracked> given, uint64_t *digests);
  BallastBackuperStats stats();

  /// Takes into the tag what borrowers have written. Call it before reading the
  /// tag's entries.
  void settle(TagId tag);
  /// Fails unless the tag holds a value for the track.
  static ballast::runtime::Entries &valueOf(BallastTrack &track, TagId tag);

  void lend(TagId tag, Tracks lent, bool readOnly, BallastLoan **result);
  BallastLoan &follow(TagId tag, BallastTrack &track, void *data);
  void reattach(TagId tag, BallastTrack &track, const void *data);
  /// Leaves each loan that contains one of the addresses to its borrower.
  void disown(std::vector<uintptr_t> addresses);

  /// These two may delete the backuper.
  void releaseLoan(BallastLoan &loan) noexcept;
  void releaseHandle() noexcept;

private:
  // A member that holds memory comes after the one that supplies it.
  ballast::runtime::HostDevice host;
  ballast::runtime::Gpus gpus;
  ballast::runtime::MappableMemory memory{host};
  ballast::runtime::ObservedMemory observed{memory, host.observer};

public:
  ballast::runtime::TagEngine engine;

private:
  std::shared_ptr<ballast::runtime::TagOp> begin(const char *op,
                                                 int64_t &total);
  ballast::runtime::Device &deviceOf(const BallastTracked &tensor);
  /// Marks the tensors as written, unless they are promised to be unchanged.
  ballast::runtime::LiveTensors describe(std::span<const BallastTracked> given);
  ballast::runtime::LiveTensor describe(BallastTrack &track, void *data,
                                        ballast::runtime::Device &device);
  /// Describes the memory of a loan that follows a tag, which `held` is from.
  ballast::runtime::LiveTensor describe(BallastLoan &loan);
  /// Makes `covered`, whose values the engine has just set, the tag's tracks.
  void cover(TagId tag, std::vector<BallastTrack *> covered) noexcept;
  /// Takes the tag's value away from these tracks.
  void forget(TagId tag, Tracks forgotten) noexcept;
  void trim() noexcept;
  /// The blocks that the child of a `fork` can read.
  ballast::runtime::Children::Blocks listVisibleBlocks() const;

  /// The loans that follow the tag.
  std::vector<BallastLoan *> followersOf(TagId tag) const;
  /// The blocks that a loan of the tag maps, for `LiveTensor::followed`.
  static std::span<const ballast::runtime::SharedBlock>
  followedBlocks(const BallastTrack &track, TagId tag);
  void settle(Loans followers);
  void takeWrites(TagId tag, std::span<BallastLoan *> written);
  /// Makes the loans show their tags' values.
  void show(Loans followers);
  /// Leaves any loan whose memory is one of `given` to its borrower. Otherwise
  /// restoring one tag would change another.
  void leaveToSource(std::span<const BallastTracked> given);
  /// A dense value of less than `Arena::pagedBytes`, and where its loan goes.
  struct SmallValue {
    const std::byte *data;
    const ballast::runtime::Entry *entry;
    size_t index;
  };
  /// Lends those of the values that lie close to enough others.
  void lendThroughWindows(std::vector<SmallValue> values, BallastLoan **result);
  void moveOutOf(BallastLoan &loan);
  /// Lists the loan among the track's. It follows `tag`, if that is given.
  static void attach(BallastLoan &loan, BallastTrack &track,
                     std::optional<TagId> tag);
  void detach(BallastLoan &loan) noexcept;
  template <typename... Arguments>
  BallastLoan &addLoan(Arguments &&...arguments);
  /// Counts one release, and returns whether it was the last. The caller then
  /// has to give up the loan's reference.
  bool endBorrowing(BallastLoan &loan) noexcept;
  void collectLoans();
  void unreference() noexcept;

  std::mutex mutex;
  std::atomic<pid_t> process = getpid();
  /// One for the handle, and one for each loan that has borrowers.
  std::atomic<int64_t> references = 1;
  std::atomic<bool> hasHandle = true;
  BallastStats totals = {};
  /// The engine's errors and traces name a tag, but a backuper's have numbers.
  const std::string unnamed;

  std::unordered_map<const BallastTrack *, std::unique_ptr<BallastTrack>>
      tracks;
  /// The tracks that each tag holds a value for.
  std::map<TagId, std::vector<BallastTrack *>> tags;

  ballast::runtime::Children children;
  ballast::runtime::LoanSupply supply{memory};
  /// The memory of loans that are plain copies.
  ballast::runtime::Arena copies{host.memory()};
  std::list<BallastLoan> loans;
  /// A list of the loans that have ended, which any thread may push to.
  std::atomic<BallastLoan *> justEnded = nullptr;
  /// Those of them that are not freed yet, since that failed or had to wait.
  BallastLoan *ended = nullptr;
};

#endif // BALLAST_LIB_RUNTIME_BACKUPER_BACKUPER_H
