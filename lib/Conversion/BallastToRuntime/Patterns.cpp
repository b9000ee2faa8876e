//===- Patterns.cpp - Each of Ballast's ops becomes calls -----------------===//
//
// A pattern replaces one op by calls of the runtime, with a `cf.assert` after
// each call that can fail. For the host, with constants written inline:
//
//   %w = ballast.get @w   =>   %w = call @ballastRefGet(%call, 0)
//   ballast.backup @t     =>   call @ballastCallLocate(%call, "a.mlir:5:3")
//                              %planned = call @ballastPlanBackup(%call, 0)
//                              cf.assert %planned == 0
//                              %ran = call @ballastRunTransfers(%call)
//                              cf.assert %ran == 0
//
// The three lowerings differ only in ops that use tags or move bytes. CUDA code
// carries out a plan itself, through the functions of CudaCalls.cpp. The
// reference lowering calls separate, simple implementations of the tag ops.
//
// The calls take an op's original operands rather than the adaptor's, because
// shapes are read from the types of references. `RuntimeConversion::apply`
// turns those operands into pointers at the end.
//
//===----------------------------------------------------------------------===//

#include "Boundary.h"
#include "Conversion/LoweringDialects.h"
#include "ConversionState.h"
#include "CudaCalls.h"
#include "Runtime/API/LoweredCalls.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;
using namespace ballast;

namespace {
/// Each `lower` builds the calls for one op, and returns its result if it has
/// one.
class OpLowering {
public:
  explicit OpLowering(RuntimeConversion::State &state) : state(state) {}

  Value lower(GetOp op) {
    return calls.callUnchecked("ballastRefGet",
                               position(op.getParameterAttr()));
  }

  SmallVector<Value> lower(PickOp op) {
    auto lists = llvm::to_vector(op.getLists().getAsRange<ArrayAttr>());
    Value isListed = arith::CmpIOp::create(
        calls, arith::CmpIPredicate::ult, op.getPosition(),
        calls.index(int64_t(lists.front().size())));
    cf::AssertOp::create(calls, isListed,
                         "'ballast.pick' has no entry at this position");
    SmallVector<Value> results;
    for (auto [list, type] : llvm::zip_equal(lists, op.getResultTypes())) {
      auto table = llvm::map_to_vector(list, [&](Attribute entry) {
        auto name = dyn_cast<FlatSymbolRefAttr>(entry);
        return name ? state.getPosition(name)
                    : cast<IntegerAttr>(entry).getInt();
      });
      Value entry = calls.lookUp(table, op.getPosition());
      results.push_back(
          isRef(type) ? calls.callUnchecked("ballastRefGet", entry) : entry);
    }
    return results;
  }

  Value lower(AllocOp op) {
    RankedTensorType type = op.getType().getTensorType();
    return calls.callForPointer(
        "ballastRefCreate",
        {calls.index(getElementBytes(type.getElementType())),
         calls.index(type.getRank()),
         calls.array(getMixedValues(type.getShape(), op.getSizes(), calls))});
  }

  Value lower(SliceOp op) {
    llvm::SmallBitVector isDropped = op.getDroppedDims();
    SmallVector<int64_t> dropped;
    for (unsigned dim : llvm::seq(isDropped.size()))
      dropped.push_back(isDropped.test(dim));
    return calls.callForPointer(
        "ballastRefSlice", {op.getSource(), calls.array(op.getMixedOffsets()),
                            calls.array(op.getMixedSizes()),
                            calls.array(op.getMixedStrides()), array(dropped)});
  }

  Value lower(ReshapeOp op) {
    ArrayRef<int64_t> shape = op.getType().getTensorType().getShape();
    std::optional<unsigned> inferred = op.getInferredDim();
    SmallVector<Value> sizes = op.getSizes();
    // The runtime computes the inferred size, and ignores this placeholder.
    if (inferred)
      sizes.push_back(calls.index(1));
    return calls.callForPointer(
        "ballastRefReshape",
        {op.getSource(), calls.index(int64_t(shape.size())),
         calls.array(getMixedValues(shape, sizes, calls)),
         calls.index(inferred ? int64_t(*inferred) : -1)});
  }

  Value lower(TransposeOp op) {
    return calls.callForPointer("ballastRefTranspose",
                                {op.getSource(), array(op.getPermutation())});
  }

  Value lower(BitcastOp op) {
    Type element = op.getType().getTensorType().getElementType();
    return calls.callForPointer(
        "ballastRefBitcast",
        {op.getSource(), calls.index(getElementBytes(element))});
  }

