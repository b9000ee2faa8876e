//===- ParameterEffects.cpp - What tag ops and calls touch ----------------===//
//
// Each function starts with the effects of its own `ballast.get` ops. Those of
// its callees and tag ops are then added bottom-up, over the strongly connected
// components of the call graph, so recursion needs no iteration.
//
//===----------------------------------------------------------------------===//

#include "ParameterEffects.h"

#include "Traversal.h"

#include "llvm/ADT/SCCIterator.h"
#include "llvm/ADT/SetVector.h"

#include <unordered_map>

using namespace mlir;
using namespace ballast;

using Effects = ParameterEffects::Effects;

namespace {
/// How a reference and all its views are used.
struct RefUses {
  explicit RefUses(Value ref) {
    SmallVector<Value> worklist = {ref};
    while (!worklist.empty()) {
      for (Operation *user : worklist.pop_back_val().getUsers()) {
        if (isa<InplaceOp, SwapOp>(user))
          written = true;
        else if (isView(user))
          worklist.push_back(user->getResult(0));
        else if (!isAccess(user))
          escape = user;
        changed |=
            !isView(user) && !isa<ReadOp, DimOp, RequireOp, HasValueOp,
                                  BufferOp, StridedBufferOp, LoadOp>(user);
      }
    }
  }

  bool written = false;
  /// Whether any use does more than read. See `Effects::changes`.
  bool changed = false;
  /// A user that is neither an access nor a view, if there is one.
  Operation *escape = nullptr;
};

/// A node of the call graph. Tag ops and unknown callees are leaves.
struct Caller {
  Effects *effects = nullptr;
  SetVector<Caller *> callees;
};
} // namespace

template <>
struct llvm::GraphTraits<Caller *> {
  using NodeRef = Caller *;
  using ChildIteratorType = SetVector<Caller *>::const_iterator;
  static NodeRef getEntryNode(NodeRef node) { return node; }
  // NOLINTBEGIN(readability-identifier-naming)
  static auto child_begin(NodeRef node) { return node->callees.begin(); }
  static auto child_end(NodeRef node) { return node->callees.end(); }
  // NOLINTEND(readability-identifier-naming)
};

SmallVector<FlatSymbolRefAttr, 1> ballast::getParameterNames(Value ref) {
  if (auto get = ref.getDefiningOp<GetOp>())
    return {get.getParameterAttr()};
  auto pick = ref.getDefiningOp<PickOp>();
  if (!pick || !isRef(ref.getType()))
    return {};
  Attribute list = pick.getLists()[cast<OpResult>(ref).getResultNumber()];
  return llvm::to_vector<1>(
      cast<ArrayAttr>(list).getAsRange<FlatSymbolRefAttr>());
}

bool ballast::mayBeWrittenThrough(Value ref) {
  RefUses uses(ref);
  return uses.written || uses.escape;
}

ParameterEffects::ParameterEffects(ModuleOp module)
    : parameters(module.getOps<ParameterOp>()) {
  auto byName = [](ParameterOp lhs, ParameterOp rhs) {
    return lhs.getSymName() < rhs.getSymName();
  };
  if (!llvm::is_sorted(parameters, byName))
    llvm::sort(parameters, byName);
  numbers.reserve(parameters.size());
  for (auto [number, parameter] : llvm::enumerate(parameters))
    numbers[parameter.getSymNameAttr()] = number;
  escapes.resize(parameters.size());

  for (TagOp tag : module.getOps<TagOp>())
    summarizeTag(tag);
  summarizeFunctions(module);
}

void ParameterEffects::summarizeTag(TagOp tag) {
  Effects backup{.changesTags = true}, restore;
  if (ArrayAttr covers = tag.getCoversAttr())
    for (auto name : covers.getAsRange<FlatSymbolRefAttr>())
      backup.reads.insert(getNumber(name.getAttr()));
  else
    for (unsigned number : llvm::seq(parameters.size()))
      backup.reads.insert(number);
  backup.reads.seal();
  // A restore of a `verify_only` tag only compares the parameters.
  (tag.getVerifyOnly() ? restore.reads : restore.writes) = backup.reads;
  restore.changes = restore.writes;
  tags[tag.getSymNameAttr()] = {std::move(backup), std::move(restore),
                                tag.getVerifyOnly()};
}

