//===- Checkpoints.h - The files that a run reads and writes ----*- C++ -*-===//

#ifndef BALLAST_TOOLS_BALLAST_RUN_CHECKPOINTS_H
#define BALLAST_TOOLS_BALLAST_RUN_CHECKPOINTS_H

#include "ballast/Checkpoint/Load.h"
#include "ballast/Checkpoint/Save.h"

#include "llvm/Support/CommandLine.h"

namespace ballast {

/// Making one declares its flags.
class Checkpoints {
public:
  Checkpoints();

  /// Checks the flags and opens the inputs, so that neither fails after a long
  /// compilation or run. Only the first rank warns and shows progress.
  Result<> open(bool isFirstRank);
  /// Whether `path` is one of the files that the flags name.
  bool uses(llvm::StringRef path) const;
  Result<> load(BallastStore *store);

  /// Starts a save in the background, if one is due after that many calls.
  Result<> saveIfDue(BallastStore *store, long long calls);
  Result<> save(BallastStore *store);
  /// Whether no save is running, or one ends within a moment.
  bool isIdle() const;

  llvm::cl::OptionCategory category{"Checkpoint options"};

private:
  struct Input {
    std::optional<std::string> tag;
    Checkpoint checkpoint;
  };

  Result<> checkFlags();
  Result<> waitForSave();
  Progress getProgress(const char *label) const;

  llvm::cl::opt<std::string> params, output, shardSize;
  llvm::cl::list<std::string> tags, renamings, keyLists;
  llvm::cl::opt<bool> cast, strict, map, skipUnknown, noTags;
  llvm::cl::opt<long long> saveEvery;

  bool speaks = true;
  std::vector<Input> inputs;
  SaveOptions saving;
  std::future<Result<>> background;
};

} // namespace ballast

#endif // BALLAST_TOOLS_BALLAST_RUN_CHECKPOINTS_H
