//===- DefineContainerWatch.cpp - The class _store.ContainerWatch ---------===//
//
// Before each call, the front end has to know whether anyone has changed an
// attribute of the model. A model has thousands of dictionaries and lists, and
// comparing them in Python would take milliseconds.
//
// A watch only compares addresses. Its owner has to keep the entries alive, or
// a new object might take the address of an old one.
//
//===----------------------------------------------------------------------===//

#include "StoreModule.h"

namespace nb = nanobind;

namespace {
class ContainerWatch {
public:
  /// Each of `containers` is a dictionary or a list.
  explicit ContainerWatch(const nb::list &containers);

  /// The positions of the containers whose entries are not what they were.
  std::vector<size_t> changed();
  /// Takes a container's present entries to be the right ones.
  void accept(size_t index);

  /// Lets Python's garbage collector see the containers.
  static int traverse(PyObject *self, visitproc visit, void *arg);

private:
  using Entries = std::vector<PyObject *>;

  nb::tuple containers;
  std::vector<Entries> entries;
  /// For each container, the result of `versionOf` when it last was unchanged.
  std::vector<uint64_t> versions;
};
} // namespace

/// A number that changes with each write, or 0. Only Python 3.11 has it without
/// deprecation, and it saves reading the entries, which a call has evicted.
static uint64_t versionOf([[maybe_unused]] PyObject *container) {
#if PY_VERSION_HEX < 0x030C0000
  if (PyDict_Check(container))
    return reinterpret_cast<PyDictObject *>(container)->ma_version_tag;
#endif
  return 0;
}

static void listEntries(PyObject *container, std::vector<PyObject *> &entries) {
  entries.clear();
  if (PyList_Check(container)) {
    for (Py_ssize_t at = 0; at < PyList_GET_SIZE(container); ++at)
      entries.push_back(PyList_GET_ITEM(container, at));
    return;
  }
  PyObject *key = nullptr, *value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(container, &at, &key, &value);)
    entries.insert(entries.end(), {key, value});
}

ContainerWatch::ContainerWatch(const nb::list &containers)
    : containers(containers), entries(containers.size()),
      versions(containers.size()) {
  for (size_t index = 0; index < entries.size(); ++index)
    accept(index);
}

std::vector<size_t> ContainerWatch::changed() {
  std::vector<size_t> found;
  Entries now;
  for (size_t index = 0; index < entries.size(); ++index) {
    PyObject *container = PyTuple_GET_ITEM(containers.ptr(), index);
    uint64_t version = versionOf(container);
    if (version != 0 && version == versions[index])
      continue;
    listEntries(container, now);
    if (now == entries[index])
      versions[index] = version;
    else
      found.push_back(index);
  }
  return found;
}

void ContainerWatch::accept(size_t index) {
  Entries &own = entries.at(index);
  PyObject *container = PyTuple_GET_ITEM(containers.ptr(), index);
  if (!PyDict_Check(container) && !PyList_Check(container))
    throw nb::type_error("expected a dictionary or a list");
  listEntries(container, own);
  versions[index] = versionOf(container);
}

int ContainerWatch::traverse(PyObject *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(self));
  if (nb::inst_ready(self))
    Py_VISIT(nb::inst_ptr<ContainerWatch>(self)->containers.ptr());
  return 0;
}

void ballast::python::defineContainerWatch(nb::module_ &module) {
  static const PyType_Slot slots[] = {
      {Py_tp_traverse, reinterpret_cast<void *>(ContainerWatch::traverse)},
      {0, nullptr}};
  nb::class_<ContainerWatch>(module, "ContainerWatch", nb::type_slots(slots))
      .def(nb::init<const nb::list &>())
      .def("changed", &ContainerWatch::changed)
      .def("accept", &ContainerWatch::accept);
}