  Value lower(RowsFromOp op) {
    TypedValue<MemRefType> indices = op.getIndices();
    return calls.callForPointer(
        "ballastRefRows",
        {op.getSource(), calls.addressOf(indices),
         calls.createOrFold<memref::DimOp>(indices, 0),
         calls.index(getElementBytes(indices.getType().getElementType()))});
  }

  Value lower(StridedOp op) {
    return calls.callForPointer(
        "ballastRefStrided",
        {op.getSource(),
         getValueOrCreateConstantIndexOp(calls, op.getLoc(),
                                         op.getMixedOffset()),
         calls.index(int64_t(op.getStaticSizes().size())),
         calls.array(op.getMixedSizes()), calls.array(op.getMixedStrides())});
  }

  Value lower(DimOp op) { return size(op.getRef(), op.getDimension()); }

  void lower(RequireOp op) {
    calls.callForStatus("ballastRefRequire", op.getRef());
  }

  Value lower(HasValueOp op) {
    return callForBool("ballastRefHasValue", op.getRef());
  }

  void lower(SwapOp op) {
    calls.callForStatus("ballastRefSwap", {op.getFirst(), op.getSecond()});
  }

  Value lower(BufferOp op) {
    Value ref = op.getRef();
    // A whole parameter or variable is always dense, so it needs no check.
    Value data = isa_and_present<GetOp, PickOp, AllocOp>(ref.getDefiningOp())
                     ? calls.callUnchecked("ballastRefData", ref)
                     : calls.callForPointer("ballastRefData", ref);
    return calls.asBuffer(data, op.getType(), dynamicSizes(ref));
  }

  Value lower(StridedBufferOp op) {
    Value ref = op.getRef();
    MemRefType type = op.getType();
    Value data = calls.callForPointer("ballastRefStridedData", ref);
    SmallVector<Value> sizes = dynamicSizes(ref);
    SmallVector<OpFoldResult> strides;
    for (int64_t dim : llvm::seq(type.getRank()))
      strides.push_back(calls.call("ballastRefStride", calls.getIndexType(),
                                   {ref, calls.index(dim)}));
    Value dense =
        calls.asBuffer(data, getBufferType(op.getRef().getType()), sizes);
    return memref::ReinterpretCastOp::create(
        calls, type, dense, /*offset=*/calls.index(0),
        getMixedValues(type.getShape(), sizes, calls), strides);
  }

  void lower(MarkWrittenOp op) {
    Value buffer = op.getBuffer();
    MemRefType type = op.getBuffer().getType();
    if (isDense(buffer)) {
      calls.call("ballastMarkBytes", {},
                 {op.getRef(), calls.addressOf(buffer), calls.bytesOf(buffer)});
      return;
    }
    auto layout = memref::ExtractStridedMetadataOp::create(calls, buffer);
    calls.call("ballastMarkElements", {},
               {op.getRef(), calls.addressOf(buffer),
                calls.index(getElementBytes(type.getElementType())),
                calls.index(type.getRank()),
                calls.array(layout.getConstifiedMixedSizes()),
                calls.array(layout.getConstifiedMixedStrides())});
  }

  void lower(LoadOp op) {
    transfer("Load", {op.getRef(), calls.addressOf(op.getBuffer())});
  }
  void lower(StoreOp op) {
    transfer("Store", {op.getRef(), calls.addressOf(op.getBuffer())});
  }
  void lower(HandOverOp op) {
    calls.call("ballastRefHandOver", {},
               {op.getRef(), calls.addressOf(op.getBuffer())});
  }
  void lower(BackupOp op) {
    bool overlapsGpu = op.getAsync() && target == Target::Cuda;
    transferTag(overlapsGpu ? "AsyncBackup" : "Backup",
                position(op.getTagAttr()), op.getAsync());
  }
  void lower(RestoreOp op) {
    Value tag = position(op.getTagAttr());
    if (!op.getSkippedAttr() || target == Target::Reference)
      return transferTag("Restore", tag, op.getAsync());
    SmallVector<int64_t> skipped;
    for (auto name : op.getSkippedAttr().getAsRange<FlatSymbolRefAttr>())
      skipped.push_back(state.getPosition(name));
    transfer("PartialRestore",
             {tag, calls.index(int64_t(skipped.size())), array(skipped)},
             op.getAsync());
  }
  void lower(AwaitOp) { await(); }
  void lower(PeekIntoOp op) {
    transferTag("Peek",
                {position(op.getTagAttr()), position(op.getParameterAttr()),
                 calls.addressOf(op.getBuffer())});
  }

