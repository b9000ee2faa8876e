//===- MlirText.h - Names and types as MLIR spells them ---------*- C++ -*-===//

#ifndef BALLAST_TOOLS_BALLAST_CHECKPOINT_MLIRTEXT_H
#define BALLAST_TOOLS_BALLAST_CHECKPOINT_MLIRTEXT_H

#include "ballast/Checkpoint/Compound.h"

namespace ballast {

std::string spellString(std::string_view text);
std::string spellSymbol(std::string_view name);
std::string spellElement(BallastElement element);
/// A size of -1 is dynamic.
std::string spellTensorType(std::span<const int64_t> shape,
                            const std::string &element);

// These two are empty if MLIR has no such type.
std::string spellSparseType(const Compound &compound,
                            std::span<const StoredTensor *const> parts);
/// Reads the scales and zero points.
Result<std::string>
spellQuantizedType(const Compound &compound,
                   std::span<const StoredTensor *const> parts);

} // namespace ballast

#endif // BALLAST_TOOLS_BALLAST_CHECKPOINT_MLIRTEXT_H
