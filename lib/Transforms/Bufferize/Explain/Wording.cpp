//===- Wording.cpp - What users are told about a copy ---------------------===//

#include "Wording.h"

#include "mlir/IR/Remarks.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace ballast;

using Kind = CopyReason::Kind;

namespace {
struct Words {
  /// The name of the remark, the clause after "because", and what to change.
  StringLiteral name, cause, advice;
};
} // namespace

static Words getWords(const Finding &finding) {
  switch (finding.reason.kind) {
  case Kind::Moved:
    if (!finding.isAside)
      return {"Moved", "the program puts it there", ""};
    return {"ComputedAside",
            "its op cannot take that storage as its destination",
            "compute it with an op that has 'outs', in the block of the write, "
            "and give the values on the way no other use"};
  case Kind::UsedMeanwhile:
    return {"UsedMeanwhile", "that storage may be in use meanwhile",
            "compute the new value after that use, or move the use after the "
            "write"};
  case Kind::ViewedLater:
    return {"ViewedLater", "the written reference does not exist yet",
            "take the reference before computing the value"};
  case Kind::ReadLater:
    return {"ReadLater", "the old value is read after the write",
            "move the read before the write, or let it use the new value"};
  case Kind::ReadMeanwhile:
    return {"ReadMeanwhile",
            "the write would change elements that are still to be read",
            "compute into a second parameter, and exchange the two with "
            "'ballast.swap'"};
  case Kind::Claimed:
    return {"Claimed", "two ops have the same destination",
            "give one of them a 'tensor.empty' as its destination"};
  case Kind::NotWritable:
    return {"NotWritable", "an op updates it, and its buffer must not change",
            "write the result back to the same reference, with no other use of "
            "that storage in between"};
  case Kind::Returned:
    return {"Returned", "it is returned",
            "return only what is computed from it, and read the state from the "
            "store"};
  case Kind::Yielded:
    return {"Yielded", "it is yielded, and its buffer is not the region's own",
            "yield the reference in place of its value"};
  case Kind::Unranked:
    return {"Unranked", "it loses its rank", "keep the tensor ranked"};
  case Kind::NotDense:
    return {"NotDense",
            "a call or a reshape needs its elements in a dense buffer",
            "pass or reshape the reference in place of its value"};
  case Kind::Rows:
    return {"Rows", "the view is a list of rows", ""};
  case Kind::NoStrides:
    return {"NoStrides", "no buffer with strides can stand for the reference",
            "use a view with constant, positive strides that names no element "
            "twice, and pass the reference to no unknown op"};
  case Kind::Swapped:
    return {"Swapped", "'ballast.swap' exchanges views element by element",
            "swap whole parameters"};
  case Kind::Spelled:
    if (finding.isAside)
      return {"ComputedAside", "its last op only moves elements",
              "compute it in the order of the state's elements, or write it "
              "through a view that has its order"};
    return {"Spelled", "the op is one that copies", ""};
  }
  llvm_unreachable("every kind has its words");
}

/// The type that the copied elements would have as a value.
static Type getValueType(Type measure) {
  if (auto ref = dyn_cast<RefType>(measure))
    return ref.getTensorType();
  if (auto buffer = dyn_cast<MemRefType>(measure))
    return RankedTensorType::get(buffer.getShape(), buffer.getElementType());
  return measure;
}

static std::optional<int64_t> countBytes(Type measure) {
  auto shaped = dyn_cast<ShapedType>(getValueType(measure));
  if (!shaped)
    return getElementBytes(measure);
  if (!shaped.hasStaticShape())
    return std::nullopt;
  return shaped.getNumElements() * getElementBytes(shaped.getElementType());
}

static std::string describe(const BufferOrigins::State &state) {
  if (!state.parameter)
    return "a reference";
  return llvm::formatv("parameter {0}{1}",
                       FlatSymbolRefAttr::get(state.parameter),
                       state.isOneOfSeveral ? " or another" : "");
}

/// For example: "a 'tensor<4xf32>' is copied out of parameter @w, because ...".
static std::string describe(const Finding &finding) {
  std::string type = llvm::formatv("a '{0}'", getValueType(finding.measure));
  std::string text;
  if (finding.isAside) {
    text = "the new value of " + describe(*finding.target) + ", " + type +
           ", is computed aside and copied";
  } else {
    text = type + " is copied";
    if (finding.source)
      text += " out of " + describe(*finding.source);
    if (finding.target)
      text += " into " + describe(*finding.target);
  }
  return text + ", because " + getWords(finding).cause.str();
}

/// Shows the two sides of the conflict, but for one that `diagnostic` is at.
static void showConflict(InFlightDiagnostic &diagnostic,
                         const CopyReason &reason, LocationAttr shown) {
  if (reason.write && reason.write != shown)
    diagnostic.attachNote(Location(reason.write)) << "the write is here";
  if (reason.read && reason.kind != Kind::Returned &&
      reason.kind != Kind::Yielded)
    diagnostic.attachNote(Location(reason.read))
        << (reason.kind == Kind::Claimed
                ? "the other op is here"
                : "the use that conflicts with it is here");
}

/// The location of the copy, without the reason that it carries.
static Location getPlainLocation(Operation *op) {
  return CopyReason::find(op)
             ? cast<FusedLoc>(op->getLoc()).getLocations().front()
             : op->getLoc();
}

void ballast::emitCopyRemark(const Finding &finding) {
  Words words = getWords(finding);
  Location loc = getPlainLocation(finding.op);
  auto options = remark::RemarkOpts::name(words.name).category("ballast");
  if (auto function = finding.op->getParentOfType<FunctionOpInterface>())
    options = options.function(function.getName());
  if (auto missed = remark::missed(loc, options)) {
    missed << remark::add("{0}", describe(finding));
    if (std::optional<int64_t> bytes = countBytes(finding.measure))
      missed << remark::metric("Bytes", *bytes);
    if (!words.advice.empty())
      missed << remark::suggest("{0}", words.advice.str());
    return;
  }
  InFlightDiagnostic remark = emitRemark(loc, describe(finding));
  if (!words.advice.empty())
    showConflict(remark, finding.reason, loc);
}

void ballast::emitCopyError(const Finding &finding) {
  const CopyReason &reason = finding.reason;
  Location loc = getPlainLocation(finding.op);
  if (reason.write || reason.read)
    loc = Location(reason.write ? reason.write : reason.read);
  InFlightDiagnostic error =
      emitError(loc, "cannot stay in place: " + describe(finding));
  showConflict(error, reason, loc);
  if (isa<ParameterOp>(finding.demand))
    error.attachNote(finding.demand->getLoc())
        << "this parameter has '" << BallastDialect::kInPlaceAttr << "'";
  error.attachNote() << "to stay in place, " << getWords(finding).advice;
}
