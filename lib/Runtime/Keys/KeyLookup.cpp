//===- KeyLookup.cpp - From keys to rows and back -------------------------===//
//
// The embedder passes keys as JSON. Compiled code passes constant keys as JSON
// too, and other keys as a tensor on the store's device:
//
//   table keys   [[1, 2], [3, 4], "x"]
//   tensor       [[3, 4], [1, 2]] as tuples of width 2
//   rows         [1, 0]
//
// Lookups run on the host, so on a CUDA store keys and rows are copied over. A
// key that the table lacks is an error.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Program/Call.h"
#include "ballast/Runtime/Access.h"

#include <bit>

using namespace ballast::runtime;

/// Fails unless the parameter is a table.
static const Keys &keysOf(const Parameter &parameter) {
  if (!parameter.table)
    fail("parameter ", quote(parameter.name), " is not a table with keys");
  return *parameter.table->keys;
}

static int64_t rowOf(const Parameter &table, Key key) {
  if (std::optional<int64_t> row = keysOf(table).find(key))
    return *row;
  fail("table ", quote(table.name), " has no key ", describeKey(key));
}

static Key keyOf(const Parameter &table, int64_t row) {
  const Keys &keys = keysOf(table);
  if (row < 0 || row >= keys.count())
    fail("table ", quote(table.name), " has no row ", row, "; it has ",
         keys.count());
  return keys[row];
}

//===----------------------------------------------------------------------===//
// For the embedder
//===----------------------------------------------------------------------===//

struct BallastKeyBinding {
  /// Locks the store, and fails if the table's rows have moved since the
  /// binding was made.
  std::unique_lock<std::recursive_mutex> use() const {
    std::unique_lock lock = store->lockOrFail();
    if (table.table->moves != moves)
      fail("the keys of table ", quote(table.name),
           " were bound before a load moved its rows; bind them again");
    return lock;
  }

  std::shared_ptr<Store> store;
  const Parameter &table;
  /// `KeyedRows::moves` when the binding was made.
  uint64_t moves;
  /// The text that `ballastKeyBindingKey` last returned.
  std::string shown = {};
};

BallastStatus *ballastStoreBindKeys(BallastStore *store, const char *table,
                                    BallastKeyBinding **binding) {
  BALLAST_BEGIN_MAKING(binding, store, table);
  auto bind = [&](Store &state) {
    const Parameter &parameter = state.parameters.find(table);
    keysOf(parameter);
    *binding =
        new BallastKeyBinding{store->state, parameter, parameter.table->moves};
  };
  return withStore(store, bind, /*usesDevice=*/false);
}

void ballastKeyBindingRelease(BallastKeyBinding *binding) { delete binding; }

BallastStatus *ballastKeyBindingRow(BallastKeyBinding *binding, const char *key,
                                    int64_t *row) {
  BALLAST_REFUSE_NULL(binding, key, row);
  return toStatus([&] {
    std::string encoded = parseKey(key);
    std::unique_lock lock = binding->use();
    *row = rowOf(binding->table, encoded);
  });
}

BallastStatus *ballastKeyBindingKey(BallastKeyBinding *binding, int64_t row,
                                    const char **key) {
  BALLAST_BEGIN_MAKING(key, binding);
  return toStatus([&] {
    std::unique_lock lock = binding->use();
    binding->shown.clear();
    formatKey(binding->shown, keyOf(binding->table, row));
    *key = binding->shown.c_str();
  });
}

BallastStatus *ballastStoreFindRows(BallastStore *store, const char *table,
                                    const char *keys, int64_t count,
                                    int64_t *rows) {
  BALLAST_REFUSE_NULL(store, table, keys);
  if (count > 0)
    BALLAST_REFUSE_NULL(rows);
  auto find = [&](Store &state) {
    const Parameter &parameter = state.parameters.find(table);
    keysOf(parameter);
    int64_t listed = 0;
    parseKeyList(keys, [&](Key key) {
      if (int64_t row = rowOf(parameter, key); listed < count)
        rows[listed] = row;
      ++listed;
    });
    if (listed != count)
      fail("the list has ", listed, " keys, and not ", count);
  };
  return withStore(store, find, /*usesDevice=*/false);
}

//===----------------------------------------------------------------------===//
// For compiled code
//===----------------------------------------------------------------------===//

