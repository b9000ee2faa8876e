//===- Match.cpp - Which tensor each parameter takes ----------------------===//
//
// Compares the parameters of a store with the tensors of a checkpoint, by name,
// type and shape, without changing the store:
//
//   store                checkpoint           result
//   w : F32 [2, 3]       w : F32 [2, 3]       a Match
//   b : F32 [3]          b : F16 [3]          mismatched, unless `cast`
//   s : F32 []                                missing
//                        head : F32 [3]       unexpected
//
// Matching goes on after a mismatch, so that one report can list them all. For
// a sharded parameter, the whole tensor is checked and then cut to this rank's
// share.
//
//===----------------------------------------------------------------------===//

#include "Match.h"

#include "Assemble.h"
#include "Checkpoint/Ranks/RankShare.h"
#include "Checkpoint/Tensors/Pieces.h"
#include "Checkpoint/Tensors/Strides.h"
#include "Checkpoint/Tensors/Validation.h"
#include "Runtime/API/AsResult.h"
#include "Runtime/API/Internal.h"
#include "Support/ElementKind.h"
#include "Support/Escape.h"
#include "ballast/Runtime/Cast.h"
#include "ballast/Runtime/Ranks.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

using namespace ballast;

static std::string describe(BallastElement element, Sizes shape) {
  return std::string(ballastElementName(element)) + " " + formatShape(shape);
}

static std::vector<std::string_view>
namesOf(const BallastParameterInfo &parameter) {
  std::vector<std::string_view> names = {parameter.name};
  names.insert(names.end(), parameter.aliases,
               parameter.aliases + parameter.aliasCount);
  return names;
}

/// Whether casting `tensor`, the scale of a quantized weight, to `element`
/// would make one of its values zero or infinite, or saturate it. A tensor that
/// cannot be read passes here, and fails when it is loaded.
static bool isRuinedByCast(StoredTensor tensor, BallastElement element) {
  if (!tensor.data.storage || !ballastCanCast(element, BallastElementF64))
    return false;
  tensor.element = BallastElementF64;
  bool isRuined = false;
  std::vector<std::byte> narrow;
  std::vector<double> before, after;
  Result<> read =
      forEachPiece(tensor, [&](int64_t, std::span<std::byte> piece) {
        before.resize(piece.size() / sizeof(double));
        after.resize(before.size());
        narrow.resize(piece.size());
        std::memcpy(before.data(), piece.data(), piece.size());
        ballastCast(tensor.element, before.data(), element, narrow.data(),
                    std::ssize(before));
        ballastCast(element, narrow.data(), tensor.element, after.data(),
                    std::ssize(before));
        for (size_t index = 0; index < before.size(); ++index)
          isRuined |= std::isnormal(before[index]) &&
                      !(std::abs(after[index] / before[index] - 1) < 0.5);
        return Result<>();
      });
  return read && isRuined;
}

namespace {
class Matcher {
public:
  Matcher(BallastStore *store, const Checkpoint &checkpoint,
          const std::map<std::string, uint64_t> &digests, bool cast,
          LoadReport &report)
      : store(store), rank(ballastStoreRanks(store).rank),
        checkpoint(checkpoint), digests(digests), cast(cast), report(report),
        isExpected(checkpoint.tensors.size()) {
    for (const StoredTensor &tensor : checkpoint.tensors)
      scales.insert(tensor.scales.begin(), tensor.scales.end());
  }

