//===- LowerCalls.cpp - Entries, and failure as a status ------------------===//
//
// `ballast-lower-calls` makes a module callable by the runtime. Each function
// that the manifest lists gets an entry, `ballast_entry_NAME(%call)`, which
// fetches the arguments from the call, calls the function and hands back its
// results. The program's own functions are renamed and made internal, so
// they are free to pass long lists of arguments and results through memory.
//
// The pass also replaces `cf.assert`, which upstream would lower to an abort of
// the embedder's process:
//
//   cf.assert %ok, "message"   =>     cf.cond_br %ok, ^rest, ^fail(...)
//                                   ^fail(%location, %message):
//                                     call @ballastCallFail(%call, ...)
//                                     return %poison
//
// The failure is recorded in the `BallastCall`, so functions keep their result
// types. Each caller tests `ballastCallStatus` and returns in the same way.
// Nothing is freed on the way out, since the runtime knows what the call owns.
//
//===----------------------------------------------------------------------===//

#include "Boundary.h"
#include "Conversion/LoweringDialects.h"
#include "FailureLocations.h"
#include "LongSignatures.h"
#include "RuntimeCalls.h"
#include "ballast/Conversion/Passes.h"

#include "mlir/Analysis/CallGraph.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "llvm/ADT/SCCIterator.h"

namespace ballast {
#define GEN_PASS_DEF_LOWERCALLS
#include "ballast/Conversion/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;

//===----------------------------------------------------------------------===//
// Entries
//===----------------------------------------------------------------------===//

static Value buildArgument(RuntimeCalls &calls, int64_t position, Type type) {
  Value number = calls.index(position);
  Value pointer = calls.callUnchecked("ballastCallArgument", number);
  if (type == calls.getPointerType())
    return pointer;
  auto buffer = dyn_cast<MemRefType>(type);
  if (!buffer)
    return memref::LoadOp::create(
        calls, calls.asBuffer(pointer, MemRefType::get({}, type), {}));
  SmallVector<Value> sizes;
  for (int64_t dim : llvm::seq(buffer.getRank()))
    if (buffer.isDynamicDim(dim))
      sizes.push_back(calls.call("ballastCallArgumentSize",
                                 calls.getIndexType(),
                                 {number, calls.index(dim)}));
  return calls.asBuffer(pointer, buffer, sizes);
}

static void buildResult(RuntimeCalls &calls, OpResult result) {
  Value pointer = result;
  SmallVector<OpFoldResult> sizes;
  if (isa<MemRefType>(result.getType())) {
    pointer = calls.addressOf(result);
    sizes = memref::getMixedSizes(calls, calls.getLoc(), result);
  } else if (result.getType() != calls.getPointerType()) {
    // Storing an `i1` would leave the other bits of its byte unspecified.
    Value scalar = result;
    if (scalar.getType().isSignlessInteger(1))
      scalar = arith::ExtUIOp::create(calls, calls.getI8Type(), scalar);
    Value slot = calls.scalarSlot(scalar.getType());
    memref::StoreOp::create(calls, scalar, slot);
    pointer = calls.addressOf(slot);
  }
  calls.callForStatus(
      "ballastCallSetResult",
      {calls.index(result.getResultNumber()), pointer, calls.array(sizes)});
}

static void buildEntry(RuntimeCalls &calls, func::FuncOp function,
                       StringRef name) {
  calls.setLoc(function.getLoc());
  calls.beginFunction((kEntryPrefix + name).str());

  SmallVector<Value> arguments;
  for (auto [position, type] :
       llvm::enumerate(function.getArgumentTypes().drop_back()))
    arguments.push_back(buildArgument(calls, int64_t(position), type));
  arguments.push_back(calls.getCall());
  auto call = func::CallOp::create(calls, function, arguments);
  for (OpResult result : call->getResults())
    buildResult(calls, result);
  func::ReturnOp::create(calls);
}

/// Renames each function with a body to `ballast.func.NAME` and gives it
/// internal linkage, since a program may use names such as `main` or `memcpy`.
/// Returns the entries, with their original names.
static SmallVector<std::pair<func::FuncOp, StringRef>>
internalize(ModuleOp module) {
  SmallVector<std::pair<func::FuncOp, StringRef>> entries;
  DenseSet<StringRef> renamed;
  auto hide = [](StringRef name) { return ("ballast.func." + name).str(); };
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    StringRef name = function.getSymName();
    if (function->removeAttr(kEntryAttr))
      entries.emplace_back(function, name);
    renamed.insert(name);
    function.setSymName(hide(name));
    function.setPrivate();
    // The conversion to LLVM drops `no_inline`, but keeps `passthrough`.
    if (function.getNoInline())
      function->setAttr("passthrough",
                        Builder(module).getStrArrayAttr({"noinline"}));
    function->setAttr(
        "llvm.linkage",
        LLVM::LinkageAttr::get(module.getContext(), LLVM::Linkage::Internal));
  }
  module.walk([&](func::CallOp call) {
    if (renamed.contains(call.getCallee()))
      call.setCallee(hide(call.getCallee()));
  });
  module.walk([&](func::ConstantOp address) {
    if (renamed.contains(address.getValue()))
      address.setValue(hide(address.getValue()));
  });
  return entries;
}

