//===- Entries.cpp - The named tensors in a pickle ------------------------===//
//
// Flattens the nested containers that `torch.save` was given, by a depth-first
// walk that joins their keys with dots:
//
//   {"model": {"fc": [w, b]}, "step": 7}
//
// becomes the tensors "model.fc.0" and "model.fc.1", and the metadata entry
// "step". The attributes of a tensor count as one more container below its
// name, and so does the data of an object of an unknown class (Objects.h). The
// walk keeps its own stack and charges a `Budget`, because the pickle is
// untrusted and may be deep, cyclic or heavily shared.
//
//===----------------------------------------------------------------------===//

#include "Entries.h"

#include "Objects.h"
#include "Support/Escape.h"

#include <algorithm>

using namespace ballast;
using namespace ballast::pickle;

/// A longer sequence of scalars, such as a history of losses, becomes one
/// metadata entry and not one for each item.
static constexpr size_t maxScalarsOfSequence = 16;
static constexpr size_t maxAttributeBytes = 64 << 10;
/// What listing a tensor costs in steps of the budget, so that the budget also
/// bounds memory.
static constexpr size_t tensorCost = 16;
/// Objects often refer to each other in all directions, so that the paths
/// through them are far too many and too long to list. The walk enters one
/// object this often at most, and only up to this depth.
static constexpr size_t maxVisitsOfObject = 8;
static constexpr size_t maxDepthOfObject = maxNesting / 2;

namespace {
/// A container that the walk is inside.
struct Frame {
  Contents contents;
  /// The length of this container's own name, with its dot, within `name`.
  size_t prefixBytes;
  size_t next = 0;
  /// For a tensor's attributes, which of them are already in its `state`.
  std::vector<bool> isTaken = {};
  /// Set while the walk is in the attributes of a wrapper subclass, a tensor
  /// whose data is all in its attributes. The wrapper itself is listed, as a
  /// tensor with no data, only if those attributes hold no tensors.
  std::optional<StoredTensor> wrapper = {};
  size_t tensorsBefore = 0;
};

class EntryWalker {
public:
  EntryWalker(const Pickle &pickle, const Storages &storages,
              const EntryTarget &target)
      : pickle(pickle), listing(target.listing), budget(target.budget),
        rebuilder(storages, budget), search(budget) {}

  Result<> run(const std::optional<std::string> &rootName);

private:
  Result<> step();
  Result<> visit(Value value);
  Result<> visitRoot();
  Result<> visitUnknown(Value value);
  bool isInside(const Contents &contents) const;
  Result<> enter(Frame frame);
  Result<> addTensor(Value value);
  void warnOfAttributes(Value container);
  Frame takeAttributes(Contents attributes, StoredTensor *owner);
  Result<KeyList> readKeys(Value value);
  Result<KeyList> formatKeys(std::span<const Value> keys);
  Result<> checkCalls();

  const Pickle &pickle;
  Listing &listing;
  Budget &budget;
  Rebuilder rebuilder;
  TensorSearch search;
  std::unordered_map<const void *, size_t> visitsOfObjects;
  std::vector<Frame> path;
  std::string name;
  /// Holds each tensor state that is not a container, so that it can be walked
  /// as a sequence of one.
  std::deque<Value> loneStates;
  std::unordered_map<const void *, KeyList> keyLists;
};
} // namespace

Result<KeyList> EntryWalker::formatKeys(std::span<const Value> keys) {
  std::string json = "[";
  for (size_t index = 0; index < keys.size(); ++index) {
    json += index ? "," : "";
    if (appendJson(json, keys[index], Json::Key, maxHeaderBytes, budget))
      continue;
    if (json.size() > maxHeaderBytes)
      return tooManyKeys();
    return Failure{"its key " + std::to_string(index) +
                   " is not a finite number, a string or a tuple of those"};
  }
  json += ']';
  return KeyList{std::make_shared<std::string>(std::move(json)),
                 std::ssize(keys)};
}

