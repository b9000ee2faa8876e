//===- Program.h - A module loaded into a store -----------------*- C++ -*-===//

#ifndef BALLAST_LIB_RUNTIME_PROGRAM_PROGRAM_H
#define BALLAST_LIB_RUNTIME_PROGRAM_PROGRAM_H

#include "Kernels.h"
#include "Runtime/Cuda/CudaModules.h"
#include "Runtime/Store/Store.h"

/// A compiled module whose parameters and tags are declared in `store`.
struct BallastProgram {
  /// The signature of the entry `name`. Fails unless there is one, it takes
  /// that many arguments, and `entry` is not null.
  const ballast::runtime::EntryDeclaration &
  findEntry(const char *name, BallastEntry entry, int32_t argumentCount) const;

  std::shared_ptr<ballast::runtime::Store> store;
  /// Both lists are in the order of the manifest, whose indices compiled code
  /// uses.
  std::vector<ballast::runtime::Parameter *> parameters;
  std::vector<ballast::runtime::Tag *> tags;
  std::vector<ballast::runtime::EntryDeclaration> entries;
  ballast::runtime::CudaModules modules;
  ballast::runtime::Kernels kernels;
  /// The embedder's threads, if it has given any.
  ballast::ThreadPool::Borrowed threads;
};

/// The results of one call. The store lists them, for its memory report.
struct BallastResults {
  struct Value {
    BallastElement element = BallastElementF32;
    ballast::runtime::Shape shape;
    /// It comes from the store's host scratch or from a kernel, so freeing it
    /// needs the store's lock.
    ballast::runtime::Buffer buffer;
    const ballast::runtime::Origin *origin = nullptr;
  };

  // The constructor and the destructor need the store's lock.
  BallastResults(std::shared_ptr<ballast::runtime::Store> owner,
                 std::vector<Value> values)
      : store(std::move(owner)), values(std::move(values)),
        position(store->results.insert(store->results.end(), this)) {}
  ~BallastResults() { store->results.erase(position); }

  std::shared_ptr<ballast::runtime::Store> store;
  std::vector<Value> values;
  std::list<const BallastResults *>::iterator position;
  /// Counts the caller's handle, and each DLPack tensor that shows a result.
  std::atomic<int64_t> owners = 1;
};

#endif // BALLAST_LIB_RUNTIME_PROGRAM_PROGRAM_H
