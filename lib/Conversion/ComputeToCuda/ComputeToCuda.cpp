//===- ComputeToCuda.cpp - Buffers and compute go to the GPU --------------===//
//
// `ballast-lower-compute-to-cuda` moves a bufferized program's buffers into
// device memory. Control flow stays on the host, which must then never
// dereference a buffer:
//
//   memref.alloc, memref.alloca   ballastAllocate
//   memref.get_global             ballastCudaConstant, a copy made once
//   linalg.*                      jobs of kernels (Kernels.cpp)
//   memref.copy, memref.store     a job too
//   memref.load                   cudaMemcpyAsync of one element, and a wait
//
// For example, with most operands left out:
//
//   %t = memref.alloc()           =>   %t = call @ballastAllocate(...)
//   linalg.exp ins(%x) outs(%t)   =>   call @ballastCudaQueueJob(...)
//
// The runtime collects jobs, and launches them together once anything else
// needs the compute stream. So the host waits only when it reads an element
// itself. A `cudaMemcpyAsync` would end the collecting, which is why copies and
// stores are jobs. Only a module that needs no kernel keeps them as CUDA's
// copies, and so runs on versions of CUDA that cannot load kernels.
//
// The kernels are compiled together at the end of the pass, and embedded in the
// module as one PTX string. With `host-compute` they stay in the module as code
// for the host, which lets tests run them on a stand-in for libcudart.
//
//===----------------------------------------------------------------------===//

#include "Conversion/BallastToRuntime/CudaCalls.h"
#include "Conversion/BallastToRuntime/FailureLocations.h"
#include "Conversion/LoweringDialects.h"
#include "KernelChecks.h"
#include "Kernels.h"
#include "Ptx.h"
#include "ballast/Conversion/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/Regex.h"

namespace ballast {
#define GEN_PASS_DEF_LOWERCOMPUTETOCUDA
#include "ballast/Conversion/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;

static bool isDenseCopy(memref::CopyOp copy) {
  return isDense(copy.getSource()) && isDense(copy.getTarget());
}

static bool needsKernel(Operation *op) {
  auto copy = dyn_cast<memref::CopyOp>(op);
  return isa<linalg::LinalgOp>(op) || (copy && !isDenseCopy(copy));
}

/// Turns each op that no kernel can run into loops of the host, whose loads and
/// stores are then lowered like any others. On a GPU that would be so slow that
/// an error serves better, but it lets a stand-in run every program.
static void expandHostOnlyOps(ModuleOp module) {
  module.walk([](linalg::LinalgOp op) {
    IRRewriter rewriter(op);
    if (op.hasPureBufferSemantics() && findHostOnlyOp(op) &&
        succeeded(linalg::linalgOpToLoops(rewriter, op)))
      op.erase();
  });
}

namespace {
/// Maps each `linalg` op to the result of `addFailureFlag` for it.
using FailureFlags = DenseMap<Operation *, memref::DeallocOp>;

/// Each `lower` rewrites one op. `calls` must be positioned before that op.
class DeviceLowering {
public:
  /// `hasJobs` says whether any op of the module needs a kernel.
  DeviceLowering(KernelModule &kernels, const FailureFlags &flags, bool hasJobs)
      : calls(kernels.calls), kernels(kernels), flags(flags), hasJobs(hasJobs) {
  }

  LogicalResult lower(linalg::LinalgOp op) {
    if (failed(verifyKernel(op)))
      return failure();
    memref::DeallocOp release = flags.lookup(op);
    queueJobs(kernels, op, release ? release.getMemref() : Value());
    op.erase();
    return success();
  }

  /// Takes a `memref.alloc` or a `memref.alloca`.
  template <typename AllocLike>
  LogicalResult lower(AllocLike alloc) {
    return calls.replaceAllocation("ballastAllocate", alloc,
                                   alloc.getDynamicSizes());
  }

  LogicalResult lower(memref::GetGlobalOp global) {
    calls.locate();
    Value onHost = calls.clone(*global)->getResult(0);
    Value pointer =
        calls.callForPointer("ballastCudaConstant",
                             {calls.addressOf(onHost), calls.bytesOf(onHost)});
    global.replaceAllUsesWith(calls.asBuffer(pointer, global.getType(), {}));
    global.erase();
    return success();
  }

  LogicalResult lower(memref::LoadOp load) {
    Value slot = calls.scalarSlot(load.getType());
    copyAndWait(calls.addressOf(slot),
                calls.addressOf(load.getMemRef(), load.getIndices()), slot);
    load.getMemrefMutable().assign(slot);
    load.getIndicesMutable().clear();
    return success();
  }

