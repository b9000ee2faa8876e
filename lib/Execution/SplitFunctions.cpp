//===- SplitFunctions.cpp - Short functions for LLVM ----------------------===//
//
// LLVM's optimizer and its register allocator take more than quadratic time in
// the length of a function, and a model's step is one long function. So such a
// function is split into pieces, each of which is optimized in full.
//
// A piece is a function that holds some consecutive blocks. Each block that
// another piece branches to has a number. A piece is called with the number of
// the block to start at, and returns the number of the next one. What remains
// of the original function is this loop:
//
//   char frame[size];
//   for (int block = 0; block != kDone;)
//     block = pieceOfBlock[block](frame, block);
//
// The frame holds the function's stack slots, and the values that pass from one
// piece to another. This works for any graph of blocks, however it nests. A
// short loop is never split, so the extra call is paid only once for some
// hundred instructions that a trip may run.
//
//===----------------------------------------------------------------------===//

#include "SplitFunctions.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Analysis/InstructionSimplify.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;

/// A function or a loop of more instructions than this is split.
static constexpr size_t kLong = 2000;
/// A piece ends as soon as it can, once it has this many instructions.
static constexpr size_t kPiece = 400;
/// The number that a piece returns when the function is to return.
static constexpr int32_t kDone = -1;

/// Folds what the lowering leaves, above all the packing and unpacking of each
/// buffer's descriptor. Constant sizes would else be lost between pieces.
static void foldInstructions(Function &function) {
  removeUnreachableBlocks(function);
  SimplifyQuery query(function.getDataLayout());
  for (Instruction &each : instructions(function))
    if (isa<ExtractValueInst>(each))
      if (Value *known = simplifyInstruction(&each, query))
        each.replaceAllUsesWith(known);
  for (BasicBlock &block : reverse(function))
    for (Instruction &each : make_early_inc_range(reverse(block)))
      if (isInstructionTriviallyDead(&each))
        each.eraseFromParent();
}

static void splitLongBlocks(Function &function) {
  for (BasicBlock *block : to_vector(make_pointer_range(function))) {
    SmallVector<Instruction *> starts;
    for (auto [position, each] : enumerate(*block))
      if (position % kPiece == kPiece - 1 && !isa<PHINode>(each))
        starts.push_back(&each);
    // Going backwards, each split moves only the instructions up to the last.
    for (Instruction *start : reverse(starts))
      block->splitBasicBlock(start);
  }
}

/// Whether `instruction` means the same in another function. A stack slot does
/// if it can get one place in the frame.
static bool canMove(const Instruction &instruction, bool isInLoop) {
  if (const auto *slot = dyn_cast<AllocaInst>(&instruction))
    return !isInLoop && isa<ConstantInt>(slot->getArraySize());
  const auto *intrinsic = dyn_cast<IntrinsicInst>(&instruction);
  return !instruction.isEHPad() && !instruction.getType()->isTokenTy() &&
         !instruction.getType()->isScalableTy() &&
         !instruction.isLifetimeStartOrEnd() &&
         (!intrinsic || intrinsic->getIntrinsicID() != Intrinsic::stacksave);
}

/// Returns the first block of each piece, or none if the function cannot be
/// split. A loop is recognized as a branch back to an earlier block.
static DenseSet<BasicBlock *> choosePieces(Function &function) {
  // Positions count instructions.
  DenseMap<BasicBlock *, size_t> positions, loopEnds, shortLoopEnds;
  size_t position = 0;
  for (BasicBlock &block : function) {
    positions[&block] = position;
    position += block.size();
    for (BasicBlock *header : successors(&block)) {
      if (!positions.contains(header))
        continue;
      loopEnds[header] = position;
      if (position - positions[header] <= kLong)
        shortLoopEnds[header] = position;
    }
  }

  DenseSet<BasicBlock *> starts;
  size_t earliestEnd = 0, loopEnd = 0;
  for (BasicBlock &block : function) {
    position = positions[&block];
    if (position >= earliestEnd) {
      starts.insert(&block);
      earliestEnd = position + kPiece;
    }
    earliestEnd = std::max(earliestEnd, shortLoopEnds.lookup(&block));
    loopEnd = std::max(loopEnd, loopEnds.lookup(&block));
    for (Instruction &each : block)
      if (!canMove(each, position < loopEnd))
        return {};
  }
  return starts;
}

namespace {
class Splitter {
public:
  explicit Splitter(Function &function)
      : function(function), layout(function.getDataLayout()),
        builder(function.getContext()),
        pieceType(FunctionType::get(builder.getInt32Ty(),
                                    {builder.getPtrTy(), builder.getInt32Ty()},
                                    /*isVarArg=*/false)) {}

  void split(const DenseSet<BasicBlock *> &starts);

private:
  uint64_t reserve(uint64_t bytes, Align alignment);
  uint64_t reserve(Type *type) {
    return reserve(layout.getTypeAllocSize(type), layout.getABITypeAlign(type));
  }
  Value *buildAddress(uint64_t offset);
  Function *addPiece();
  void connect(BasicBlock *target);
  Value *fetch(Value *value);
  void passValues(Function &piece);
  void buildLoop();