Result<KeyList> EntryWalker::readKeys(Value value) {
  Symbol symbol = symbolOfCall(value);
  if (symbol == Symbol::NumpyArray || symbol == Symbol::NumpyBuffer) {
    Value objects;
    Result<NumpyArray> array = rebuilder.array(value, &objects);
    if (!array)
      return array.failure();
    if (objects.kind == Kind::List && array->shape.size() == 1)
      return formatKeys(objects.items());
    budget.spendOnText(array->data->size);
    return keysOf(*array);
  }
  if (isTensor(value)) {
    Result<Rebuilt> tensor = rebuilder.rebuild(value);
    if (!tensor)
      return tensor.failure();
    if (!tensor->compound)
      return keysOf(tensor->parts.front());
  } else if (std::optional<Contents> contents = contentsOf(value);
             contents && contents->structure == Contents::Structure::Sequence) {
    return formatKeys(contents->items);
  }
  return Failure{"keys come as a list, a tuple, an array or a dense tensor"};
}

bool EntryWalker::isInside(const Contents &contents) const {
  return contents.size() > 0 &&
         std::ranges::any_of(path, [&](const Frame &open) {
           return open.contents.items.data() == contents.items.data();
         });
}

Result<> EntryWalker::enter(Frame frame) {
  if (isInside(frame.contents)) {
    budget.spend(tensorCost);
    listing.warn("skipped " +
                 entryFailure(name.substr(0, name.size() - 1),
                              "it is a container that it is also inside")
                     .message);
    return {};
  }
  if (path.size() >= maxNesting)
    return entryFailure(name.substr(0, name.size() - 1),
                        "it is nested more than " + std::to_string(maxNesting) +
                            " deep");
  path.push_back(std::move(frame));
  return {};
}

/// Moves the attributes that are plain data into `owner->state`, and returns a
/// frame for walking the others.
Frame EntryWalker::takeAttributes(Contents attributes, StoredTensor *owner) {
  Frame frame = {attributes, name.size() + 1};
  if (!owner || !attributes.hasKeys() || !budget.spend(attributes.size()))
    return frame;
  frame.isTaken.resize(attributes.size());
  for (size_t index = 0; index < attributes.size(); ++index) {
    std::string_view key = attributes.key(index).text();
    std::string json;
    if (key.size() > maxNameBytes || !budget.spendOnText(key.size()) ||
        !isUtf8(key) || isKeyListName(key) ||
        !appendJson(json, attributes.value(index), Json::Any, maxAttributeBytes,
                    budget))
      continue;
    // This is how PyTorch marks a subclass as a parameter.
    if (key == "_is_param")
      owner->isParameter = json == "true";
    else
      owner->state.emplace(key, std::move(json));
    frame.isTaken[index] = true;
  }
  return frame;
}

Result<> EntryWalker::addTensor(Value value) {
  // An array of strings, such as the names of classes, is not a tensor.
  if (Symbol symbol = symbolOfCall(value);
      symbol == Symbol::NumpyArray || symbol == Symbol::NumpyBuffer) {
    if (Result<NumpyArray> array = rebuilder.array(value);
        array && array->isText()) {
      listing.leaveOut(name);
      return {};
    }
  }
  Result<Rebuilt> rebuilt = rebuilder.rebuild(value);
  if (!rebuilt)
    return rebuilder.metUnknown() ? listing.skipOrRefuse(name, rebuilt.error())
                                  : tensorFailure(name, rebuilt.error());
  budget.spend(tensorCost + rebuilt->parts.size());
  std::span<StoredTensor> values = rebuilt->valueParts();
  StoredTensor *owner =
      values.empty() || rebuilt->isWrapper ? nullptr : &values.front();
  std::vector<Frame> frames;
  for (const Value &state : rebuilt->states)
    if (std::optional<Contents> attributes = contentsOf(state))
      frames.push_back(takeAttributes(*attributes, owner));
    else if (!state.isNone())
      frames.push_back(
          takeAttributes({{&loneStates.emplace_back(state), 1}}, nullptr));

  Result<> added;
  if (rebuilt->compound) {
    rebuilt->compound->name = name;
    added = listing.add(*rebuilt->compound, std::move(rebuilt->parts));
  } else if (rebuilt->isWrapper && !frames.empty()) {
    frames.front().wrapper = std::move(rebuilt->parts.front());
    frames.front().tensorsBefore = listing.tensorCount();
  } else {
    added = listing.add(name, std::move(rebuilt->parts.front()));
  }
  name += '.';
  for (Frame &frame : frames)
    if (added)
      added = enter(std::move(frame));
  return added;
}