  void lower(CopyOp op) {
    calls.callForStatus(tagFunction("Copy"), {position(op.getSourceAttr()),
                                              position(op.getTargetAttr())});
  }

  Value lower(HasBackupOp op) {
    return callForBool(tagFunction("HasBackup"), position(op.getTagAttr()));
  }

  void lower(DropOp op) {
    calls.call(tagFunction("Drop"), {}, position(op.getTagAttr()));
  }

  void lower(LookupIntoOp op) {
    Value table = position(op.getParameterAttr());
    Value rows = calls.addressOf(op.getRows());
    if (ArrayAttr listed = op.getListedAttr())
      return calls.callForStatus("ballastTableFindListed",
                                 {table, calls.text(formatKeys(listed)), rows});
    auto [form, count, width] = describeKeys(op.getKeys());
    calls.callForStatus(
        "ballastTableFindRows",
        {table, form, calls.addressOf(op.getKeys()), count, width, rows});
  }

  void lower(KeysIntoOp op) {
    auto [form, count, width] = describeKeys(op.getKeys());
    calls.callForStatus("ballastTableGetKeys",
                        {position(op.getParameterAttr()), form,
                         calls.addressOf(op.getRows()), count, width,
                         calls.addressOf(op.getKeys())});
  }

  void lower(RedistributeIntoOp op) {
    Value source = op.getSource(), share = op.getTarget();
    SmallVector<OpFoldResult> whole =
        memref::getMixedSizes(calls, op.getLoc(), source);
    for (auto [size, known] : llvm::zip_equal(whole, op.getWhole()))
      if (ShapedType::isStatic(known))
        size = calls.getIndexAttr(known);
    calls.callForStatus(
        "ballastRedistributePart",
        {calls.index(BoundaryType::get(source.getType()).value().element),
         calls.index(int64_t(whole.size())), calls.array(whole),
         describeShare(source, op.getFromAttr()), calls.addressOf(source),
         describeShare(share, op.getToAttr()), calls.addressOf(share)});
  }

  SmallVector<Value> lower(InvokeOnBuffersOp op) {
    return lowerInvocation(op, state.invocations.at(op), calls);
  }

  /// A poison reference becomes a null pointer. It is retained and released
  /// like any other reference, and both of those calls accept null.
  Value lower(ub::PoisonOp) {
    return LLVM::ZeroOp::create(calls, calls.getPointerType());
  }

private:
  Value position(FlatSymbolRefAttr name) {
    return calls.index(state.getPosition(name));
  }

  Value callForBool(StringRef name, Value operand) {
    Value answer = calls.call(name, calls.getI32Type(), operand);
    return arith::TruncIOp::create(calls, calls.getI1Type(), answer);
  }

  Value array(ArrayRef<int64_t> values) {
    return calls.array(getAsIndexOpFoldResult(calls.getContext(), values));
  }

  Value size(Value ref, size_t dim) {
    return calls.call("ballastRefSize", calls.getIndexType(),
                      {ref, calls.index(int64_t(dim))});
  }

  SmallVector<Value> dynamicSizes(Value ref) {
    SmallVector<Value> sizes;
    for (auto [dim, extent] :
         llvm::enumerate(getReferencedType(ref).getShape()))
      if (ShapedType::isDynamic(extent))
        sizes.push_back(size(ref, dim));
    return sizes;
  }

  /// Returns the `BallastKeyForm`, the count and the width of `keys`.
  std::array<Value, 3> describeKeys(TypedValue<MemRefType> keys) {
    Type element = keys.getType().getElementType();
    Value count = calls.createOrFold<memref::DimOp>(keys, 0);
    if (keys.getType().getRank() == 1)
      return {
          calls.index(element.isF64() ? BallastKeyFloats : BallastKeyIntegers),
          count, calls.index(1)};
    return {calls.index(element.isInteger(8) ? BallastKeyStrings
                                             : BallastKeyTuples),
            count, calls.createOrFold<memref::DimOp>(keys, 1)};
  }

  /// Returns the array that describes a rank's share to the runtime: the sizes
  /// of `buffer`, the number of grid axes, the grid's sizes and the placements.
  Value describeShare(Value buffer, ShardingAttr sharding) {
    SmallVector<int64_t> layout = {0};
    if (sharding) {
      layout.front() = std::ssize(sharding.getPlacements());
      llvm::append_range(layout, state.getGridShape(sharding));
      llvm::append_range(layout, sharding.getPlacements());
    }
    SmallVector<OpFoldResult> list =
        memref::getMixedSizes(calls, calls.getLoc(), buffer);
    list.append(getAsIndexOpFoldResult(calls.getContext(), layout));
    return calls.array(list);
  }

