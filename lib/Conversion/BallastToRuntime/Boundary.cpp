//===- Boundary.cpp - Types and locations for the runtime -----------------===//

#include "Boundary.h"

#include "Transforms/Repeats/Locations.h"
#include "ballast/IR/Dialect.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace ballast;

static std::optional<BallastElement> getIntegerElement(IntegerType type) {
  if (type.getWidth() == 1)
    return BallastElementBool;
  // The runtime has a name such as "I32" or "U8" for each integer it supports.
  std::string name =
      (type.isUnsigned() ? "U" : "I") + std::to_string(type.getWidth());
  BallastElement element{};
  return ballastElementFromName(name.c_str(), &element) ? std::optional(element)
                                                        : std::nullopt;
}

static std::optional<BallastElement> getElement(Type type) {
  using Found = std::optional<BallastElement>;
  return llvm::TypeSwitch<Type, Found>(type)
      .Case([](IndexType) { return BallastElementI64; })
      .Case<IntegerType>(getIntegerElement)
      .Case([](Float8E4M3FNType) { return BallastElementF8E4M3; })
      .Case([](Float8E5M2Type) { return BallastElementF8E5M2; })
      .Case([](Float8E8M0FNUType) { return BallastElementF8E8M0; })
      .Case([](Float8E4M3FNUZType) { return BallastElementF8E4M3FNUZ; })
      .Case([](Float8E5M2FNUZType) { return BallastElementF8E5M2FNUZ; })
      .Case([](Float4E2M1FNType) { return BallastElementF4; })
      .Case([](Float6E2M3FNType) { return BallastElementF6E2M3; })
      .Case([](Float6E3M2FNType) { return BallastElementF6E3M2; })
      .Case([](Float16Type) { return BallastElementF16; })
      .Case([](BFloat16Type) { return BallastElementBF16; })
      .Case([](Float32Type) { return BallastElementF32; })
      .Case([](Float64Type) { return BallastElementF64; })
      .Case([](ComplexType complex) -> Found {
        if (complex.getElementType().isF16())
          return BallastElementC32;
        if (complex.getElementType().isF32())
          return BallastElementC64;
        if (complex.getElementType().isF64())
          return BallastElementC128;
        return std::nullopt;
      })
      .Default(Found());
}

std::optional<BoundaryType> BoundaryType::get(Type type) {
  if (isCompound(type))
    return std::nullopt;
  if (auto ref = dyn_cast<RefType>(type))
    type = ref.getTensorType();
  SmallVector<int64_t> shape;
  auto buffer = dyn_cast<MemRefType>(type);
  if (isa<RankedTensorType>(type) ||
      (buffer && buffer.getLayout().isIdentity() && !buffer.getMemorySpace())) {
    shape.assign(cast<ShapedType>(type).getShape());
    llvm::replace(shape, ShapedType::kDynamic, int64_t{-1});
    type = cast<ShapedType>(type).getElementType();
  }
  std::optional<BallastElement> element = getElement(type);
  if (!element)
    return std::nullopt;
  return BoundaryType{*element, type.isSignlessInteger() && !type.isInteger(1),
                      shape};
}

std::string ballast::describeLocation(Location loc) {
  auto position = loc->findInstanceOf<FileLineColLoc>();
  if (!position)
    return "";
  return llvm::formatv("{0}:{1}:{2}{3}", position.getFilename().getValue(),
                       position.getLine(), position.getColumn(),
                       isRepeated(loc) ? " or a repeat of it" : "");
}
