//===- RollRepeats.cpp - Equal updates become one loop --------------------===//
//
// A model repeats a few shapes thousands of times, and an optimizer does the
// same to each. This pass keeps one update of each run (Runs.cpp), as the body
// of a loop over a table of parameters. All later passes, and LLVM, then see a
// program whose size depends on the number of shapes:
//
//   %a = ballast.get @a                scf.for %i = 0 to 2 {
//   ... update %a ...             =>     %w = ballast.pick %i [[@a, @b]]
//   %b = ballast.get @b                  ... update %w ...
//   ... update %b ...                  }
//
// An update may also give a number to collectors, as for a global norm. Such
// numbers are computed into the slots of a tensor, in the order in which the
// collectors take them. A chain of equal collectors then becomes a loop over
// those slots, which adds in the program's order and so gives the same bits.
//
//===----------------------------------------------------------------------===//

#include "Locations.h"
#include "Runs.h"
#include "Transforms/Support/Destinations.h"
#include "Transforms/Support/Tensors.h"
#include "Transforms/TensorDialects.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/IR/IRMapping.h"

namespace ballast {
#define GEN_PASS_DEF_ROLLREPEATS
#include "ballast/Transforms/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;

namespace {
/// The offsets, sizes and strides of one slot in a tensor of numbers.
struct Slot {
  Slot(OpBuilder &builder, Type number, OpFoldResult position)
      : type(cast<RankedTensorType>(number)),
        offsets(type.getRank() + 1, builder.getIndexAttr(0)),
        ones(type.getRank() + 1, builder.getIndexAttr(1)) {
    offsets.front() = position;
  }
  Value extract(ImplicitLocOpBuilder &builder, Value from) const {
    return tensor::ExtractSliceOp::create(builder, type, from, offsets, ones,
                                          ones);
  }
  Value insert(ImplicitLocOpBuilder &builder, Value number, Value into) const {
    return tensor::InsertSliceOp::create(builder, number, into, offsets, ones,
                                         ones);
  }

  RankedTensorType type;
  SmallVector<OpFoldResult> offsets, ones;
};

/// The reference that stands for each parameter's name in a loop.
using Picked = DenseMap<Attribute, Value>;

/// Rolls the runs of one stretch.
class Roller {
public:
  Roller(const Stretch &stretch, unsigned least, const SymbolTable &symbols)
      : stretch(stretch), least(least), symbols(symbols),
        builder(symbols.getOp()->getLoc(), symbols.getOp()->getContext()) {}

  void roll(ArrayRef<Run> runs);

private:
  void assignSlots(ArrayRef<Run> runs);
  scf::ForOp beginLoop(int64_t begin, int64_t end, ValueRange carried);
  Operation *cloneIntoLoop(Operation *op, IRMapping &mapping,
                           const Picked &picked = Picked());
  PickOp buildPick(const Run &run, Value trip);
  Value computeInSlot(Value number, Value position, Value table);
  void buildLoop(const Run &run);
  Value getNumber(Operation *collector) const;
  size_t measureChain(ArrayRef<Operation *> collectors) const;
  void rollChain(ArrayRef<Operation *> chain);
  void rewriteCollectors();

  const Stretch &stretch;
  unsigned least;
  const SymbolTable &symbols;
  ImplicitLocOpBuilder builder;

