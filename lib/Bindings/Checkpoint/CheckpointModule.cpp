//===- CheckpointModule.cpp - The module ballast._checkpoint --------------===//
//
// Wraps the checkpoint library for _reading.py and _saving.py. A Checkpoint is
// opened from a file or made of Arrays. It can then be listed, read, loaded
// into a store, or written to a Destination:
//
//   checkpoint = Checkpoint.of_arrays([("w", array, None)], [], False)
//   Destination(b"model.safetensors", 0, True, False, {}).write(checkpoint)
//
// This module is separate from `_store` so that only checkpoints need libzip.
// _checkpoint.pyi has the types of the tuples that it returns.
//
//===----------------------------------------------------------------------===//

#include "CheckpointModule.h"
#include "Bindings/Store/Store.h"
#include "Checkpoint/Ranks/RankShare.h"
#include "Checkpoint/Save/Extras.h"
#include "Checkpoint/Save/Write.h"
#include "InMemory.h"
#include "Support/Escape.h"
#include "ballast/Checkpoint/Load.h"
#include "ballast/Checkpoint/Save.h"

#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>

using namespace ballast;
using namespace ballast::python;
namespace nb = nanobind;
using Pairs = std::vector<std::pair<std::string, std::string>>;
using TextMap = std::map<std::string, std::string>;

/// Lines cross as bytes, because they may hold a path in any encoding.
static nb::list toBytes(const std::vector<std::string> &lines) {
  nb::list list;
  for (const std::string &line : lines)
    list.append(nb::bytes(line.data(), line.size()));
  return list;
}

/// Opens a checkpoint. Then it renames the tensors, gives keys to some of them
/// by their new names, and casts the floats.
static Checkpoint openAndAdapt(const nb::bytes &bytes, bool skipUnknown,
                               bool withTags, const Pairs &prefixes,
                               const Pairs &keys,
                               const std::optional<std::string> &floatType) {
  std::string path = toPath(bytes);
  WithoutGil released;
  Checkpoint checkpoint = check(openCheckpoint(path, {skipUnknown, withTags}));
  std::vector<Renaming> renamings;
  for (const auto &[from, to] : prefixes)
    renamings.push_back({from, to});
  check(renameTensors(checkpoint, renamings));
  for (const auto &[name, list] : keys) {
    const StoredTensor *table = checkpoint.find(name);
    if (!table)
      throw Error("there are keys for " + quoteText(name) + ", but " +
                  quoteText(path) + " has no such tensor");
    checkpoint.tensors[table - checkpoint.tensors.data()].keys =
        std::make_shared<std::string>(list);
  }
  if (!keys.empty())
    check(normalizeKeys(checkpoint));
  if (floatType)
    check(castFloats(checkpoint, parseElement(*floatType)));
  return checkpoint;
}

static const StoredTensor &find(const Checkpoint &checkpoint,
                                const std::string &name) {
  const StoredTensor *tensor = checkpoint.find(name);
  if (!tensor)
    throw Error(quoteText(checkpoint.path) + " has no tensor " +
                quoteText(name));
  return *tensor;
}

static nb::list listTensors(const Checkpoint &checkpoint) {
  nb::list list;
  for (const StoredTensor &tensor : checkpoint.tensors) {
    nb::object sharing = nb::none();
    if (const std::optional<Sharing> &shared = tensor.sharing) {
      const StoredTensor *base = checkpoint.find(shared->base);
      sharing = nb::make_tuple(
          shared->base, shared->isTie, base && areOneTensor(*base, tensor),
          shared->baseElements, shared->offset, shared->strides);
    }
    list.append(nb::make_tuple(tensor.name, ballastElementName(tensor.element),
                               tensor.shape, tensor.data.storage != nullptr,
                               tensor.keys != nullptr, sharing));
  }
  return list;
}

static nb::list listCompounds(const Checkpoint &checkpoint) {
  nb::list list;
  for (const Compound &compound : checkpoint.compounds)
    list.append(nb::make_tuple(
        compound.name, std::string(nameOf(compound.layout)), compound.shape,
        compound.isCoalesced, compound.partNames()));
  return list;
}

static nb::dict listTags(const Checkpoint &checkpoint) {
  nb::dict tags;
  for (const SavedTag &tag : checkpoint.tags)
    tags[nb::cast(tag.name)] = selectTag(checkpoint, tag);
  return tags;
}

/// Reads the box with these offsets and sizes, or else the whole tensor.
static Array readArray(const Checkpoint &checkpoint, const std::string &name,
                       const std::optional<std::pair<Sizes, Sizes>> &part) {
  StoredTensor tensor = find(checkpoint, name);
  if (!tensor.data.storage)
    throw Error("cannot read " + quoteText(checkpoint.path) + ": " +
                tensorFailure(name, "it has no data").message);
  if (part) {
    Box box{part->first, part->second};
    Box whole = Distribution().boxOf(tensor.shape, 0);
    if (box.offsets.size() != tensor.shape.size() ||
        box.sizes.size() != tensor.shape.size() || box.intersect(whole) != box)
      throw Error(tensorFailure(name, "it has no such part").message);
    tensor = cutBox(tensor, box);
  }
  Array array = Array::allocate(tensor.element, tensor.shape);
  Result<> done = TensorReader(tensor).read(
      0, {array.data, static_cast<size_t>(array.bytes())});
  if (!done)
    throw Error("cannot read " + quoteText(checkpoint.path) + ": " +
                done.error());
  return array;
}

static Checkpoint withoutTags(Checkpoint checkpoint) {
  for (const SavedTag &tag : std::exchange(checkpoint.tags, {}))
    checkpoint.source.unopenedTags.push_back(tag.name);
  return checkpoint;
}

