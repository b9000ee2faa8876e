//===- Aliases.cpp - Which references may share memory --------------------===//
//
// Groups are the connected components of the `RefFlow` graph. One extra node
// stands for all code that the graph does not show, and every reference that
// escapes to such code joins its group. Spacings are then propagated along the
// edges until they no longer get worse.
//
//===----------------------------------------------------------------------===//

#include "Aliases.h"

#include "llvm/ADT/IntEqClasses.h"

using namespace mlir;
using namespace ballast;

using Kind = RefFlow::Kind;
using Node = RefFlow::Node;

Aliases::Aliases(ModuleOp module, const ParameterEffects &effects)
    : flow(module, effects) {
  findGroups(effects);
  findSpacings();
  notWhole = flow.findReachable(&RefFlow::Ref::targets, [&](Node node) {
    return spacings[node] != Spacing::Dense ||
           (flow[node].kind == Kind::View &&
            !flow[node].value.getDefiningOp<ReshapeOp>());
  });
  llvm::BitVector written = flow.findWritten();
  for (const RefFlow::Function &function : flow.getFunctions())
    for (const RefFlow::Step &step : function.steps)
      if (step.callee)
        for (auto [operand, argument] :
             llvm::zip_equal(step.from, step.callee->arguments))
          isWrittenByCall[{step.op, operand}] |= written.test(argument);
}

/// Whether `obstacle` hands a reference to code that the flow graph does not
/// show. Such code may return the reference anywhere, so all references that
/// escape may alias each other.
static bool escapesFlow(const Obstacle &obstacle) {
  return obstacle.kind != Obstacle::Kind::WrittenInside &&
         (obstacle.kind != Obstacle::Kind::Outside ||
          !isa<FunctionOpInterface>(obstacle.op)) &&
         !isa<AllocOp, PickOp>(obstacle.op);
}

void Aliases::findGroups(const ParameterEffects &effects) {
  Node outside = flow.getNodes().size();
  llvm::IntEqClasses groups(outside + 1);
  llvm::BitVector escapes(outside);
  for (auto [node, ref] : llvm::enumerate(flow.getNodes()))
    for (Node source : ref.sources)
      groups.join(source, node);
  for (auto [node, obstacle] : flow.getObstacles()) {
    if (escapesFlow(obstacle)) {
      groups.join(node, outside);
      escapes.set(node);
    }
  }
  groups.compress();

  for (auto [node, ref] : llvm::enumerate(flow.getNodes())) {
    Place place{groups[node], std::nullopt};
    if (ref.kind == Kind::View)
      place.root = places[ref.sources.front()].root;
    else if (ref.kind == Kind::Parameter || ref.kind == Kind::Variable ||
             (ref.kind == Kind::Argument && ref.sources.empty() &&
              !escapes.test(node)))
      place.root = node;
    places.push_back(place);
  }

  exposed.resize(groups.getNumClasses());
  unpredictable.resize(groups.getNumClasses());
  exposed.set(groups[outside]);
  for (Node parameter : llvm::seq(effects.getParameters().size()))
    exposed.set(groups[parameter]);
  for (auto [node, obstacle] : flow.getObstacles())
    if (escapesFlow(obstacle) &&
        (obstacle.kind == Obstacle::Kind::UnknownOp ||
         obstacle.kind == Obstacle::Kind::UnknownControl))
      unpredictable.set(groups[node]);
}

/// Whether `view` is a bitcast to elements that need a stricter alignment, of
/// something that may not start at the beginning of a storage.
static bool mayBeMisaligned(Operation *view) {
  auto getAlignment = [](Value ref) {
    Type element = getReferencedType(ref).getElementType();
    return getBitcastBytes(element) / (isa<ComplexType>(element) ? 2 : 1);
  };
  if (!isa<BitcastOp>(view) ||
      getAlignment(view->getResult(0)) <= getAlignment(view->getOperand(0)))
    return false;
  Operation *source = view->getOperand(0).getDefiningOp();
  if (isa_and_present<ReshapeOp>(source))
    source = source->getOperand(0).getDefiningOp();
  return !isa_and_present<GetOp, PickOp, VarOp, AllocOp>(source);
}

void Aliases::findSpacings() {
  spacings.assign(flow.getNodes().size(), Spacing::Dense);
  for (auto [node, obstacle] : flow.getObstacles())
    if (escapesFlow(obstacle) && !places[node].root)
      spacings[node] = Spacing::Any;

  auto worklist =
      llvm::to_vector(llvm::reverse(llvm::seq<Node>(places.size())));
  while (!worklist.empty()) {
    Node source = worklist.pop_back_val();
    for (Node target : flow[source].targets) {
      Spacing spacing = spacings[source];
      if (flow[target].kind == Kind::View) {
        Operation *view = flow[target].value.getDefiningOp();
        spacing = mayBeMisaligned(view) ? Spacing::Any
                                        : ballast::getSpacing(view, spacing);
      }
      if (spacing > spacings[target]) {
        spacings[target] = spacing;
        worklist.push_back(target);
      }
    }
  }
}

Spacing Aliases::getSpacing(Value ref) const {
  Node node = *flow.lookup(ref);
  return unpredictable.test(places[node].group) ? Spacing::Any : spacings[node];
}
