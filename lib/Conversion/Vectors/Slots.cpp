//===- Slots.cpp - The memory that holds vectors --------------------------===//
//
// A slot is made wherever a vector is computed, with a placeholder for its
// address. When the function is done, `allocate` gives out memory much as a
// register allocator gives out registers: slots of one size share it if they
// are not alive together. It is on the stack, where LLVM can turn it into
// registers, up to a limit. The rest comes from the runtime.
//
//===----------------------------------------------------------------------===//

#include "Slots.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace ballast;

/// The slots of one function take at most this much of the stack.
static constexpr int64_t kMaxStackBytes = int64_t(32) * 1024;

/// Each element has an address of its own, so one of 1, 4 or 24 bits is stored
/// as the next integer that LLVM does not pack or pad.
Type Slots::getStoredType(Type element) {
  Type lowered = converter.convertType(element);
  unsigned width = lowered.getIntOrFloatBitWidth();
  unsigned stored = std::max(8U, llvm::bit_ceil(width));
  return stored == width ? lowered : calls.getIntegerType(stored);
}

/// Converts between a type and the one that the LLVM dialect has for it.
Value Slots::convert(Value value, Type type) {
  if (value.getType() == type)
    return value;
  return UnrealizedConversionCastOp::create(calls, type, value).getResult(0);
}

/// Gives the bits of an LLVM scalar or one-dimensional vector another type, by
/// adding or dropping high bits in each element.
Value Slots::resize(Value value, Type type) {
  auto getWidth = [](Type each) {
    return getElementTypeOrSelf(each).getIntOrFloatBitWidth();
  };
  auto getInteger = [&](unsigned width) -> Type {
    auto row = dyn_cast<VectorType>(type);
    Type integer = calls.getIntegerType(width);
    return row ? row.clone(integer) : integer;
  };
  unsigned from = getWidth(value.getType()), to = getWidth(type);
  if (from != to) {
    value = calls.createOrFold<LLVM::BitcastOp>(getInteger(from), value);
    value = from < to
                ? Value(LLVM::ZExtOp::create(calls, getInteger(to), value))
                : LLVM::TruncOp::create(calls, getInteger(to), value);
  }
  return calls.createOrFold<LLVM::BitcastOp>(type, value);
}

Value Slots::toBits(Value element) {
  Type lowered = converter.convertType(element.getType());
  return resize(convert(element, lowered),
                calls.getIntegerType(lowered.getIntOrFloatBitWidth()));
}

Value Slots::fromBits(Value bits, Type element) {
  return convert(resize(bits, converter.convertType(element)), element);
}

Slot Slots::make(VectorType type) {
  int64_t bytes =
      getStoredType(type.getElementType()).getIntOrFloatBitWidth() / 8;
  // A size that overflows becomes one that the runtime refuses.
  for (int64_t size : type.getShape())
    if (llvm::MulOverflow(bytes, size, bytes))
      bytes = std::numeric_limits<int64_t>::max();
  auto placeholder = LLVM::PoisonOp::create(calls, calls.getPointerType());
  placeholders[placeholder] = bytes;
  return {placeholder, type};
}

Value Slots::getAddress(Slot slot, const Lane &lane) {
  IndexMath math{calls, calls.getLoc()};
  OpFoldResult offset = math.fixed(0);
  for (auto [index, size] : llvm::zip_equal(lane, slot.type.getShape()))
    offset = math.add(math.multiply(offset, math.fixed(size)), index);
  return LLVM::GEPOp::create(
      calls, calls.getPointerType(), getStoredType(slot.type.getElementType()),
      slot.address,
      math.make<arith::IndexCastOp>(calls.getI64Type(), math.value(offset)),
      LLVM::GEPNoWrapFlags::inbounds);
}

Value Slots::load(Slot slot, const Lane &lane) {
  Type element = slot.type.getElementType();
  return fromBits(LLVM::LoadOp::create(calls, getStoredType(element),
                                       getAddress(slot, lane)),
                  element);
}

void Slots::store(Value element, Slot slot, const Lane &lane) {
  Type type = element.getType();
  Value stored = resize(convert(element, converter.convertType(type)),
                        getStoredType(type));
  LLVM::StoreOp::create(calls, stored, getAddress(slot, lane));
}

/// In the LLVM dialect a vector is a row, or nested arrays of rows. Calls
/// `visit` with the position of each row in those arrays, and its first lane.
static void
forEachRow(VectorType type,
           function_ref<void(ArrayRef<int64_t>, const Lane &)> visit) {
  ArrayRef<int64_t> outer = type.getShape().drop_back(type.getRank() != 0);
  SmallVector<int64_t> strides = computeStrides(outer);
  for (int64_t row : llvm::seq(ShapedType::getNumElements(outer))) {
    SmallVector<int64_t> position = delinearize(row, strides);
    SmallVector<int64_t> first = position;
    first.resize(type.getRank(), 0);
    visit(position, Lane(getAsIndexOpFoldResult(type.getContext(), first)));
  }
}

