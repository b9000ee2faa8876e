//===- Tile.cpp - Following a view's elements to the storage --------------===//
//
// An access never builds the views between it and the storage. It carries only
// the description of its own elements through them. For a token that is written
// to a cache of `8x1024x64`, through a transpose, a reshape and `rows`:
//
//   view            grid         origin          axes (size, dimension)
//   rows [%list]    4x512        0, 0            (4, 0) (512, 1)
//   reshape         1024x512     %list[%i], 0    loop %i, (512, 1)
//   transpose       1024x8x64    %list[%i], 0, 0 loop %i, (8, 1) (64, 2)
//   the storage     8x1024x64    0, %list[%i], 0 loop %i, (8, 0) (64, 2)
//
// That is a loop of four `tensor.insert_slice`s. At worst every axis becomes a
// loop, which still touches no other element.
//
//===----------------------------------------------------------------------===//

#include "Tile.h"

#include "Tensors.h"

#include "llvm/Support/CheckedArithmetic.h"

#include <numeric>

using namespace mlir;
using namespace ballast;

using Coordinate = Tile::Coordinate;

/// A size that is an SSA value counts as dynamic even if it is a constant, as
/// it is dynamic in the types that are built from it.
static std::optional<int64_t> getStatic(OpFoldResult size) {
  return isa<Attribute>(size) ? getConstantIntValue(size) : std::nullopt;
}

/// A constant whose magnitude is an `int64_t` too.
static std::optional<int64_t> getKnown(OpFoldResult number) {
  std::optional<int64_t> known = getConstantIntValue(number);
  return known == std::numeric_limits<int64_t>::min() ? std::nullopt : known;
}

//===----------------------------------------------------------------------===//
// Coordinates
//===----------------------------------------------------------------------===//

/// How many of the lowest bits of `index` are known to be zero. A program's own
/// arithmetic may wrap around, which keeps no other factor than a power of two.
static unsigned countZeroBits(Value index, unsigned depth = 6) {
  constexpr unsigned kMost = 32;
  if (std::optional<int64_t> known = getConstantIntValue(index))
    return std::min<unsigned>(kMost, llvm::countr_zero(uint64_t(*known)));
  Operation *op = index.getDefiningOp();
  if (depth == 0 ||
      !isa_and_present<arith::AddIOp, arith::MulIOp, arith::SelectOp>(op))
    return 0;
  ValueRange operands = op->getOperands().take_back(2);
  unsigned lhs = countZeroBits(operands[0], depth - 1);
  unsigned rhs = countZeroBits(operands[1], depth - 1);
  return isa<arith::MulIOp>(op) ? std::min(kMost, lhs + rhs)
                                : std::min(lhs, rhs);
}

static Coordinate getCoordinate(OpFoldResult index) {
  if (std::optional<int64_t> known = getConstantIntValue(index))
    return {index, 0, *known};
  return {index, int64_t(1) << countZeroBits(cast<Value>(index)), 0};
}

/// Builds `start + count * step`.
static Coordinate advance(const IndexMath &math, const Coordinate &start,
                          const Coordinate &count, OpFoldResult step) {
  if (isZeroInteger(count.index))
    return start;
  OpFoldResult index = math.add(start.index, math.multiply(count.index, step));
  std::optional<int64_t> known = getKnown(step), multiple, constant;
  if (known) {
    multiple = llvm::checkedMul(count.multiple, std::abs(*known));
    constant = llvm::checkedMulAdd(count.constant, *known, start.constant);
  }
  if (!multiple || !constant)
    return {index, 1, 0};
  return {index, std::gcd(start.multiple, *multiple), *constant};
}

/// Builds the row and the column of `at`, in rows of `extent` elements.
static std::pair<Coordinate, Coordinate>
divide(const IndexMath &math, const Coordinate &at, OpFoldResult extent) {
  int64_t length = getKnown(extent).value_or(0);
  if (isZeroInteger(at.index))
    return {at, at};
  if (length <= 0) {
    // An extent may be zero where the result is not used.
    Value divisor =
        math.make<arith::MaxUIOp>(math.value(extent), math.constant(1));
    Value index = math.value(at.index);
    Value row = math.make<arith::DivUIOp>(index, divisor);
    return {{row, 1, 0}, {math.make<arith::RemUIOp>(index, divisor), 1, 0}};
  }
  OpFoldResult row =
      math.combine<arith::DivUIOp>(at.index, extent, std::divides<>());
  int64_t rest = llvm::mod(at.constant, length);
  if (at.multiple % length == 0)
    return {{row, at.multiple / length,
             llvm::divideFloorSigned(at.constant, length)},
            getCoordinate(math.fixed(rest))};
  return {{row, 1, 0},
          {math.combine<arith::RemUIOp>(at.index, extent, std::modulus<>()),
           std::gcd(at.multiple, length), rest}};
}

