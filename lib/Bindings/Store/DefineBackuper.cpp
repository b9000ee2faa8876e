//===- DefineBackuper.cpp - The class _store.Backuper ---------------------===//
//
// Wraps Runtime/Backuper/BackuperCalls.h for `ballast.TensorBackuper`, which
// lets only one thread at a time call these methods.
//
// Python keeps a record of each tag's names and types in a dictionary. A method
// that changes a tag also changes that dictionary. No bytecode runs between the
// two, so a KeyboardInterrupt cannot leave them at odds.
//
//===----------------------------------------------------------------------===//

#include "Bindings/Interop/HeldBytes.h"
#include "Bindings/Interop/PyTorchCache.h"
#include "Patch.h"
#include "Runtime/Backuper/BackuperCalls.h"
#include "Store.h"
#include "StoreModule.h"
#include "Support/CpuLimit.h"
#include "TensorExchange.h"

#include <numeric>

using namespace ballast::python;
namespace nb = nanobind;

namespace {
using Tracks = std::vector<BallastTrack *>;

struct LoanReleaser {
  void operator()(BallastLoan *loan) const { ballastLoanRelease(loan); }
};
using Loan = std::unique_ptr<BallastLoan, LoanReleaser>;

/// A track, with the form of the tensors that are lent for it. It is closed
/// once Python no longer holds it.
struct Track {
  Track() = default;
  Track(const Track &) = delete;
  Track &operator=(const Track &) = delete;
  /// The garbage collector may get here while another thread is in an op, so
  /// the backuper does the closing later. The GIL guards `unused`.
  ~Track() {
    if (handle)
      unused->push_back(handle);
  }

  BallastTrack *handle = nullptr;
  std::shared_ptr<Tracks> unused;
  Sizes shape, strides;
  nb::dlpack::dtype type;
};

/// The tensors of an op. Python keeps it for as long as they stay where they
/// are, and keeps its tracks alive.
struct Batch {
  /// A track, the track to restore from, an address and a device.
  using Item = std::tuple<Track *, std::optional<Track *>, uintptr_t, int32_t>;

  explicit Batch(const std::vector<Item> &items) {
    for (const auto &[track, saved, address, device] : items) {
      BallastTracked &tensor = tensors.emplace_back();
      tensor.track = track->handle;
      tensor.saved = saved ? (*saved)->handle : nullptr;
      move(tensors.size() - 1, address, device);
    }
  }

  void move(size_t index, uintptr_t address, int32_t device) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    tensors.at(index).data = reinterpret_cast<void *>(address);
    tensors[index].device = device;
  }

  /// Prepares an op, in which only these tensors are known to be unchanged.
  void promise(const std::vector<size_t> &unchanged) {
    for (BallastTracked &tensor : tensors)
      tensor.isUnchanged = tensor.isWritten = false;
    for (size_t index : unchanged)
      tensors.at(index).isUnchanged = true;
  }

  std::vector<size_t> writtenDespitePromise() const {
    std::vector<size_t> written;
    for (size_t index = 0; index < tensors.size(); ++index)
      if (tensors[index].isUnchanged && tensors[index].isWritten)
        written.push_back(index);
    return written;
  }

  std::vector<BallastTracked> tensors;
};

struct HeldLoan {
  Loan loan;
};

struct Backuper {
  Backuper(int32_t threads, bool checksSkipped, bool overwritesInPlace,
           const std::optional<nb::bytes> &library);

  /// Runs a C function on the backuper, without the GIL.
  template <typename Function, typename... Arguments>
  ballast::Result<> call(Function function, Arguments... arguments) {
    WithoutGil released;
    return ballast::asResult(function(handle.get(), arguments...));
  }

  std::string cudaLibrary;
  std::shared_ptr<Tracks> unusedTracks = std::make_shared<Tracks>();
  Warnings warnings;
  /// This member comes last, since its destructor may still warn.
  std::unique_ptr<BallastBackuper, Releaser<ballastBackuperRelease>> handle;
};
} // namespace

/// As `check`, but a lack of memory is Python's MemoryError.
static void require(const ballast::Result<> &result) {
  if (!result && result.error().find("out of memory") != std::string::npos) {
    PyErr_Format(PyExc_MemoryError, "%s", result.error().c_str());
    throw nb::python_error();
  }
  check(result);
}

Backuper::Backuper(int32_t threads, bool checksSkipped, bool overwritesInPlace,
                   const std::optional<nb::bytes> &library)
    : cudaLibrary(library ? toPath(*library) : "") {
  BallastBackuperOptions options{};
  options.threads = threads;
  options.checksSkipped = checksSkipped;
  options.overwritesInPlace = overwritesInPlace;
  options.cudaLibrary = library ? cudaLibrary.c_str() : nullptr;
  options.onOutOfMemory = emptyPyTorchCache;
  options.warn = Warnings::add;
  options.context = &warnings;
  BallastBackuper *created = nullptr;
  check(ballastBackuperCreate(&options, &created));
  handle.reset(created);
}

