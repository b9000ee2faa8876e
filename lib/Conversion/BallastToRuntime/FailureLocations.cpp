//===- FailureLocations.cpp - Which op a failure names --------------------===//

#include "FailureLocations.h"

#include "Boundary.h"
#include "Conversion/LoweringDialects.h"

using namespace mlir;
using namespace ballast;

/// The keys of the notes on a shared function, on its checks and on its calls.
static constexpr StringLiteral kShared = "ballast.shared";
static constexpr StringLiteral kCheckNumber = "ballast.check";
static constexpr StringLiteral kCheckLocations = "ballast.checks";

static Location addNote(Location loc, StringRef key, Attribute value) {
  Builder builder(loc.getContext());
  return builder.getFusedLoc(
      loc, builder.getDictionaryAttr(builder.getNamedAttr(key, value)));
}

template <typename Note>
static Note findNote(Location loc, StringRef key) {
  auto noted = dyn_cast<FusedLocWith<DictionaryAttr>>(loc);
  return noted ? noted.getMetadata().template getAs<Note>(key) : Note();
}

void ballast::markShared(func::FuncOp function) {
  Builder builder(function);
  function->setLoc(addNote(function.getLoc(), kShared, builder.getUnitAttr()));
  int64_t number = 0;
  function.walk([&](cf::AssertOp check) {
    check->setLoc(addNote(check.getLoc(), kCheckNumber,
                          builder.getI64IntegerAttr(number++)));
  });
}

Location ballast::locateSharedCall(Operation *op) {
  SmallVector<Attribute> checks;
  op->walk([&](cf::AssertOp check) {
    checks.push_back(LocationAttr(check.getLoc()));
  });
  if (checks.empty())
    return op->getLoc();
  return addNote(op->getLoc(), kCheckLocations,
                 ArrayAttr::get(op->getContext(), checks));
}

/// The location that the check with this number has in the op that `call`
/// stands for. Without a number, it is that of the op itself.
static Location findCheck(func::CallOp call, IntegerAttr number) {
  auto checks = findNote<ArrayAttr>(call.getLoc(), kCheckLocations);
  if (number && checks && number.getValue().ult(checks.size()))
    if (auto loc = dyn_cast<LocationAttr>(checks[number.getInt()]))
      return loc;
  return call.getLoc();
}

FailureLocations::FailureLocations(ModuleOp module, RuntimeCalls &calls)
    : calls(calls) {
  for (auto function : module.getOps<func::FuncOp>())
    function.walk(
        [&](func::CallOp call) { sites[call.getCallee()].push_back(call); });
}

Value FailureLocations::build(Location loc) {
  auto function =
      calls.getInsertionBlock()->getParent()->getParentOfType<func::FuncOp>();
  if (!findNote<UnitAttr>(function.getLoc(), kShared))
    return calls.text(describeLocation(loc));
  auto number = findNote<IntegerAttr>(loc, kCheckNumber);
  if (Value known = arguments.lookup({function, number}))
    return known;

  // A `func.func` accepts any list of arguments, so this cannot fail.
  (void)function.insertArgument(0, calls.getPointerType(), {}, loc);
  Value argument = arguments[{function, number}] = function.getArgument(0);
  OpBuilder::InsertionGuard restorePosition(calls);
  for (func::CallOp call : sites.lookup(function.getSymName())) {
    calls.setInsertionPoint(call);
    call->insertOperands(0, build(findCheck(call, number)));
  }
  return argument;
}
