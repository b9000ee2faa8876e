//===- DefineStore.cpp - The class _store.Store ---------------------------===//
//
// Each method is a thin wrapper of the runtime's C API for parameters, tags and
// tables. For example, `store.read("w")` releases the GIL, takes the store's
// lock, calls `ballastStoreRead`, and copies the value that it shows.
//
// Descriptions cross as tuples, and the keys of tables as JSON lists. The
// public class `ballast.Store`, in _state.py, checks and converts the
// arguments.
//
//===----------------------------------------------------------------------===//

#include "Bindings/Interop/PyTorchCache.h"
#include "Runtime/API/Internal.h"
#include "Store.h"
#include "StoreModule.h"
#include "Support/Escape.h"
#include "ballast/Runtime/Access.h"
#include "ballast/Runtime/Cuda.h"
#include "ballast/Runtime/Declare.h"
#include "ballast/Runtime/Keys.h"

#include <algorithm>

using namespace ballast::python;
namespace nb = nanobind;
using Name = const std::string &;
using Names = std::vector<std::string>;

static std::shared_ptr<Store> createHost(int32_t threads) {
  BallastStore *handle = nullptr;
  check(ballastStoreCreateHost(threads, &handle));
  return std::make_shared<Store>(handle);
}

static std::shared_ptr<Store>
createCuda(const std::optional<nb::bytes> &library) {
  std::string path = library ? toPath(*library) : "";
  WithoutGil released;
  BallastStore *handle = nullptr;
  check(ballastStoreCreateCuda(path.empty() ? nullptr : path.c_str(), &handle));
  auto store = std::make_shared<Store>(handle);
  // Use the legacy default stream, which is PyTorch's default too. _streams.py
  // orders it after PyTorch's current one.
  check(ballastStoreUseCudaStream(handle, nullptr));
  ballastStoreSetOutOfMemoryHandler(handle, emptyPyTorchCache, nullptr);
  ballastStoreSetWarningHandler(handle, Warnings::add, &store->warnings);
  return store;
}

static Names takeWarnings(Store &store) { return store.warnings.take(); }

using Keys = std::unique_ptr<BallastKeys, Releaser<ballastKeysRelease>>;

static Keys parseKeys(Name table, const std::string &json) {
  BallastKeys *keys = nullptr;
  BallastStatus *status =
      ballastKeysParse(json.data(), std::ssize(json), &keys);
  if (ballast::Result<> parsed = ballast::asResult(status); !parsed)
    throw Error("table " + ballast::quoteText(table) + ": " + parsed.error());
  return Keys(keys);
}

/// The fields of `Declaration` in _declaring.py.
using Declaration = std::tuple<std::string, Names, std::string, Sizes, bool>;

/// The result points into `parameter`, and into `aliases`, which this fills.
static BallastParameterDeclaration convert(const Declaration &parameter,
                                           std::vector<const char *> &aliases) {
  const auto &[name, otherNames, element, shape, trainable] = parameter;
  aliases = toPointers(otherNames);
  BallastParameterDeclaration declaration{};
  declaration.name = terminated(name);
  declaration.element = parseElement(element);
  declaration.rank = static_cast<int32_t>(shape.size());
  declaration.shape = shape.data();
  declaration.frozen = !trainable;
  // Programs use signless integers such as `i64`, and share a parameter only if
  // its type is the same.
  declaration.signless = element.starts_with('I');
  declaration.aliasCount = static_cast<int32_t>(otherNames.size());
  declaration.aliases = aliases.data();
  return declaration;
}

static void declare(Store &store, const std::vector<Declaration> &parameters) {
  std::vector<BallastParameterDeclaration> declarations(parameters.size());
  std::vector<std::vector<const char *>> aliases(parameters.size());
  std::ranges::transform(parameters, aliases, declarations.begin(), convert);
  auto lock = store.lock();
  check(ballastStoreDeclare(store.get(), declarations.data(),
                            std::ssize(declarations), nullptr, 0));
}

