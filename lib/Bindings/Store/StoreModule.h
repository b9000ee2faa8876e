//===- StoreModule.h - What ballast._store defines --------------*- C++ -*-===//
//
// The extension modules are private. They keep memory alive and release the
// GIL, and the package's Python files give them their public interface. Each
// function here adds some classes to `ballast._store`; _store.pyi lists their
// methods.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_BINDINGS_STORE_STOREMODULE_H
#define BALLAST_LIB_BINDINGS_STORE_STOREMODULE_H

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace ballast::python {

void defineArray(nanobind::module_ &module);
void defineStore(nanobind::module_ &module);
void defineMovers(nanobind::module_ &module);
void defineBackuper(nanobind::module_ &module);
void defineScanner(nanobind::module_ &module);
void defineContainerWatch(nanobind::module_ &module);
void definePatch(nanobind::module_ &module);
void defineCompiler(nanobind::module_ &module);

} // namespace ballast::python

#endif // BALLAST_LIB_BINDINGS_STORE_STOREMODULE_H