  /// If `isWanted` is false, this only keeps the parameter's names from being
  /// reported as unexpected.
  Result<> match(const BallastParameterInfo &parameter, bool isWanted);
  Result<std::vector<Match>> finish();

private:
  /// Finds a tensor, and marks it as expected. Returns null if there is none.
  const StoredTensor *expect(std::string_view name);
  void mismatch(std::string_view name, const std::string &has,
                const std::string &wants, const std::string &advice = "") {
    report.mismatched.push_back(
        {std::string(name),
         "is " + has + ", but the parameter is " + wants + advice});
  }
  /// Returns `tensor`, cast if needed. If it does not fit, reports that and
  /// returns nothing.
  std::optional<StoredTensor> fit(StoredTensor tensor,
                                  const BallastParameterInfo &parameter,
                                  std::vector<int64_t> shape);
  /// Returns a scale of `tensor` for which the store has no parameter, or null.
  const std::string *findDroppedScale(const StoredTensor &tensor);
  /// Reports a mismatch and returns false if the file has the parameter in
  /// another layout than the program, such as dense against CSR.
  bool matchLayout(const BallastParameterInfo &parameter);
  Result<> checkCompound(const Compound &compound);
  Result<bool> equalsStore(const StoredTensor &tensor, const std::string &name);

  /// Replaces the whole tensors of a sharded parameter by this rank's shares.
  void cutShares(const BallastPartInfo &share,
                 std::vector<StoredTensor> &wholes);

  BallastStore *store;
  int32_t rank;
  const Checkpoint &checkpoint;
  const std::map<std::string, uint64_t> &digests;
  bool cast;
  LoadReport &report;
  std::vector<bool> isExpected;
  /// All names of the store's parameters, filled in on first use.
  std::set<std::string_view> declared;
  /// The tensors that scale a quantized weight.
  std::set<std::string_view> scales;
  /// Sorted by name, as the store's parameters are.
  std::vector<Match> matches;
  /// The program's compounds by name, and whether each has fitted so far.
  std::map<std::string, std::pair<Compound, bool>> compounds;
  /// For each sharded part of a compound, the tensor before it was cut to this
  /// rank's share. `checkCompound` needs whole parts.
  std::map<std::string, StoredTensor> uncut;
};
} // namespace

const StoredTensor *Matcher::expect(std::string_view name) {
  const StoredTensor *tensor = checkpoint.find(name);
  if (tensor)
    isExpected[tensor - checkpoint.tensors.data()] = true;
  return tensor;
}

const std::string *Matcher::findDroppedScale(const StoredTensor &tensor) {
  if (declared.empty() && !tensor.scales.empty())
    for (int64_t index = 0; index < ballastStoreParameterCount(store); ++index)
      for (std::string_view name : namesOf(ballastStoreParameter(store, index)))
        declared.insert(name);
  for (const std::string &scale : tensor.scales)
    if (!declared.contains(scale))
      return &scale;
  return nullptr;
}

std::optional<StoredTensor> Matcher::fit(StoredTensor tensor,
                                         const BallastParameterInfo &parameter,
                                         std::vector<int64_t> shape) {
  if (parameter.isKeyed && tensor.keys)
    shape.front() = -1;
  bool fits =
      std::ranges::equal(tensor.shape, shape, [](int64_t size, int64_t wanted) {
        return wanted < 0 || size == wanted;
      });
  bool isQuantized =
      parameter.compound &&
      parseLayout(parameter.compound->layout) == Layout::Quantized;
  bool hasType =
      tensor.element == parameter.element ||
      (parameter.signless && !isQuantized && isInteger(tensor.element) &&
       ballastElementBytes(tensor.element) ==
           ballastElementBytes(parameter.element));
  bool canCast =
      !isQuantized && ballastCanCast(tensor.element, parameter.element);
  const std::string *scale = hasType ? nullptr : findDroppedScale(tensor);
  bool isRuined = fits && !hasType && canCast && scales.contains(tensor.name) &&
                  isRuinedByCast(tensor, parameter.element);
  if (fits && (hasType || (cast && canCast && !scale && !isRuined))) {
    if (!hasType)
      tensor.element = parameter.element;
    return tensor;
  }
  std::string advice;
  if (fits && scale)
    advice = "; a cast would drop its scale " + quoteText(*scale) +
             ", so dequantize it first";
  else if (isRuined)
    advice = "; it is a scale, with values outside the range of that type";
  else if (fits && canCast)
    advice = "; --cast converts it";
  else if (parameter.isKeyed && !tensor.keys)
    advice = "; with no keys, a table loads by position";
  mismatch(tensor.name, describe(tensor.element, tensor.shape),
           describe(parameter.element, shape), advice);
  return std::nullopt;
}

