//===- SparseLevels.cpp - Between PyTorch's parts and upstream's levels ---===//
//
// They hold the same numbers, with two exceptions. Positions restart in each of
// PyTorch's batches. And entries of an uncoalesced tensor that have one index
// add up, whereas the sparsifier would compute on each alone.
//
//===----------------------------------------------------------------------===//

#include "SparseFormat.h"
#include "Tensors.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SparseTensor/IR/SparseTensor.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace ballast;
using arith::CmpIPredicate;

/// Runs `body` for each index below `end`, and sums what it returns, if it
/// does.
static Value sumOver(const IndexMath &math, OpFoldResult end,
                     function_ref<Value(Value index, Value sumSoFar)> body) {
  Value zero = math.constant(0);
  auto loop = scf::ForOp::create(math.builder, math.loc, zero, math.value(end),
                                 math.constant(1), zero);
  OpBuilder::InsertionGuard restorePosition(math.builder);
  math.builder.setInsertionPointToStart(loop.getBody());
  Value sum = loop.getRegionIterArg(0);
  Value term = body(loop.getInductionVar(), sum);
  scf::YieldOp::create(math.builder, math.loc,
                       term ? math.value(math.add(sum, term)) : sum);
  return loop.getResult(0);
}

static void repeat(const IndexMath &math, OpFoldResult end,
                   function_ref<void(Value)> body) {
  sumOver(math, end, [&](Value index, Value) {
    body(index);
    return Value();
  });
}

static Value extractIndex(const IndexMath &math, Value tensor, ValueRange at) {
  return math.make<arith::IndexCastOp>(
      math.builder.getIndexType(), math.make<tensor::ExtractOp>(tensor, at));
}

static Value addElements(const IndexMath &math, Value lhs, Value rhs) {
  if (isa<ComplexType>(lhs.getType()))
    return math.make<complex::AddOp>(lhs, rhs);
  if (isa<FloatType>(lhs.getType()))
    return math.make<arith::AddFOp>(lhs, rhs);
  return lhs.getType().isInteger(1) ? math.make<arith::OrIOp>(lhs, rhs)
                                    : math.make<arith::AddIOp>(lhs, rhs);
}

static Value allocate(const IndexMath &math, ArrayRef<OpFoldResult> sizes,
                      Type element) {
  return memref::AllocOp::create(math.builder, math.loc, sizes, element);
}

/// Sorts the entries, and sums those of one index in the order that they had.
/// `values` is flat.
static void coalesce(const IndexMath &math, const SparseFormat &format,
                     Value &indices, Value &values) {
  OpBuilder &builder = math.builder;
  auto store = [&](Value element, Value buffer, ValueRange at) {
    memref::StoreOp::create(builder, math.loc, element, buffer, at);
  };
  auto place = [&](Value row, int64_t width, OpFoldResult column) {
    return math.value(math.add(math.multiply(row, math.fixed(width)), column));
  };

  // For each entry, its row-major index and then its number.
  Value count = math.make<tensor::DimOp>(indices, 1);
  Value pairs =
      allocate(math, {place(count, 2, math.fixed(0))}, builder.getIndexType());
  auto load = [&](Value entry, int64_t member) {
    return math.make<memref::LoadOp>(pairs,
                                     place(entry, 2, math.fixed(member)));
  };
  repeat(math, count, [&](Value entry) {
    Value key = math.constant(0);
    for (unsigned dim : llvm::seq(format.sparseDims))
      key = place(key, format.type.getDimSize(dim),
                  extractIndex(math, indices, {math.constant(dim), entry}));
    store(key, pairs, place(entry, 2, math.fixed(0)));
    store(entry, pairs, place(entry, 2, math.fixed(1)));
  });
  sparse_tensor::SortOp::create(
      builder, math.loc, count, pairs, ValueRange(),
      builder.getMultiDimIdentityMap(2), builder.getIndexAttr(0),
      sparse_tensor::SparseTensorSortKind::HybridQuickSort);

  auto startsRun = [&](Value entry) {
    Value one = math.constant(1);
    Value before =
        math.make<arith::SubIOp>(math.make<arith::MaxUIOp>(entry, one), one);
    return math.make<arith::OrIOp>(
        math.compare(CmpIPredicate::eq, entry, before),
        math.compare(CmpIPredicate::ne, load(entry, 0), load(before, 0)));
  };
  auto asCount = [&](Value holds) {
    return math.make<arith::IndexCastUIOp>(builder.getIndexType(), holds);
  };
  Value runs = sumOver(math, count, [&](Value entry, Value) {
    return asCount(startsRun(entry));
  });

  int64_t width = computeProduct(format.getEntryShape());
  Value distinct = allocate(math, {math.fixed(format.sparseDims), runs},
                            format.coordinateType);
  Value sums = allocate(math, {place(runs, width, math.fixed(0))},
                        format.type.getElementType());
  sumOver(math, count, [&](Value entry, Value started) {
    Value starts = startsRun(entry), source = load(entry, 1);
    Value run = math.value(
        math.add(math.add(started, asCount(starts)), math.fixed(-1)));
    for (unsigned dim : llvm::seq(format.sparseDims))
      store(math.make<tensor::ExtractOp>(
                indices, ValueRange{math.constant(dim), source}),
            distinct, {math.constant(dim), run});
    repeat(math, math.fixed(width), [&](Value column) {
      Value term =
          math.make<tensor::ExtractOp>(values, place(source, width, column));
      Value target = place(run, width, column);
      Value sum =
          addElements(math, math.make<memref::LoadOp>(sums, target), term);
      store(math.select(starts, term, sum), sums, target);
    });
    return asCount(starts);
  });

  for (auto [tensor, buffer] :
       {std::pair(&indices, distinct), std::pair(&values, sums)})
    *tensor = bufferization::ToTensorOp::create(
        builder, math.loc,
        memref::getTensorTypeFromMemRefType(buffer.getType()), buffer,
        /*restrict=*/true,
        /*writable=*/true);
}

