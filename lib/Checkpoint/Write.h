//===- Write.h - Writing a checkpoint as safetensors ------------*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_WRITE_H
#define BALLAST_LIB_CHECKPOINT_WRITE_H

#include "ballast/Checkpoint/Save.h"
#include "ballast/Checkpoint/Team.h"

namespace ballast {

/// Collective. All ranks describe the same checkpoint, and return the same.
Result<> writeCheckpoint(const Team &team, const std::string &path,
                         Checkpoint checkpoint, const SaveOptions &options);

} // namespace ballast

#endif // BALLAST_LIB_CHECKPOINT_WRITE_H