using NamedValues = std::vector<std::pair<std::string, StoredTensor>>;

/// A value that is listed under several names is saved as a tie.
static Checkpoint
describeValues(const NamedValues &values,
               const std::vector<std::pair<std::string, NamedValues>> &tags) {
  Checkpoint checkpoint;
  for (const auto &[name, value] : values)
    checkpoint.tensors.emplace_back(value).name = name;
  for (const auto &[name, own] : tags)
    checkpoint.tags.push_back({name, describeValues(own, {}), {}});
  return checkpoint;
}

/// Returns a table's keys as a JSON list. Opening a checkpoint does not check
/// keys, so this checks those of the one tensor.
static std::optional<std::string> readKeys(const Checkpoint &checkpoint,
                                           const std::string &name) {
  Checkpoint alone;
  alone.path = checkpoint.path;
  const StoredTensor &tensor =
      alone.tensors.emplace_back(find(checkpoint, name));
  check(normalizeKeys(alone));
  return tensor.keys ? std::optional(*tensor.keys) : std::nullopt;
}

static void addExtras(Checkpoint &checkpoint, const nb::bytes &bytes) {
  std::string path = toPath(bytes);
  WithoutGil released;
  check(keepExtras(path, checkpoint));
}

static void checkSparse(const Checkpoint &checkpoint, const std::string &name) {
  if (const Compound *compound = checkpoint.findCompound(name))
    check(checkIndices(*compound, checkpoint.partsOf(*compound)));
}

/// Returns the fields of `ballast.LoadReport`, and then the warnings.
static nb::tuple load(const Checkpoint &checkpoint, Store &store,
                      std::optional<std::string> tag, bool cast, bool strict,
                      bool map, bool verify) {
  LoadReport report;
  {
    WithoutGil released;
    auto lock = store.lock();
    // Mapping binds a parameter to the file, which would detach it from the
    // Python tensor that it is bound to.
    map = map && store.bound.empty();
    report =
        check(loadCheckpoint(store.get(), checkpoint,
                             {std::move(tag), cast, strict, map, {}, verify}));
  }
  nb::list merges;
  for (const auto &[name, merge] : report.merges)
    merges.append(
        nb::make_tuple(name, merge.replaced, merge.added, merge.kept));
  return nb::make_tuple(report.missing, report.unexpected, merges,
                        report.format(), report.missingTags,
                        toBytes(report.warnings));
}

namespace {
/// Where and how to save. The path is checked at once, so that a background
/// save reports a bad one to its caller.
struct SaveTarget {
  SaveTarget(const nb::bytes &bytes, int64_t maxShardBytes, bool withTags,
             bool repeatTies, const TextMap &metadata)
      : path(toPath(bytes)),
        options{maxShardBytes, withTags, repeatTies, metadata, {}} {
    check(checkDestination(path));
  }

  std::string path;
  SaveOptions options;
};
} // namespace

static void checkTensors(const SaveTarget &to, const Checkpoint &checkpoint) {
  check(checkDestination(to.path, checkpoint));
}

static void writeTensors(const SaveTarget &to, const Checkpoint &checkpoint) {
  check(writeCheckpoint(to.path, checkpoint, to.options));
}

static void writeWithRanks(const SaveTarget &to, const Checkpoint &checkpoint,
                           Ranks &ranks) {
  check(writeCheckpoint(ranks.group(), to.path, checkpoint, to.options));
}

static void writeStore(const SaveTarget &to, Store &store) {
  auto lock = store.lock();
  check(saveStore(store.get(), to.path, to.options));
}

/// Returns a function that waits for the save, and throws if it has failed.
static std::function<void()> startWritingStore(const SaveTarget &to,
                                               Store &store) {
  auto lock = store.lock();
  auto save = check(saveStoreInBackground(store.get(), to.path, to.options));
  return [outcome = save.share()] {
    WithoutGil released;
    check(outcome.get());
  };
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): nanobind declares it.
NB_MODULE(_checkpoint, module) {
  translateErrors();
  nb::module_::import_("ballast._store");
  defineRanks(module);
  defineValue(module);

  nb::class_<Checkpoint>(module, "Checkpoint")
      .def_static("open", openAndAdapt)
      .def_static("of_arrays", describeArrays, ReleasesGil())
      .def_static("of_values", describeValues)
      .def("tensors", listTensors)
      .def("compounds", listCompounds)
      .def("tags", listTags)
      .def("without_tags", withoutTags)
      .def_rw("metadata", &Checkpoint::metadata)
      .def("warnings",
           [](const Checkpoint &checkpoint) {
             return toBytes(checkpoint.warnings);
           })
      .def("missing_tags",
           [](const Checkpoint &checkpoint) {
             return checkpoint.source.missingTags;
           })
      .def("files",
           [](const Checkpoint &checkpoint) {
             return toBytes(checkpoint.source.files);
           })
      .def("keep_extras", addExtras)
      .def("read", readArray, nb::arg(), nb::arg().none() = nb::none(),
           ReleasesGil())
      .def("keys", readKeys, ReleasesGil())
      .def("check_sparse", checkSparse, ReleasesGil())
      .def("load_into", load);

  nb::class_<Alarm>(module, "Alarm")
      .def(nb::init<std::string>())
      .def("dismiss", &Alarm::dismiss);

  nb::class_<SaveTarget>(module, "Destination")
      .def(nb::init<const nb::bytes &, int64_t, bool, bool, const TextMap &>())
      .def("check", checkTensors, ReleasesGil())
      .def("write", writeTensors, ReleasesGil())
      .def("write_with_ranks", writeWithRanks, ReleasesGil())
      .def("write_store", writeStore, ReleasesGil())
      .def("start_writing_store", startWritingStore, ReleasesGil());
}