  /// The slot of each number that a loop computes. Numbers of one type share a
  /// tensor, and `tables` has its latest value.
  DenseMap<Value, int64_t> slots;
  llvm::MapVector<Type, Value> tables;
  /// The ops that loops have replaced, definitions before uses.
  SmallVector<Operation *> replaced;
};
} // namespace

void Roller::assignSlots(ArrayRef<Run> runs) {
  DenseSet<Value> numbers;
  for (const Run &run : runs)
    for (const Update &update : run)
      numbers.insert_range(update.numbers);
  llvm::MapVector<Type, int64_t> counts;
  for (Operation *collector : stretch.collectors)
    for (Value value : collector->getOperands())
      if (numbers.erase(value))
        slots[value] = counts[value.getType()]++;

  builder.setInsertionPoint(runs.front().back().ops.back());
  builder.setLoc(runs.front().front().ops.back()->getLoc());
  for (auto [type, count] : counts) {
    auto number = cast<RankedTensorType>(type);
    SmallVector<int64_t> shape(number.getRank() + 1, 1);
    shape.front() = count;
    tables[type] =
        tensor::EmptyOp::create(builder, shape, number.getElementType());
  }
}

/// Builds a loop with no terminator, and moves the builder into it.
scf::ForOp Roller::beginLoop(int64_t begin, int64_t end, ValueRange carried) {
  auto [first, last, step] =
      std::array<Value, 3>{arith::ConstantIndexOp::create(builder, begin),
                           arith::ConstantIndexOp::create(builder, end),
                           arith::ConstantIndexOp::create(builder, 1)};
  auto loop =
      scf::ForOp::create(builder, first, last, step, carried,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  builder.setInsertionPointToStart(loop.getBody());
  return loop;
}

/// Whether `op` only spreads single numbers over a tensor. Fusion makes such an
/// op free, but does not reach into a loop.
static bool isBroadcast(Operation *op) {
  auto structured = dyn_cast_if_present<linalg::LinalgOp>(op);
  return structured && op->getNumResults() == 1 && isMemoryEffectFree(op) &&
         structured.getNumLoops() != 0 &&
         structured.getBlock()->getOperations().size() == 1 &&
         isOverwritten(*structured.getDpsInitOperand(0)) &&
         isLeaf(structured.getDpsInits().front().getDefiningOp()) &&
         llvm::all_of(structured.getDpsInputOperands(), [&](OpOperand *input) {
           return structured.getRank(input) == 0;
         });
}

/// Clones `op`, after the leaves and broadcasts that it uses.
Operation *Roller::cloneIntoLoop(Operation *op, IRMapping &mapping,
                                 const Picked &picked) {
  SmallVector<std::pair<Value, Value>> references;
  forEachUsedValue(op, [&](Value value) {
    Operation *source = value.getDefiningOp();
    if (auto get = dyn_cast_if_present<GetOp>(source))
      references.emplace_back(value, picked.at(get.getParameterAttr()));
    else if (source && !mapping.contains(value) && !op->isAncestor(source) &&
             (isLeaf(source) || isBroadcast(source)))
      cloneIntoLoop(source, mapping);
  });
  Operation *clone = builder.clone(*op, mapping);
  for (auto [original, ref] : references)
    mapping.lookupOrDefault(original).replaceUsesWithIf(
        ref, [&](OpOperand &use) { return clone->isAncestor(use.getOwner()); });
  clone->walk([](Operation *each) {
    if (isa<GetOp>(each))
      return each->erase();
    each->setLoc(markRepeated(each->getLoc()));
  });
  return clone;
}

/// Builds the op that gives the parameters of update number `trip`, and then
/// the slots of its numbers.
PickOp Roller::buildPick(const Run &run, Value trip) {
  SmallVector<Type> types;
  SmallVector<Attribute> lists;
  auto addList = [&](Type type, function_ref<Attribute(const Update &)> get) {
    types.push_back(type);
    lists.push_back(builder.getArrayAttr(llvm::map_to_vector(run, get)));
  };
  for (size_t at : llvm::seq(run.front().parameters.size()))
    addList(
        RefType::get(ParameterOp(run.front().parameters[at]).getTensorType()),
        [&](const Update &update) {
          return FlatSymbolRefAttr::get(update.parameters[at]);
        });
  for (size_t at : llvm::seq(run.front().numbers.size()))
    addList(builder.getIndexType(), [&](const Update &update) {
      return builder.getI64IntegerAttr(slots.at(update.numbers[at]));
    });
  return PickOp::create(builder, types, trip, builder.getArrayAttr(lists));
}

/// Makes the op of `number` compute in a slot of `table`, and returns the table
/// that has the number.
Value Roller::computeInSlot(Value number, Value position, Value table) {
  Slot slot(builder, number.getType(), position);
  auto insert = slot.insert(builder, number, table)
                    .getDefiningOp<tensor::InsertSliceOp>();
  if (!number.getDefiningOp<linalg::LinalgOp>())
    (void)convertToGeneric({number.getDefiningOp()});
  auto op = insert.getSource().getDefiningOp<linalg::LinalgOp>();
  if (!op)
    return insert;
  builder.setInsertionPoint(op);
  OpOperand *start = op.getDpsInitOperand(0);
  if (isOverwritten(*start))
    start->set(slot.extract(builder, table));
  else if (Value first = getSplatElement(builder, start->get()))
    start->set(
        linalg::FillOp::create(builder, first, slot.extract(builder, table))
            .getResult(0));
  builder.setInsertionPointAfter(insert);
  return insert;
}

/// Builds the loop for `run` where its last update ends.
void Roller::buildLoop(const Run &run) {
  const Update &model = run.front();
  builder.setInsertionPointAfter(run.back().ops.back());
  builder.setLoc(markRepeated(model.ops.front()->getLoc()));
  llvm::SmallSetVector<Type, 2> types;
  for (Value number : model.numbers)
    types.insert(number.getType());
  scf::ForOp loop = beginLoop(
      0, std::ssize(run),
      llvm::map_to_vector(types, [&](Type type) { return tables[type]; }));
  for (auto [type, inside] : llvm::zip_equal(types, loop.getRegionIterArgs()))
    tables[type] = inside;

  PickOp pick = buildPick(run, loop.getInductionVar());
  Picked picked;
  for (auto [parameter, ref] : llvm::zip(model.parameters, pick.getResults()))
    picked[FlatSymbolRefAttr::get(parameter)] = ref;
  IRMapping mapping;
  size_t filled = 0;
  for (Operation *op : model.ops) {
    Operation *clone = cloneIntoLoop(op, mapping, picked);
    if (filled == model.numbers.size() ||
        model.numbers[filled].getDefiningOp() != op)
      continue;
    Value &table = tables[clone->getResult(0).getType()];
    table = computeInSlot(clone->getResult(0),
                          pick.getResult(picked.size() + filled++), table);
    mapping.map(op->getResult(0), table.getDefiningOp()->getOperand(0));
  }
  scf::YieldOp::create(builder, llvm::map_to_vector(types, [&](Type type) {
                         return tables[type];
                       }));
  for (auto [type, result] : llvm::zip_equal(types, loop.getResults()))
    tables[type] = result;
  for (const Update &update : run)
    replaced.append(update.ops);
}

/// The operand of `collector` that has a slot, or null unless there is just
/// one.
Value Roller::getNumber(Operation *collector) const {
  auto numbers =
      llvm::filter_to_vector(collector->getOperands(),
                             [&](Value each) { return slots.contains(each); });
  return numbers.size() == 1 ? numbers.front() : Value();
}

/// Counts how many of `collectors`, after the first, each do the same to the
/// result of the one before and to the number in the next slot.
size_t Roller::measureChain(ArrayRef<Operation *> collectors) const {
  SmallVector<uintptr_t, 0> expected;
  size_t length = 0;
  for (auto [before, op] : llvm::zip(collectors, collectors.drop_front())) {
    Value total = before->getResult(0), number = getNumber(op);
    if (!number || total.getType() != op->getResult(0).getType() ||
        !total.hasOneUse() || *total.user_begin() != op)
      break;
    Signature signature(symbols);
    signature.define(total);
    signature.define(number);
    signature.add(op);
    signature.words.push_back(slots.at(number) - length);
    if (length != 0 && signature.words != expected)
      break;
    expected = std::move(signature.words);
    ++length;
  }
  return length;
}

/// Replaces all but the first of `chain` by a loop.
void Roller::rollChain(ArrayRef<Operation *> chain) {
  Operation *model = chain[1];
  Value number = getNumber(model);
  int64_t first = slots.at(number);
  builder.setInsertionPoint(chain.back());
  builder.setLoc(markRepeated(model->getLoc()));
  scf::ForOp loop = beginLoop(first, first + std::ssize(chain) - 1,
                              chain.front()->getResults());
  IRMapping mapping;
  mapping.map(chain.front()->getResult(0), loop.getRegionIterArg(0));
  mapping.map(number, Slot(builder, number.getType(), loop.getInductionVar())
                          .extract(builder, tables[number.getType()]));
  scf::YieldOp::create(builder, cloneIntoLoop(model, mapping)->getResults());
  chain.back()->replaceAllUsesWith(loop);
  replaced.append(chain.begin() + 1, chain.end());
}

/// Moves the collectors behind all loops, and gives them the numbers' slots.
void Roller::rewriteCollectors() {
  ArrayRef<Operation *> rest = stretch.collectors.getArrayRef();
  for (Operation *collector : rest.drop_back())
    collector->moveBefore(rest.back());
  while (!rest.empty()) {
    size_t length = measureChain(rest);
    if (length < least)
      length = 0;
    else
      rollChain(rest.take_front(length + 1));
    builder.setInsertionPoint(rest.front());
    builder.setLoc(rest.front()->getLoc());
    for (OpOperand &use : rest.front()->getOpOperands())
      if (auto slot = slots.find(use.get()); slot != slots.end())
        use.set(Slot(builder, use.get().getType(),
                     builder.getIndexAttr(slot->second))
                    .extract(builder, tables[use.get().getType()]));
    rest = rest.drop_front(length + 1);
  }
}

void Roller::roll(ArrayRef<Run> runs) {
  assignSlots(runs);
  for (const Run &run : runs)
    buildLoop(run);
  if (!slots.empty())
    rewriteCollectors();
  for (Operation *op : llvm::reverse(replaced))
    op->erase();
}

namespace {
struct RollRepeatsPass : ballast::impl::RollRepeatsBase<RollRepeatsPass> {
  using Base::Base;

  /// Returns whether it changed the block.
  bool rollBlock(Block &block, const SymbolTable &symbols) {
    unsigned least = std::max(2u, unsigned(minRun));
    bool changed = false;
    for (const Stretch &stretch : findStretches(block, least)) {
      SmallVector<Run> runs = findRuns(stretch, least, symbols);
      if (!runs.empty())
        Roller(stretch, least, symbols).roll(runs);
      changed |= !runs.empty();
    }
    if (changed)
      for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
        if (op.use_empty() && (isLeaf(&op) || isa<ReadOp>(op)))
          op.erase();
    return changed;
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(verifyRecorded(module)))
      return signalPassFailure();
    SymbolTable symbols(module);
    bool changed = false;
    // The regions of other ops may become kernels, which cannot reach a store.
    module.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (op == module)
        return WalkResult::advance();
      if (!isa<FunctionOpInterface, scf::ForOp, scf::IfOp, scf::IndexSwitchOp,
               scf::WhileOp>(op))
        return WalkResult::skip();
      for (Region &region : op->getRegions())
        for (Block &block : region)
          changed |= rollBlock(block, symbols);
      return WalkResult::advance();
    });
    if (!changed)
      markAllAnalysesPreserved();
  }
};
} // namespace