//===----------------------------------------------------------------------===//
// Failure
//===----------------------------------------------------------------------===//

/// Adds a check of the stack to each recursive function, so that endless
/// recursion is an error rather than a crash.
static void guardRecursion(ModuleOp module, RuntimeCalls &calls) {
  const CallGraph graph(module);
  for (auto group = llvm::scc_begin(&graph); !group.isAtEnd(); ++group) {
    if (!group.hasCycle())
      continue;
    for (const CallGraphNode *node : *group) {
      Region *body = node->getCallableRegion();
      if (!isa<func::FuncOp>(body->getParentOp()))
        continue;
      calls.setLoc(body->getLoc());
      calls.setInsertionPointToStart(&body->front());
      calls.callForStatus("ballastCallCheckStack");
    }
  }
}

/// Whether `op` may record a failure. Large loops cannot, so their many callers
/// need no test of the status.
static bool canFail(Operation &op) {
  auto call = dyn_cast<func::CallOp>(op);
  return call ? call.getCallee() != "ballastRunTasks" : isa<cf::AssertOp>(op);
}

/// Makes `function` return early after a failed `cf.assert`, and after a call
/// of one of `mayFail` that has failed.
static void lowerFailures(RuntimeCalls &calls, func::FuncOp function,
                          const DenseSet<StringRef> &mayFail,
                          FailureLocations &locations) {
  SmallVector<Operation *> exits;
  for (Operation &op : function.getOps())
    if (auto call = dyn_cast<func::CallOp>(op);
        isa<cf::AssertOp>(op) || (call && mayFail.contains(call.getCallee())))
      exits.push_back(&op);
  if (exits.empty())
    return;

  // All exits share one block that reports and returns. `ballastCallFail` keeps
  // only the first failure, so calling it again after a callee failed is
  // harmless.
  Location loc = function.getLoc();
  calls.setLoc(loc);
  Type pointer = calls.getPointerType();
  Block *fail = calls.createBlock(&function.getBody(), function.getBody().end(),
                                  {pointer, pointer}, {loc, loc});
  calls.call("ballastCallFail", {}, fail->getArguments());
  func::ReturnOp::create(
      calls,
      llvm::map_to_vector(function.getResultTypes(), [&](Type type) -> Value {
        return ub::PoisonOp::create(calls, type);
      }));

  // Going backwards, each split moves only the ops up to the previous split.
  for (Operation *op : llvm::reverse(exits)) {
    Block *block = op->getBlock();
    Block *rest = block->splitBlock(op->getNextNode());
    calls.setInsertionPointToEnd(block);
    calls.setLoc(op->getLoc());
    Value holds;
    StringRef message = "a callee failed";
    if (auto check = dyn_cast<cf::AssertOp>(op)) {
      holds = check.getArg();
      message = check.getMsg();
      check.erase();
    } else {
      Value status = calls.call("ballastCallStatus", calls.getI32Type());
      holds = arith::CmpIOp::create(calls, arith::CmpIPredicate::eq, status,
                                    arith::ConstantIntOp::create(calls, 0, 32));
    }
    SmallVector<Value> report = {locations.build(calls.getLoc()),
                                 calls.text(message)};
    cf::CondBranchOp::create(calls, holds, rest, ValueRange(), fail, report);
  }
}

namespace {
struct LowerCallsPass : ballast::impl::LowerCallsBase<LowerCallsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(addCallArguments(module)))
      return signalPassFailure();
    auto entries = internalize(module);
    RuntimeCalls calls(module);
    guardRecursion(module, calls);
    for (auto [function, name] : entries)
      buildEntry(calls, function, name);
    if (failed(shortenSignatures(module, calls)))
      return signalPassFailure();

    auto functions =
        llvm::filter_to_vector(module.getOps<func::FuncOp>(), hasCallArgument);
    DenseSet<StringRef> mayFail;
    for (func::FuncOp function : functions)
      if (function.isExternal() || llvm::any_of(function.getOps(), canFail))
        mayFail.insert(function.getSymName());
    FailureLocations locations(module, calls);
    for (func::FuncOp function : functions) {
      lowerFailures(calls, function, mayFail, locations);
      // The remaining attributes, such as `ballast.call`, mean nothing to LLVM.
      function.removeArgAttrsAttr();
      function.removeResAttrsAttr();
    }
    if (failed(calls.finish()))
      signalPassFailure();
  }
};
} // namespace
