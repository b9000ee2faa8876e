//===- Pickle.h - A Python pickle as a graph of values ----------*- C++ -*-===//
//
// Parsing imports and calls nothing. Where Python would call a class or a
// function, the graph has a `Call` node with the callee and the arguments. The
// graph may have cycles and shared nodes.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_CHECKPOINT_FORMATS_TORCH_PICKLE_H
#define BALLAST_LIB_CHECKPOINT_FORMATS_TORCH_PICKLE_H

#include "ballast/Checkpoint/StoredTensor.h"

#include <deque>
#include <memory_resource>

namespace ballast::pickle {

inline constexpr size_t maxValues = 25'000'000;
/// The limit on lists, sets, dictionaries and calls together.
inline constexpr size_t maxObjects = 5'000'000;

/// The order matters: the accessors of `Value` test for ranges of kinds.
enum class Kind : uint8_t {
  /// The result of an index or a key that does not exist.
  Absent,
  None,
  Bool,
  Int,
  Float,
  // The next four kinds have `text`.
  //
  // A BigInt is an integer beyond 64 bits, in little-endian two's complement.
  BigInt,
  String,
  Bytes,
  /// A class or a function, as "module.name".
  Global,
  // The next two kinds have `items`.
  Tuple,
  /// A persistent id: a tuple that refers to something outside the pickle, such
  /// as a storage.
  Persistent,
  // The remaining kinds have `items` and an `object`.
  List,
  Set,
  Dict,
  Call,
};

struct Object;

/// A handle to a node, valid while its pickle lives. An accessor that does not
/// apply to the kind returns an empty or absent result, so a chain such as
/// `value.arguments()[0].text()` needs no check at each step.
struct Value {
  std::string_view text() const;
  /// The keys and values of a dictionary alternate.
  std::span<const Value> items() const;
  Value operator[](size_t index) const {
    std::span<const Value> all = items();
    return index < all.size() ? all[index] : Value();
  }
  /// Looks up a string key in a dictionary, in linear time.
  Value find(std::string_view key) const;
  /// Returns an address that is the same for all handles to one container or
  /// text. Returns null for a number.
  const void *identity() const;

  Value callee() const;
  Value arguments() const;
  /// What Python would pass to `__setstate__`.
  Value state() const;

  bool is(std::string_view string) const {
    return kind == Kind::String && text() == string;
  }
  bool isTrue() const {
    return (kind == Kind::Bool || kind == Kind::Int) && integer != 0;
  }
  bool isNone() const { return kind == Kind::None || kind == Kind::Absent; }
  /// Returns the value if it is an integer and not negative.
  std::optional<int64_t> count() const {
    return kind == Kind::Int && integer >= 0 ? std::optional(integer)
                                             : std::nullopt;
  }

  Kind kind = Kind::Absent;
  uint32_t size = 0;
  union {
    int64_t integer = 0;
    double real;
    const char *characters;
    const Value *values;
    Object *object;
  };
};

struct Object {
  std::vector<Value> items;
  Value callee, arguments, state;
  /// For a call with items, whether they were added as to a list, a set or a
  /// dictionary.
  Kind itemsOf = Kind::Absent;
  /// Whether Python would only allocate an instance of `callee`, with
  /// `__new__`. This is how it pickles an object unless the class says
  /// otherwise.
  bool isInstance = false;
};

struct Pickle {
  Value root;
  /// The length of the pickle in its file.
  int64_t bytes = 0;
  /// All persistent ids, even those that cannot be reached from the root.
  std::vector<Value> persistents;
  std::unique_ptr<std::deque<Object>> objects;
  std::unique_ptr<std::pmr::monotonic_buffer_resource> arena;
};

/// Parses one pickle of protocol 2 to 5, from the byte `start` on. It reads at
/// most 64 KiB past the end of the pickle.
Result<Pickle> parse(const Storage &file, int64_t start);

Failure tooLarge();

inline std::string_view Value::text() const {
  if (kind < Kind::BigInt || kind > Kind::Global)
    return {};
  return {characters, size};
}

inline std::span<const Value> Value::items() const {
  if (kind >= Kind::List)
    return object->items;
  if (kind >= Kind::Tuple)
    return {values, size};
  return {};
}

inline Value Value::find(std::string_view key) const {
  if (kind == Kind::Dict)
    for (size_t at = 0; at + 1 < object->items.size(); at += 2)
      if (object->items[at].is(key))
        return object->items[at + 1];
  return {};
}

inline const void *Value::identity() const {
  if (kind >= Kind::List)
    return object;
  if (kind >= Kind::Tuple)
    return values;
  return text().data();
}

inline Value Value::callee() const {
  return kind == Kind::Call ? object->callee : Value();
}

inline Value Value::arguments() const {
  return kind == Kind::Call ? object->arguments : Value();
}

inline Value Value::state() const {
  return kind == Kind::Call ? object->state : Value();
}

/// Whether `value` is a call with that many arguments, and with no items or
/// state.
inline bool isBareCall(Value value, size_t arguments) {
  return value.kind == Kind::Call && value.arguments().size == arguments &&
         value.items().empty() && value.state().isNone();
}

} // namespace ballast::pickle

#endif // BALLAST_LIB_CHECKPOINT_FORMATS_TORCH_PICKLE_H
