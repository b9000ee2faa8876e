//===- Objects.h - Objects of classes that we do not know -------*- C++ -*-===//
//
// Checkpoints are full of objects from the program that saved them: settings,
// enums, subclasses of `dict`. A pickle stores such an object as the name of a
// class and some data. The data can be read without the class:
//
//   AttributeDict(lr=0.1)     the items       {"lr": 0.1}
//   Config(width=8)           the attributes  {"width": 8}
//   Pair(w, b), a namedtuple  the arguments   (w, b)
//
// The arguments of a function are different. Only the function knows what it
// makes of them, so a tensor among them cannot be listed.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_CHECKPOINT_FORMATS_TORCH_OBJECTS_H
#define BALLAST_LIB_CHECKPOINT_FORMATS_TORCH_OBJECTS_H

#include "PlainData.h"

#include <set>
#include <unordered_set>

namespace ballast::pickle {

/// Whether `value` is a name, a call or a persistent id that is not on the
/// allowlist.
bool isUnknown(Value value);

/// Returns the data of an unknown call: its items if it has any, or else its
/// state, or else the arguments of a plain instance. Returns nothing if it has
/// none of those.
std::optional<Contents> contentsOfObject(Value call);

/// Whether this makes one of a few objects that are common among settings, and
/// have nothing to do with a model's tensors, such as a logger.
bool isIncidental(Value call);

/// Whether this calls a function and gives the result no data, as `os.system`
/// in a malicious file does. Such a call is there only for what its code does.
bool isBareFunctionCall(Value call);

/// Tells which values lead to a tensor. A value that leads to none is searched
/// only once, however often it is asked about.
class TensorSearch {
public:
  explicit TensorSearch(Budget &budget) : budget(budget) {}

  /// Any persistent id counts as a tensor, since it stands for outside data.
  bool reachesTensor(Value value);
  /// Whether an unknown call passes a tensor to code, so that
  /// `contentsOfObject` does not account for it.
  bool passesTensor(Value call);

private:
  Budget &budget;
  std::unordered_set<const void *> withoutTensors;
};

/// Names the unknown functions and constructors that Python would call to load
/// the pickle. Making a plain instance and looking up a member of a class do
/// not count.
std::set<std::string> listUnknownCalls(const Pickle &pickle);

/// Finds an unknown call whose result is thrown away.
std::optional<Value> findDiscardedCall(const Pickle &pickle);

} // namespace ballast::pickle

#endif // BALLAST_LIB_CHECKPOINT_FORMATS_TORCH_OBJECTS_H
