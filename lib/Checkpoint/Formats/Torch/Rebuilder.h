//===- Rebuilder.h - Tensors from a pickle's calls --------------*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_FORMATS_TORCH_REBUILDER_H
#define BALLAST_LIB_CHECKPOINT_FORMATS_TORCH_REBUILDER_H

#include "PlainData.h"
#include "ballast/Checkpoint/Compound.h"

#include <functional>
#include <unordered_map>

namespace ballast::pickle {

/// Gives access to the data of a pickle's tensors, which is stored outside the
/// pickle.
struct Storages {
  /// Opens the storage with this key. `Rebuilder` keeps the result, so after a
  /// success it does not ask for the same key again.
  std::function<Result<StoragePtr>(std::string_view key)> open;
  bool bigEndian = false;
};

/// The persistent id ("storage", class, key, device, size[, view]).
struct StorageId {
  static Result<StorageId> parse(Value id);

  const TorchType *type;
  std::string_view key, device;
  int64_t bytes;
  /// The range of elements that the id covers. Only old files have views of
  /// storages.
  int64_t viewStart, viewSize;
};

/// One tensor from a pickle. Neither its parts nor its compound have names yet.
struct Rebuilt {
  /// Returns the parts that hold values, and not indices, scales or zero
  /// points.
  std::span<StoredTensor> valueParts();

  /// One dense tensor, or the parts of `compound`.
  std::vector<StoredTensor> parts;
  std::optional<Compound> compound = {};
  /// Whether this is a wrapper subclass: a subclass of `torch.Tensor` that
  /// keeps any data in its attributes. Its one part then has only a type and a
  /// shape.
  bool isWrapper = false;
  /// The objects that Python would pass to `__setstate__`, usually dictionaries
  /// of attributes.
  std::vector<Value> states = {};
};

bool isTensor(Value value);

/// Describes the tensors that a pickle's calls would make. Errors give only the
/// cause, since the caller knows the name.
class Rebuilder {
public:
  Rebuilder(const Storages &storages, Budget &budget)
      : storages(storages), budget(budget) {}

  Result<Rebuilt> rebuild(Value value);
  /// Whether the last `rebuild` failed on an unknown class or type, which
  /// `skipUnknown` may skip, and not on damage.
  bool metUnknown() const { return hasMetUnknown; }

  /// Describes a pickled NumPy array. An array of Python objects has no data;
  /// its list of items is stored in `objects`.
  Result<NumpyArray> array(Value value, Value *objects = nullptr);

private:
  struct Core;

  Result<Core> unwrap(Value value);
  Result<StoredTensor> dense(Value value);
  Result<StoredTensor> dense(const Core &core);
  /// Describes a view of a storage, from the arguments (storage, offset, size,
  /// stride, ...). A null `type` means that of the storage.
  Result<StoredTensor> view(Value arguments, const TorchType *type);
  Result<StoredTensor> withoutData(Value type, Value size);
  Result<StoragePtr> open(const StorageId &id);
  /// Returns the storage of `owner`, whose data is the bytes object `data`.
  /// Returns null if `data` is anything else.
  StoragePtr openInline(Value owner, Value data);
  Result<const TorchType *> typeOf(Value global);
  Failure unknown(std::string cause);

  // These are defined in Compounds.cpp.
  Result<Rebuilt> sparse(Value arguments);
  Result<Rebuilt> quantized(Value arguments);
  Result<StoredTensor> quantizer(Value value, bool isScale);
  Result<Rebuilt> nested(Value arguments);
  Result<Rebuilt> jagged(Value arguments);
  Result<std::vector<int64_t>> integers(Value value, size_t rank,
                                        int64_t *rows = nullptr);

  const Storages &storages;
  Budget &budget;
  bool hasMetUnknown = false;
  std::unordered_map<std::string_view, StoragePtr> byKey;
  /// The storages of NumPy arrays and streams, whose bytes are inside the
  /// pickle: one for each node of bytes, and one for each owner.
  std::unordered_map<const void *, StoragePtr> byIdentity;
};

/// Returns the failure "its WHAT is malformed".
Failure malformed(std::string_view what);

} // namespace ballast::pickle

#endif // BALLAST_LIB_CHECKPOINT_FORMATS_TORCH_REBUILDER_H