namespace {
/// A host copy of a tensor of `count` keys, in the encoding that
/// `BallastKeyForm` names. `width` is the length of a tuple, or the bytes of a
/// padded string.
class DenseKeys {
public:
  DenseKeys(int64_t form, int64_t count, int64_t width)
      : form(form), width(width),
        stride(form == BallastKeyStrings  ? width
               : form == BallastKeyTuples ? countBytes(8, Shape{width})
                                          : 8),
        bytes(countBytes(1, Shape{count, stride})), words((bytes + 7) / 8) {
    if (form < BallastKeyIntegers || form > BallastKeyStrings)
      fail("there is no form of keys number ", form);
  }

  void fetch(Device &device, const void *keys) {
    device.copy(words.data(), keys, bytes);
  }
  void send(Device &device, void *keys) const {
    device.copy(keys, words.data(), bytes);
  }

  /// Sets `key` to the encoding of the key at `index`.
  void get(int64_t index, std::string &key) {
    key.clear();
    if (form == BallastKeyIntegers) {
      encodeKey(key, words[index]);
    } else if (form == BallastKeyFloats) {
      encodeKey(key, std::bit_cast<double>(words[index]));
    } else if (form == BallastKeyTuples) {
      encodeKey(key, tuple(index));
    } else {
      std::string_view padded(text(index), width);
      encodeKey(key, padded.substr(0, padded.find_last_not_of('\0') + 1));
    }
  }

  /// Stores `key` at `index`, or returns false if the tensor cannot represent
  /// it.
  bool set(int64_t index, Key key) {
    if (form == BallastKeyTuples)
      return decodeTuple(key, tuple(index));
    if (form == BallastKeyStrings) {
      std::optional<std::string> value = decodeString(key);
      if (!value || std::ssize(*value) > width || value->ends_with('\0'))
        return false;
      std::ranges::copy(*value, text(index));
      return true;
    }
    std::optional<int64_t> word;
    if (form == BallastKeyIntegers)
      word = decodeInteger(key);
    else if (std::optional<double> value = decodeFloat(key))
      word = std::bit_cast<int64_t>(*value);
    words[index] = word.value_or(0);
    return word.has_value();
  }

  std::string describeForm() const {
    if (form == BallastKeyTuples)
      return join("a tuple of ", width, " i64");
    if (form == BallastKeyStrings)
      return join("a string of at most ", width, " bytes");
    return form == BallastKeyIntegers ? "an i64" : "an f64";
  }

private:
  std::span<int64_t> tuple(int64_t index) {
    return std::span(words).subspan(index * width, width);
  }
  char *text(int64_t index) {
    return reinterpret_cast<char *>(words.data()) + index * width;
  }

  int64_t form, width, stride, bytes;
  std::vector<int64_t> words;
};
} // namespace

static void sendRows(BallastCall *call, const std::vector<int64_t> &found,
                     int64_t *rows) {
  call->store.device.copy(rows, found.data(), found.size() * sizeof(int64_t));
}

int32_t ballastTableFindRows(BallastCall *call, int64_t parameter, int64_t form,
                             const void *keys, int64_t count, int64_t width,
                             int64_t *rows) {
  return call->attempt([&] {
    const Parameter &table = *call->program.parameters[parameter];
    DenseKeys dense(form, count, width);
    dense.fetch(call->store.device, keys);
    std::vector<int64_t> found(count);
    std::string key;
    for (int64_t index = 0; index < count; ++index) {
      dense.get(index, key);
      found[index] = rowOf(table, key);
    }
    sendRows(call, found, rows);
  });
}

int32_t ballastTableFindListed(BallastCall *call, int64_t parameter,
                               const char *jsonList, int64_t *rows) {
  return call->attempt([&] {
    const Parameter &table = *call->program.parameters[parameter];
    std::vector<int64_t> found;
    parseKeyList(jsonList,
                 [&](Key key) { found.push_back(rowOf(table, key)); });
    sendRows(call, found, rows);
  });
}

int32_t ballastTableGetKeys(BallastCall *call, int64_t parameter, int64_t form,
                            const int64_t *rows, int64_t count, int64_t width,
                            void *keys) {
  return call->attempt([&] {
    const Parameter &table = *call->program.parameters[parameter];
    DenseKeys dense(form, count, width);
    std::vector<int64_t> wanted(count);
    call->store.device.copy(wanted.data(), rows, count * sizeof(int64_t));
    for (int64_t index = 0; index < count; ++index)
      if (Key key = keyOf(table, wanted[index]); !dense.set(index, key))
        fail("key ", describeKey(key), " of table ", quote(table.name),
             " is not ", dense.describeForm());
    dense.send(call->store.device, keys);
  });
}