  std::string tagFunction(StringRef action) const {
    return ((target == Target::Reference ? "ballastPlain" : "ballastTag") +
            action)
        .str();
  }

  /// Calls a function of CudaCalls.h, which the first use adds to the module.
  void callShared(func::FuncOp &function,
                  func::FuncOp (*build)(RuntimeCalls &)) {
    if (!function)
      function = build(calls);
    func::CallOp::create(calls, function, calls.getCall());
  }

  void await() {
    if (target == Target::Cuda)
      callShared(state.awaitTransfers, buildAwaitTransfers);
    else if (target == Target::Host)
      calls.callForStatus("ballastFinishTransfers");
  }

  /// Calls `ballastPlan<action>` and carries the plan out, or with `async` only
  /// starts it.
  void transfer(StringRef action, ValueRange operands, bool async = false) {
    calls.callForStatus(("ballastPlan" + action).str(), operands);
    if (target != Target::Cuda)
      return calls.callForStatus(async ? "ballastStartTransfers"
                                       : "ballastRunTransfers");
    callShared(state.startTransfers, buildStartTransfers);
    if (!async)
      await();
  }

  void transferTag(StringRef action, ValueRange operands, bool async = false) {
    if (target != Target::Reference)
      return transfer(action, operands, async);
    calls.callForStatus(tagFunction(action), operands);
  }

  RuntimeConversion::State &state;
  RuntimeCalls &calls = *state.calls;
  Target target = state.targets.front();
};

template <typename Op>
struct LowerToCalls : OpConversionPattern<Op> {
  LowerToCalls(const TypeConverter &converter, RuntimeConversion::State &state)
      : OpConversionPattern<Op>(converter, state.module.getContext()),
        state(state) {}

  LogicalResult
  matchAndRewrite(Op op, typename Op::Adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (state.reportsNewOps)
      state.calls->setListener(rewriter.getListener());
    state.calls->moveTo(op);
    // These ops may allocate, transfer or wait. The runtime reports such events
    // to the embedder's hooks, and needs the op's location for that.
    if (llvm::is_one_of<Op, AllocOp, RowsFromOp, SwapOp, LoadOp, StoreOp,
                        BackupOp, RestoreOp, PeekIntoOp, CopyOp, DropOp,
                        LookupIntoOp, KeysIntoOp, RedistributeIntoOp>::value)
      state.calls->locate();
    if constexpr (Op::template hasTrait<OpTrait::ZeroResults>()) {
      OpLowering(state).lower(op);
      rewriter.eraseOp(op);
    } else {
      rewriter.replaceOp(op, OpLowering(state).lower(op));
    }
    state.calls->setListener(nullptr);
    return success();
  }

  RuntimeConversion::State &state;
};
} // namespace

template <typename... Ops>
static void addPatterns(const TypeConverter &converter,
                        RewritePatternSet &patterns,
                        RuntimeConversion::State &state) {
  patterns.add<LowerToCalls<Ops>...>(converter, state);
}

static void populate(const TypeConverter &converter,
                     RewritePatternSet &patterns,
                     RuntimeConversion::State &state, Target target) {
  state.targets.push_back(target);
  addPatterns<GetOp, PickOp, AllocOp, SliceOp, ReshapeOp, TransposeOp,
              BitcastOp, RowsFromOp, StridedOp, DimOp, RequireOp, HasValueOp,
              SwapOp, BufferOp, StridedBufferOp, MarkWrittenOp, LoadOp, StoreOp,
              AwaitOp, BackupOp, RestoreOp, PeekIntoOp, CopyOp, HasBackupOp,
              DropOp, LookupIntoOp, KeysIntoOp, RedistributeIntoOp, HandOverOp,
              InvokeOnBuffersOp, ub::PoisonOp>(converter, patterns, state);
}

void ballast::populateBallastToMemRefPatterns(const TypeConverter &converter,
                                              RewritePatternSet &patterns,
                                              RuntimeConversion &conversion) {
  populate(converter, patterns, conversion.getState(), Target::Reference);
}

void ballast::populateBallastToHostPatterns(const TypeConverter &converter,
                                            RewritePatternSet &patterns,
                                            RuntimeConversion &conversion) {
  populate(converter, patterns, conversion.getState(), Target::Host);
}

void ballast::populateBallastToCudaPatterns(const TypeConverter &converter,
                                            RewritePatternSet &patterns,
                                            RuntimeConversion &conversion) {
  populate(converter, patterns, conversion.getState(), Target::Cuda);
}