//===----------------------------------------------------------------------===//
// Axes
//===----------------------------------------------------------------------===//

Tile Tile::getPoint(const IndexMath &math, Sizes grid,
                    ArrayRef<OpFoldResult> indices) {
  Tile tile(math, std::move(grid));
  llvm::append_range(tile.origin, llvm::map_range(indices, getCoordinate));
  return tile;
}

Tile Tile::getAll(const IndexMath &math, Sizes grid) {
  Tile tile = getPoint(math, grid, Sizes(grid.size(), math.fixed(0)));
  for (auto [dim, size] : llvm::enumerate(grid))
    if (getStatic(size) != 1)
      tile.axes.push_back({size, unsigned(dim), math.fixed(1)});
  return tile;
}

Sizes Tile::getOrigin() const {
  return Sizes(llvm::map_range(origin, [](auto &at) { return at.index; }));
}

SmallVector<unsigned> Tile::getAxesAlong(unsigned dim) const {
  SmallVector<unsigned> along;
  for (auto [number, axis] : llvm::enumerate(axes))
    if (!axis.counter && axis.dim == dim)
      along.push_back(number);
  auto getLength = [&](unsigned axis) {
    return std::abs(getKnown(axes[axis].step)
                        .value_or(std::numeric_limits<int64_t>::max()));
  };
  llvm::sort(along, [&](unsigned lhs, unsigned rhs) {
    return std::pair(getLength(rhs), lhs) < std::pair(getLength(lhs), rhs);
  });
  return along;
}

unsigned Tile::countLoops() const {
  return llvm::count_if(axes, [](const Axis &axis) { return axis.counter; });
}

void Tile::makeLoop(unsigned number) {
  Axis &axis = axes[number];
  axis.counter = math->builder.getInsertionBlock()->addArgument(
      math->builder.getIndexType(), math->loc);
  origin[axis.dim] =
      advance(*math, origin[axis.dim], {axis.counter, 1, 0}, axis.step);
}

//===----------------------------------------------------------------------===//
// Reshaping
//===----------------------------------------------------------------------===//

void Tile::mergeWithNext(unsigned dim, OpFoldResult nextExtent) {
  origin[dim] = advance(*math, origin[dim + 1], origin[dim], nextExtent);
  origin.erase(origin.begin() + dim + 1);
  for (Axis &axis : axes) {
    if (axis.dim == dim)
      axis.step = math->multiply(axis.step, nextExtent);
    axis.dim -= axis.dim > dim;
  }
}

void Tile::insertDim(unsigned dim, Coordinate start) {
  origin.insert(origin.begin() + dim, start);
  for (Axis &axis : axes)
    axis.dim += axis.dim >= dim;
}

/// Whether the axes `inner` never leave the row that the origin is in, if `dim`
/// is cut into rows of `extent`.
bool Tile::staysInRow(unsigned dim, ArrayRef<unsigned> inner,
                      int64_t extent) const {
  int64_t period = std::gcd(origin[dim].multiple, extent);
  std::optional<int64_t> first = llvm::mod(origin[dim].constant, period);
  std::optional<int64_t> last = first;
  for (unsigned axis : inner) {
    std::optional<int64_t> size = getStatic(axes[axis].size);
    std::optional<int64_t> step = getKnown(axes[axis].step);
    if (!size || !step)
      return false;
    std::optional<int64_t> &end = *step < 0 ? first : last;
    end = llvm::checkedMulAdd(*size - 1, *step, *end);
    if (!end)
      return false;
  }
  return *first >= 0 && *last < period;
}

