//===- RuntimeCalls.h - Building calls of the runtime -----------*- C++ -*-===//

#ifndef BALLAST_LIB_CONVERSION_BALLASTTORUNTIME_RUNTIMECALLS_H
#define BALLAST_LIB_CONVERSION_BALLASTTORUNTIME_RUNTIMECALLS_H

#include "ballast/IR/Dialect.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"

namespace ballast {

/// This attribute marks a function's last argument as the `BallastCall *`.
constexpr llvm::StringLiteral kCallAttr = "ballast.call";
/// This attribute marks a function that the manifest lists as an entry.
constexpr llvm::StringLiteral kEntryAttr = "ballast.entry";

/// Appends a `BallastCall *` argument to each function that has a body or a
/// reference in its type, and passes it on at every call of such a function. A
/// function that has the argument already is left alone.
mlir::LogicalResult addCallArguments(mlir::ModuleOp module);
bool hasCallArgument(mlir::func::FuncOp function);

/// A builder for calls of the functions in Compiled.h and LoweredCalls.h, which
/// it declares in the module at their first use. An `index` operand stands for
/// `int64_t`, and a reference for a pointer. The insertion point must be in a
/// function that has a `BallastCall *` argument.
class RuntimeCalls : public mlir::ImplicitLocOpBuilder {
public:
  explicit RuntimeCalls(mlir::ModuleOp module);

  /// Moves the insertion point before `op`, and takes its location.
  void moveTo(mlir::Operation *op);

  /// Fails if a symbol of the module had a name that lowered code needs. The
  /// error has been emitted by then.
  mlir::LogicalResult finish() const { return mlir::failure(hasNameClash); }

  /// Calls a C function. A null `result` is `void`.
  mlir::Value callC(llvm::StringRef name, mlir::Type result,
                    mlir::ValueRange operands);
  /// Calls the runtime, with the current `BallastCall *` before `operands`.
  mlir::Value call(llvm::StringRef name, mlir::Type result,
                   mlir::ValueRange operands = {});
  /// Calls a runtime function that returns a status, and asserts that it is 0.
  void callForStatus(llvm::StringRef name, mlir::ValueRange operands = {});
  /// Calls a runtime function that returns a pointer, and asserts that it is
  /// not null.
  mlir::Value callForPointer(llvm::StringRef name, mlir::ValueRange operands);
  /// Like `callForPointer` without the assertion, for a function that cannot
  /// fail or whose null result has a meaning.
  mlir::Value callUnchecked(llvm::StringRef name,
                            mlir::ValueRange operands = {}) {
    return call(name, getPointerType(), operands);
  }

  /// Passes the current location to the runtime, which gives it to hooks and
  /// memory reports for whatever follows.
  void locate();

  /// Returns the `BallastCall *` of the enclosing function.
  mlir::Value getCall();
  mlir::Type getPointerType();
  mlir::Value index(int64_t number);
  mlir::Value isNotNull(mlir::Value pointer);
  /// Converts an `index` to a pointer.
  mlir::Value toPointer(mlir::Value address);
  /// Returns the address of a C string. Its constant is named after `label`, or
  /// numbered if that is empty.
  mlir::Value text(llvm::StringRef text, llvm::StringRef label = {});
  /// Returns the entry of a constant table at `position`, as an `index`.
  mlir::Value lookUp(llvm::ArrayRef<int64_t> table, mlir::Value position);
  /// Adds a constant array of bytes, exported under exactly this name.
  void exportBytes(llvm::StringRef name, llvm::StringRef bytes);
  /// Adds `symbol` to the module, renamed if its name is taken.
  void insertSymbol(mlir::Operation *symbol) { symbols.insert(symbol); }
  mlir::Operation *lookupSymbol(mlir::FlatSymbolRefAttr name) const {
    return symbols.lookup(name.getAttr());
  }
  /// Returns true if no symbol is called `name`. Otherwise it emits an error,
  /// and `finish` fails.
  bool claim(llvm::StringRef name);
  /// Adds a function without results that takes `pointers` pointers and then
  /// the `BallastCall *`, and moves the insertion point into its empty body.
  mlir::func::FuncOp beginFunction(llvm::StringRef name, unsigned pointers = 0);

  /// Stores `values` in an array on the stack, and returns its address, or null
  /// if there are none. They are all indices, or all of one LLVM type.
  mlir::Value array(llvm::ArrayRef<mlir::OpFoldResult> values);
  /// Returns the address of at least `count` words on the stack. All uses in a
  /// function share them, so they hold values only around one call.
  mlir::Value sharedWords(int64_t count);
  /// Returns a `memref` on the stack that holds one element.
  mlir::Value scalarSlot(mlir::Type element);

  /// Returns the address of the element at `indices`, or of the first element
  /// if there are no indices.
  mlir::Value addressOf(mlir::Value buffer, mlir::ValueRange indices = {});
  mlir::Value bytesOf(mlir::Value buffer);
  /// Returns a dense `memref` whose elements start at `pointer`.
  mlir::Value asBuffer(mlir::Value pointer, mlir::MemRefType type,
                       mlir::ValueRange dynamicSizes);
  /// Replaces `alloc` by a call of `function`, which is `ballastAllocate` or
  /// `ballastAllocateHost`.
  mlir::LogicalResult replaceAllocation(llvm::StringRef function,
                                        mlir::Operation *alloc,
                                        mlir::ValueRange dynamicSizes);

private:
  mlir::func::FuncOp getFunction();
  /// Returns a builder for stack slots, which belong at the start of the
  /// function so that a loop does not grow the stack.
  mlir::ImplicitLocOpBuilder atEntry();

  mlir::ModuleOp module;
  mlir::SymbolTable symbols;
  llvm::StringMap<mlir::StringAttr> texts;
  /// What `sharedWords` has reserved in each function.
  llvm::DenseMap<mlir::Operation *, mlir::Value> words;
  bool hasNameClash = false;
};

/// Returns whether the type of `buffer` shows it to be contiguous and
/// row-major.
bool isDense(mlir::Value buffer);

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_BALLASTTORUNTIME_RUNTIMECALLS_H