/// The positions of all batches as one list.
static Value joinBatches(const IndexMath &math, const SparseFormat &format,
                         Value positions, Value entriesPerBatch) {
  int64_t batches = computeProduct(format.getBatchShape());
  int64_t lines = format.countLines();
  Value flat = flatten(math, positions);
  Type i64 = math.builder.getI64Type();
  return buildTensor(
      math, i64, math.fixed(batches * lines + 1), [&](ValueRange at) {
        Value batch = math.make<arith::MinUIOp>(
            math.make<arith::DivUIOp>(at[0], math.constant(lines)),
            math.constant(batches - 1));
        Value own =
            extractIndex(math, flat, math.value(math.add(at[0], batch)));
        return math.make<arith::IndexCastOp>(
            i64,
            math.value(math.add(own, math.multiply(batch, entriesPerBatch))));
      });
}

static Value splitBatches(const IndexMath &math, const SparseFormat &format,
                          Value positions, Value entriesPerBatch) {
  OpFoldResult batches = math.fixed(computeProduct(format.getBatchShape()));
  OpFoldResult lines = math.fixed(format.countLines());
  auto getOwn = [&](Value batch, OpFoldResult line) {
    Value at = math.value(math.add(math.multiply(batch, lines), line));
    return math.make<arith::SubIOp>(
        extractIndex(math, positions, at),
        math.value(math.multiply(batch, entriesPerBatch)));
  };
  repeat(math, batches, [&](Value batch) {
    cf::AssertOp::create(
        math.builder, math.loc,
        math.compare(CmpIPredicate::eq, getOwn(batch, lines), entriesPerBatch),
        "the batches of a sparse result store different numbers of entries");
  });
  return buildTensor(math, format.positionType,
                     {batches, math.add(lines, math.fixed(1))},
                     [&](ValueRange at) {
                       return math.make<arith::IndexCastOp>(
                           format.positionType, getOwn(at[0], at[1]));
                     });
}

Value ballast::assemble(const IndexMath &math, const SparseFormat &format,
                        ValueRange parts) {
  Value values = flatten(math, parts.back());
  SmallVector<Value> levels;
  if (format.isCoo) {
    Value indices = parts.front();
    if (!format.isCoalesced)
      coalesce(math, format, indices, values);
    Value count = math.make<tensor::DimOp>(indices, 1);
    levels.push_back(math.make<tensor::FromElementsOp>(
        ValueRange{math.make<arith::ConstantIntOp>(format.positionType, 0),
                   math.make<arith::IndexCastOp>(format.positionType, count)}));
    OpFoldResult zero = math.fixed(0), one = math.fixed(1);
    for (unsigned dim : llvm::seq(format.sparseDims))
      levels.push_back(tensor::ExtractSliceOp::create(
          math.builder, math.loc, getTensorType({count}, format.coordinateType),
          indices, Sizes{math.fixed(dim), zero}, Sizes{one, count},
          Sizes{one, one}));
  } else {
    levels = {parts[0], flatten(math, parts[1])};
    if (format.batchDims != 0)
      levels[0] =
          joinBatches(math, format, parts[0],
                      math.make<tensor::DimOp>(parts[1], format.batchDims));
  }
  return sparse_tensor::AssembleOp::create(
      math.builder, math.loc, format.getComputedType(), levels, values);
}

