//===- HiddenCopies.cpp - Copies that a back end cannot remove ------------===//
//
// A back end folds a plain copy away, and then shares the two buffers again. So
// a copy here is an elementwise `select` on a condition that is always true,
// but that only LLVM can prove, long after buffers have been assigned.
//
//===----------------------------------------------------------------------===//

#include "BufferSafety.h"
#include "Transforms/Functionalize/Digest.h"
#include "Transforms/Support/Tensors.h"

using namespace mlir;
using namespace ballast;

/// The condition is that `n * n + n` is even, where `n` is the low 32 bits of
/// `number` xor `salt`.
Value ballast::buildHiddenTruth(const IndexMath &math, Value number,
                                unsigned salt) {
  SmallVector<Value> words;
  splitIntoWords(math, number, words);
  Value low = math.make<arith::TruncIOp>(math.builder.getI32Type(), words[0]);
  low = math.make<arith::XOrIOp>(
      low, math.make<arith::ConstantIntOp>(int64_t(salt), 32));
  Value even =
      math.make<arith::AddIOp>(math.make<arith::MulIOp>(low, low), low);
  return math.compare(
      arith::CmpIPredicate::eq,
      math.make<arith::AndIOp>(even, math.make<arith::ConstantIntOp>(1, 32)),
      math.make<arith::ConstantIntOp>(0, 32));
}

Value ballast::buildHiddenCopy(const IndexMath &math, Value value, Value old) {
  return mapElements(math, cast<RankedTensorType>(value.getType()),
                     {value, old}, {}, [&](ValueRange elements) {
                       return math.select(buildHiddenTruth(math, elements[1]),
                                          elements[0], elements[1]);
                     });
}

Value ballast::buildHiddenCopy(const IndexMath &math, Value value,
                               unsigned salt) {
  auto type = cast<RankedTensorType>(value.getType());
  return mapElements(math, type, value, {}, [&](ValueRange elements) {
    // `arith.constant` takes only signless integers, so the others need a cast.
    Type element = type.getElementType();
    Value zero =
        element.isSignedInteger() || element.isUnsignedInteger()
            ? UnrealizedConversionCastOp::create(
                  math.builder, math.loc, element,
                  buildZero(math, math.builder.getIntegerType(
                                      element.getIntOrFloatBitWidth())))
                  .getResult(0)
            : buildZero(math, element);
    return math.select(buildHiddenTruth(math, elements[0], salt), elements[0],
                       zero);
  });
}