/// Cuts `dim` into rows of `extent`, which become a new dimension after it.
void Tile::cut(unsigned dim, OpFoldResult extent) {
  int64_t length = getKnown(extent).value_or(0);
  if (length == 1)
    return insertDim(dim + 1, getCoordinate(math->fixed(0)));
  auto crossesRows = [&](unsigned axis) {
    std::optional<int64_t> step = getKnown(axes[axis].step);
    return length > 0 && step && *step % length == 0;
  };

  // An axis that fills several rows becomes one across them and one along them.
  for (unsigned number = 0; number < axes.size(); ++number) {
    Axis axis = axes[number];
    int64_t size = getStatic(axis.size).value_or(0);
    int64_t step = getKnown(axis.step).value_or(0);
    if (axis.counter || axis.dim != dim || step == 0 || length % step != 0)
      continue;
    int64_t inRow = length / std::abs(step);
    if (inRow <= 1 || size <= inRow || size % inRow != 0)
      continue;
    axes[number].size = math->fixed(inRow);
    axes.insert(axes.begin() + number,
                {math->fixed(size / inRow), dim, math->fixed(step * inRow)});
  }

  SmallVector<unsigned> inner = getAxesAlong(dim);
  llvm::erase_if(inner, crossesRows);
  for (; !inner.empty() && (length <= 0 || !staysInRow(dim, inner, length));
       inner.erase(inner.begin()))
    makeLoop(inner.front());

  auto [row, column] = divide(*math, origin[dim], extent);
  origin[dim] = row;
  insertDim(dim + 1, column);
  for (unsigned axis : inner)
    axes[axis].dim = dim + 1;
  for (unsigned axis : getAxesAlong(dim))
    axes[axis].step = math->fixed(*getKnown(axes[axis].step) / length);
}

/// Whether two lists of sizes are known to have the same product.
static bool haveSameProduct(ArrayRef<OpFoldResult> lhs,
                            ArrayRef<OpFoldResult> rhs) {
  auto factorize = [](ArrayRef<OpFoldResult> sizes) {
    std::pair<uint64_t, SmallVector<Value>> factors = {1, {}};
    for (OpFoldResult size : sizes) {
      if (std::optional<int64_t> known = getConstantIntValue(size))
        factors.first *= *known;
      else
        factors.second.push_back(cast<Value>(size));
    }
    return factors;
  };
  auto [left, leftValues] = factorize(lhs);
  auto [right, rightValues] = factorize(rhs);
  return left == right &&
         std::is_permutation(leftValues.begin(), leftValues.end(),
                             rightValues.begin(), rightValues.end());
}

/// The lengths of the shortest ends of two grids that hold the same elements.
static std::pair<size_t, size_t> findLastGroup(ArrayRef<OpFoldResult> from,
                                               ArrayRef<OpFoldResult> to) {
  for (size_t old = 1; old < from.size(); ++old)
    for (size_t made = 1; made < to.size(); ++made)
      if (haveSameProduct(from.take_back(old), to.take_back(made)) ||
          haveSameProduct(from.drop_back(old), to.drop_back(made)))
        return {old, made};
  return {from.size(), to.size()};
}

/// Each group of dimensions is merged into one and cut again. The groups are as
/// small as possible, since merging forgets that an axis stays in its row.
void Tile::reshape(const Sizes &to) {
  if (grid == to)
    return;
  auto isUnit = [](OpFoldResult size) { return isOneInteger(size); };
  for (ArrayRef<OpFoldResult> old = grid, made = to; !old.empty();) {
    auto [merged, cuts] = findLastGroup(old, made);
    unsigned dim = old.size() - merged;
    for (OpFoldResult extent : old.take_back(merged - 1))
      mergeWithNext(dim, extent);
    for (auto group = made.take_back(cuts); group.size() > 1;
         group = group.drop_back()) {
      if (!llvm::all_of(group.drop_back(), isUnit))
        cut(dim, group.back());
      else
        insertDim(dim, getCoordinate(math->fixed(0)));
    }
    old = old.drop_back(merged);
    made = made.drop_back(cuts);
  }
  grid = to;
}

bool Tile::canReshapeWithoutLoops(const Sizes &to) const {
  if (grid == to || axes.empty())
    return true;
  Tile trial = *this;
  trial.reshape(to);
  return trial.countLoops() == countLoops();
}

//===----------------------------------------------------------------------===//
// Other views
//===----------------------------------------------------------------------===//

void Tile::place(Sizes to, ArrayRef<OpFoldResult> offsets,
                 ArrayRef<OpFoldResult> steps, ArrayRef<unsigned> dims) {
  SmallVector<Coordinate, 4> moved(llvm::map_range(offsets, getCoordinate));
  for (auto [dim, at] : llvm::zip_first(dims, origin))
    moved[dim] = advance(*math, moved[dim], at, steps[dim]);
  moved.push_back(origin.back());
  for (Axis &axis : axes) {
    if (axis.counter)
      continue;
    bool countsPieces = axis.dim == dims.size();
    axis.dim = countsPieces ? offsets.size() : dims[axis.dim];
    if (!countsPieces)
      axis.step = math->multiply(axis.step, steps[axis.dim]);
  }
  origin = std::move(moved);
  grid = std::move(to);
}