static void declareTable(Store &store, const Declaration &table, Name keys,
                         const Array &fill) {
  std::vector<const char *> aliases;
  BallastParameterDeclaration declaration = convert(table, aliases);
  Keys parsed = parseKeys(declaration.name, keys);
  auto lock = store.lock();
  check(ballastStoreDeclareTable(store.get(), &declaration, parsed.get(),
                                 fill.data, fill.bytes()));
}

static void declareTag(Store &store, Name tag, const Names &covers,
                       bool verifyOnly, int place) {
  std::vector<const char *> names = toPointers(covers);
  BallastTagDeclaration declaration = {terminated(tag), std::ssize(covers),
                                       names.data(), verifyOnly,
                                       static_cast<BallastPlace>(place)};
  auto lock = store.lock();
  check(ballastStoreDeclare(store.get(), nullptr, 0, &declaration, 1));
}

static auto listParameters(Store &store) {
  std::vector<
      std::tuple<std::string, Names, std::string, Sizes, bool, bool, bool>>
      list;
  auto lock = store.lock();
  for (int64_t index = 0; index < ballastStoreParameterCount(store.get());
       ++index) {
    BallastParameterInfo info = ballastStoreParameter(store.get(), index);
    list.emplace_back(info.name,
                      Names(info.aliases, info.aliases + info.aliasCount),
                      ballastElementName(info.element),
                      Sizes(info.shape, info.shape + info.rank), info.trainable,
                      info.hasValue, info.isKeyed);
  }
  return list;
}

static auto listTags(Store &store) {
  std::vector<std::tuple<std::string, Names, bool, bool>> list;
  auto lock = store.lock();
  for (int64_t index = 0; index < ballastStoreTagCount(store.get()); ++index) {
    BallastTagInfo info = ballastStoreTag(store.get(), index);
    list.emplace_back(info.name,
                      Names(info.covers, info.covers + info.coverCount),
                      info.verifyOnly, info.hasBackup);
  }
  return list;
}

/// Copies the value that `ballastStoreRead` or `ballastStorePeek` shows.
template <auto Show, typename... Texts>
static Array copyShown(Store &store, const Texts &...names) {
  auto lock = store.lock();
  BallastTensor shown;
  check(Show(store.get(), terminated(names)..., &shown));
  return Array(shown, nullptr).copy();
}

/// A value that overlaps the parameter is copied first, since the write could
/// otherwise change its own source. `name` has to be the canonical name.
static void writeValue(Store &store, Name name, const Array &value) {
  value.requireHost();
  auto lock = store.lock();
  auto bound = store.bound.find(name);
  bool overlaps = bound != store.bound.end() && bound->second.mayOverlap(value);
  Array dense = overlaps ? value.copy() : value.dense();
  BallastTensor tensor = dense.tensor();
  check(ballastStoreWrite(store.get(), terminated(name), &tensor));
}

/// `name` has to be the parameter's canonical name.
static void bindTensor(Store &store, Name name, Array value,
                       bool reportsWrites) {
  auto refuse = [&](const std::string &cause) {
    throw Error("cannot bind parameter " + ballast::quoteText(name) +
                " to a tensor that " + cause);
  };
  if (value.isReadOnly)
    refuse("is read-only");
  if (!value.isDense())
    refuse("is not contiguous");
  if (value.device != ballastStoreCudaDevice(store.get()))
    refuse("is not on the store's device");
  auto lock = store.lock();
  BallastTensor tensor = value.tensor();
  check(
      ballastStoreBind(store.get(), terminated(name), &tensor, reportsWrites));
  // The tensor that was bound before moves into `value`, so that it is released
  // only after the lock is. Releasing it may run Python code.
  if (auto [entry, isNew] = store.bound.try_emplace(name, value); !isNew)
    std::swap(entry->second, value);
}

/// Forgets the memory that a parameter is bound to, and lets go of its tensor.
static void unbind(Store &store, Name name) {
  // This is released after the lock, as in `bindTensor`.
  decltype(store.bound)::node_type old;
  auto lock = store.lock();
  check(ballastStoreUnbind(store.get(), terminated(name),
                           "its tensor has moved"));
  old = store.bound.extract(name);
}

