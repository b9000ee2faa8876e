//===- DefineScanner.cpp - The class _store.Scanner -----------------------===//
//
// A TensorBackuper or a Store has to look at each of its tensors in each op.
// Python would need longer for that than it takes to copy a small tensor. The
// scanner only finds out whether anything is different, so that Python can
// reuse what it concluded the last time.
//
// It reads a tensor's address, type, shape and strides through DLPack's C
// exchange interface. If that is missing or refuses a tensor, the scanner gives
// no answer, and Python looks for itself.
//
//===----------------------------------------------------------------------===//

#include "StoreModule.h"
#include "Support/Hash.h"
#include "TensorExchange.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

using namespace ballast::python;
namespace nb = nanobind;
using Words = std::vector<int64_t>;

namespace {
class Scanner {
public:
  Scanner(nb::object tensorType, nb::object parameterType);

  nb::tuple collect(nb::handle pairs, nb::handle unpack, nb::handle trusted,
                    nb::handle watch) const;
  std::optional<uint64_t> locate(const nb::list &tensors, bool withGrad) const;
  nb::object fingerprint(const nb::list &tensors, const nb::list &storages,
                         nb::handle last);

private:
  bool isPlain(nb::handle tensor) const {
    return tensor.type().is(tensorType) || tensor.type().is(parameterType);
  }
  bool describe(nb::handle tensor, nb::dlpack::dltensor &found) const;
  int64_t version(nb::handle tensor) const;
  void prefetch(const nb::list &tensors, const nb::list &storages,
                size_t index) const;

  nb::object tensorType, parameterType;
  const TensorExchange *table = TensorExchange::of(tensorType);
  nb::object versionOf, isConjugate, isNegative;
  nb::object bytesName = nb::steal(PyUnicode_InternFromString("nbytes"));
  nb::object requiresGrad =
      nb::steal(PyUnicode_InternFromString("requires_grad"));
  /// Where each storage's Python object and its C++ object were the last time.
  /// They may be gone, so these are only for prefetching.
  std::vector<std::pair<uintptr_t, uintptr_t>> lastStorages;
  /// Fresh memory for each fingerprint would cost more than filling it does.
  Words words;
};
} // namespace

Scanner::Scanner(nb::object tensor, nb::object parameter)
    : tensorType(std::move(tensor)), parameterType(std::move(parameter)),
      versionOf(tensorType.attr("_version")),
      isConjugate(tensorType.attr("is_conj")),
      isNegative(tensorType.attr("is_neg")) {}

bool Scanner::describe(nb::handle tensor, nb::dlpack::dltensor &found) const {
  if (table && table->describe(tensor.ptr(), &found) == 0)
    return found.strides || found.ndim == 0;
  PyErr_Clear();
  return false;
}

/// The autograd version, or -1 for an inference tensor, which has none.
int64_t Scanner::version(nb::handle tensor) const {
  nb::object found = nb::steal(
      Py_TYPE(versionOf.ptr())
          ->tp_descr_get(versionOf.ptr(), tensor.ptr(), tensorType.ptr()));
  if (found.is_valid())
    return nb::cast<int64_t>(found);
  if (!PyErr_ExceptionMatches(PyExc_RuntimeError))
    throw nb::python_error();
  PyErr_Clear();
  return -1;
}

static void append(const nb::dlpack::dltensor &tensor, Words &words) {
  words.push_back(reinterpret_cast<int64_t>(tensor.data));
  words.push_back(static_cast<int64_t>(tensor.byte_offset));
  words.push_back(std::bit_cast<int64_t>(tensor.device));
  words.push_back(int64_t{tensor.ndim} << 32 |
                  std::bit_cast<uint32_t>(tensor.dtype));
  for (int32_t axis = 0; axis < tensor.ndim; ++axis) {
    words.push_back(tensor.shape[axis]);
    words.push_back(tensor.strides[axis]);
  }
}

/// Runs through the pairs of a source. `unpack` gets each item that is not
/// simply a name and a plain tensor, and returns the pair or raises.
///
/// If `trusted` is not None, `pairs` may change a tensor after yielding it. So
/// a plain tensor whose name is in that set is looked at when it is yielded,
/// and again at the end. Each other tensor goes to `watch` when it is yielded.
///
/// Returns the names, the tensors, whether all are plain, the indices of those
/// that have moved, and of those whose autograd version has changed.
nb::tuple Scanner::collect(nb::handle pairs, nb::handle unpack,
                           nb::handle trusted, nb::handle watch) const {
  struct Sighting {
    size_t index, begin, end;
    int64_t version;
  };
  std::vector<Sighting> sightings;
  Words before;
  nb::list names, tensors;
  bool arePlain = true;
  nb::dlpack::dltensor found;
  for (nb::handle item : pairs) {
    nb::object pair = nb::borrow(item);
    if (!PyTuple_CheckExact(pair.ptr()) || PyTuple_GET_SIZE(pair.ptr()) != 2 ||
        !PyUnicode_Check(PyTuple_GET_ITEM(pair.ptr(), 0)) ||
        !isPlain(PyTuple_GET_ITEM(pair.ptr(), 1)))
      pair = nb::cast<nb::tuple>(unpack(item));
    nb::handle name = PyTuple_GET_ITEM(pair.ptr(), 0);
    nb::handle tensor = PyTuple_GET_ITEM(pair.ptr(), 1);
    size_t index = names.size();
    names.append(name);
    tensors.append(tensor);
    arePlain &= isPlain(tensor);
    if (trusted.is_none())
      continue;
    if (isPlain(tensor) && PySet_Contains(trusted.ptr(), name.ptr()) == 1 &&
        describe(tensor, found)) {
      size_t begin = before.size();
      append(found, before);
      sightings.push_back({index, begin, before.size(), version(tensor)});
    } else {
      watch(index, name, tensor);
    }
  }

  std::vector<size_t> moved, written;
  Words now;
  for (const Sighting &seen : sightings) {
    nb::handle tensor = PyList_GET_ITEM(tensors.ptr(), seen.index);
    now.clear();
    if (describe(tensor, found))
      append(found, now);
    if (!std::ranges::equal(
            now, std::span(before).subspan(seen.begin, seen.end - seen.begin)))
      moved.push_back(seen.index);
    if (version(tensor) != seen.version)
      written.push_back(seen.index);
  }
  return nb::make_tuple(names, tensors, arePlain, moved, written);
}

