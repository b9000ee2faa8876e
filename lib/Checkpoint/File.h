//===- File.h - Reading parts of a file -------------------------*- C++ -*-===//
//
// Files are read and not mapped, so that one which shrinks gives an error and
// not a signal.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_CHECKPOINT_FILE_H
#define BALLAST_LIB_CHECKPOINT_FILE_H

#include "ballast/Checkpoint/StoredTensor.h"

namespace ballast {

using StoragePtr = std::shared_ptr<const Storage>;

/// Opens a regular file. Never blocks, even on a pipe. Reading fails if the
/// file has been written to since. Errors do not repeat the path.
Result<StoragePtr> openFile(const std::string &path);

/// A storage of its own for a range that is inside `whole`.
StoragePtr sliceOf(StoragePtr whole, int64_t offset, int64_t size);

StoragePtr storageOf(std::string bytes);

/// The range is inside `storage`.
Result<std::string> readBytes(const Storage &storage, int64_t offset,
                              int64_t size);

} // namespace ballast

#endif // BALLAST_LIB_CHECKPOINT_FILE_H
