//===- PlainData.h - Containers and scalars in a pickle ---------*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_FORMATS_TORCH_PLAINDATA_H
#define BALLAST_LIB_CHECKPOINT_FORMATS_TORCH_PLAINDATA_H

#include "Allowlist.h"
#include "Checkpoint/Formats/Numpy/NumpyArray.h"

namespace ballast::pickle {

inline constexpr size_t maxNesting = 64;

/// Bounds the work of walking a pickle. Without a bound, a few containers that
/// refer to each other repeatedly could stand for an exponential number of
/// entries.
class Budget {
public:
  /// Adds the steps that a pickle earns by its size. The pickles of one
  /// checkpoint share a budget.
  void admit(const Pickle &pickle) {
    left += 2 * pickle.bytes;
    bytes += pickle.bytes;
  }
  int64_t admittedBytes() const { return bytes; }

  /// Returns false once the budget is spent. A step is one value, or eight
  /// bytes of text.
  bool spend(size_t steps) {
    left -= steps;
    return !isSpent();
  }
  bool spendOnText(size_t bytes) { return spend(bytes / 8); }
  bool isSpent() const { return left < 0; }

private:
  int64_t left = 2'000'000, bytes = 0;
};

/// What a list, tuple, set, dictionary or namespace holds.
struct Contents {
  enum class Structure : uint8_t {
    Sequence,
    Set,
    Mapping,
    /// A mapping as a list of [key, value] pairs, which is how Python 2 wrote
    /// an `OrderedDict`.
    Pairs,
  };

  bool hasKeys() const { return structure >= Structure::Mapping; }
  size_t size() const {
    return items.size() / (structure == Structure::Mapping ? 2 : 1);
  }
  Value key(size_t index) const {
    return structure == Structure::Pairs ? items[index][0] : items[2 * index];
  }
  Value value(size_t index) const {
    if (structure == Structure::Pairs)
      return items[index][1];
    return items[structure == Structure::Mapping ? 2 * index + 1 : index];
  }

  std::span<const Value> items;
  Structure structure = Structure::Sequence;
};

/// Returns nothing if `value` is not a container.
std::optional<Contents> contentsOf(Value value);

/// Reads sizes or strides: a sequence of at most `maxTensorRank` integers, none
/// negative.
std::optional<std::vector<int64_t>> countsOf(Value value);

/// For a `bytes` or a `bytearray`, `textOfBytes` finds the node that holds its
/// text, which may be encoded, and `bytesOf` decodes that.
Value textOfBytes(Value value);
std::optional<std::string> bytesOf(Value value);

/// Returns NumPy's type string, such as "<f4", for a `numpy.dtype`.
std::optional<std::string> descrOf(Value type);

/// Returns a string unchanged, and any other scalar as Python prints it, except
/// that booleans are "true" and "false". A class, a function or a member of an
/// enum gives its name. Returns nothing for None, for a value that is not a
/// scalar, and for text of more than `maxBytes`.
std::optional<std::string> formatScalar(Value value, size_t maxBytes);

enum class Json : uint8_t {
  Any,
  /// Allows only what can be a table's key: finite numbers, strings and
  /// sequences.
  Key,
};

/// Appends `value` as JSON. Returns false if it is not plain data, or if `json`
/// would grow beyond `maxBytes`.
bool appendJson(std::string &json, Value value, Json allowed, size_t maxBytes,
                Budget &budget);

} // namespace ballast::pickle

#endif // BALLAST_LIB_CHECKPOINT_FORMATS_TORCH_PLAINDATA_H