/// The parts of a COO tensor with dense dimensions, from those of one without.
static SmallVector<Value> gatherEntries(const IndexMath &math,
                                        const SparseFormat &format,
                                        Value indices, Value elements) {
  SmallVector<int64_t> entry = format.getEntryShape();
  Value count = math.make<tensor::DimOp>(indices, 1);
  Value zero = buildZero(math, format.type.getElementType());
  Sizes sizes = {count};
  llvm::append_range(sizes, getAsIndexOpFoldResult(count.getContext(), entry));
  Value values = buildTensor(math, zero.getType(), sizes, [&](ValueRange at) {
    Value isOwn;
    for (auto [dim, index] : llvm::enumerate(at.drop_front())) {
      Value row = math.constant(int64_t(format.sparseDims + dim));
      isOwn = math.both(
          isOwn, math.compare(CmpIPredicate::eq, index,
                              extractIndex(math, indices, {row, at[0]})));
    }
    return math.select(isOwn, math.make<tensor::ExtractOp>(elements, at[0]),
                       zero);
  });
  values = flatten(math, values);
  coalesce(math, format, indices, values);
  sizes.front() = math.make<tensor::DimOp>(indices, 1);
  return {indices,
          reshape(math, values, getTensorType(sizes, zero.getType()), sizes)};
}

SmallVector<Value> ballast::disassemble(const IndexMath &math,
                                        const SparseFormat &format,
                                        Value tensor) {
  if (tensor.getType() != format.getComputedType()) {
    SmallVector<Value> parts = disassemble(math, format.forInsertion(), tensor);
    return gatherEntries(math, format, parts[0], parts[1]);
  }
  OpBuilder &builder = math.builder;
  auto empty = [&](OpFoldResult size, Type element) {
    return buildEmpty(math, getTensorType(size, element), size);
  };
  int64_t batches = computeProduct(format.getBatchShape());
  Value elements = math.make<sparse_tensor::NumberOfEntriesOp>(tensor);
  Value count = math.make<arith::DivUIOp>(
      elements, math.constant(computeProduct(format.getEntryShape())));
  SmallVector<Value> levels = {empty(
      math.fixed(format.isCoo ? 2 : batches * format.countLines() + 1),
      format.batchDims == 0 ? format.positionType : builder.getI64Type())};
  for (unsigned left = format.isCoo ? format.sparseDims : 1; left != 0; --left)
    levels.push_back(empty(count, format.coordinateType));
  Value values = empty(elements, format.type.getElementType());
  auto copies = sparse_tensor::DisassembleOp::create(
      builder, math.loc, ValueRange(levels).getTypes(), values.getType(),
      SmallVector<Type>(levels.size(), builder.getIndexType()),
      builder.getIndexType(), tensor, levels, values);

  count = math.make<arith::DivUIOp>(count, math.constant(batches));
  SmallVector<Value> parts(copies.getRetLevels());
  values = copies.getRetValues();
  if (format.isCoo) {
    OpFoldResult zero = math.fixed(0), one = math.fixed(1);
    Sizes sizes = {math.fixed(format.sparseDims), count};
    Value indices =
        buildEmpty(math, getTensorType(sizes, format.coordinateType), sizes);
    for (unsigned dim : llvm::seq(format.sparseDims))
      indices = tensor::InsertSliceOp::create(
          builder, math.loc, parts[dim + 1], indices,
          Sizes{math.fixed(dim), zero}, Sizes{one, count}, Sizes{one, one});
    parts = {indices};
  } else if (format.batchDims != 0) {
    parts[0] = splitBatches(math, format, parts[0], count);
  }
  parts.push_back(values);

  CompoundLayout layout = format.getLayout();
  for (auto [value, part] : llvm::zip_equal(parts, layout.parts)) {
    if (value.getType() == part.type)
      continue;
    SmallVector<Value> dynamic(part.type.getNumDynamicDims(), count);
    value = reshape(math, value, part.type,
                    getMixedValues(part.type.getShape(), dynamic, builder));
  }
  return parts;
}
