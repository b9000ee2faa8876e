//===- EdgeValues.cpp - References as values on an edge -------------------===//
//
// After resolution only values cross control-flow edges, so a reference is
// encoded before an edge and decoded behind it. A branch that yields row `%i`
// of `%a`, where another yields a row of `%b`, passes:
//
//   scf.yield %row   =>   scf.yield %rootOfA, %i, %c0, %any, %any
//                                   selector  in %a    in %b
//
// The storages themselves are not passed here, as promotion does that where
// they change. The exception is a variable that goes out of scope on the edge:
// its tensor is passed, and starts a new variable behind the edge.
//
//===----------------------------------------------------------------------===//

#include "EdgeValues.h"

#include "IR/Invariant.h"
#include "Transforms/Support/Tensors.h"

using namespace mlir;
using namespace ballast;

using Kind = StaticLayout::Kind;

/// How many offsets, and how many strides, a level has as fields.
static std::pair<size_t, size_t> countNumbers(const StaticLayout &level,
                                              size_t sourceRank, size_t rank) {
  if (level.kind == Kind::Box)
    return {sourceRank, level.stepped ? sourceRank : 0};
  if (level.kind == Kind::Strided)
    return {1, level.dense ? 0 : rank};
  return {0, 0};
}

static bool hasList(const StaticLayout &level) {
  return level.kind == Kind::Indexed || level.kind == Kind::Rows;
}

/// Adds the types of the fields of each level, starting at the storage: the
/// dynamic sizes of its source, and its offsets, strides and list.
static void addLevelTypes(const StaticLayout &level, RankedTensorType root,
                          size_t rank, SmallVectorImpl<Type> &types) {
  Type index = IndexType::get(root.getContext());
  RankedTensorType source = root, list = getPositionsType(root.getContext());
  if (level.nesting) {
    source = level.nesting->sourceType;
    list = level.nesting->rowsType;
    addLevelTypes(level.nesting->source, root, source.getRank(), types);
    types.append(source.getNumDynamicDims(), index);
  }
  auto [offsets, strides] = countNumbers(level, source.getRank(), rank);
  types.append(offsets + strides, index);
  types.append(hasList(level), list);
}

/// Whether the dynamic sizes are fields. They are not if the reference is
/// always one whole root, whose sizes the receiver knows.
bool ChoiceFields::hasSizes() const {
  return !pointsTo.inMemory &&
         (pointsTo.candidates.size() != 1 ||
          !pointsTo.candidates.front().staticLayout.isPlain());
}

ChoiceFields::ChoiceFields(PointsTo given, RefType refType, const Roots &roots)
    : pointsTo(std::move(given)), type(refType.getTensorType()) {
  Builder builder(type.getContext());
  Type index = builder.getIndexType();
  types.append(pointsTo.candidates.size() > 1, index);
  types.append(hasSizes() ? type.getNumDynamicDims() : 0, index);
  for (const auto &[root, staticLayout] : pointsTo.candidates) {
    starts.push_back(types.size());
    addLevelTypes(staticLayout, roots[root].type, type.getRank(), types);
    types.append(staticLayout.guarded, builder.getI1Type());
  }
}

/// The values whose types `addLevelTypes` gives.
static SmallVector<Value> getNumbers(const IndexMath &math,
                                     const Layout &level) {
  SmallVector<Value> numbers;
  if (level.source) {
    numbers = getNumbers(math, *level.source);
    numbers.append(decomposeMixedValues(level.sourceSizes).second);
  }
  auto [offsets, strides] = countNumbers(
      level.staticLayout, level.sourceSizes.size(), level.sizes.size());
  for (OpFoldResult offset : ArrayRef(level.offsets).take_front(offsets))
    numbers.push_back(math.value(offset));
  for (OpFoldResult stride : ArrayRef(level.strides).take_front(strides))
    numbers.push_back(math.value(stride));
  numbers.append(hasList(level.staticLayout), level.list);
  return numbers;
}