/// The first field of a tensor or a storage points to its C++ object. Only
/// speed depends on that.
static uintptr_t firstField(PyObject *object) {
  return *reinterpret_cast<const uintptr_t *>(object + 1);
}

static void prefetchLines(uintptr_t address, uintptr_t count) {
  for (uintptr_t line = 0; line < count; ++line)
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<void *>(address + 64 * line));
}

/// An op sweeps the caches, so waiting for the objects behind each tensor would
/// take longer than all the rest. This asks for those that come after `index`.
void Scanner::prefetch(const nb::list &tensors, const nb::list &storages,
                       size_t index) const {
  constexpr size_t distance = 6;
  index += distance;
  if (index + distance >= tensors.size())
    return;
  __builtin_prefetch(PyList_GET_ITEM(tensors.ptr(), index + distance));
  prefetchLines(firstField(PyList_GET_ITEM(tensors.ptr(), index)), 4);
  __builtin_prefetch(PyList_GET_ITEM(storages.ptr(), index));
  prefetchLines(lastStorages[index].first, 1);
  prefetchLines(lastStorages[index].second, 2);
}

/// Whether two elements of the tensor are neighbours.
static bool hasUnitStride(const nb::dlpack::dltensor &tensor) {
  for (int32_t axis = 0; axis < tensor.ndim; ++axis)
    if (tensor.shape[axis] > 1 && tensor.strides[axis] == 1)
      return true;
  return false;
}

/// `storages` has a weak reference to the storage that each tensor had when it
/// was surveyed. If a later fingerprint equals the one from then, the tensors'
/// elements are in the same places, and no storage has died or been resized.
///
/// Returns bytes, which are `last` itself if they equal it, or None.
nb::object Scanner::fingerprint(const nb::list &tensors,
                                const nb::list &storages, nb::handle last) {
  constexpr auto complex = uint8_t(nb::dlpack::dtype_code::Complex);
  if (storages.size() != tensors.size())
    return nb::none();
  words.clear();
  lastStorages.resize(tensors.size());
  nb::dlpack::dltensor found;
  for (size_t index = 0; index < tensors.size(); ++index) {
    prefetch(tensors, storages, index);
    nb::object storage = nb::handle(PyList_GET_ITEM(storages.ptr(), index))();
    if (storage.is_none())
      return nb::none();
    lastStorages[index] = {reinterpret_cast<uintptr_t>(storage.ptr()),
                           firstField(storage.ptr())};
    words.push_back(nb::cast<int64_t>(storage.attr(bytesName)()));
    nb::handle tensor = PyList_GET_ITEM(tensors.ptr(), index);
    if (!describe(tensor, found))
      return nb::none();
    append(found, words);
    words.push_back(reinterpret_cast<int64_t>(tensor.type().ptr()));
    // Asking is slow, and only `conj()` and `conj().imag` give such views.
    if (found.dtype.code == complex)
      words.push_back(nb::cast<bool>(isConjugate(tensor)));
    if (!hasUnitStride(found))
      words.push_back(nb::cast<bool>(isNegative(tensor)));
  }
  size_t size = words.size() * sizeof(int64_t);
  if (nb::bytes old;
      nb::try_cast(last, old) && old.size() == size &&
      (size == 0 || !std::memcmp(old.data(), words.data(), size)))
    return nb::borrow(last);
  return nb::bytes(words.data(), size);
}

/// A cheaper fingerprint: a digest, which leaves out the storages. The list may
/// hold anything. With `withGrad`, it covers `requires_grad` too.
std::optional<uint64_t> Scanner::locate(const nb::list &tensors,
                                        bool withGrad) const {
  constexpr size_t distance = 6;
  Words words;
  nb::dlpack::dltensor found;
  for (size_t index = 0; index < tensors.size(); ++index) {
    if (index + 2 * distance < tensors.size()) {
      __builtin_prefetch(PyList_GET_ITEM(tensors.ptr(), index + 2 * distance));
      if (PyObject *ahead = PyList_GET_ITEM(tensors.ptr(), index + distance);
          isPlain(ahead))
        prefetchLines(firstField(ahead), 4);
    }
    nb::handle tensor = PyList_GET_ITEM(tensors.ptr(), index);
    if (!(isPlain(tensor) || nb::isinstance(tensor, tensorType)) ||
        !describe(tensor, found))
      return std::nullopt;
    append(found, words);
    if (withGrad)
      words.push_back(tensor.attr(requiresGrad).is(Py_True));
  }
  return ballast::hashBytes(std::as_bytes(std::span(words)));
}

void ballast::python::defineScanner(nb::module_ &module) {
  nb::class_<Scanner>(module, "Scanner")
      .def(nb::init<nb::object, nb::object>())
      .def("collect", &Scanner::collect, nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg())
      .def("locate", &Scanner::locate, nb::arg(), nb::arg("with_grad") = false)
      .def("fingerprint", &Scanner::fingerprint, nb::arg(), nb::arg(),
           nb::arg().none());
}