  /// The host needs the new shape, to build the result's descriptor.
  LogicalResult lower(memref::ReshapeOp reshape) {
    Value shape = reshape.getShape();
    Value slot = memref::AllocaOp::create(
        calls, memref::getMixedSizes(calls, calls.getLoc(), shape),
        getElementTypeOrSelf(shape));
    copyAndWait(calls.addressOf(slot), calls.addressOf(shape), slot);
    reshape.getShapeMutable().assign(slot);
    return success();
  }

  LogicalResult lower(memref::StoreOp store) {
    Value value = store.getValue();
    Value address = calls.addressOf(store.getMemRef(), store.getIndices());
    LogicalResult result = success();
    if (hasJobs) {
      result = callShared("ballast.store", {value, address},
                          [&](ValueRange arguments) {
                            return queueStore(arguments[0], arguments[1]);
                          });
    } else {
      Value slot = calls.scalarSlot(value.getType());
      memref::StoreOp::create(calls, value, slot);
      copyAndWait(address, calls.addressOf(slot), slot);
    }
    store.erase();
    return result;
  }

  LogicalResult lower(memref::CopyOp copy) {
    Value source = copy.getSource(), target = copy.getTarget();
    if (!isa<MemRefType>(source.getType()) ||
        !isa<MemRefType>(target.getType()))
      return copy.emitError("cannot lower a copy of unknown rank");
    bool isDense = isDenseCopy(copy);
    LogicalResult result = success();
    if (hasJobs) {
      result = callShared(
          "ballast.copy", {source, target}, [&](ValueRange arguments) {
            if (isDense)
              enterIfCopies(arguments[0], arguments[1]);
            return lowerNew(
                linalg::CopyOp::create(calls, arguments[0], arguments[1]));
          });
    } else {
      enterIfCopies(source, target);
      copyAfterCompute(calls.addressOf(target), calls.addressOf(source),
                       calls.bytesOf(source));
    }
    copy.erase();
    return result;
  }

  /// Code outside the module may know the compute stream, or wait for the whole
  /// device, without asking the runtime. So jobs are launched before it runs.
  LogicalResult lower(CallOpInterface call) {
    auto name = dyn_cast_if_present<FlatSymbolRefAttr>(
        dyn_cast<SymbolRefAttr>(call.getCallableForCallee()));
    auto callee = dyn_cast_if_present<FunctionOpInterface>(
        name ? calls.lookupSymbol(name) : nullptr);
    OperandRange operands = call.getArgOperands();
    bool isOfRuntime = callee && callee.getName().starts_with("ballast") &&
                       !operands.empty() && operands.front() == calls.getCall();
    if (hasJobs && !isOfRuntime && (!callee || callee.isExternal()))
      calls.callForStatus("ballastCudaLaunchJobs");
    return success();
  }

private:
  LogicalResult lowerNew(Operation *op) {
    calls.moveTo(op);
    return lower(cast<linalg::LinalgOp>(op));
  }

  LogicalResult queueStore(Value value, Value address) {
    Value element =
        calls.asBuffer(address, MemRefType::get({}, value.getType()), {});
    return lowerNew(linalg::GenericOp::create(
        calls, ValueRange(), element, calls.getMultiDimIdentityMap(0),
        ArrayRef<utils::IteratorType>(),
        [&](OpBuilder &builder, Location loc, ValueRange) {
          linalg::YieldOp::create(builder, loc, value);
        }));
  }

  /// Calls a function that all uses of `name` with operands of these types
  /// share. The first use calls `buildBody` with the function's arguments.
  LogicalResult callShared(StringRef name, SmallVector<Value> operands,
                           function_ref<LogicalResult(ValueRange)> buildBody) {
    operands.push_back(calls.getCall());
    FunctionType type =
        calls.getFunctionType(ValueRange(operands).getTypes(), {});
    func::FuncOp &function = sharedFunctions[{name, type}];
    if (!function) {
      OpBuilder::InsertionGuard restorePosition(calls);
      function = func::FuncOp::create(
          calls.getLoc(), (name + "." + Twine(sharedFunctions.size())).str(),
          type);
      function.setPrivate();
      function.setNoInline(true);
      function.setArgAttr(operands.size() - 1, kCallAttr, calls.getUnitAttr());
      markShared(function);
      calls.insertSymbol(function);
      calls.setInsertionPointToStart(function.addEntryBlock());
      calls.setInsertionPoint(func::ReturnOp::create(calls));
      if (failed(buildBody(function.getArguments())))
        return failure();
    }
    func::CallOp::create(calls, function, operands);
    return success();
  }

