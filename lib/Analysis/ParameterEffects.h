//===- ParameterEffects.h - What tag ops and calls touch --------*- C++ -*-===//

#ifndef BALLAST_LIB_ANALYSIS_PARAMETEREFFECTS_H
#define BALLAST_LIB_ANALYSIS_PARAMETEREFFECTS_H

#include "ParameterSet.h"
#include "ballast/IR/Dialect.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace ballast {

/// Summarizes which parameters each function, call and tag op of a recorded
/// module may read or write, callees included. Only accesses by name count:
/// through a `ballast.get` and its views, or through a tag. An access through a
/// reference argument is charged to the function that holds the `get`.
class ParameterEffects {
public:
  struct Effects {
    /// The parameters whose old contents may matter. A partial write keeps some
    /// of the old contents, so every parameter that has a `ballast.get` is
    /// listed, even if it is never read.
    ParameterSet reads = {};
    /// The parameters that may be written, or whose references escape.
    ParameterSet writes = {};
    /// The parameters that may really change in a bufferized module. Unlike
    /// `writes`, this set omits a parameter whose reference is only read,
    /// loaded or asked for its buffer. The set is valid once each write has its
    /// `ballast.mark_written`.
    ParameterSet changes = {};
    /// Whether code outside the module may run, which may touch anything.
    bool unknown = false;
    /// Whether a tag may change.
    bool changesTags = false;

    bool mayRead(unsigned parameter) const {
      return unknown || reads.contains(parameter);
    }
    bool mayWrite(unsigned parameter) const {
      return unknown || writes.contains(parameter);
    }
  };

  explicit ParameterEffects(mlir::ModuleOp module);

  /// The module's parameters, sorted by name. A parameter's number is its index
  /// in this list.
  llvm::ArrayRef<ParameterOp> getParameters() const { return parameters; }
  unsigned getNumber(mlir::StringAttr name) const { return numbers.at(name); }
  unsigned getNumber(GetOp get) const {
    return getNumber(get.getParameterAttr().getAttr());
  }

  /// Whether the parameter may have no value when a call starts. Only a table
  /// or a parameter with an initial value is sure to have one.
  bool mayLackValue(unsigned parameter) const {
    ParameterOp declaration = parameters[parameter];
    return !declaration.getInitAttr() && !declaration.getKeysAttr();
  }

  /// The effects of a tag op or a call, or null for other ops and for tag ops
  /// that touch no parameter and change no tag.
  const Effects *lookup(mlir::Operation *op) const;
  /// The effects of calling a function of the module.
  const Effects &lookupBody(mlir::FunctionOpInterface function) const {
    return functions.at(function.getNameAttr());
  }

  /// The parameters that `tag` covers.
  const ParameterSet &getCovered(TagOp tag) const {
    return tags.at(tag.getSymNameAttr()).backup.reads;
  }

  /// An op, such as a call or a select, that lets code reach the parameter
  /// other than through `ballast.get` and views. Null if there is none.
  mlir::Operation *getEscape(unsigned parameter) const {
    return escapes[parameter];
  }

private:
  struct TagEffects {
    Effects backup;
    Effects restore;
    bool verifyOnly;
  };

  void summarizeTag(TagOp tag);
  void summarizeFunctions(mlir::ModuleOp module);
  void noteRef(mlir::Value ref, Effects &function);

  llvm::SmallVector<ParameterOp> parameters;
  llvm::SmallVector<mlir::Operation *> escapes;
  llvm::DenseMap<mlir::StringAttr, unsigned> numbers;
  llvm::DenseMap<mlir::StringAttr, TagEffects> tags;
  llvm::DenseMap<mlir::StringAttr, Effects> functions;
  Effects unknown{.unknown = true, .changesTags = true};
  Effects onlyTags{.changesTags = true};
};

/// The names of the parameters that `ref` may be, if it is the result of a
/// `ballast.get` or a `ballast.pick`. Otherwise the list is empty.
llvm::SmallVector<mlir::FlatSymbolRefAttr, 1>
getParameterNames(mlir::Value ref);

/// Whether `ref` or one of its views is written, or is passed to an op that
/// might write it.
bool mayBeWrittenThrough(mlir::Value ref);

} // namespace ballast

#endif // BALLAST_LIB_ANALYSIS_PARAMETEREFFECTS_H
