//===- Storages.cpp - Accesses through choices, in one function -----------===//
//
// An access through a choice branches on the selector, and goes through the
// layout of the chosen root. A write to a row of either `%a` or `%b` becomes:
//
//   scf.if %isA {
//     %old = ballast.read unchecked %a
//     %new = tensor.insert_slice %value into %old[%i, 0] [1, 4] [1, 1]
//     ballast.inplace unchecked %a = %new
//   }
//   scf.if %isB { ... }
//
//===----------------------------------------------------------------------===//

#include "Storages.h"

#include "Transforms/Support/Tensors.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace ballast;

Value Choice::isChosen(const IndexMath &math, unsigned root) const {
  if (options.size() == 1)
    return {};
  return math.compare(arith::CmpIPredicate::eq, selector, math.constant(root));
}

void Storages::bind(unsigned root, Value ref, Sizes sizes) {
  rootRefs.push_back(ref);
  set(ref, {.sizes = sizes,
            .options = {{root, Layout::getWhole(roots[root].type, sizes)}},
            .isRoot = true});
  bound[root] = {ref, std::move(sizes)};
}

void Storages::start(const IndexMath &math, unsigned root, Value tensor) {
  // The function's builder erases its unused ops at the end, but the reference
  // of a root has to stay. A plain builder is not tracked.
  OpBuilder keeping(builder.getInsertionBlock(), builder.getInsertionPoint());
  bind(root, VarOp::create(keeping, math.loc, tensor),
       getSizesOf(math, tensor));
}

const std::pair<Value, Sizes> &Storages::getRoot(unsigned root) {
  if (auto found = bound.find(root); found != bound.end())
    return found->second;
  OpBuilder::InsertionGuard restorePosition(builder);
  if (lastAtEntry)
    builder.setInsertionPointAfter(lastAtEntry);
  else
    builder.setInsertionPointToStart(&function.front());
  if (roots[root].kind == Root::Kind::Parameter) {
    ParameterOp parameter = effects.getParameters()[root];
    IndexMath math{builder, parameter.getLoc()};
    OpBuilder keeping(builder.getInsertionBlock(), builder.getInsertionPoint());
    Value ref = GetOp::create(keeping, math.loc, RefType::get(roots[root].type),
                              FlatSymbolRefAttr::get(parameter));
    bind(root, ref, getSizesOf(math, ref));
  } else {
    // This root is left over from a pattern of aliasing arguments that the
    // analysis later refined. No reference names the root at run time, so any
    // variable will do.
    IndexMath math{builder, function.getLoc()};
    start(math, root, buildEmpty(math, roots[root].type));
  }
  lastAtEntry = bound[root].first.getDefiningOp();
  return bound[root];
}

Value Storages::readRoot(const IndexMath &math, unsigned root) {
  return ReadOp::create(builder, math.loc, getRoot(root).first,
                        /*unchecked=*/true);
}

InplaceOp Storages::writeRoot(const IndexMath &math, unsigned root,
                              Value value) {
  return InplaceOp::create(builder, math.loc, getRoot(root).first, value,
                           /*unchecked=*/true);
}

/// Builds `body` so that it runs only if `root` is the chosen one.
static void buildIfChosen(const IndexMath &math, const Choice &choice,
                          unsigned root, function_ref<void()> body) {
  OpBuilder::InsertionGuard restorePosition(math.builder);
  if (Value chosen = choice.isChosen(math, root))
    math.builder.setInsertionPointToStart(
        scf::IfOp::create(math.builder, math.loc, chosen).thenBlock());
  body();
}

bool Storages::needsCheck(unsigned root, bool always) const {
  return roots[root].kind == Root::Kind::Parameter
             ? always || effects.mayLackValue(root)
             : hasValueFlags.contains(root);
}

