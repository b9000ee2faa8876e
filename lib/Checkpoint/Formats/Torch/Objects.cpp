//===- Objects.cpp - Objects of classes that we do not know ---------------===//

#include "Objects.h"

#include "Rebuilder.h"

using namespace ballast;
using namespace ballast::pickle;

bool pickle::isUnknown(Value value) {
  if (value.kind == Kind::Global)
    return !isKnownGlobal(value);
  if (value.kind == Kind::Persistent)
    return !isTensor(value);
  return value.kind == Kind::Call && symbolOfCall(value) == Symbol::Unknown;
}

/// Whether the arguments are all the data that the object has.
static bool isMadeOfArguments(Value call) {
  return call.object->isInstance && call.items().empty() &&
         call.state().isNone();
}

std::optional<Contents> pickle::contentsOfObject(Value call) {
  if (call.kind != Kind::Call)
    return std::nullopt;
  if (isMadeOfArguments(call))
    return Contents{call.arguments().items()};
  if (!call.items().empty())
    return Contents{call.items(), call.object->itemsOf == Kind::Dict
                                      ? Contents::Structure::Mapping
                                      : Contents::Structure::Sequence};
  Value state = call.state();
  if (state.isNone())
    return std::nullopt;
  // An object with `__slots__` and no `__dict__` has the state (None, slots).
  if (state.kind == Kind::Tuple && state.size == 2 && state[0].isNone() &&
      state[1].kind == Kind::Dict)
    state = state[1];
  return contentsOf(state).value_or(Contents{{&call.object->state, 1}});
}

bool pickle::isIncidental(Value call) {
  std::string name = nameOf(call.callee()).value_or("");
  return name == "logging.getLogger" || name == "re._compile" ||
         name == "numpy.random._pickle.__generator_ctor" ||
         name == "numpy.random._pickle.__randomstate_ctor";
}

bool pickle::isBareFunctionCall(Value call) {
  if (call.kind != Kind::Call || nameOf(call) || contentsOfObject(call))
    return false;
  // Python's convention is all that tells a class from a function.
  std::string name = nameOf(call.callee()).value_or("");
  size_t first = name.find_first_not_of('_', name.rfind('.') + 1);
  return first == name.npos || name[first] < 'A' || name[first] > 'Z';
}

/// Calls `enter` once for each container or call that `start` leads to, and
/// goes inside those for which it returns true. `seen` collects them.
template <typename Enter>
static void traverse(Value start, std::unordered_set<const void *> &seen,
                     Enter enter) {
  std::vector<Value> pending;
  auto add = [&](Value value) {
    if (value.kind >= Kind::Tuple && seen.insert(value.identity()).second)
      pending.push_back(value);
  };
  add(start);
  while (!pending.empty()) {
    Value value = pending.back();
    pending.pop_back();
    if (!enter(value))
      continue;
    for (Value item : value.items())
      add(item);
    // A legacy file wraps the class of a module in a persistent id, which does
    // not stand for data.
    if (value.callee().kind != Kind::Persistent)
      add(value.callee());
    add(value.arguments());
    add(value.state());
  }
}

bool TensorSearch::reachesTensor(Value start) {
  bool found = start.kind == Kind::Persistent;
  std::unordered_set<const void *> seen;
  traverse(start, seen, [&](Value value) {
    found |= value.kind == Kind::Persistent || isTensor(value);
    return !found && !withoutTensors.contains(value.identity()) &&
           budget.spend(1 + value.items().size());
  });
  if (!found)
    withoutTensors.merge(seen);
  return found;
}

bool TensorSearch::passesTensor(Value call) {
  return (call.callee().kind != Kind::Persistent &&
          reachesTensor(call.callee())) ||
         (!isMadeOfArguments(call) && reachesTensor(call.arguments()));
}

static bool isUnknownCall(Value call) {
  return call.callee().kind != Kind::Absent && isUnknown(call);
}

std::set<std::string> pickle::listUnknownCalls(const Pickle &pickle) {
  std::set<std::string> names;
  std::unordered_set<const void *> callees;
  for (Object &object : *pickle.objects)
    if (Value call = {.kind = Kind::Call, .object = &object};
        !object.isInstance && isUnknownCall(call) && !nameOf(call) &&
        callees.insert(object.callee.identity()).second)
      names.insert(nameOf(object.callee).value_or("?"));
  return names;
}

std::optional<Value> pickle::findDiscardedCall(const Pickle &pickle) {
  std::unordered_set<const void *> kept;
  for (Object &object : *pickle.objects) {
    Value call = {.kind = Kind::Call, .object = &object};
    if (!isUnknownCall(call))
      continue;
    // Most pickles have no unknown call, and are spared this traversal.
    if (kept.empty())
      traverse(pickle.root, kept, [](Value) { return true; });
    if (!kept.contains(&object))
      return call;
  }
  return std::nullopt;
}
