//===- Program.h - A module loaded into a store -----------------*- C++ -*-===//

#ifndef BALLAST_LIB_RUNTIME_PROGRAM_H
#define BALLAST_LIB_RUNTIME_PROGRAM_H

#include "CudaModules.h"
#include "Store.h"

struct BallastProgram {
  std::shared_ptr<ballast::runtime::Store> store;
  /// Both in the order of the manifest.
  std::vector<ballast::runtime::Parameter *> parameters;
  std::vector<ballast::runtime::Tag *> tags;
  std::vector<ballast::runtime::EntryDeclaration> entries;
  ballast::runtime::CudaModules modules;
};

struct BallastResults {
  struct Value {
    BallastElement element = BallastElementF32;
    ballast::runtime::Shape shape;
    /// From the store's host scratch, so released under the store's lock.
    ballast::runtime::Buffer buffer;
  };

  std::shared_ptr<ballast::runtime::Store> store;
  std::vector<Value> values;
};

#endif // BALLAST_LIB_RUNTIME_PROGRAM_H