void Storages::requireRoot(const IndexMath &math, unsigned root, bool always) {
  if (Value condition = hasValueFlags.lookup(root))
    cf::AssertOp::create(builder, math.loc, condition,
                         "a parameter that is passed to this function has no "
                         "value; give it an initial value or load it from a "
                         "checkpoint");
  else if (needsCheck(root, always))
    RequireOp::create(builder, math.loc, getRoot(root).first);
}

void Storages::require(const IndexMath &math, const Choice &choice,
                       bool always) {
  for (const Choice::Option &option : choice.options)
    if (needsCheck(option.root, always))
      buildIfChosen(math, choice, option.root,
                    [&] { requireRoot(math, option.root, always); });
}

Value Storages::hasValue(const IndexMath &math, unsigned root) {
  if (roots[root].kind == Root::Kind::Parameter)
    return HasValueOp::create(builder, math.loc, getRoot(root).first);
  Value condition = hasValueFlags.lookup(root);
  return condition ? condition : math.truth(true);
}

void Storages::addView(const IndexMath &math, Operation *view) {
  const Choice &source = *lookup(view->getOperand(0));
  // A parameter with no value has dynamic sizes of 0. Check for the value
  // first, or the error would blame the view's bounds.
  if (!getReferencedType(view->getOperand(0)).hasStaticShape() &&
      !isSpeculatable(view) && !view->use_empty())
    require(math, source);
  CheckedView checked = checkView(math, view, source.sizes);
  Choice choice{checked.sizes, source.selector};
  for (const auto &[root, layout] : source.options)
    choice.options.push_back(
        {root, layout.after(math, checked, /*mayNest=*/true,
                            source.isChosen(math, root))});
  set(view->getResult(0), std::move(choice));
}

Value Storages::read(const IndexMath &math, Value ref, bool unchecked) {
  const Choice *choice = lookup(ref);
  if (!choice)
    return ReadOp::create(builder, math.loc, ref);
  if (!unchecked)
    require(math, *choice);
  ArrayRef<Choice::Option> options = choice->options;
  RankedTensorType type = getReferencedType(ref);
  auto readOption = [&](const Choice::Option &option) {
    return option.layout.read(math, readRoot(math, option.root));
  };
  if (options.empty())
    return buildEmpty(math, type, choice->sizes);
  if (options.size() <= 2)
    return buildGuarded(
        math, choice->isChosen(math, options.front().root), type,
        [&] { return readOption(options.front()); },
        [&] { return readOption(options.back()); });

  SmallVector<int64_t> cases;
  for (const Choice::Option &option : options.drop_front())
    cases.push_back(option.root);
  auto branch = scf::IndexSwitchOp::create(
      builder, math.loc, type, choice->selector, cases, cases.size());
  OpBuilder::InsertionGuard restorePosition(builder);
  for (auto [region, option] : llvm::zip_equal(branch->getRegions(), options)) {
    builder.createBlock(&region);
    scf::YieldOp::create(builder, math.loc, readOption(option));
  }
  return branch.getResult(0);
}

SmallVector<InplaceOp, 1> Storages::write(const IndexMath &math, Value ref,
                                          Value value, bool unchecked) {
  const Choice *choice = lookup(ref);
  if (!choice)
    return {InplaceOp::create(builder, math.loc, ref, value)};
  if (!unchecked) {
    require(math, *choice);
    // Later views are checked against the reference's sizes, so the storage has
    // to keep those sizes even if the assertion fails.
    if (Value same =
            checkSameShape(builder, math.loc, cast<RefType>(ref.getType()),
                           choice->sizes, getSizesOf(math, value)))
      value = math.select(
          same, value, buildEmpty(math, getReferencedType(ref), choice->sizes));
  }
  // Each root gets its own `scf.if`. After promotion, every arm of one switch
  // would yield every root, which is quadratic.
  SmallVector<InplaceOp, 1> writes;
  for (const auto &[root, layout] : choice->options)
    buildIfChosen(math, *choice, root, [&] {
      writes.push_back(writeRoot(
          math, root, layout.write(math, readRoot(math, root), value)));
    });
  return writes;
}
