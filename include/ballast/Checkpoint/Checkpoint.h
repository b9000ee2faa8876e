//===- Checkpoint.h - Opening a checkpoint of any format --------*- C++ -*-===//
//
// A `Checkpoint` describes the tensors in one or more files, in the same way
// for every format. Open one, adapt it with the functions below if needed, and
// give it to `loadCheckpoint` (Load.h) or `writeCheckpoint` (Save.h).
//
// Every error of the functions here is one line that names the file, the tensor
// if there is one, and the cause.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_CHECKPOINT_CHECKPOINT_H
#define BALLAST_CHECKPOINT_CHECKPOINT_H

#include "ballast/Checkpoint/Compound.h"

#include <functional>

namespace ballast {

/// Is called with the number of bytes of a long job that are done. Calls may
/// come from any thread, but never overlap.
using Progress = std::function<void(int64_t done, int64_t total)>;

struct SavedTag;

/// Records which files a checkpoint was opened from, and what those files hold
/// that the `Checkpoint` leaves out. A save uses this record to avoid
/// destroying data.
struct CheckpointSource {
  /// Returns the name that a tensor had before any renaming.
  const std::string &nameInFiles(const std::string &name) const {
    auto former = formerNames.find(name);
    return former == formerNames.end() ? name : former->second;
  }

  /// Absolute paths: first the file that was opened, then its shards and the
  /// files of its tags.
  std::vector<std::string> files;
  /// Whether opening left out something that a save could not write again.
  bool isIncomplete = false;
  /// The entries of a pickle or an archive that `skipUnknown` left out, and
  /// those of an unknown class that hold no tensor.
  std::vector<std::string> skipped;
  /// Tags that were not asked for, and tags whose files are gone.
  std::vector<std::string> unopenedTags, missingTags;
  /// After `selectTag`, the names of the tensors and metadata entries that the
  /// files hold outside that tag.
  std::vector<std::string> otherTensors, otherMetadata;
  /// Maps the new name of each renamed tensor or compound to its name in the
  /// files.
  std::map<std::string, std::string> formerNames;
};

/// The contents of a checkpoint. Tensor data is read on demand from the files,
/// which stay open, so their paths may be replaced or deleted meanwhile. Copies
/// share the open files.
struct Checkpoint {
  /// These return null if nothing has that name.
  const StoredTensor *find(std::string_view name) const;
  const Compound *findCompound(std::string_view name) const;
  /// Returns the parts in the order of `Compound::partNames`, with null for any
  /// that is absent.
  std::vector<const StoredTensor *> partsOf(const Compound &compound) const;

  /// The path as the user gave it, for messages.
  std::string path;
  /// Tensors and compounds are sorted by name, bytewise. The parts of compounds
  /// are listed among the tensors.
  std::vector<StoredTensor> tensors;
  std::vector<Compound> compounds;
  std::map<std::string, std::string> metadata;
  std::vector<SavedTag> tags;
  /// One line for each thing that was left out.
  std::vector<std::string> warnings;
  CheckpointSource source;
};

/// The backup that a tag held when the checkpoint was saved.
struct SavedTag {
  std::string name;
  /// A verify_only tag has no data. Its `values` are meta tensors, which have
  /// only a type and a shape, and `digests` has a hash for each.
  Checkpoint values;
  std::map<std::string, uint64_t> digests;
};

struct OpenOptions {
  /// If a tensor needs Python code or a type that Ballast does not know, leaves
  /// it out with a warning instead of failing.
  bool skipUnknown = false;
  bool withTags = true;
};

/// Opens a safetensors, `torch.save`, `.npy` or `.npz` file, whatever its name;
/// the index of a sharded checkpoint; or a folder that holds one checkpoint,
/// such as that of `torch.distributed.checkpoint`. It reads no tensor's data,
/// and runs no code from the file.
Result<Checkpoint> openCheckpoint(const std::string &path,
                                  const OpenOptions &options = {});

/// Returns the values of one of the checkpoint's tags, as a checkpoint of their
/// own.
Checkpoint selectTag(const Checkpoint &checkpoint, const SavedTag &tag);

/// Replaces the prefix `from` of a name by `to`.
struct Renaming {
  std::string from, to;
};

/// Renames each tensor by the longest `from` that its name starts with, if any.
/// On failure the checkpoint is unchanged.
Result<> renameTensors(Checkpoint &checkpoint,
                       std::span<const Renaming> renamings);

/// Makes each floating-point tensor read as `element`, except quantized weights
/// and their scales and zero points.
Result<> castFloats(Checkpoint &checkpoint, BallastElement element);

/// Checks each tensor's list of keys, which `openCheckpoint` does not, and
/// rewrites it so that equal lists have equal text.
Result<> normalizeKeys(Checkpoint &checkpoint);

/// Names the rows of a tensor by the JSON list in the file at `path`.
Result<> attachKeys(Checkpoint &checkpoint, std::string_view tensor,
                    const std::string &path);

} // namespace ballast

#endif // BALLAST_CHECKPOINT_CHECKPOINT_H