void Tile::shift(Sizes to, ArrayRef<OpFoldResult> offsets,
                 ArrayRef<OpFoldResult> strides) {
  for (auto [offset, stride] : llvm::zip_equal(offsets, strides))
    origin[0] = advance(*math, origin[0], getCoordinate(offset), stride);
  grid = std::move(to);
}

void Tile::stride(Sizes to, OpFoldResult offset,
                  ArrayRef<OpFoldResult> strides) {
  Coordinate row = getCoordinate(offset);
  for (auto [dim, stride] : llvm::enumerate(strides)) {
    // A slice cannot have a step of zero.
    if (getKnown(stride).value_or(0) == 0)
      for (unsigned axis : getAxesAlong(dim))
        makeLoop(axis);
    row = advance(*math, row, origin[dim], stride);
  }
  for (Axis &axis : axes) {
    if (axis.counter)
      continue;
    bool countsPieces = axis.dim == strides.size();
    if (!countsPieces)
      axis.step = math->multiply(axis.step, strides[axis.dim]);
    axis.dim = countsPieces;
  }
  origin = {row, origin.back()};
  grid = std::move(to);
  mayOverlapAskew = true;
}

void Tile::lookUp(Sizes to, Value list) {
  // If only this list makes loops, a row that it repeats is overwritten
  // element for element, whichever axes are outside them.
  mayOverlapAskew |= countLoops() != 0;
  for (unsigned axis : getAxesAlong(0))
    makeLoop(axis);
  origin[0] = getCoordinate(extractIndex(*math, list, origin[0].index));
  grid = std::move(to);
}

//===----------------------------------------------------------------------===//
// Slices
//===----------------------------------------------------------------------===//

/// How many axes at the end of `along` make up one evenly spaced run.
size_t Tile::measureRun(ArrayRef<unsigned> along) const {
  size_t run = !along.empty();
  for (; run < along.size(); ++run) {
    const Axis &inner = axes[along[along.size() - run]];
    const Axis &outer = axes[along[along.size() - run - 1]];
    std::optional<int64_t> size = getStatic(inner.size);
    std::optional<int64_t> step = getKnown(inner.step);
    std::optional<int64_t> reach =
        size && step ? llvm::checkedMul(*size, *step) : std::nullopt;
    if (!reach || reach != getKnown(outer.step))
      break;
  }
  return run;
}

/// Tries to cut `dim` so that the last `run` axes `along` it get a dimension of
/// their own.
bool Tile::cutOffRun(unsigned dim, ArrayRef<unsigned> along, size_t run) {
  std::optional<int64_t> extent = getStatic(grid[dim]);
  if (!extent || dim + 1 == grid.size())
    return false;
  int64_t length = *extent;
  for (unsigned axis : along.drop_back(run))
    length = std::gcd(length, getKnown(axes[axis].step).value_or(1));
  if (!staysInRow(dim, along.take_back(run), length))
    return false;
  cut(dim, math->fixed(length));
  grid[dim] = math->fixed(length);
  grid.insert(grid.begin() + dim, math->fixed(*extent / length));
  return true;
}

void Tile::makeSlice() {
  auto isShorter = [&](unsigned lhs, unsigned rhs) {
    constexpr int64_t kLong = std::numeric_limits<int64_t>::max();
    return getStatic(axes[lhs].size).value_or(kLong) <
           getStatic(axes[rhs].size).value_or(kLong);
  };
  // Accesses leave out the dimension of the pieces if it is 1.
  if (isOneInteger(grid.back()))
    for (unsigned axis : getAxesAlong(grid.size() - 1))
      makeLoop(axis);
  for (unsigned dim = grid.size(); dim > 0;) {
    SmallVector<unsigned> along = getAxesAlong(dim - 1);
    size_t run = measureRun(along);
    if (run == along.size())
      --dim;
    else if (!cutOffRun(dim - 1, along, run))
      makeLoop(*llvm::min_element(along, isShorter));
  }
  if (!mayOverlapAskew)
    return;

  bool precedesLoop = false;
  unsigned loops = countLoops();
  for (unsigned axis = axes.size(); axis-- > 0;) {
    if (precedesLoop && !axes[axis].counter)
      makeLoop(axis);
    precedesLoop |= bool(axes[axis].counter);
  }
  // A new loop may have left a gap in a run.
  if (countLoops() != loops)
    makeSlice();
}
