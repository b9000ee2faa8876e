//===- Ties.h - The name under which a tied tensor is written ---*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_TIES_H
#define BALLAST_LIB_CHECKPOINT_TIES_H

#include "ballast/Checkpoint/Checkpoint.h"

namespace ballast {

/// Makes the base of each tie the name that `transformers` looks for, where the
/// names tell. The checkpoint is finished.
void chooseTiedNames(Checkpoint &checkpoint);

} // namespace ballast

#endif // BALLAST_LIB_CHECKPOINT_TIES_H