/// Lets go of the parameter's tensor too. Returns the id for `reinstate`.
static int64_t withdraw(Store &store, Name name) {
  // This is released after the lock, as in `bindTensor`.
  decltype(store.bound)::node_type old;
  auto lock = store.lock();
  int64_t id = 0;
  check(ballastStoreWithdraw(store.get(), terminated(name), &id));
  old = store.bound.extract(name);
  return id;
}

static void reinstate(Store &store, int64_t id) {
  auto lock = store.lock();
  check(ballastStoreReinstate(store.get(), id));
}

/// Wraps a function of the runtime that changes what a tag covers.
template <auto Function, typename... Texts>
static void over(Store &store, const Names &covers, const Texts &...tags) {
  std::vector<const char *> names = toPointers(covers);
  auto lock = store.lock();
  check(Function(store.get(), names.data(), std::ssize(covers),
                 terminated(tags)...));
}

static Sizes findRowsLocked(Store &store, Name table, Name keys,
                            int64_t count) {
  Sizes rows(count);
  check(ballastStoreFindRows(store.get(), terminated(table), keys.c_str(),
                             count, rows.data()));
  return rows;
}

static Sizes findRows(Store &store, Name table, Name keys, int64_t count) {
  auto lock = store.lock();
  return findRowsLocked(store, table, keys, count);
}

/// The caller holds the lock.
static BallastParameterInfo describe(Store &store, Name name) {
  BallastParameterInfo info;
  check(ballastStoreDescribe(store.get(), terminated(name), &info));
  return info;
}

static std::pair<std::string, Sizes> typeOf(Store &store, Name name) {
  auto lock = store.lock();
  BallastParameterInfo info = describe(store, name);
  return {ballastElementName(info.element),
          Sizes(info.shape, info.shape + info.rank)};
}

static Array gather(Store &store, Name table, Name keys, int64_t count) {
  auto lock = store.lock();
  Sizes rows = findRowsLocked(store, table, keys, count);
  BallastParameterInfo info = describe(store, table);
  Sizes shape(info.shape, info.shape + info.rank);
  shape.front() = count;
  Array result = Array::allocate(info.element, shape);
  BallastTensor tensor = result.tensor();
  check(ballastStoreReadRows(store.get(), table.c_str(), rows.data(), count,
                             &tensor));
  return result;
}

static void update(Store &store, Name table, Name keys, int64_t count,
                   const Array &values) {
  values.requireHost();
  Array dense = values.dense();
  BallastTensor tensor = dense.tensor();
  auto lock = store.lock();
  Sizes rows = findRowsLocked(store, table, keys, count);
  check(ballastStoreWriteRows(store.get(), table.c_str(), rows.data(), count,
                              &tensor));
}

/// Returns a table's keys as a JSON list. The runtime gives each key as JSON.
static std::string listKeys(Store &store, Name table) {
  auto lock = store.lock();
  BallastKeyBinding *bound = nullptr;
  check(ballastStoreBindKeys(store.get(), terminated(table), &bound));
  std::unique_ptr<BallastKeyBinding, Releaser<ballastKeyBindingRelease>>
      binding(bound);
  std::string list = "[";
  for (int64_t row = 0, rows = describe(store, table).shape[0]; row < rows;
       ++row) {
    const char *key = nullptr;
    check(ballastKeyBindingKey(bound, row, &key));
    list.append(row == 0 ? "" : ",").append(key);
  }
  return list + "]";
}

/// Wraps a function of the runtime that takes a store and some names.
template <auto Function, typename... Texts>
static void byName(Store &store, const Texts &...names) {
  auto lock = store.lock();
  check(Function(store.get(), terminated(names)...));
}

template <auto Function>
static void byPath(Store &store, const std::optional<nb::bytes> &bytes) {
  std::string path = bytes ? toPath(*bytes) : "";
  WithoutGil released;
  auto lock = store.lock();
  check(Function(store.get(), bytes ? path.c_str() : nullptr));
}

