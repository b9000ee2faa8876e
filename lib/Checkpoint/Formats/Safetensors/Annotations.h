//===- Annotations.h - What safetensors cannot say --------------*- C++ -*-===//
//
// Safetensors has only named, dense tensors. Ballast records ties, views, keys,
// compounds and tags as one JSON text in the metadata, which other readers
// ignore. docs/reference/formats.md specifies that text.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_CHECKPOINT_FORMATS_SAFETENSORS_ANNOTATIONS_H
#define BALLAST_LIB_CHECKPOINT_FORMATS_SAFETENSORS_ANNOTATIONS_H

#include "ballast/Checkpoint/Checkpoint.h"

namespace ballast {

inline constexpr const char *annotationsKey = "ballast";
inline constexpr const char *versionKey = "ballast_format_version";
inline constexpr int formatVersion = 2;

/// The files of a saved tag, which are beside its checkpoint.
struct TagFiles {
  std::string name;
  std::vector<std::string> files;
};

/// Says how a save puts one tensor into its files.
struct Placement {
  enum class Kind : uint8_t {
    /// The bytes are written, under the `element` and `shape` below. Those
    /// differ from the tensor's own if safetensors lacks its type.
    Written,
    /// Only an annotation is written: for a meta tensor, or a tie whose base
    /// has the data.
    Described,
    /// A tag's tensor has the same data as the tensor of that name in the tag
    /// `origin`, or in the checkpoint itself if there is no `origin`.
    Inherited,
    /// A tag's tensor is written as bytes that are a delta (Deltas.h) from the
    /// tensor that it would otherwise inherit.
    Delta,
  };

  const StoredTensor *tensor;
  Kind kind = Kind::Written;
  BallastElement element = BallastElementF32;
  std::vector<int64_t> shape = {};
  std::optional<std::string> origin = {};
  /// For a delta: its number of pieces, and the bytes of it that this rank has
  /// encoded, each after its offset.
  int64_t pieces = 0;
  std::vector<std::pair<int64_t, std::string>> ownBytes = {};
};

/// Returns the JSON text, which is empty if nothing needs annotating. `digests`
/// are those of a verify_only tag.
std::string encodeAnnotations(std::span<const Placement> placements,
                              std::span<const Compound> compounds,
                              const std::map<std::string, uint64_t> &digests,
                              std::span<const TagFiles> tags);

/// Removes the version and the annotations from the metadata of `read.values`,
/// applies them, and returns the tags that they list. If `read` is a tag,
/// `owner` is its checkpoint, with the earlier tags already read. Otherwise
/// `owner` is null.
Result<std::vector<TagFiles>> applyAnnotations(SavedTag &read,
                                               const Checkpoint *owner);

} // namespace ballast

#endif // BALLAST_LIB_CHECKPOINT_FORMATS_SAFETENSORS_ANNOTATIONS_H
