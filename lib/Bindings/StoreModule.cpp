//===- StoreModule.cpp - The extension module ballast._store --------------===//

#include "Errors.h"

NB_MODULE(_store, module) { ballast::python::translateErrors(); }