static VectorType getRowType(VectorType type, Type element) {
  return VectorType::get(type.getRank() == 0 ? 1 : type.getShape().back(),
                         element);
}

Value Slots::loadVector(Slot slot) {
  Type element = slot.type.getElementType();
  Value rows = LLVM::PoisonOp::create(calls, converter.convertType(slot.type));
  forEachRow(slot.type, [&](ArrayRef<int64_t> position, const Lane &first) {
    Value stored = LLVM::LoadOp::create(
        calls, getRowType(slot.type, getStoredType(element)),
        getAddress(slot, first), /*alignment=*/1);
    Value row =
        resize(stored, getRowType(slot.type, converter.convertType(element)));
    rows = position.empty()
               ? row
               : LLVM::InsertValueOp::create(calls, rows, row, position);
  });
  return convert(rows, slot.type);
}

Slot Slots::storeVector(Value vector) {
  Slot slot = make(cast<VectorType>(vector.getType()));
  Type stored =
      getRowType(slot.type, getStoredType(slot.type.getElementType()));
  Value rows = convert(vector, converter.convertType(slot.type));
  forEachRow(slot.type, [&](ArrayRef<int64_t> position, const Lane &first) {
    Value row = position.empty()
                    ? rows
                    : LLVM::ExtractValueOp::create(calls, rows, position);
    row = resize(row, stored);
    LLVM::StoreOp::create(calls, row, getAddress(slot, first),
                          /*alignment=*/1);
  });
  return slot;
}

/// The op in the block of `placeholder` after which its slot is dead. Null if
/// another block of that region uses the slot.
static Operation *findEndOfLife(Operation *placeholder) {
  Operation *last = placeholder;
  for (Operation *address : placeholder->getUsers()) {
    for (Operation *access : address->getUsers()) {
      Operation *op = placeholder->getBlock()->findAncestorOpInBlock(*access);
      if (!op)
        return nullptr;
      if (last->isBeforeInBlock(op))
        last = op;
    }
  }
  return last;
}

void Slots::allocate(func::FuncOp function) {
  // A cell is the memory of the slots that share it.
  struct Cell {
    int64_t bytes;
    SmallVector<Operation *> slots;
  };
  SmallVector<Cell> cells;
  DenseMap<int64_t, SmallVector<size_t>> freeCells;
  DenseMap<Operation *, SmallVector<size_t>> freedAfter;
  // The walk is in post-order, so an op comes after all that is in it.
  function.walk([&](Operation *op) {
    if (auto slot = placeholders.find(op); slot != placeholders.end()) {
      Operation *end = findEndOfLife(op);
      SmallVector<size_t> &fitting = freeCells[slot->second];
      size_t cell = cells.size();
      if (end && !fitting.empty())
        cell = fitting.pop_back_val();
      else
        cells.push_back({slot->second, {}});
      cells[cell].slots.push_back(op);
      freedAfter[end].push_back(cell);
    }
    for (size_t cell : freedAfter.lookup(op))
      freeCells[cells[cell].bytes].push_back(cell);
  });

  // The small cells gain most from being on the stack.
  std::ranges::sort(cells, {}, &Cell::bytes);
  int64_t room = kMaxStackBytes;
  SmallVector<Value> onHeap;
  for (const Cell &cell : cells) {
    calls.setLoc(cell.slots.front()->getLoc());
    Value address;
    if (cell.bytes <= room) {
      room -= cell.bytes;
      calls.setInsertionPointToStart(&function.front());
      address = LLVM::AllocaOp::create(
          calls, calls.getPointerType(), calls.getI8Type(),
          LLVM::ConstantOp::create(calls, calls.getI64Type(), cell.bytes),
          /*alignment=*/16);
    } else {
      // This comes after the stack's slots, as its check ends the entry block.
      calls.setInsertionPoint(&*llvm::find_if_not(
          function.front(),
          llvm::IsaPred<LLVM::ConstantOp, LLVM::AllocaOp, memref::AllocaOp>));
      calls.locate();
      address = onHeap.emplace_back(calls.callForPointer(
          "ballastAllocateHost",
          {calls.index(cell.bytes), calls.index(0), calls.array({})}));
    }
    for (Operation *slot : cell.slots) {
      slot->getResult(0).replaceAllUsesWith(address);
      slot->erase();
    }
  }
  for (auto exit : function.getOps<func::ReturnOp>()) {
    calls.moveTo(exit);
    for (Value address : onHeap)
      calls.call("ballastFree", {}, address);
  }
}
