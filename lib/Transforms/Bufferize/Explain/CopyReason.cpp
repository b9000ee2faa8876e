//===- CopyReason.cpp - Why a tensor is copied ----------------------------===//

#include "CopyReason.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace ballast;

static constexpr StringLiteral kKind = "ballast.copy";

Location CopyReason::attachTo(Location loc) const {
  Builder builder(loc.getContext());
  NamedAttrList fields;
  fields.append(kKind, builder.getI8IntegerAttr(static_cast<int8_t>(kind)));
  if (isDemanded)
    fields.append("demanded", builder.getUnitAttr());
  if (read)
    fields.append("read", read);
  if (write)
    fields.append("write", write);
  return FusedLoc::get(loc.getContext(), ArrayRef(loc),
                       fields.getDictionary(loc.getContext()));
}

std::optional<CopyReason> CopyReason::find(Operation *op) {
  auto fused = dyn_cast<FusedLocWith<DictionaryAttr>>(op->getLoc());
  auto kind = fused ? fused.getMetadata().getAs<IntegerAttr>(kKind) : nullptr;
  if (!kind || kind.getValue().ugt(static_cast<uint8_t>(Kind::Spelled)))
    return std::nullopt;
  DictionaryAttr fields = fused.getMetadata();
  return CopyReason{static_cast<Kind>(kind.getValue().getZExtValue()),
                    fields.getAs<LocationAttr>("write"),
                    fields.getAs<LocationAttr>("read"),
                    fields.contains("demanded")};
}