bool Matcher::matchLayout(const BallastParameterInfo &parameter) {
  std::optional<Compound> wanted;
  bool *fits = nullptr;
  if (parameter.compound) {
    wanted = toCompound(*parameter.compound);
    auto [entry, isNew] = compounds.try_emplace(wanted->name, *wanted, true);
    fits = &entry->second.second;
    if (!isNew)
      return *fits;
  }
  for (std::string_view name : namesOf(parameter)) {
    if (wanted)
      name = name.substr(0, name.rfind('.'));
    const Compound *held = checkpoint.findCompound(name);
    const StoredTensor *dense = wanted ? expect(name) : nullptr;
    if (!dense && (!held || (wanted && held->format() == wanted->format())))
      continue;
    mismatch(name,
             held ? held->format() : describe(dense->element, dense->shape),
             wanted ? wanted->format()
                    : describe(parameter.element,
                               {parameter.shape, size_t(parameter.rank)}));
    if (held)
      for (const std::string &part : held->partNames())
        expect(part);
    if (fits)
      *fits = false;
    return false;
  }
  return true;
}

void Matcher::cutShares(const BallastPartInfo &share,
                        std::vector<StoredTensor> &wholes) {
  // First drop tensors that are only other names for the same data. Once cut,
  // each would have a storage of its own, and `assemble` would read them all
  // just to compare them.
  auto ties = std::ranges::unique(wholes, areOneTensor);
  wholes.erase(ties.begin(), ties.end());
  for (StoredTensor &tensor : wholes)
    tensor = cutShare(tensor, Distribution::of(share.sharding), rank);
}

Result<> Matcher::match(const BallastParameterInfo &parameter, bool isWanted) {
  bool fits = !isWanted || matchLayout(parameter);
  std::optional<uint64_t> digest;
  auto take = [&](std::string_view name, const int64_t *shape,
                  int32_t dims) -> std::optional<StoredTensor> {
    const StoredTensor *found = expect(name);
    if (!found || !isWanted)
      return std::nullopt;
    if (auto known = digests.find(parameter.part ? nameDigest(parameter, rank)
                                                 : found->name);
        known != digests.end())
      digest = known->second;
    else if (!found->data.storage)
      return std::nullopt;
    std::optional<StoredTensor> fitted =
        fit(*found, parameter, {shape, shape + dims});
    fits &= fitted.has_value();
    return fitted;
  };
  if (!fits)
    return {};

  std::vector<StoredTensor> wholes;
  std::vector<ViewTensor> viewTensors;
  for (std::string_view name : namesOf(parameter))
    if (auto tensor = take(name,
                           parameter.part ? parameter.part->wholeShape
                                          : parameter.requiredShape,
                           parameter.rank))
      wholes.push_back(std::move(*tensor));
  std::span views(parameter.views, parameter.viewCount);
  for (const BallastViewInfo &view : views)
    if (auto tensor = take(view.name, view.shape, view.rank))
      viewTensors.push_back({&view, std::move(*tensor)});
  if (!fits && parameter.compound)
    compounds.at(parameter.compound->name).second = false;
  if (!fits || !isWanted)
    return {};

  if (parameter.part && !wholes.empty()) {
    if (parameter.compound)
      uncut.emplace(parameter.name, wholes.front());
    cutShares(*parameter.part, wholes);
  }
  Result<std::optional<StoredTensor>> value = std::optional<StoredTensor>();
  if (digest && !wholes.empty())
    value = std::optional(wholes.front());
  else if (!digest && (!wholes.empty() || !viewTensors.empty()))
    value = assemble(parameter, wholes, viewTensors);
  if (!value)
    return value.failure();
  if (!*value) {
    if (viewTensors.empty() && !parameter.compound)
      report.missing.emplace_back(parameter.name);
    for (const BallastViewInfo &view : views)
      if (!viewTensors.empty() && !checkpoint.find(view.name))
        report.mismatched.push_back(
            {view.name, "is missing, but the other views of " +
                            quoteText(parameter.name) + " need it"});
    return {};
  }

  StoredTensor &tensor = **value;
  if (parameter.isKeyed != (tensor.keys != nullptr))
    report.warnings.push_back(
        quoteText(tensor.name) + " is loaded by position, since " +
        (tensor.keys ? "its parameter" : "it") + " has no keys");
  if (!parameter.isKeyed)
    tensor.keys = nullptr;
  matches.push_back({parameter.name, std::move(tensor), digest, nullptr,
                     !parameter.isKeyed && !parameter.compound});
  return {};
}