static void markWritten(Store &store, Name name) {
  auto lock = store.lock();
  auto found = store.bound.find(name);
  if (found == store.bound.end())
    throw Error("parameter " + ballast::quoteText(name) +
                " is not bound to a tensor");
  check(ballastStoreMarkWritten(store.get(), name.c_str(), 0,
                                found->second.bytes()));
}

static void markTrained(Store &store) {
  auto lock = store.lock();
  ballastStoreMarkTrained(store.get());
}

static void overwriteInPlace(Store &store, bool overwrite) {
  auto lock = store.lock();
  ballastStoreOverwriteInPlace(store.get(), overwrite);
}

static void setTagBudget(Store &store, int place, int64_t bytes) {
  auto lock = store.lock();
  check(ballastStoreSetTagBudget(store.get(), static_cast<BallastPlace>(place),
                                 bytes));
}

static void useStream(Store &store, uintptr_t stream) {
  auto lock = store.lock();
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void *handle = reinterpret_cast<void *>(stream);
  check(ballastStoreUseCudaStream(store.get(), handle));
}

static auto readStats(Store &store) {
  auto lock = store.lock();
  BallastStats stats = ballastStoreStats(store.get());
  return std::tuple(stats.backupBytes, stats.restoreBytes, stats.copyBytes,
                    stats.snapshotPeakBytes, stats.transferNanoseconds);
}

void ballast::python::defineStore(nb::module_ &module) {
  using Text = std::string;
  nb::class_<Store>(module, "Store")
      .def_static("on_host", createHost)
      .def_static("on_cuda", createCuda)
      .def_prop_ro(
          "device",
          [](Store &store) { return ballastStoreCudaDevice(store.get()); })
      .def("take_warnings", takeWarnings)
      .def("declare", declare, ReleasesGil())
      .def("declare_table", declareTable, ReleasesGil())
      .def("declare_tag", declareTag, ReleasesGil())
      .def("parameters", listParameters, ReleasesGil())
      .def("type_of", typeOf, ReleasesGil())
      .def("tags", listTags, ReleasesGil())
      .def("read", copyShown<ballastStoreRead, Text>, ReleasesGil())
      .def("write", writeValue, ReleasesGil())
      .def("bind", bindTensor, ReleasesGil())
      .def("unbind", unbind, ReleasesGil())
      .def("withdraw", withdraw, ReleasesGil())
      .def("reinstate", reinstate, ReleasesGil())
      .def("cover", over<ballastStoreCover, Text>, ReleasesGil())
      .def("backup_over", over<ballastStoreBackupOver, Text>, ReleasesGil())
      .def("copy_over", over<ballastStoreCopyOver, Text, Text>, ReleasesGil())
      .def("mark_written", markWritten, ReleasesGil())
      .def("mark_trained", markTrained, ReleasesGil())
      .def("swap", byName<ballastStoreSwap, Text, Text>, ReleasesGil())
      .def("backup", byName<ballastStoreBackup, Text>, ReleasesGil())
      .def("restore", byName<ballastStoreRestore, Text>, ReleasesGil())
      .def("copy", byName<ballastStoreCopy, Text, Text>, ReleasesGil())
      .def("drop", byName<ballastStoreDrop, Text>, ReleasesGil())
      .def("peek", copyShown<ballastStorePeek, Text, Text>, ReleasesGil())
      .def("release_parameters", byName<ballastStoreReleaseParameters>,
           ReleasesGil())
      .def("overwrite_in_place", overwriteInPlace, ReleasesGil())
      .def("set_tag_budget", setTagBudget, ReleasesGil())
      .def("set_tag_folder", byPath<ballastStoreSetTagFolder>)
      .def("trace", byPath<ballastStoreTrace>)
      .def("use_stream", useStream, ReleasesGil())
      .def("stats", readStats, ReleasesGil())
      .def("keys", listKeys, ReleasesGil())
      .def("find_rows", findRows, ReleasesGil())
      .def("gather", gather, ReleasesGil())
      .def("update", update, ReleasesGil());
}
