//===- Kernels.h - The kernels that a program invokes -----------*- C++ -*-===//

#ifndef BALLAST_LIB_RUNTIME_PROGRAM_KERNELS_H
#define BALLAST_LIB_RUNTIME_PROGRAM_KERNELS_H

#include "Manifest.h"
#include "ballast/Runtime/Kernels.h"

#include <unordered_map>

namespace ballast::runtime {

/// The kernels of one program. Compiled code names an invocation by its
/// position in the manifest, so no name is looked up during a call.
class Kernels {
public:
  void declare(std::vector<InvocationDeclaration> declared);

  /// Returns null if `index` is out of range.
  const char *nameAt(int64_t index) const;
  int64_t count() const { return std::ssize(kernels); }

  void supply(std::string_view name, BallastKernel function, void *context);
  /// Fails unless every kernel has been supplied.
  void requireAll() const;

  /// As `ballastInvoke`, but throws on a failure.
  void invoke(BallastCall &call, int64_t position, int64_t *words);

private:
  struct Kernel {
    const char *name;
    BallastKernel function = nullptr;
    void *context = nullptr;
  };

  std::vector<InvocationDeclaration> invocations;
  /// For each invocation, and for each name, the position in `kernels`.
  std::vector<size_t> kernelOfInvocation;
  std::unordered_map<std::string_view, size_t> kernelOfName;
  std::vector<Kernel> kernels;
  size_t supplied = 0;

  /// What a kernel is shown. Only one runs at a time, so all invocations share
  /// these lists.
  std::vector<BallastOperand> operands;
  std::vector<int64_t> sizes, returned;
};

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_PROGRAM_KERNELS_H
