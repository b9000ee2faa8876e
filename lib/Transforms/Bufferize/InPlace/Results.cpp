//===- Results.cpp - In which buffers each result lies --------------------===//
//
// Each tensor gets a place when it is defined. A view or an update shares the
// buffer of its operand, and a choice may be in the buffers of either side:
//
//   %a = tensor.empty()                      // buffer A
//   %b = linalg.fill outs(%a)                // A, with the same place as %a
//   %c = tensor.extract_slice %b[0] [2] [1]  // a slice of A
//   %d = arith.constant dense<...>           // the read-only buffer
//   %e = arith.select %p, %b, %d             // A or the read-only buffer
//
//===----------------------------------------------------------------------===//

#include "ConflictCopier.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace ballast;
using namespace mlir::bufferization;

/// Records the place of `tensor`, and makes it a resident of each writable
/// buffer that it may be in.
void ConflictCopier::define(Value tensor, TensorPlace *place, bool isBlank) {
  Tensor defined{place, isBlank, std::nullopt};
  for (FutureBuffer *buffer : place->getBuffers()) {
    if (!buffer->isWritable)
      continue;
    buffer->residents.push_back(tensor);
    if (!defined.later)
      defined.later.emplace(tensor, isBlank, order, uses);
  }
  tensors.try_emplace(tensor, std::move(defined));
}

/// The tensors that may be in `buffer` and have a use still to come.
ArrayRef<Value> ConflictCopier::getResidents(FutureBuffer *buffer) {
  llvm::erase_if(buffer->residents, [&](Value resident) {
    return tensors.at(resident).later->isOver(position.now);
  });
  return buffer->residents;
}

/// Whether `buffer` is writable here, is not an argument's, and holds at most
/// `residents` tensors that are still to be used. No other tensor can see a
/// write to such a buffer, so the analysis may treat it as newly allocated.
bool ConflictCopier::isUnshared(FutureBuffer *buffer, size_t residents) {
  return isWritableHere(buffer) && !buffer->argument &&
         getResidents(buffer).size() <= residents;
}

/// Works out the place of `result`, and sets `isBlank` if its elements are
/// unspecified.
TensorPlace *ConflictCopier::findPlace(OpResult result, bool &isBlank) {
  Operation *op = result.getOwner();
  auto type = cast<TensorType>(result.getType());
  auto alloc = dyn_cast<AllocTensorOp>(op);
  isBlank = isa<tensor::EmptyOp>(op) || (alloc && !alloc.getCopy());

  if (isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
          tensor::ExtractSliceOp, tensor::ReshapeOp>(op)) {
    const Tensor &source = tensors.at(op->getOperand(0));
    isBlank = source.isBlank;
    auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
    if (!slice)
      return isa<tensor::CastOp>(op) ? source.place
                                     : places.reshape(source.place, type);
    // A slice with a stride of zero repeats an element, so it must not be
    // written. Adding the read-only buffer makes every write of it copy.
    if (!llvm::is_contained(slice.getStaticStrides(), 0))
      return places.cut(source.place, slice, type);
    Buffers all(llvm::from_range, source.place->getBuffers());
    all.insert(&readOnly);
    return places.make(type, all.getArrayRef());
  }

  // Any other result may be in the buffers of all operands that it may alias.
  // If the result is equivalent to each of those operands, and they all have
  // the same place, then the result has that place too.
  Buffers all;
  TensorPlace *common = nullptr;
  bool isExact = true, allAreBlank = true;
  for (const AliasingOpOperand &source : uses.getSources(result)) {
    Value tensor = source.opOperand->get();
    if (!isTensor(tensor))
      continue;
    TensorPlace *place = getPlace(tensor);
    all.insert_range(place->getBuffers());
    isExact &= (!common || common == place) && tensor.getType() == type &&
               source.relation == BufferRelation::Equivalent;
    common = place;
    allAreBlank &= tensors.at(tensor).isBlank;
  }
  isBlank |=
      allAreBlank && isa<arith::SelectOp, scf::IfOp, scf::IndexSwitchOp>(op);
  // An op whose regions this analysis does not know may return any tensor that
  // they yield.
  bool isUnknownBody = op->getNumRegions() != 0 && !runsRegionsOnce(op) &&
                       !isa<linalg::LinalgOp>(op) && common;
  if (isUnknownBody)
    for (Region &region : op->getRegions())
      for (Block &block : region)
        for (Value yielded : block.back().getOperands())
          if (tensors.contains(yielded))
            all.insert_range(getBuffers(yielded));
  if (isUnknownBody || !uses.isWritable(result))
    all.insert(&readOnly);
  else if (common && isExact)
    return common;
  else if (!common || isa<CallOpInterface>(op))
    all.insert(makeBuffer());
  return places.make(type, all.getArrayRef());
}

void ConflictCopier::defineResults(Operation *op) {
  position.now = order.getSpan(op).end;
  for (OpResult result : op->getResults()) {
    if (!isTensor(result))
      continue;
    bool isBlank = false;
    TensorPlace *place = findPlace(result, isBlank);
    define(result, place, isBlank);
  }
  // If a result is the only resident of several buffers, one of them can stand
  // for all. That keeps the lists of buffers short in a chain of branches.
  for (Value result : op->getResults()) {
    if (!isTensor(result) || getBuffers(result).size() == 1)
      continue;
    if (const std::optional<LaterUses> &later = tensors.at(result).later;
        !later || later->isOver(position.now))
      continue;
    size_t count = 0;
    llvm::erase_if(getPlace(result)->getBuffers(), [&](FutureBuffer *buffer) {
      return isUnshared(buffer, /*residents=*/1) && ++count > 1;
    });
  }
}