/// Warns of attributes that a container has besides its items. PyTorch's
/// own "_metadata" holds only the versions of modules, and is dropped silently.
void EntryWalker::warnOfAttributes(Value container) {
  Value state = container.state();
  bool isStateWalked = symbolOfCall(container) == Symbol::Namespace ||
                       (isUnknown(container) && container.items().empty());
  if (state.isNone() || isStateWalked)
    return;
  std::optional<Contents> attributes = contentsOf(state);
  if (!attributes || !attributes->hasKeys()) {
    if (search.reachesTensor(state) && budget.spend(tensorCost))
      listing.warn("skipped " + entryFailure(name + "?",
                                             "it is the state of a container, "
                                             "and not an item")
                                    .message);
    return;
  }
  if (!budget.spend(attributes->size()))
    return;
  // Some subclasses of `dict` repeat each item as an attribute.
  auto repeatsItem = [&](size_t index) {
    Value item = container[2 * index + 1], value = attributes->value(index);
    return container[2 * index].is(attributes->key(index).text()) &&
           item.kind == value.kind && item.integer == value.integer;
  };
  for (size_t index = 0; index < attributes->size(); ++index)
    if (Value key = attributes->key(index);
        !key.is("_metadata") && !attributes->value(index).isNone() &&
        budget.spendOnText(key.text().size()) && !repeatsItem(index) &&
        budget.spend(tensorCost))
      listing.warn(
          "skipped " +
          entryFailure(name + std::string(key.text().substr(0, maxNameBytes)),
                       "it is an attribute of a container, and not an item")
              .message);
}

Result<> EntryWalker::visitUnknown(Value value) {
  budget.spend(tensorCost);
  if (isIncidental(value)) {
    listing.leaveOut(name);
    return {};
  }
  if (value.kind == Kind::Persistent || isKeyListName(name) ||
      isBareFunctionCall(value) ||
      (value.kind == Kind::Call && search.passesTensor(value)))
    return listing.skipOrRefuse(name, describeUnknown(value));
  bool hasTensor = search.reachesTensor(value);
  if (!hasTensor && budget.spendOnText(name.size()))
    listing.noteUnknown(name);
  if (std::optional<std::string> text = formatScalar(value, maxScalarBytes)) {
    budget.spendOnText(text->size());
    listing.addMetadata(name, *text);
    return {};
  }

  std::optional<Contents> contents = contentsOfObject(value);
  // A reference back to an owner adds nothing to what is being listed.
  if (contents && isInside(*contents))
    return {};
  if (!contents || path.size() >= maxDepthOfObject ||
      ++visitsOfObjects[value.identity()] > maxVisitsOfObject) {
    if (hasTensor)
      return listing.skipOrRefuse(
          name, "its objects are nested too deeply or shared too often");
    listing.leaveOut(name);
    return {};
  }
  name += '.';
  warnOfAttributes(value);
  return enter({*contents, name.size()});
}

Result<> EntryWalker::visit(Value value) {
  if (isUnknown(value))
    return visitUnknown(value);
  std::optional<Contents> contents = contentsOf(value);
  if (isKeyListName(name) && !value.isNone() &&
      !(contents && contents->hasKeys())) {
    auto known = keyLists.find(value.identity());
    if (known == keyLists.end() || !value.identity()) {
      Result<KeyList> keys = readKeys(value);
      if (!keys)
        return entryFailure(name, keys.error());
      known = keyLists.insert_or_assign(value.identity(), *keys).first;
    }
    budget.spend(tensorCost);
    return listing.addKeys(name, known->second);
  }
  if (contents && !contents->hasKeys() &&
      contents->size() > maxScalarsOfSequence &&
      budget.spend(contents->size()) &&
      std::ranges::all_of(contents->items, [](Value item) {
        return item.kind < Kind::Global;
      })) {
    if (std::string json;
        appendJson(json, value, Json::Any, maxScalarBytes, budget))
      listing.addMetadata(name, json);
    else
      listing.leaveOut(name);
    return {};
  }
  if (contents) {
    name += '.';
    warnOfAttributes(value);
    return enter({*contents, name.size()});
  }
  if (isTensor(value))
    return addTensor(value);
  if (symbolOfCall(value) == Symbol::Namespace)
    return listing.skipOrRefuse(name, "its state is not a container");
  if (std::optional<std::string> text = formatScalar(value, maxScalarBytes)) {
    budget.spendOnText(text->size());
    listing.addMetadata(name, *text);
  } else if (!value.isNone()) {
    listing.leaveOut(name);
  }
  return {};
}