  /// Moves the insertion point into a branch that a dense copy skips if it is
  /// empty, or if both addresses are equal. Whether a value was computed in the
  /// buffer that it is written back to may be known only at run time.
  void enterIfCopies(Value source, Value target) {
    Value to = calls.addressOf(target), from = calls.addressOf(source);
    Value differ =
        LLVM::ICmpOp::create(calls, LLVM::ICmpPredicate::ne, to, from);
    Value bytes = calls.bytesOf(source);
    Value hasBytes = calls.createOrFold<arith::CmpIOp>(
        arith::CmpIPredicate::sgt, bytes, calls.index(0));
    calls.setInsertionPointToStart(
        scf::IfOp::create(calls, arith::AndIOp::create(calls, differ, hasBytes))
            .thenBlock());
  }

  void copyAfterCompute(Value target, Value source, Value bytes) {
    calls.locate();
    queueCopy(
        calls, target, source, bytes,
        calls.callUnchecked("ballastCudaBeginCopy", {target, source, bytes}));
  }

  void copyAndWait(Value target, Value source, Value slot) {
    copyAfterCompute(target, source, calls.bytesOf(slot));
    callCuda(calls, "cudaStreamSynchronize",
             calls.callUnchecked("ballastCudaBeginComputeWait"));
  }

  RuntimeCalls &calls;
  KernelModule &kernels;
  const FailureFlags &flags;
  bool hasJobs;
  DenseMap<std::pair<StringRef, Type>, func::FuncOp> sharedFunctions;
};

/// Refuses a `memref` op that stays on the host, and would touch device memory
/// there. The ops of other dialects are left to whoever lowers them.
LogicalResult verifyHostMayRun(Operation *op) {
  if (!isa_and_present<memref::MemRefDialect>(op->getDialect()))
    return success();
  for (Value operand : op->getOperands())
    if (isa<BaseMemRefType>(operand.getType()) &&
        (hasEffect<MemoryEffects::Read>(op, operand) ||
         hasEffect<MemoryEffects::Write>(op, operand)))
      return op->emitOpError(
          "accesses a buffer on the GPU from the host; use 'memref.load' and "
          "'memref.store', or move it into a 'linalg' op");
  return success();
}

struct LowerComputeToCudaPass
    : ballast::impl::LowerComputeToCudaBase<LowerComputeToCudaPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    makeKernelPipeline().getDependentDialects(registry);
  }

  void runOnOperation() override {
    if (failed(lower(getOperation())))
      signalPassFailure();
  }

  LogicalResult lower(ModuleOp module) {
    if (!llvm::Regex("^sm_[1-9][0-9]{1,2}[af]?$").match(chip))
      return emitError(module.getLoc())
             << "'" << chip << "' is not a GPU architecture such as 'sm_90'";
    if (failed(addCallArguments(module)))
      return failure();
    if (hostCompute)
      expandHostOnlyOps(module);
    FailureFlags flags;
    module.walk<WalkOrder::PreOrder>([&](linalg::LinalgOp op) {
      if (memref::DeallocOp release = addFailureFlag(op))
        flags[op] = release;
      return WalkResult::skip();
    });
    SmallVector<Operation *> ops;
    for (auto function : module.getOps<func::FuncOp>())
      function.walk<WalkOrder::PreOrder>([&](Operation *op) {
        ops.push_back(op);
        return isa<linalg::LinalgOp>(op) ? WalkResult::skip()
                                         : WalkResult::advance();
      });

    RuntimeCalls calls(module);
    KernelModule kernels(calls, hostCompute);
    DeviceLowering lowering(kernels, flags, llvm::any_of(ops, needsKernel));
    for (Operation *op : ops) {
      calls.moveTo(op);
      if (failed(
              llvm::TypeSwitch<Operation *, LogicalResult>(op)
                  .Case<linalg::LinalgOp, memref::AllocOp, memref::AllocaOp,
                        memref::GetGlobalOp, memref::LoadOp, memref::StoreOp,
                        memref::CopyOp, memref::ReshapeOp, CallOpInterface>(
                      [&](auto concrete) { return lowering.lower(concrete); })
                  .Default(verifyHostMayRun)))
        return failure();
    }
    auto compile = [&](gpu::GPUModuleOp code) -> FailureOr<std::string> {
      OpPassManager pipeline = makeKernelPipeline();
      if (failed(runPipeline(pipeline, code)))
        return failure();
      return serializeKernels(code, chip);
    };
    return success(succeeded(kernels.finish(compile)) &&
                   succeeded(calls.finish()));
  }
};
} // namespace