SmallVector<Value>
ChoiceFields::encode(const IndexMath &math, const Choice &choice,
                     function_ref<Route(unsigned root)> route) const {
  SmallVector<Value> fields(types.size());
  bool hasSelector = pointsTo.candidates.size() > 1;
  if (hasSizes())
    llvm::copy(decomposeMixedValues(choice.sizes).second,
               fields.begin() + hasSelector);

  Value selector = choice.selector;
  for (const auto &[root, layout] : choice.options) {
    Route ways = route(root);
    bool staysItself = ways.size() == 1 && ways.front().second == root;
    Value chosen;
    auto isChosen = [&] {
      return chosen ? chosen : chosen = choice.isChosen(math, root);
    };
    Value becomes;
    for (auto [condition, target] : llvm::reverse(ways)) {
      invariant(pointsTo.contains(target),
                "the analysis knows each root that arrives");
      size_t position = pointsTo.findPosition(target);
      const StaticLayout &wanted = pointsTo.candidates[position].staticLayout;
      if (hasSelector && !(staysItself && selector))
        becomes = math.select(condition, math.constant(target), becomes);
      if (wanted.isPlain() && !wanted.guarded)
        continue;
      SmallVector<Value> numbers =
          getNumbers(math, layout.widenedTo(math, wanted, isChosen()));
      if (wanted.guarded)
        numbers.push_back(layout.guard ? layout.guard : math.truth(true));
      Value *field = fields.data() + starts[position];
      for (Value number : numbers) {
        *field = math.select(isChosen(), number, *field);
        ++field;
      }
    }
    if (becomes)
      selector = math.select(isChosen(), becomes, selector);
  }
  if (hasSelector)
    fields.front() = selector;
  return fields;
}

/// The inverse of `getNumbers`, for a level that has a static layout and a
/// type. It takes what it needs from the front of `numbers`.
static void setNumbers(const IndexMath &math, Layout &level, const Layout &root,
                       ValueRange &numbers) {
  auto take = [&](size_t count) {
    return std::exchange(numbers, numbers.drop_front(count)).take_front(count);
  };
  const StaticLayout &known = level.staticLayout;
  level.sourceSizes = root.sizes;
  level.sourceBytes = root.sourceBytes;
  if (known.nesting) {
    RankedTensorType type = known.nesting->sourceType;
    Layout source{.staticLayout = known.nesting->source,
                  .type = type,
                  .sizes = {},
                  .sourceSizes = {}};
    setNumbers(math, source, root, numbers);
    source.sizes = level.sourceSizes = getMixedValues(
        type.getShape(), take(type.getNumDynamicDims()), math.builder);
    level.sourceBytes = getBitcastBytes(type.getElementType());
    level.source = std::make_shared<Layout>(std::move(source));
  }
  auto [offsets, strides] =
      countNumbers(known, level.sourceSizes.size(), level.type.getRank());
  level.offsets = Sizes(take(offsets));
  level.strides = Sizes(take(strides));
  if (known.kind == Kind::Box && !known.stepped)
    level.strides.assign(offsets, math.fixed(1));
  if (hasList(known))
    level.list = take(1).front();
}

Choice ChoiceFields::decode(const IndexMath &math, Storages &storages,
                            ValueRange fields, RootMap rename) const {
  bool hasSelector = pointsTo.candidates.size() > 1;
  Choice choice;
  if (hasSelector)
    choice.selector = fields.front();
  if (hasSizes())
    choice.sizes = getMixedValues(
        type.getShape(), fields.slice(hasSelector, type.getNumDynamicDims()),
        math.builder);

  for (auto [candidate, start] : llvm::zip_equal(pointsTo.candidates, starts)) {
    unsigned root = rename ? rename(candidate.root) : candidate.root;
    auto [rootRef, rootSizes] = storages.getRoot(root);
    if (!hasSizes())
      choice.sizes = rootSizes;
    if (hasSelector && root != candidate.root) {
      Value chosen = math.compare(arith::CmpIPredicate::eq, fields.front(),
                                  math.constant(candidate.root));
      choice.selector =
          math.select(chosen, math.constant(root), choice.selector);
    }
    Layout layout{.staticLayout = candidate.staticLayout,
                  .type = type,
                  .sizes = choice.sizes,
                  .sourceSizes = {}};
    ValueRange numbers = fields.drop_front(start);
    setNumbers(math, layout,
               Layout::getWhole(getReferencedType(rootRef), rootSizes),
               numbers);
    // Further views start from the top level's strides, even if it is dense.
    if (layout.staticLayout.kind == Kind::Strided && layout.staticLayout.dense)
      layout.strides = math.rowMajorStrides(layout.sizes);
    if (layout.staticLayout.guarded)
      layout.guard = numbers.front();
    choice.options.push_back({root, std::move(layout)});
  }
  return choice;
}

