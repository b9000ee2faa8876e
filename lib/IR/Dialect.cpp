//===- Dialect.cpp - Registration and syntax ------------------------------===//

#include "ballast/IR/Dialect.h"

#include "Initialization.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ballast;

/// Parses a type and an optional initial value, as in
/// `tensor<4xf32> = dense<0.0>`. If the type has a dynamic shape, the initial
/// value is followed by a type of its own.
static ParseResult parseTypeAndInit(OpAsmParser &parser, TypeAttr &typeAttr,
                                    ElementsAttr &init) {
  RankedTensorType type;
  if (parser.parseType(type))
    return failure();
  typeAttr = TypeAttr::get(type);
  if (failed(parser.parseOptionalEqual()))
    return success();
  return parser.parseAttribute(init, type.hasStaticShape() ? type : Type());
}

static void printTypeAndInit(OpAsmPrinter &printer, Operation *, TypeAttr type,
                             ElementsAttr init) {
  printer << type.getValue();
  if (!init)
    return;
  printer << " = ";
  if (init.getType() == type.getValue())
    printer.printAttributeWithoutType(init);
  else
    printer.printAttribute(init);
}

/// Parses a tensor type, and gives the type of a reference to such a tensor.
static ParseResult parseRefAsTensor(OpAsmParser &parser, Type &ref) {
  RankedTensorType tensor;
  if (parser.parseType(tensor))
    return failure();
  ref = RefType::get(tensor);
  return success();
}

static void printRefAsTensor(OpAsmPrinter &printer, Operation *, RefType ref) {
  printer << ref.getTensorType();
}

static ParseResult
parseKeys(OpAsmParser &parser,
          std::optional<OpAsmParser::UnresolvedOperand> &keys, Type &type,
          ArrayAttr &listed) {
  if (parser.parseLSquare())
    return failure();
  OpAsmParser::UnresolvedOperand operand;
  if (OptionalParseResult found = parser.parseOptionalOperand(operand);
      found.has_value()) {
    keys = operand;
    return failure(*found || parser.parseColonType(type) ||
                   parser.parseRSquare());
  }
  SmallVector<Attribute> list;
  auto parseKey = [&] { return parser.parseAttribute(list.emplace_back()); };
  if (failed(parser.parseOptionalRSquare()) &&
      (parser.parseCommaSeparatedList(parseKey) || parser.parseRSquare()))
    return failure();
  listed = parser.getBuilder().getArrayAttr(list);
  return success();
}

static void printKeys(OpAsmPrinter &printer, Operation *, Value keys, Type type,
                      ArrayAttr listed) {
  if (keys)
    printer << '[' << keys << " : " << type << ']';
  else
    printer << ' ' << listed;
}

#include "ballast/IR/Dialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "ballast/IR/Attributes.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "ballast/IR/Types.cpp.inc"

#define GET_OP_CLASSES
#include "ballast/IR/Ops.cpp.inc"

Type RefType::parse(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<int64_t> shape;
  Type element;
  Attribute encoding;
  if (parser.parseLess() || parser.parseDimensionList(shape) ||
      parser.parseType(element) ||
      (succeeded(parser.parseOptionalComma()) &&
       parser.parseAttribute(encoding)) ||
      parser.parseGreater())
    return {};
  if (isRef(element) || !TensorType::isValidElementType(element)) {
    parser.emitError(loc) << "a reference cannot hold elements of type "
                          << element;
    return {};
  }
  return get(RankedTensorType::get(shape, element, encoding));
}

void RefType::print(AsmPrinter &printer) const {
  RankedTensorType tensor = getTensorType();
  printer << '<';
  printer.printDimensionList(tensor.getShape());
  if (tensor.getRank() != 0)
    printer << 'x';
  printer << tensor.getElementType();
  if (Attribute encoding = tensor.getEncoding())
    printer << ", " << encoding;
  printer << '>';
}

namespace {
/// Every op may be inlined, as none depends on the function that holds it: a
/// variable lives as long as references to it do, not until a return.
struct Inliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};
} // namespace

void BallastDialect::initialize() {
  addAttributes<ShardingAttr>();
  addTypes<RefType>();
  addOperations<
#define GET_OP_LIST
#include "ballast/IR/Ops.cpp.inc"
      >();
  addInterfaces<Inliner>();
  addBytecodeInterface(*this);
  addCarrierModels(*getContext());
  addKernelModels(*getContext());
}

Operation *BallastDialect::materializeConstant(OpBuilder &builder,
                                               Attribute value, Type type,
                                               Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

LogicalResult BallastDialect::verifyOperationAttribute(Operation *op,
                                                       NamedAttribute named) {
  // Bufferization hands the demand of a write on to the ops on buffers.
  if (named.getName() != kInPlaceAttr ||
      (isa<UnitAttr>(named.getValue()) &&
       isa<CaptureOp, InplaceOp, ParameterOp, BufferOp, StoreOp,
           StridedBufferOp>(op)))
    return success();
  return op->emitError() << "'" << kInPlaceAttr
                         << "' takes no value, and belongs on a "
                            "'ballast.inplace', a parameter or a capture";
}
