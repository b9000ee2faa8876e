//===- Copies.h - The copies in a bufferized program ------------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_BUFFERIZE_EXPLAIN_COPIES_H
#define BALLAST_LIB_TRANSFORMS_BUFFERIZE_EXPLAIN_COPIES_H

#include "mlir/IR/Operation.h"

namespace ballast {

/// Elements that go unchanged from one place in memory to another.
struct Copy {
  /// A buffer or a single element that has the size of the copy.
  mlir::Value measure;
  /// A buffer or a reference at each end. The source is null if it is a tag.
  mlir::Value source, target;
};

/// The copies that `op` itself makes each time that it runs. Remarks and the
/// count at run time both go by this.
llvm::SmallVector<Copy, 1> findCopies(mlir::Operation *op);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BUFFERIZE_EXPLAIN_COPIES_H