static std::vector<std::string> takeWarnings(Backuper &backuper) {
  return backuper.warnings.take();
}

/// `code` is DLPack's for the elements. Only `lendTensors` uses it.
static Track *openTrack(Backuper &backuper, const nb::bytes &name,
                        int64_t width, const Sizes &shape, const Sizes &strides,
                        uint8_t code) {
  auto track = std::make_unique<Track>();
  track->unused = backuper.unusedTracks;
  track->shape = shape;
  track->strides = strides;
  track->type = {code, static_cast<uint8_t>(8 * width), 1};
  int64_t bytes =
      std::accumulate(shape.begin(), shape.end(), width, std::multiplies<>());
  require(ballast::asResult(ballastBackuperOpenTrack(
      backuper.handle.get(), name.c_str(), bytes, width, &track->handle)));
  return track.release();
}

static void closeUnusedTracks(Backuper &backuper) {
  Tracks tracks = std::exchange(*backuper.unusedTracks, {});
  if (!tracks.empty())
    require(backuper.call(ballastBackuperCloseTracks, tracks.data(),
                          std::ssize(tracks)));
}

/// Brings `tags[name]` up to date after an op that was to change the tag, and
/// then reports the op's failure, if any.
static void record(Backuper &backuper, const ballast::Result<> &result,
                   int64_t tag, const nb::dict &tags, nb::handle name,
                   nb::handle newRecord) {
  if (!ballastBackuperHasTag(backuper.handle.get(), tag)) {
    if (tags.contains(name))
      nb::del(tags[name]);
  } else if (result) {
    tags[name] = newRecord;
  }
  require(result);
}

static void backup(Backuper &backuper, const Batch &batch, int64_t tag,
                   const nb::dict &tags, nb::handle name, nb::handle newRecord,
                   bool adds) {
  record(backuper,
         backuper.call(ballastBackuperBackup, tag, batch.tensors.data(),
                       std::ssize(batch.tensors), adds),
         tag, tags, name, newRecord);
}

static void copy(Backuper &backuper, int64_t source, int64_t tag,
                 const nb::dict &tags, nb::handle name, nb::handle newRecord) {
  record(backuper, backuper.call(ballastBackuperCopy, source, tag), tag, tags,
         name, newRecord);
}

static void drop(Backuper &backuper, int64_t tag, const nb::dict &tags,
                 nb::handle name, bool keepsMemory) {
  record(backuper, backuper.call(ballastBackuperDrop, tag, keepsMemory), tag,
         tags, name, nb::none());
}

static HeldBytes heldBytes(const std::shared_ptr<Backuper> &backuper,
                           int64_t tag, const Track &track) {
  return {[backuper, tag, handle = track.handle](int64_t offset,
                                                 std::span<std::byte> target) {
    return ballast::asResult(
        ballastBackuperRead(backuper->handle.get(), tag, handle, offset,
                            std::ssize(target), target.data()));
  }};
}

static void restore(Backuper &backuper, Batch &batch, int64_t tag) {
  require(backuper.call(ballastBackuperRestore, tag, batch.tensors.data(),
                        std::ssize(batch.tensors)));
}

static std::vector<uint64_t> hash(Backuper &backuper, const Batch &batch) {
  std::vector<uint64_t> digests(batch.tensors.size());
  require(backuper.call(ballastBackuperHash, batch.tensors.data(),
                        std::ssize(batch.tensors), digests.data()));
  return digests;
}

static std::vector<HeldLoan> lend(Backuper &backuper, int64_t tag,
                                  const std::vector<Track *> &tracks,
                                  bool readOnly) {
  // The runtime would first search the tag's loans for writes.
  if (tracks.empty())
    return {};
  Tracks handles;
  for (Track *track : tracks)
    handles.push_back(track->handle);
  std::vector<BallastLoan *> lent(tracks.size());
  std::vector<HeldLoan> loans(tracks.size());
  require(backuper.call(ballastBackuperLend, tag, handles.data(),
                        std::ssize(handles), readOnly, lent.data()));
  for (size_t index = 0; index < lent.size(); ++index)
    loans[index].loan.reset(lent[index]);
  return loans;
}

/// Makes a tensor that releases the loan when its storage dies.
static nb::object toTensor(const TensorExchange &exchange, Track &track,
                           Loan loan) {
  auto managed = std::make_unique<ManagedTensor>();
  managed->tensor.data = ballastLoanData(loan.get());
  managed->tensor.device = {nb::device::cpu::value, 0};
  managed->tensor.ndim = static_cast<int32_t>(track.shape.size());
  managed->tensor.dtype = track.type;
  // PyTorch copies these while the track is still held.
  managed->tensor.shape = track.shape.data();
  managed->tensor.strides = track.strides.data();
  managed->deleter = [](ManagedTensor *self) {
    ballastLoanRelease(static_cast<BallastLoan *>(self->context));
    delete self;
  };
  managed->context = loan.release();
  void *tensor = nullptr;
  if (exchange.importManaged(managed.release(), &tensor) != 0)
    throw nb::python_error();
  return nb::steal(static_cast<PyObject *>(tensor));
}