  Function &function;
  const DataLayout &layout;
  IRBuilder<> builder;
  FunctionType *pieceType;

  SmallVector<Function *> pieces;
  SmallVector<Constant *> pieceOfBlock;
  uint64_t frameBytes = 0, resultOffset = 0;
  Align frameAlignment;
  /// Where each value is kept, or for a stack slot, where its memory is.
  DenseMap<Value *, uint64_t> offsets;
};
} // namespace

uint64_t Splitter::reserve(uint64_t bytes, Align alignment) {
  frameAlignment = std::max(frameAlignment, alignment);
  uint64_t offset = alignTo(frameBytes, alignment);
  frameBytes = offset + bytes;
  return offset;
}

/// The builder has to be in a piece.
Value *Splitter::buildAddress(uint64_t offset) {
  return builder.CreateInBoundsPtrAdd(
      builder.GetInsertBlock()->getParent()->getArg(0),
      builder.getInt64(offset));
}

/// Adds a piece that starts with a switch on the block's number.
Function *Splitter::addPiece() {
  LLVMContext &context = function.getContext();
  Function *piece =
      Function::Create(pieceType, GlobalValue::InternalLinkage,
                       function.getName() + ".piece", function.getParent());
  for (Attribute attribute : function.getAttributes().getFnAttrs())
    if (attribute.isStringAttribute())
      piece->addFnAttr(attribute);
  piece->addFnAttr(Attribute::NoInline);
  BasicBlock *entry = BasicBlock::Create(context, "", piece);
  BasicBlock *never = BasicBlock::Create(context, "", piece);
  IRBuilder<>(entry).CreateSwitch(piece->getArg(1), never);
  IRBuilder<>(never).CreateUnreachable();
  return pieces.emplace_back(piece);
}

/// Gives `target` a number, and turns each branch to it from another piece into
/// a return of that number. The values for its phis pass through the frame.
void Splitter::connect(BasicBlock *target) {
  LLVMContext &context = function.getContext();
  Function *own = target->getParent();
  ConstantInt *number = builder.getInt32(pieceOfBlock.size());
  pieceOfBlock.push_back(own);
  BasicBlock *arrival = BasicBlock::Create(context, "", own, target);
  cast<SwitchInst>(own->front().getTerminator())->addCase(number, arrival);

  MapVector<Function *, BasicBlock *> departures;
  for (Use &edge : make_early_inc_range(target->uses())) {
    Function *from = cast<Instruction>(edge.getUser())->getFunction();
    if (from == own)
      continue;
    BasicBlock *&departure = departures[from];
    if (!departure) {
      departure = BasicBlock::Create(context, "", from);
      IRBuilder<>(departure).CreateRet(number);
    }
    edge.set(departure);
  }
  for (PHINode &phi : target->phis()) {
    uint64_t offset = reserve(phi.getType());
    DenseMap<Function *, PHINode *> given;
    for (auto [from, departure] : departures) {
      builder.SetInsertPoint(departure, departure->begin());
      given[from] = builder.CreatePHI(phi.getType(), 0);
      builder.SetInsertPoint(departure->getTerminator());
      builder.CreateStore(given[from], buildAddress(offset));
    }
    for (auto [value, block] : zip_equal(phi.incoming_values(), phi.blocks()))
      if (block->getParent() != own)
        given[block->getParent()]->addIncoming(value, block);
    builder.SetInsertPoint(arrival);
    phi.addIncoming(builder.CreateLoad(phi.getType(), buildAddress(offset)),
                    arrival);
    phi.removeIncomingValueIf([&](unsigned index) {
      return phi.getIncomingBlock(index)->getParent() != own;
    });
  }
  IRBuilder<>(arrival).CreateBr(target);
}

/// Gets `value` from the frame, at the builder's position.
Value *Splitter::fetch(Value *value) {
  auto [entry, isNew] = offsets.try_emplace(value);
  if (isNew)
    entry->second = reserve(value->getType());
  if (auto *definition = dyn_cast<Instruction>(value); definition && isNew) {
    IRBuilderBase::InsertPointGuard restorePosition(builder);
    builder.SetInsertPoint(*definition->getInsertionPointAfterDef());
    builder.CreateStore(value, buildAddress(entry->second));
  }
  Value *address = buildAddress(entry->second);
  return isa<AllocaInst>(value) ? address
                                : builder.CreateLoad(value->getType(), address);
}

