//===- Toy.td - A dialect that works on Ballast's references -*- tablegen -*-=//

include "ballast/IR/Dialect.td"
include "ballast/IR/Interfaces.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"

def Toy_Dialect : Dialect {
  let name = "toy";
  let cppNamespace = "::toy";
  // What the interface methods build.
  let dependentDialects = ["::ballast::BallastDialect",
                           "::mlir::arith::ArithDialect"];
}

class Toy_Op<string mnemonic, list<Trait> traits>
    : Op<Toy_Dialect, mnemonic, traits>;

def Toy_AccumulateOp : Toy_Op<"accumulate", [
    SameTypeOperands, DeclareOpInterfaceMethods<Ballast_InplaceOpInterface>]> {
  let summary = "Adds one reference's floats to another's, in place";
  let arguments = (ins
      Arg<Ballast_RefType, "", [ReadsStorage, WritesStorage]>:$target,
      Arg<Ballast_RefType, "", [ReadsStorage]>:$source);
  let assemblyFormat = [{
    $target `+` `` `=` $source attr-dict `:` qualified(type($target))
  }];
}

// It may be out of bounds, so it is not `Pure`: nothing may hoist it.
def Toy_RowOp : Toy_Op<"row", [
    NoMemoryEffect, DeclareOpInterfaceMethods<Ballast_ViewOpInterface>]> {
  let summary = "A view of one row of a matrix";
  let arguments = (ins Ballast_RefType:$matrix, Index:$index);
  let results = (outs Ballast_RefType:$row);
  let assemblyFormat = [{
    $matrix `[` $index `]` attr-dict
    `:` qualified(type($matrix)) `to` qualified(type($row))
  }];
}

def Toy_RepeatOp : Toy_Op<"repeat", [
    RecursiveMemoryEffects, SingleBlockImplicitTerminator<"YieldOp">,
    DeclareOpInterfaceMethods<RegionBranchOpInterface,
                              ["getEntrySuccessorOperands"]>]> {
  let summary = "Runs its body some number of times";
  let description = [{
    It may carry any values from one run to the next. Ballast uses that to
    carry the state that the body changes.
  }];
  let arguments = (ins Index:$count, Variadic<AnyType>:$initial);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $count (`with` $initial^ `:` type($initial) `->` type($results))?
    $region attr-dict
  }];
}

def Toy_YieldOp : Toy_Op<"yield", [
    Pure, ReturnLike, Terminator, HasParent<"RepeatOp">]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let builders = [OpBuilder<(ins), [{ /* No values. */ }]>];
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}
