//===- Entries.h - The named tensors in a pickle ----------------*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_FORMATS_TORCH_ENTRIES_H
#define BALLAST_LIB_CHECKPOINT_FORMATS_TORCH_ENTRIES_H

#include "Checkpoint/Formats/Listing.h"
#include "Rebuilder.h"

namespace ballast::pickle {

/// Says where the entries of a pickle go, if a checkpoint has several pickles.
struct EntryTarget {
  Listing &listing;
  Budget &budget;
  /// The name of the pickled value itself, which starts all other names. A
  /// pickle that is a whole checkpoint has none.
  std::optional<std::string> name = {};
};

/// Adds the tensors and the plain values in a pickle to `target`. They may
/// outlive `pickle`.
Result<> addEntries(const Pickle &pickle, const Storages &storages,
                    const EntryTarget &target);

/// The same for a checkpoint of one pickle. The result is not yet finalized.
Result<Checkpoint> listEntries(const Pickle &pickle, const Storages &storages,
                               const OpenOptions &options);

} // namespace ballast::pickle

#endif // BALLAST_LIB_CHECKPOINT_FORMATS_TORCH_ENTRIES_H