void ballast::fillGaps(const IndexMath &math, MutableArrayRef<Value> fields,
                       TypeRange types) {
  for (auto [field, type] : llvm::zip_equal(fields, types)) {
    if (field)
      continue;
    if (auto tensor = dyn_cast<RankedTensorType>(type))
      field = buildEmpty(math, tensor);
    else
      field = type.isIndex() ? math.constant(0) : math.truth(false);
  }
}

EdgeValues::EdgeValues(const RefFlow::Site &site, const Roots &roots,
                       const Context &context)
    : site(site), roots(roots) {
  for (auto [junction, type] : llvm::zip_equal(site.junctions, site.types)) {
    groups.emplace_back(
        ChoiceFields(roots.getPointsTo(context, junction), type, roots), 0);
    for (const auto &[root, staticLayout] :
         groups.back().first.getPointsTo().candidates)
      if (roots[root].site == &site &&
          moved.insert({root, types.size()}).second)
        types.push_back(roots[root].type);
  }
  for (auto &[fields, start] : groups) {
    start = types.size();
    llvm::append_range(types, fields.getTypes());
  }
}

SmallVector<Value> EdgeValues::send(const IndexMath &math, Storages &storages,
                                    ValueRange operands) const {
  SmallVector<Value> values(types.size());
  // A variable moves once, with the first reference that names it at run time.
  // For each variable, `takers` lists the earlier references that may have
  // moved it: the condition under which the reference names the variable, and
  // the moved root that the variable then becomes.
  llvm::SmallDenseMap<unsigned, ChoiceFields::Route> takers;
  for (auto [ordinal, ref] : llvm::enumerate(getRefs(operands))) {
    const Choice *choice = storages.lookup(ref);
    if (!choice)
      continue;
    unsigned group = site.getGroup(ordinal, ref.getType());
    const auto &[fields, start] = groups[group];
    auto route = [&](unsigned root) -> ChoiceFields::Route {
      if (!moved.contains(root) && fields.getPointsTo().contains(root))
        return {{Value(), root}};
      unsigned target =
          roots.getMovedRoot(site.junctions[group], roots[root].type);
      ChoiceFields::Route ways = takers[root];
      if (!ways.empty() && !ways.back().first)
        return ways;
      Value chosen = choice->isChosen(math, root);
      Value &tensor = values[moved.lookup(target)];
      tensor = math.select(chosen, storages.readRoot(math, root), tensor);
      takers[root].emplace_back(chosen, target);
      ways.emplace_back(Value(), target);
      return ways;
    };
    llvm::copy(fields.encode(math, *choice, route), values.begin() + start);
  }
  return values;
}

void EdgeValues::receive(const IndexMath &math, Storages &storages,
                         ValueRange values, ValueRange inputs,
                         RootMap rename) const {
  for (auto [root, place] : moved)
    storages.start(math, rename ? rename(root) : root, values[place]);
  for (auto [ordinal, ref] : llvm::enumerate(getRefs(inputs))) {
    const auto &[fields, start] = groups[site.getGroup(ordinal, ref.getType())];
    if (!fields.getPointsTo().inMemory)
      storages.set(
          ref, fields.decode(math, storages, values.drop_front(start), rename));
  }
}
