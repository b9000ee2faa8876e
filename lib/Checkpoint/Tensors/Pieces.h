//===- Pieces.h - Reading a tensor with a small buffer ----------*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_TENSORS_PIECES_H
#define BALLAST_LIB_CHECKPOINT_TENSORS_PIECES_H

#include "ballast/Checkpoint/StoredTensor.h"

#include <functional>

namespace ballast {

/// The size of a piece: a multiple of every element's size, and small enough to
/// stay in the cache.
inline constexpr int64_t pieceBytes = int64_t{1} << 20;

/// Reads a tensor in order, one piece at a time. The visitor may change the
/// bytes of its piece.
using PieceVisitor =
    std::function<Result<>(int64_t offset, std::span<std::byte> piece)>;
Result<> forEachPiece(const StoredTensor &tensor, const PieceVisitor &visit);

/// Reads two tensors of the same type and shape in step, one piece of each at a
/// time.
using PairVisitor =
    std::function<void(std::span<const std::byte>, std::span<const std::byte>)>;
Result<> forEachPair(const StoredTensor &left, const StoredTensor &right,
                     const PairVisitor &visit);

/// Returns what a `tensorFailure` about `name` says after that name.
inline std::string causeOf(std::string_view name, const Failure &failure) {
  return failure.message.substr(tensorFailure(name, "").message.size());
}

} // namespace ballast

#endif // BALLAST_LIB_CHECKPOINT_TENSORS_PIECES_H
