//===- Listing.h - Collecting the entries of a file -------------*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_FORMATS_LISTING_H
#define BALLAST_LIB_CHECKPOINT_FORMATS_LISTING_H

#include "KeyList.h"

#include <set>
#include <unordered_set>

namespace ballast {

inline constexpr size_t maxNameBytes = 4096;
inline constexpr size_t maxScalarBytes = 64 << 10;

/// Builds a checkpoint from a file that holds other things besides tensors,
/// such as a pickle or an .npz archive, and enforces the limits as entries are
/// added. Call `take` at the end.
class Listing {
public:
  explicit Listing(const OpenOptions &options) : options(options) {}

  Result<> add(std::string name, StoredTensor tensor);
  /// `parts` are in the order of `partNames`.
  Result<> add(Compound compound, std::vector<StoredTensor> parts);
  Result<> addKeys(const std::string &name, const KeyList &keys);
  /// Adds a metadata entry. One that is too large, reserved or not UTF-8 goes
  /// to `leaveOut` instead.
  void addMetadata(const std::string &name, std::string_view text);
  /// Records that a value other than a tensor was dropped. One warning counts
  /// all such values.
  void leaveOut(std::string_view name);

  /// Handles a well-formed entry of an unknown kind. This is a warning with
  /// `skipUnknown`, and otherwise an error.
  Result<> skipOrRefuse(std::string_view name, const std::string &cause);
  bool skipsUnknown() const { return options.skipUnknown; }
  /// Records an entry of an unknown kind that has no tensor inside, so that an
  /// index may list it.
  void noteUnknown(std::string_view name);
  /// Records functions that Python would call to load the file. One warning
  /// names them, since the user may go on to load the file in PyTorch.
  void noteCalls(std::set<std::string> names) { calls.merge(names); }
  void warn(std::string line);

  size_t tensorCount() const { return checkpoint.tensors.size(); }
  Result<Checkpoint> take();

private:
  OpenOptions options;
  Checkpoint checkpoint;
  std::vector<std::pair<std::string, KeyList>> keyLists;
  std::unordered_set<const std::string *> countedKeys;
  size_t keyBytes = 0, nameBytes = 0, metadataBytes = 0;
  size_t leftOutCount = 0;
  std::string firstLeftOut;
  std::set<std::string> calls;
};

/// Returns the failure "entry 'NAME': CAUSE".
Failure entryFailure(std::string_view name, const std::string &cause);
Failure tooManyKeys();

/// Describes all of `bytes` as a vector of U8, with no name yet.
StoredTensor tensorOfBytes(const StoragePtr &bytes);

/// Reads a tensor whose values are needed to open the file, such as keys or the
/// sizes of a nested tensor. It may not be larger than its storage, which
/// bounds the memory. The error does not name the tensor.
Result<HostTensor> readWhileOpening(const StoredTensor &tensor);

} // namespace ballast

#endif // BALLAST_LIB_CHECKPOINT_FORMATS_LISTING_H