/// Visits the next item of the innermost container, or leaves that container.
Result<> EntryWalker::step() {
  Frame &frame = path.back();
  name.resize(frame.prefixBytes);
  const Contents contents = frame.contents;
  if (frame.next == contents.size()) {
    Result<> added;
    if (frame.wrapper && listing.tensorCount() == frame.tensorsBefore)
      added = listing.add(name.substr(0, name.size() - 1),
                          std::move(*frame.wrapper));
    path.pop_back();
    return added;
  }
  size_t index = frame.next++;
  budget.spend(1);
  if (!frame.isTaken.empty() && frame.isTaken[index])
    return {};

  Value value = contents.value(index);
  if (!contents.hasKeys()) {
    name += std::to_string(index);
  } else if (Value key = contents.key(index); key.kind == Kind::String) {
    // Keep one byte more than the limit, so that a tensor with this name is
    // refused.
    name += key.text().substr(0, maxNameBytes + 1);
  } else if (std::optional<std::string> text =
                 formatScalar(key, maxNameBytes)) {
    name += *text;
  } else if (std::string json;
             appendJson(json, key, Json::Any, maxNameBytes, budget)) {
    name += json;
  } else if (!search.reachesTensor(key) && !search.reachesTensor(value)) {
    listing.leaveOut(name);
    return {};
  } else {
    return listing.skipOrRefuse(name + "?", isUnknown(key)
                                                ? describeUnknown(key)
                                                : "its key is not plain data");
  }
  budget.spendOnText(value.kind < Kind::Global ? name.size() - frame.prefixBytes
                                               : name.size());
  return visit(value);
}

/// Reports the unknown calls, and refuses one whose result is thrown away.
/// Python would still run it, which is how malicious code is hidden in a
/// checkpoint. A user who may later load the file in PyTorch should be told.
Result<> EntryWalker::checkCalls() {
  listing.noteCalls(listUnknownCalls(pickle));
  std::optional<Value> discarded = findDiscardedCall(pickle);
  if (!discarded)
    return {};
  std::string cause = "outside its entries, " + describeUnknown(*discarded);
  if (!listing.skipsUnknown())
    return Failure{cause + "; --skip-unknown skips it"};
  listing.warn(cause);
  return {};
}

/// Starts the walk of a pickle that is a whole checkpoint.
Result<> EntryWalker::visitRoot() {
  Value root = pickle.root;
  if (isTensor(root)) {
    name = "tensor";
    return addTensor(root);
  }
  std::optional<Contents> contents = contentsOf(root);
  if (isUnknown(root)) {
    // Even `skipUnknown` cannot skip the root, since nothing would be left. The
    // attributes of a module do not have the names that its user expects.
    contents = contentsOfObject(root);
    if (!contents || isModule(root) || search.passesTensor(root) ||
        !search.reachesTensor(root))
      return Failure{describeUnknown(root)};
  }
  if (!contents)
    return {};
  warnOfAttributes(root);
  return enter({*contents, 0});
}

Result<> EntryWalker::run(const std::optional<std::string> &rootName) {
  budget.admit(pickle);
  name = rootName.value_or("");
  Result<> status = rootName ? visit(pickle.root) : visitRoot();
  while (status && !path.empty() && !budget.isSpent())
    status = step();
  if (budget.isSpent())
    return Failure{"its pickle shares containers so often that it stands for "
                   "too many entries"};
  return status ? checkCalls() : status;
}

Result<> pickle::addEntries(const Pickle &pickle, const Storages &storages,
                            const EntryTarget &target) {
  return EntryWalker(pickle, storages, target).run(target.name);
}

Result<Checkpoint> pickle::listEntries(const Pickle &pickle,
                                       const Storages &storages,
                                       const OpenOptions &options) {
  Listing listing(options);
  Budget budget;
  Result<> added = addEntries(pickle, storages, {listing, budget});
  return added ? listing.take() : added.failure();
}
