//===- StoreModule.cpp - The extension module ballast._store --------------===//

#include "StoreModule.h"

#include "Bindings/Interop/Errors.h"

using namespace ballast::python;

NB_MODULE(_store, module) {
  // Other libraries' tensors, and daemon threads, may hold ours at exit.
  nanobind::set_leak_warnings(false);
  translateErrors();
  module.attr("version") = BALLAST_VERSION;
  defineArray(module);
  defineStore(module);
  defineMovers(module);
  defineBackuper(module);
  defineScanner(module);
  defineContainerWatch(module);
  definePatch(module);
  defineCompiler(module);
}
