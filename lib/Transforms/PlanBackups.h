//===- PlanBackups.h - The steps of planning transfers ----------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_PLANBACKUPS_H
#define BALLAST_LIB_TRANSFORMS_PLANBACKUPS_H

#include "Touches.h"

namespace ballast {

/// What holds on every path to the ops of the blocks that hold tag ops.
struct Facts {
  /// The ops that may fail other than for lack of memory.
  llvm::DenseSet<mlir::Operation *> failing;
  /// For each backup, the parameters and tags that have values before it.
  llvm::DenseMap<mlir::Operation *, Bits> known;
};

/// Why a backup or restore has to stay.
struct Need {
  enum class Kind { Read, Failure, Check, Verification } kind;
  /// For a restore, a parameter that may be read.
  ParameterOp parameter = {};
};
using Needs = llvm::DenseMap<mlir::Operation *, Need>;

/// Erases the backups and restores that would change nothing.
Facts eraseRepeatedTransfers(ModuleTouches &touches);

/// Narrows restores and erases backups that nothing sees. Returns whether it
/// did, and then `facts` no longer hold.
bool eraseUnseenTransfers(ModuleTouches &touches, const Facts &facts,
                          Needs &needs);

/// Moves tag ops out of loops. Returns whether it did, as above.
bool moveTransfersOutOfLoops(ModuleTouches &touches, const Facts &facts);

/// Makes backups and restores `async` where compute can overlap them.
void overlapTransfers(ModuleTouches &touches, const Facts &facts);

/// Keeps the error of a backup that is about to go, by requiring the parameters
/// that may have no value there. Returns whether there are any.
bool requireCovered(BackupOp backup, const ModuleTouches &touches,
                    const Facts &facts);

/// Starts a remark with words such as "restore of @t ".
mlir::InFlightDiagnostic remarkOn(mlir::Operation *tagOp);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_PLANBACKUPS_H
