//===- Allowlist.h - The Python names that we understand --------*- C++ -*-===//
//
// A pickle can name any Python class or function. Ballast runs none of them. It
// recognizes those on this list, and treats any other as unknown (Objects.h).
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_CHECKPOINT_FORMATS_TORCH_ALLOWLIST_H
#define BALLAST_LIB_CHECKPOINT_FORMATS_TORCH_ALLOWLIST_H

#include "Pickle.h"

namespace ballast::pickle {

/// What a call of a class or a function stands for.
enum class Symbol : uint8_t {
  Unknown,
  /// A value that holds no tensor and is not kept, such as a date or a range.
  Inert,
  Bytes,
  EncodedBytes,
  Complex,
  Device,
  /// A value that its one string argument describes, such as a layout or a
  /// version.
  Text,
  /// A container whose contents are its first argument, or else the items that
  /// the pickle adds to it. Sets and mappings work in the same way.
  Sequence,
  Set,
  Mapping,
  /// An object whose contents are its attributes.
  Namespace,
  NumpyType,
  NumpyScalar,
  // Each symbol from here on makes a tensor. `isTensor` relies on this order.
  NumpyArray,
  NumpyBuffer,
  /// An `io.BytesIO`, which is read as a vector of bytes.
  ByteStream,
  Tensor,
  TensorWithType,
  Meta,
  Sparse,
  Quantized,
  Nested,
  Jagged,
  Parameter,
  Subclass,
  WrapperSubclass,
  DeviceTensor,
};

Symbol symbolOfGlobal(Value global);
/// Returns `Unknown` for any value that is not a call.
inline Symbol symbolOfCall(Value call) { return symbolOfGlobal(call.callee()); }

/// Whether `global` is allowed as a value by itself, as `torch.float32` is.
bool isKnownGlobal(Value global);

struct TorchType {
  /// The names of the dtype and of its storage class, without "torch.".
  std::string_view name, storage;
  BallastElement element;
  int packedBits = 0;
};

/// Looks up a global such as `torch.float32` or `torch.FloatStorage`. Returns
/// null if it is unknown.
const TorchType *torchTypeOf(Value global);

/// Returns the dotted name of a global, or of a member of one. Pickles look up
/// nested classes, methods and some enums with `getattr`.
std::optional<std::string> nameOf(Value value);

/// Whether `value` is an instance of `torch.nn.Module`.
bool isModule(Value value);

/// Returns the cause for an error about an unknown call or global, which names
/// the class.
std::string describeUnknown(Value value);

} // namespace ballast::pickle

#endif // BALLAST_LIB_CHECKPOINT_FORMATS_TORCH_ALLOWLIST_H
