//===- Runs.cpp - Updates that differ only in their parameters ------------===//
//
// The ops of a stretch fall into groups. Two ops are in one group if one uses a
// result of the other that is not shared, or if both access a storage that the
// stretch writes. No group can then tell through memory whether another has
// run. A group whose results no other group uses is an update, and updates with
// equal signatures form a run, however their ops are interleaved.
//
//===----------------------------------------------------------------------===//

#include "Runs.h"

#include "llvm/ADT/IntEqClasses.h"

#include <map>

using namespace mlir;
using namespace ballast;

void Signature::define(Value value) {
  numbers.try_emplace(value, numbers.size());
  add(value.getType().getAsOpaquePointer());
}

void Signature::addKind(Operation *op) {
  add(op->getName().getAsOpaquePointer());
  add(op->getRawDictionaryAttrs().getAsOpaquePointer());
  add(op->getPropertiesAsAttribute().getAsOpaquePointer());
  words.append(
      {op->getNumOperands(), op->getNumResults(), op->getNumRegions()});
}

void Signature::addUse(Value value) {
  Operation *source = value.getDefiningOp();
  if (auto found = numbers.find(value); found != numbers.end()) {
    add(Source::Defined);
    words.push_back(found->second);
  } else if (auto get = dyn_cast_if_present<GetOp>(source)) {
    auto parameter =
        symbols.lookup<ParameterOp>(get.getParameterAttr().getAttr());
    parameters.insert(parameter);
    add(Source::Parameter);
    words.push_back(
        numbersOfParameters.try_emplace(parameter, parameters.size())
            .first->second);
    words.push_back(demandsInPlace(parameter));
  } else if (isLeaf(source)) {
    add(Source::Leaf);
    addKind(source);
  } else {
    add(Source::Outside);
    add(value.getAsOpaquePointer());
  }
  add(value.getType().getAsOpaquePointer());
}

void Signature::add(Operation *op) {
  addKind(op);
  for (Value value : op->getOperands())
    addUse(value);
  for (Region &region : op->getRegions()) {
    words.push_back(region.getBlocks().size());
    for (Block &block : region) {
      words.push_back(block.getNumArguments());
      for (Value argument : block.getArguments())
        define(argument);
      for (Operation &nested : block)
        if (!isLeaf(&nested))
          add(&nested);
      add(Source::Outside);
    }
  }
  for (Value result : op->getResults())
    define(result);
}

/// Returns the groups, in the order of their last ops.
static SmallVector<Update, 0> findGroups(ArrayRef<Operation *> ops) {
  DenseMap<Operation *, unsigned> positions;
  DenseMap<StorageKey, unsigned> writers;
  llvm::IntEqClasses classes(ops.size());
  for (auto [position, op] : llvm::enumerate(ops)) {
    positions[op] = position;
    forEachAccess(op, [&](StorageKey storage, bool writes) {
      if (writes)
        writers.try_emplace(storage, position);
    });
  }
  for (auto [position, op] : llvm::enumerate(ops)) {
    forEachUsedValue(op, [&](Value value) {
      if (auto source = positions.find(value.getDefiningOp());
          source != positions.end() && !isShared(value))
        classes.join(source->second, position);
    });
    forEachAccess(op, [&](StorageKey storage, bool) {
      if (auto writer = writers.find(storage); writer != writers.end())
        classes.join(writer->second, position);
    });
  }
  classes.compress();
  SmallVector<Update, 0> groups(classes.getNumClasses());
  for (auto [position, op] : llvm::enumerate(ops))
    groups[classes[position]].ops.push_back(op);
  llvm::sort(groups, [&](const Update &lhs, const Update &rhs) {
    return positions.at(lhs.ops.back()) < positions.at(rhs.ops.back());
  });
  return groups;
}

/// Fills in the numbers of `group`, and returns whether it is an update: it
/// writes or gives a number, and no other result leaves it.
static bool isUpdate(Update &group, const Stretch &stretch) {
  llvm::SmallDenseSet<Operation *, 32> own(llvm::from_range, group.ops);
  Block *block = group.ops.front()->getBlock();
  bool writesAny = false;
  for (Operation *op : group.ops) {
    forEachAccess(op, [&](StorageKey, bool writes) { writesAny |= writes; });
    bool isCollected = false;
    for (Operation *user : op->getUsers()) {
      if (stretch.collectors.contains(user) && canFillSlot(op))
        isCollected = true;
      else if (!own.contains(block->findAncestorOpInBlock(*user)))
        return false;
    }
    if (isCollected)
      group.numbers.push_back(op->getResult(0));
  }
  return writesAny || !group.numbers.empty();
}

SmallVector<Run> ballast::findRuns(const Stretch &stretch, unsigned least,
                                   const SymbolTable &symbols) {
  SmallVector<Update, 0> groups = findGroups(stretch.ops);
  if (groups.size() < least)
    return {};
  // For each signature, the positions of its updates in `groups`.
  std::map<SmallVector<uintptr_t, 0>, SmallVector<size_t>> equals;
  for (auto [position, group] : llvm::enumerate(groups)) {
    if (!isUpdate(group, stretch))
      continue;
    Signature signature(symbols);
    for (Operation *op : group.ops)
      signature.add(op);
    for (Value number : group.numbers)
      signature.addUse(number);
    group.parameters = signature.parameters.takeVector();
    if (!group.parameters.empty())
      equals[std::move(signature.words)].push_back(position);
  }

  std::map<size_t, Run> byLastUpdate;
  for (ArrayRef<size_t> positions : llvm::make_second_range(equals))
    if (positions.size() >= least)
      for (size_t position : positions)
        byLastUpdate[positions.back()].push_back(std::move(groups[position]));
  return llvm::map_to_vector(
      byLastUpdate, [](auto &entry) { return std::move(entry.second); });
}
