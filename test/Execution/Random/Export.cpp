//===- Export.cpp - IR as JSON, for the interpreter -----------------------===//

#include "Export.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Operation.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;
namespace json = llvm::json;

template <typename Range, typename Convert>
static json::Array exportEach(Range &&range, Convert convert) {
  json::Array array;
  for (auto &&item : range)
    array.push_back(convert(item));
  return array;
}

static json::Value exportAttribute(Attribute attribute) {
  if (auto integer = dyn_cast<IntegerAttr>(attribute))
    return integer.getValue().getSExtValue();
  if (auto string = dyn_cast<StringAttr>(attribute))
    return string.str();
  if (auto symbol = dyn_cast<FlatSymbolRefAttr>(attribute))
    return symbol.getValue().str();
  if (auto array = dyn_cast<DenseI64ArrayAttr>(attribute))
    return json::Array(array.asArrayRef());
  if (auto array = dyn_cast<DenseI32ArrayAttr>(attribute))
    return json::Array(array.asArrayRef());
  if (auto array = dyn_cast<ArrayAttr>(attribute))
    return exportEach(array, exportAttribute);
  auto dense = dyn_cast<DenseElementsAttr>(attribute);
  if (!dense)
    return llvm::to_string(attribute);
  std::string bytes(dense.getRawData().begin(), dense.getRawData().end());
  if (dense.getElementType().isInteger(1))
    bytes.assign(dense.value_begin<bool>(), dense.value_end<bool>());
  return json::Object{{"type", llvm::to_string(dense.getType())},
                      {"bytes", llvm::toHex(bytes)}};
}

static int64_t getNumber(const void *address) {
  return reinterpret_cast<intptr_t>(address);
}

static json::Array exportValues(ValueRange values) {
  return exportEach(values, [](Value value) {
    return getNumber(value.getAsOpaquePointer());
  });
}

static json::Value exportBlock(Block &block) {
  return json::Object{{"label", getNumber(&block)},
                      {"arguments", exportValues(block.getArguments())},
                      {"ops", exportEach(block, [](Operation &op) {
                         return ballast::exportOp(&op);
                       })}};
}

json::Value ballast::exportOp(Operation *op) {
  json::Object attributes;
  for (NamedAttribute attribute : op->getAttrDictionary())
    attributes[attribute.getName().str()] =
        exportAttribute(attribute.getValue());
  return json::Object{
      {"name", op->getName().getStringRef()},
      {"operands", exportValues(op->getOperands())},
      {"operand_types",
       exportEach(op->getOperandTypes(), llvm::to_string<Type>)},
      {"results", exportValues(op->getResults())},
      {"types", exportEach(op->getResultTypes(), llvm::to_string<Type>)},
      {"attributes", std::move(attributes)},
      {"successors", exportEach(op->getSuccessors(), getNumber)},
      {"regions", exportEach(op->getRegions(), [](Region &region) {
         return exportEach(region, exportBlock);
       })}};
}