/// Makes `piece` take from the frame each value that it does not have at hand.
void Splitter::passValues(Function &piece) {
  DominatorTree dominance(piece);
  SmallVector<Use *> foreign, interrupted;
  for (Instruction &user : instructions(piece)) {
    for (Use &use : user.operands()) {
      auto *argument = dyn_cast<Argument>(use);
      auto *definition = dyn_cast<Instruction>(use);
      if (argument ? argument->getParent() != &piece
                   : definition && (definition->getFunction() != &piece ||
                                    isa<AllocaInst>(definition)))
        foreign.push_back(&use);
      else if (definition && !dominance.dominates(definition, use))
        interrupted.push_back(&use);
    }
  }
  // A value from another piece cannot change while this one runs, so it is
  // fetched once. One from this piece may be from this or an earlier call.
  DenseMap<std::pair<Value *, BasicBlock *>, Value *> fetched;
  auto fetchAtEnd = [&](Use &use, BasicBlock *block) {
    builder.SetInsertPoint(block->getTerminator());
    Value *&value = fetched[{use.get(), block}];
    use.set(value = value ? value : fetch(use));
  };
  for (Use *use : foreign)
    fetchAtEnd(*use, &piece.front());
  for (Use *use : interrupted) {
    if (auto *phi = dyn_cast<PHINode>(use->getUser())) {
      fetchAtEnd(*use, phi->getIncomingBlock(*use));
    } else {
      builder.SetInsertPoint(cast<Instruction>(use->getUser()));
      use->set(fetch(*use));
    }
  }
}

/// Builds the new body of the function, which calls the pieces.
void Splitter::buildLoop() {
  LLVMContext &context = function.getContext();
  Type *pointer = builder.getPtrTy();
  auto *tableType = ArrayType::get(pointer, pieceOfBlock.size());
  auto *table = new GlobalVariable(
      *function.getParent(), tableType, /*isConstant=*/true,
      GlobalValue::PrivateLinkage, ConstantArray::get(tableType, pieceOfBlock),
      function.getName() + ".pieces");
  BasicBlock *entry = BasicBlock::Create(context, "", &function);
  BasicBlock *loop = BasicBlock::Create(context, "", &function);
  BasicBlock *done = BasicBlock::Create(context, "", &function);

  builder.SetInsertPoint(entry);
  AllocaInst *frame =
      builder.CreateAlloca(ArrayType::get(builder.getInt8Ty(), frameBytes));
  frame->setAlignment(frameAlignment);
  auto getAddress = [&](uint64_t offset) {
    return builder.CreateInBoundsPtrAdd(frame, builder.getInt64(offset));
  };
  for (Argument &argument : function.args())
    if (offsets.contains(&argument))
      builder.CreateStore(&argument, getAddress(offsets[&argument]));
  builder.CreateBr(loop);

  builder.SetInsertPoint(loop);
  PHINode *block = builder.CreatePHI(builder.getInt32Ty(), 2);
  Value *piece = builder.CreateLoad(
      pointer, builder.CreateInBoundsGEP(pointer, table, block));
  Value *next = builder.CreateCall(pieceType, piece, {frame, block});
  block->addIncoming(builder.getInt32(0), entry);
  block->addIncoming(next, loop);
  builder.CreateCondBr(builder.CreateICmpEQ(next, builder.getInt32(kDone)),
                       done, loop);

  builder.SetInsertPoint(done);
  if (Type *result = function.getReturnType(); !result->isVoidTy())
    builder.CreateRet(builder.CreateLoad(result, getAddress(resultOffset)));
  else
    builder.CreateRetVoid();
}

void Splitter::split(const DenseSet<BasicBlock *> &starts) {
  SmallVector<AllocaInst *> slots;
  for (Instruction &each : instructions(function)) {
    if (auto *slot = dyn_cast<AllocaInst>(&each)) {
      offsets[slot] =
          reserve(*slot->getAllocationSize(layout), slot->getAlign());
      slots.push_back(slot);
    }
  }
  if (Type *result = function.getReturnType(); !result->isVoidTy())
    resultOffset = reserve(result);

  auto blocks = to_vector(make_pointer_range(function));
  for (BasicBlock *block : blocks) {
    Function *piece = starts.contains(block) ? addPiece() : pieces.back();
    piece->splice(piece->end(), &function, block->getIterator());
    auto *leave = dyn_cast<ReturnInst>(block->getTerminator());
    if (!leave)
      continue;
    builder.SetInsertPoint(leave);
    if (Value *result = leave->getReturnValue())
      builder.CreateStore(result, buildAddress(resultOffset));
    builder.CreateRet(builder.getInt32(kDone));
    leave->eraseFromParent();
  }
  for (BasicBlock *block : blocks)
    if (block == blocks.front() ||
        any_of(predecessors(block), [&](BasicBlock *from) {
          return from->getParent() != block->getParent();
        }))
      connect(block);
  for (Function *piece : pieces)
    passValues(*piece);
  for (AllocaInst *slot : slots)
    slot->eraseFromParent();
  buildLoop();
}

void ballast::splitLongFunctions(Module &module) {
  for (Function *function : to_vector(make_pointer_range(module))) {
    // Debug information would name the wrong function in a piece.
    if (function->getInstructionCount() <= kLong || function->isVarArg() ||
        function->getSubprogram())
      continue;
    foldInstructions(*function);
    if (function->getInstructionCount() <= kLong)
      continue;
    splitLongBlocks(*function);
    if (DenseSet<BasicBlock *> starts = choosePieces(*function);
        starts.size() > 1)
      Splitter(*function).split(starts);
  }
}