/// Returns a tensor for each track. Unless they are `readOnly`, it also returns
/// their storages and addresses.
static std::tuple<nb::list, nb::list, nb::list>
lendTensors(Backuper &backuper, int64_t tag, const std::vector<Track *> &tracks,
            bool readOnly, nb::handle tensorType) {
  const TensorExchange *exchange = TensorExchange::of(tensorType);
  if (!exchange && !tracks.empty())
    throw nb::type_error("the tensor type lacks DLPack's exchange interface");
  std::vector<HeldLoan> loans = lend(backuper, tag, tracks, readOnly);
  // Thousands of new objects would set off collections that find nothing, and
  // move the tensors to the generation that is the slowest to search.
  struct PausedCollector {
    ~PausedCollector() {
      if (wasEnabled)
        PyGC_Enable();
    }
    bool wasEnabled = PyGC_Disable() != 0;
  } paused;
  nb::list tensors, storages, addresses;
  nb::object storageOf = tensorType.attr("untyped_storage");
  for (size_t index = 0; index < tracks.size(); ++index) {
    Loan &loan = loans[index].loan;
    auto address = reinterpret_cast<uintptr_t>(ballastLoanData(loan.get()));
    nb::object tensor = toTensor(*exchange, *tracks[index], std::move(loan));
    tensors.append(tensor);
    if (readOnly)
      continue;
    storages.append(storageOf(tensor));
    addresses.append(address);
  }
  return {tensors, storages, addresses};
}

static HeldLoan follow(Backuper &backuper, int64_t tag, const Track &track,
                       uintptr_t address) {
  BallastLoan *loan = nullptr;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void *data = reinterpret_cast<void *>(address);
  require(backuper.call(ballastBackuperFollow, tag, track.handle, data, &loan));
  return {Loan(loan)};
}

static void reattach(Backuper &backuper, int64_t tag, const Track &track,
                     uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const void *data = reinterpret_cast<const void *>(address);
  require(backuper.call(ballastBackuperReattach, tag, track.handle, data));
}

static void disown(Backuper &backuper,
                   const std::vector<uintptr_t> &addresses) {
  require(backuper.call(ballastBackuperDisown, addresses.data(),
                        std::ssize(addresses)));
}

/// Each of `tensors` has its names, its element type, and its track in each
/// tag.
static Patch
changes(Backuper &backuper, int64_t base, int64_t target,
        const std::vector<std::tuple<std::vector<std::string>, std::string,
                                     Track *, Track *>> &tensors) {
  std::vector<ballast::TrackedChange> described;
  described.reserve(tensors.size());
  for (const auto &[names, element, from, to] : tensors)
    described.push_back({{names, parseElement(element), from->shape},
                         {from->handle, from->strides},
                         {to->handle, to->strides}});
  BallastPatch *patch = nullptr;
  require(backuper.call(ballastBackuperChanges, base, target, described.data(),
                        std::ssize(described), &patch));
  return Patch(patch);
}

static auto stats(Backuper &backuper) {
  BallastBackuperStats stats{};
  require(backuper.call(ballastBackuperStats, &stats));
  return std::tuple(stats.backupBytes, stats.restoreBytes, stats.copyBytes,
                    stats.hashedBytes, stats.heldBytes);
}

void ballast::python::defineBackuper(nb::module_ &module) {
  nb::class_<Track> track(module, "Track");
  nb::class_<HeldBytes> held(module, "HeldBytes");
  nb::class_<Batch>(module, "Batch")
      .def(nb::init<const std::vector<Batch::Item> &>())
      .def("move", &Batch::move)
      .def("promise", &Batch::promise)
      .def("written_despite_promise", &Batch::writtenDespitePromise);
  nb::class_<HeldLoan>(module, "Loan")
      .def_prop_ro("address", [](const HeldLoan &held) {
        return reinterpret_cast<uintptr_t>(ballastLoanData(held.loan.get()));
      });
  nb::class_<Backuper>(module, "Backuper")
      .def(nb::init<int32_t, bool, bool, const std::optional<nb::bytes> &>(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("take_warnings", takeWarnings)
      .def("open_track", openTrack, nb::rv_policy::take_ownership)
      .def("close_unused_tracks", closeUnusedTracks)
      .def("backup", backup)
      .def("copy", copy)
      .def("drop", drop)
      .def("held_bytes", heldBytes)
      .def("restore", restore)
      .def("hash", hash)
      .def("lend", lend)
      .def_static("can_lend_tensors",
                  [](nb::handle type) { return !!TensorExchange::of(type); })
      .def_static("usable_cpus", ballast::usableCpus)
      .def("lend_tensors", lendTensors)
      .def("follow", follow)
      .def("reattach", reattach)
      .def("disown", disown)
      .def("changes", changes)
      .def("stats", stats);
}