Result<bool> Matcher::equalsStore(const StoredTensor &tensor,
                                  const std::string &name) {
  Result<HostTensor> read = readTensor(tensor);
  BallastTensor held{};
  if (Result<> found =
          read ? asResult(ballastStoreRead(store, name.c_str(), &held))
               : read.failure();
      !found)
    return found.failure();
  return std::ranges::equal(
      read->data,
      std::span(static_cast<const std::byte *>(held.data), byteSize(held)));
}

Result<> Matcher::checkCompound(const Compound &compound) {
  std::vector<std::string> names = compound.partNames();
  std::vector<const StoredTensor *> parts;
  for (const std::string &name : names) {
    auto found = std::ranges::lower_bound(matches, name, {}, &Match::parameter);
    parts.push_back(found != matches.end() && found->parameter == name
                        ? &found->tensor
                        : nullptr);
    if (auto whole = uncut.find(name); whole != uncut.end())
      parts.back() = &whole->second;
  }
  if (std::ranges::count(parts, nullptr) == std::ssize(parts)) {
    report.missing.push_back(compound.name);
    return {};
  }
  if (Result<> whole = checkParts(compound, parts); !whole)
    return whole;
  if (compound.isSparse() || !digests.empty())
    return checkIndices(compound, parts);

  // Scales and zero points are in the program's quantized type, and compiled
  // into its code as constants, so the file has to agree with them.
  for (size_t index : {1, 2}) {
    Result<bool> equal = equalsStore(*parts[index], names[index]);
    if (!equal)
      return equal.failure();
    if (!*equal)
      report.mismatched.push_back(
          {names[index], "differs from the parameter's quantized type; "
                         "'ballast-checkpoint declare' prints the file's"});
  }
  return {};
}

Result<std::vector<Match>> Matcher::finish() {
  for (const auto &[name, entry] : compounds)
    if (entry.second)
      if (Result<> checked = checkCompound(entry.first); !checked)
        return checked.failure();
  for (const Compound &compound : checkpoint.compounds) {
    std::vector<const StoredTensor *> parts = checkpoint.partsOf(compound);
    if (std::ranges::any_of(parts, [&](const StoredTensor *part) {
          return isExpected[part - checkpoint.tensors.data()];
        }))
      continue;
    report.unexpected.push_back(compound.name);
    for (const StoredTensor *part : parts)
      expect(part->name);
  }
  for (size_t index = 0; index < isExpected.size(); ++index)
    if (!isExpected[index])
      report.unexpected.push_back(checkpoint.tensors[index].name);
  std::ranges::sort(report.missing);
  std::ranges::sort(report.unexpected);
  return std::move(matches);
}

Result<std::vector<Match>>
ballast::matchTensors(BallastStore *store, const BallastTagInfo *tag,
                      const Checkpoint &checkpoint,
                      const std::map<std::string, uint64_t> &digests, bool cast,
                      LoadReport &report) {
  std::set<std::string_view> covered;
  if (tag)
    covered.insert(tag->covers, tag->covers + tag->coverCount);
  Matcher matcher(store, checkpoint, digests, cast, report);
  for (int64_t index = 0, count = ballastStoreParameterCount(store);
       index < count; ++index) {
    BallastParameterInfo parameter = ballastStoreParameter(store, index);
    if (Result<> matched =
            matcher.match(parameter, !tag || covered.contains(parameter.name));
        !matched)
      return matched.failure();
  }
  return matcher.finish();
}