void ParameterEffects::noteRef(Value ref, Effects &function) {
  RefUses uses(ref);
  Operation *escape = uses.escape ? uses.escape : ref.getDefiningOp<PickOp>();
  for (FlatSymbolRefAttr name : getParameterNames(ref)) {
    unsigned number = getNumber(name.getAttr());
    function.reads.insert(number);
    if (uses.written || uses.escape)
      function.writes.insert(number);
    if (uses.changed)
      function.changes.insert(number);
    if (escape)
      escapes[number] = escape;
  }
}

/// Gives each caller in a cycle the effects of the whole cycle and its callees.
static void joinCallees(ArrayRef<Caller *> cycle) {
  SetVector<Caller *> all(llvm::from_range, cycle);
  for (Caller *caller : cycle)
    all.insert_range(caller->callees);
  Effects joined;
  for (Caller *each : all) {
    joined.reads.insert(each->effects->reads);
    joined.writes.insert(each->effects->writes);
    joined.changes.insert(each->effects->changes);
    joined.unknown |= each->effects->unknown;
    joined.changesTags |= each->effects->changesTags;
  }
  joined.reads.seal();
  joined.writes.seal();
  joined.changes.seal();
  for (Caller *caller : cycle)
    *caller->effects = joined;
}

void ParameterEffects::summarizeFunctions(ModuleOp module) {
  for (auto function : module.getOps<FunctionOpInterface>())
    functions[function.getNameAttr()] =
        function.isExternal() ? unknown : Effects();

  std::unordered_map<const Effects *, Caller> graph;
  auto getCaller = [&](const Effects *effects) {
    return &graph.try_emplace(effects, const_cast<Effects *>(effects))
                .first->second;
  };
  // This node calls every function, so that one traversal reaches them all.
  Caller outside;
  for (Operation &top : module.getOps()) {
    auto function = dyn_cast<FunctionOpInterface>(top);
    if (!function) {
      if (!top.hasTrait<OpTrait::SymbolTable>())
        walkOwnOps(&top, [&](Operation *op) {
          for (Value result : op->getResults())
            for (FlatSymbolRefAttr name : getParameterNames(result))
              escapes[getNumber(name.getAttr())] = op;
        });
      continue;
    }
    Caller *caller = getCaller(&functions[function.getNameAttr()]);
    outside.callees.insert(caller);
    walkOwnOps(function, [&](Operation *op) {
      if (isa<GetOp, PickOp>(op)) {
        for (Value result : op->getResults())
          if (isRef(result.getType()))
            noteRef(result, *caller->effects);
      } else if (const Effects *own = lookup(op)) {
        caller->callees.insert(getCaller(own));
      }
    });
    // A reference that outside code returns may be any parameter's.
    if (function.isExternal() && llvm::any_of(function.getResultTypes(), isRef))
      llvm::fill(escapes, function.getOperation());
  }

  for (auto cycle = llvm::scc_begin(&outside); cycle->front() != &outside;
       ++cycle)
    joinCallees(*cycle);
}

const Effects *ParameterEffects::lookup(Operation *op) const {
  if (auto call = dyn_cast<CallOpInterface>(op)) {
    StringAttr name = getCalleeName(call);
    auto callee = name ? functions.find(name) : functions.end();
    return callee == functions.end() ? &unknown : &callee->second;
  }
  if (isa<CopyOp, DropOp>(op))
    return &onlyTags;
  if (!isa<AwaitOp, BackupOp, RestoreOp, PeekOp, PeekIntoOp>(op))
    return nullptr;
  const TagEffects &tag =
      tags.at(op->getAttrOfType<FlatSymbolRefAttr>("tag").getAttr());
  if (auto await = dyn_cast<AwaitOp>(op))
    return await.getRestores() ? &tag.restore : &tag.backup;
  if (isa<BackupOp>(op))
    return &tag.backup;
  // A peek touches parameters only if it has to verify them.
  return isa<RestoreOp>(op) || tag.verifyOnly ? &tag.restore : nullptr;
}
