//===- ParameterEffects.h - What tag ops and calls touch --------*- C++ -*-===//

#ifndef BALLAST_ANALYSIS_PARAMETEREFFECTS_H
#define BALLAST_ANALYSIS_PARAMETEREFFECTS_H

#include "ballast/IR/Dialect.h"

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/BitVector.h"

namespace ballast {

/// Which parameters each function, call and tag op of a recorded module may
/// read or write by name. An access through a reference that was passed around
/// is not counted; `getEscape` tells whose references are.
class ParameterEffects {
public:
  /// Sets of parameters, by their number.
  struct Effects {
    /// Those whose contents may be observed, or partly overwritten.
    llvm::BitVector reads;
    llvm::BitVector writes;
    /// Whether code outside the module may run, which may touch anything.
    bool unknown = false;

    bool mayRead(unsigned parameter) const {
      return unknown || reads.test(parameter);
    }
    bool mayWrite(unsigned parameter) const {
      return unknown || writes.test(parameter);
    }
  };

  explicit ParameterEffects(mlir::ModuleOp module);

  /// The module's parameters sorted by name, which is how they are numbered.
  llvm::ArrayRef<ParameterOp> getParameters() const { return parameters; }
  unsigned getNumber(mlir::StringAttr name) const { return numbers.at(name); }

  /// The effects of a tag op or a call, or null for other ops and for tag ops
  /// that touch no parameter.
  const Effects *lookup(mlir::Operation *op) const;
  /// The effects of calling a function of the module.
  const Effects &lookupBody(mlir::FunctionOpInterface function) const;

  const llvm::BitVector &getCovered(TagOp tag) const;

  /// The op through which the parameter may be reached other than by name and
  /// views, or null.
  mlir::Operation *getEscape(unsigned parameter) const {
    return escapes[parameter];
  }

  /// Whether anything in the module names `function`.
  bool isUsed(mlir::FunctionOpInterface function) const {
    return usedSymbols.contains(function.getNameAttr());
  }

private:
  struct TagEffects {
    Effects backup;
    Effects restore;
    bool verifyOnly;
  };

  void summarizeTag(TagOp tag);
  void summarizeFunctions(mlir::ModuleOp module);
  void noteGet(GetOp get, Effects *function);
  Effects makeEmpty() const;

  llvm::SmallVector<ParameterOp> parameters;
  llvm::SmallVector<mlir::Operation *> escapes;
  llvm::DenseMap<mlir::StringAttr, unsigned> numbers;
  llvm::DenseMap<mlir::StringAttr, TagEffects> tags;
  llvm::DenseMap<mlir::StringAttr, Effects> functions;
  llvm::DenseSet<mlir::StringAttr> usedSymbols;
  Effects unknown;
};

/// Calls `visit` on each use of `ref` and of its views, the uses that make
/// those views included. A view comes before its own uses.
void forEachUseThroughViews(mlir::Value ref,
                            llvm::function_ref<void(mlir::OpOperand &)> visit);

/// Whether `user` may hand a reference on, or use it in a way that is not an
/// access on tensors or a view.
bool letsEscape(mlir::Operation *user);

/// Whether `user` may write through a reference that it takes.
bool mayWriteThrough(mlir::Operation *user);

} // namespace ballast

#endif // BALLAST_ANALYSIS_PARAMETEREFFECTS_H
