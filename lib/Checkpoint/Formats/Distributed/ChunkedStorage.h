//===- ChunkedStorage.h - A tensor that is read from its chunks -*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_CHUNKEDSTORAGE_H
#define BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_CHUNKEDSTORAGE_H

#include "DataFile.h"
#include "Tiling.h"

namespace ballast::distributed {

/// Returns a storage with the whole tensor in row-major order. `files` has the
/// file of each chunk. A chunk is opened and checked by the first read that
/// needs it, and `confirm` covers only the chunks that have been opened.
StoragePtr joinChunks(std::string name, ChunkedTensor tensor, Tiling tiling,
                      std::vector<std::shared_ptr<const DataFile>> files);

} // namespace ballast::distributed

#endif // BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_CHUNKEDSTORAGE_H
