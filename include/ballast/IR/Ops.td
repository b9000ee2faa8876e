//===- Ops.td - The ops that front ends write --------------*- tablegen -*-===//

#ifndef BALLAST_IR_OPS_TD
#define BALLAST_IR_OPS_TD

include "mlir/IR/SymbolInterfaces.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/ViewLikeInterface.td"
include "ballast/IR/Dialect.td"

//===----------------------------------------------------------------------===//
// Storage
//===----------------------------------------------------------------------===//

class HasField<string name, Attr kind> : And<[
  CPred<"::llvm::cast<::mlir::DictionaryAttr>($_self).contains(\"" # name # "\")">,
  SubstLeaves<"$_self",
      "::llvm::cast<::mlir::DictionaryAttr>($_self).get(\"" # name # "\")",
      kind.predicate>]>;

def Ballast_CompoundAttr : ConfinedAttr<DictionaryAttr, [AttrConstraint<
    And<[HasField<"name", StrAttr>, HasField<"layout", StrAttr>,
         HasField<"shape", DenseI64ArrayAttr>, HasField<"axis", I64Attr>,
         HasField<"coalesced", BoolAttr>]>,
    "with a name, layout, shape, axis and coalesced">]>;

def Ballast_ParameterOp : Ballast_Op<"parameter",
    [Symbol, HasParent<"::mlir::ModuleOp">, UsesSymbols]> {
  let summary = "Declares named state that outlives calls";
  let description = [{
    The value comes from a checkpoint or the embedder, and otherwise from the
    optional initial value. With dynamic sizes, the first value fixes them and
    an initial value spells its own type. A parameter is a public symbol.

    `trainable = false` tells optimizers to leave it alone; it stays writable.
    `aliases` are other names of the same storage. `sharding` is a
    `#ballast.sharding`, or any attribute for passes of your own. With
    `ballast.in_place`, here or on a capture, a copy of the parameter is
    [a compile error](../guides/in-place.md).

    ```mlir
    ballast.parameter @w : tensor<4xf32>
    ballast.parameter @b : tensor<4xf32> = dense<0.0>
        attributes {trainable = false, aliases = ["head.b"]}
    ```

    With `keys` it is a table, whose rows have names. A key is a number, a
    string or a list of keys; 2 and 2.0 are the same key, and none may repeat.
    Only the first size is dynamic, as a checkpoint may add rows between calls.
    A table starts with a row for each key: the initial value, or else `fill`,
    which is a scalar or one row, and zero if left out.

    ```mlir
    ballast.parameter @cams : tensor<?x6xf32>
        attributes {keys = ["left", 7, [1, "x"]], fill = dense<0.0> : tensor<f32>}
    ```

    A parameter may be sparse or quantized. `ballast-expand-compounds` replaces
    it by dense parts, whose `compound` says what they belong to.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name,
                       TypeAttrOf<AnyRankedTensor>:$type,
                       OptionalAttr<ElementsAttr>:$init,
                       OptionalAttr<BoolAttr>:$trainable,
                       OptionalAttr<StrArrayAttr>:$aliases,
                       OptionalAttr<AnyAttr>:$sharding,
                       OptionalAttr<ArrayAttr>:$keys,
                       OptionalAttr<ElementsAttr>:$fill,
                       OptionalAttr<Ballast_CompoundAttr>:$compound);
  let assemblyFormat = [{
    $sym_name `:` custom<TypeAndInit>($type, $init) attr-dict-with-keyword
  }];
  let builders = [
    OpBuilder<(ins "::mlir::StringAttr":$name, "::mlir::Type":$type), [{
      build($_builder, $_state, name, ::mlir::TypeAttr::get(type), {}, {}, {},
            {}, {}, {}, {});
    }]>
  ];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::RankedTensorType getTensorType() {
      return ::llvm::cast<::mlir::RankedTensorType>(getType());
    }
  }];
}

def Ballast_NamedViewOp : Ballast_Op<"view",
    [Symbol, HasParent<"::mlir::ModuleOp">, UsesSymbols]> {
  let summary = "Names a view of a parameter";
  let description = [{
    Stands for a checkpoint's tensor that shares storage with another. The
    offset, sizes and strides are as for `ballast.strided`, and none is
    negative. The parameter is dense and has a static shape. A view is a public
    symbol.

    `ballast.get`, `ballast.capture` and `ballast.peek` take its name, and
    recording rewrites them to views of the parameter. A tag covers whole
    parameters, so `covers` does not take it.

    ```mlir
    ballast.parameter @qkv : tensor<12x4xf32>
    ballast.view @k of @qkv [16] [4, 4] [4, 1] : tensor<4x4xf32>
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, FlatSymbolRefAttr:$parameter,
                       I64Attr:$offset, DenseI64ArrayAttr:$sizes,
                       DenseI64ArrayAttr:$strides,
                       TypeAttrOf<AnyRankedTensor>:$type);
  let assemblyFormat = [{
    $sym_name `of` $parameter ` ` `[` $offset `]` $sizes $strides `:` $type
    attr-dict-with-keyword
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::RankedTensorType getTensorType() {
      return ::llvm::cast<::mlir::RankedTensorType>(getType());
    }
  }];
}

def Ballast_GetOp : Ballast_Op<"get", [Pure, UsesSymbols]> {
  let summary = "The reference to a parameter";
  let description = [{
    ```mlir
    %r = ballast.get @w : !ballast.ref<4xf32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$parameter);
  let results = (outs Ballast_RefType:$result);
  let assemblyFormat = "$parameter attr-dict `:` qualified(type($result))";
}

def Ballast_CaptureOp : Ballast_Op<"capture", [UsesSymbols]> {
  let summary = "A weight as a tracer met it, before recording";
  let description = [{
    Captures with equal names or equal ids are one parameter, transitively, and
    so are a capture and the declared parameter that has its name or alias. An
    omitted attribute conflicts with nothing. Run `ballast-record-parameters`
    before any other pass. Until then, other ops may name a captured parameter
    although no symbol declares it.

    ```mlir
    %r = ballast.capture "embed.weight"
        {id = 7, init = dense<0.0> : tensor<4xf32>} : !ballast.ref<4xf32>
    ```
  }];
  let arguments = (ins StrAttr:$name,
                       OptionalAttr<I64Attr>:$id,
                       OptionalAttr<ElementsAttr>:$init,
                       OptionalAttr<BoolAttr>:$trainable,
                       OptionalAttr<AnyAttr>:$sharding);
  let results = (outs Ballast_RefType:$result);
  let assemblyFormat = "$name attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Ballast_VarOp : Ballast_Op<"var", [RefersTo<"result", "init">]> {
  let summary = "Fresh storage that holds a value";
  let description = [{
    The storage is new each time the op runs. The operand never changes.

    ```mlir
    %r = ballast.var %t : tensor<4xf32>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$init);
  let results = (outs Res<Ballast_RefType, "",
      [MemAlloc<Ballast_Storage>, MemWrite<Ballast_Storage, 1>]>:$result);
  let assemblyFormat = "$init attr-dict `:` type($init)";
}

//===----------------------------------------------------------------------===//
// Accesses
//===----------------------------------------------------------------------===//

def Ballast_ReadOp : Ballast_Op<"read", [RefersTo<"ref", "result">]> {
  let summary = "The value that a reference holds now";
  let description = [{
    Later writes never change the result.

    ```mlir
    %t = ballast.read %r : tensor<4xf32>
    ```

    Passes that move an access mark it `unchecked` and leave a
    `ballast.require` in its place. If the parameter has no value, an unchecked
    read gives unspecified elements instead of failing.
  }];
  let arguments = (ins Arg<Ballast_RefType, "", [ReadsStorage]>:$ref,
                       UnitAttr:$unchecked);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    (`unchecked` $unchecked^)? $ref attr-dict `:` type($result)
  }];
  let builders = [
    OpBuilder<(ins "::mlir::Value":$ref, CArg<"bool", "false">:$unchecked), [{
      build($_builder, $_state, getReferencedType(ref), ref, unchecked);
    }]>
  ];
}

def Ballast_InplaceOp : Ballast_Op<"inplace", [RefersTo<"ref", "value">]> {
  let summary = "Writes a value through a reference";
  let description = [{
    Every overlapping reference sees the write. It is an error if a dynamic size
    of the value differs from that of the reference. `unchecked` promises equal
    sizes and, as for `ballast.read`, skips the check that a parameter has a
    value. With `ballast.in_place`, it is
    [a compile error](../guides/in-place.md) if the update needs a copy.

    ```mlir
    ballast.inplace %r = %t : tensor<4xf32>
    ballast.inplace %r = %u {ballast.in_place} : tensor<4xf32>
    ```
  }];
  let arguments = (ins Arg<Ballast_RefType, "", [WritesStorage]>:$ref,
                       AnyRankedTensor:$value, UnitAttr:$unchecked);
  let assemblyFormat = [{
    (`unchecked` $unchecked^)? $ref `=` $value attr-dict `:` type($value)
  }];
}

def Ballast_SwapOp : Ballast_Op<"swap", [AllTypesMatch<["first", "second"]>]> {
  let summary = "Exchanges the values of two references";
  let description = [{
    Reads both, then writes the first, then the second. Each reference stays
    with its own storage. Compiled, it moves no bytes between whole parameters
    and variables: they exchange their buffers.

    ```mlir
    ballast.swap %a, %b : tensor<4xf32>
    ```
  }];
  let arguments = (ins
      Arg<Ballast_RefType, "", [ReadsStorage, WritesStorage]>:$first,
      Arg<Ballast_RefType, "", [ReadsStorage, WritesStorage]>:$second);
  let assemblyFormat = [{
    $first `,` $second attr-dict `:` custom<RefAsTensor>(type($first))
  }];
}

def Ballast_DimOp : Ballast_Op<"dim", [Pure]> {
  let summary = "A size of a reference";
  let description = [{
    A dynamic size of a parameter with no value is 0.

    ```mlir
    %n = ballast.dim %r, 1 : !ballast.ref<2x?xf32>
    ```
  }];
  let arguments = (ins Ballast_RefType:$ref, I64Attr:$dimension);
  let results = (outs Index:$result);
  let assemblyFormat = [{
    $ref `,` $dimension attr-dict `:` qualified(type($ref))
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Ballast_RequireOp : Ballast_Op<"require",
    [MemoryEffects<[ReadsStorage, MemWrite<Ballast_Status>]>]> {
  let summary = "Fails if a reference views a parameter with no value";
  let description = [{
    A pass that moves or removes an access leaves this op in its place, so that
    the error still happens on exactly the paths that had the access.

    ```mlir
    ballast.require %r : !ballast.ref<4xf32>
    ```
  }];
  let arguments = (ins Ballast_RefType:$ref);
  let assemblyFormat = "$ref attr-dict `:` qualified(type($ref))";
}

def Ballast_HasValueOp : Ballast_Op<"has_value"> {
  let summary = "Whether `ballast.require` would succeed";
  let description = [{
    False if the reference views a parameter that has no value. Resolution makes
    this op: a resolved callee gets a tensor in place of a reference, and if
    only some of its paths access it, the callee also gets this result and
    asserts it on those paths.

    ```mlir
    %has = ballast.has_value %r : !ballast.ref<4xf32>
    ```
  }];
  let arguments = (ins Arg<Ballast_RefType, "", [ReadsStorage]>:$ref);
  let results = (outs I1:$result);
  let assemblyFormat = "$ref attr-dict `:` qualified(type($ref))";
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

class Ballast_ViewOp<string mnemonic, list<Trait> traits = []>
    : Ballast_Op<mnemonic, !listconcat(traits,
        [NoMemoryEffect, ViewLikeOpInterface,
         DeclareOpInterfaceMethods<ConditionallySpeculatable>])> {
  let results = (outs Ballast_RefType:$result);
  let hasVerifier = 1;
  let hasFolder = 1;
  string typeFormat = [{
    attr-dict `:` qualified(type($source)) `to` qualified(type($result))
  }];
  code viewDeclarations = [{
    ::mlir::Value getViewSource() { return getSource(); }
  }];
  let extraClassDeclaration = viewDeclarations;
}

def Ballast_SliceOp : Ballast_ViewOp<"slice",
    [AttrSizedOperandSegments, OffsetSizeAndStrideOpInterface]> {
  let summary = "A view of a strided box";
  let description = [{
    Offsets, sizes, strides and dropped unit dimensions are as for
    `tensor.extract_slice`. A stride may be negative, but not zero. Every
    element has to lie inside the operand, even if its root has room; an empty
    range may start anywhere from 0 to the dimension's size.

    ```mlir
    %row = ballast.slice %r[%i, 0] [1, 4] [1, 1]
        : !ballast.ref<3x4xf32> to !ballast.ref<4xf32>
    ```
  }];
  let arguments = (ins Ballast_RefType:$source,
                       Variadic<Index>:$offsets,
                       Variadic<Index>:$sizes,
                       Variadic<Index>:$strides,
                       DenseI64ArrayAttr:$static_offsets,
                       DenseI64ArrayAttr:$static_sizes,
                       DenseI64ArrayAttr:$static_strides);
  let assemblyFormat = [{
    $source `` custom<DynamicIndexList>($offsets, $static_offsets)
    custom<DynamicIndexList>($sizes, $static_sizes)
    custom<DynamicIndexList>($strides, $static_strides)
  }] # typeFormat;
  let extraClassDeclaration = viewDeclarations # [{
    /// The dimensions of the source that the result lacks.
    ::llvm::SmallBitVector getDroppedDims();

    static unsigned getOffsetSizeAndStrideStartOperandIndex() { return 1; }
    std::array<unsigned, 3> getArrayAttrMaxRanks() {
      unsigned rank = getReferencedType(getSource()).getRank();
      return {rank, rank, rank};
    }
  }];
}

def Ballast_ReshapeOp : Ballast_ViewOp<"reshape"> {
  let summary = "A view with another shape";
  let description = [{
    Takes the operand's own elements in row-major order. It is always a view,
    even of a transposed or strided one. The dynamic sizes of the result follow
    in brackets; a single one may be left out, and is then inferred. It is an
    error if the element counts differ.

    ```mlir
    %flat = ballast.reshape %r : !ballast.ref<?x2xf32> to !ballast.ref<?xf32>
    %grid = ballast.reshape %flat [%m, %n]
        : !ballast.ref<?xf32> to !ballast.ref<?x?xf32>
    ```
  }];
  let arguments = (ins Ballast_RefType:$source, Variadic<Index>:$sizes);
  let assemblyFormat = "$source (` ` `[` $sizes^ `]`)?" # typeFormat;
  let extraClassDeclaration = viewDeclarations # [{
    /// The dimension of the result whose size is left out, if there is one.
    std::optional<unsigned> getInferredDim();
  }];
}

def Ballast_TransposeOp : Ballast_ViewOp<"transpose"> {
  let summary = "A view with permuted dimensions";
  let description = [{
    As for `linalg.transpose`, dimension `i` of the result is dimension
    `permutation[i]` of the operand.

    ```mlir
    %t = ballast.transpose %r [1, 0]
        : !ballast.ref<2x3xf32> to !ballast.ref<3x2xf32>
    ```
  }];
  let arguments = (ins Ballast_RefType:$source, DenseI64ArrayAttr:$permutation);
  let assemblyFormat = "$source $permutation" # typeFormat;
}

def Ballast_BitcastOp : Ballast_ViewOp<"bitcast"> {
  let summary = "A view of the same bits as another element type";
  let description = [{
    Types of equal width keep the shape. A narrower type adds a last dimension
    that holds the pieces of each element, least significant first, and a wider
    one takes such a dimension away. A complex number is its real part and then
    its imaginary part. It is always a view, even of a transposed one.

    Both types are integers or floats of 8, 16, 32 or 64 bits, or complex
    numbers of such floats.

    ```mlir
    %bits = ballast.bitcast %r : !ballast.ref<4xf32> to !ballast.ref<4xi32>
    %pairs = ballast.bitcast %z
        : !ballast.ref<4xcomplex<f32>> to !ballast.ref<4x2xf32>
    ```
  }];
  let arguments = (ins Ballast_RefType:$source);
  let assemblyFormat = "$source" # typeFormat;
}

def Ballast_RowsOp : Ballast_ViewOp<"rows"> {
  let summary = "A view of the rows that a tensor lists";
  let description = [{
    Row `i` of the result is row `indices[i]` of the operand, so a read gathers
    and a write scatters. Indices are signed, and each has to lie inside the
    first dimension. Where a view names one element twice, the last write in the
    row-major order of that view wins.

    ```mlir
    %seen = ballast.rows %embedding[%tokens : tensor<3xi64>]
        : !ballast.ref<100x8xf32> to !ballast.ref<3x8xf32>
    ```
  }];
  let arguments = (ins Ballast_RefType:$source,
                       1DTensorOf<[Index, I32, I64]>:$indices);
  let assemblyFormat = "$source `` `[` $indices `:` type($indices) `]`" #
                       typeFormat;
  let hasFolder = 0;
}

def Ballast_StridedOp : Ballast_ViewOp<"strided", [AttrSizedOperandSegments]> {
  let summary = "A view with any offset and strides";
  let description = [{
    Numbers the operand's own elements in row-major order. Index `i` of the
    result is element `offset + dot(i, strides)`, which has to exist; a view
    with no elements is always in bounds. A stride may be negative or zero.
    Where a view names one element twice, the last write in the row-major order
    of that view wins.

    ```mlir
    %diagonal = ballast.strided %r[0] [3] [4]
        : !ballast.ref<3x3xf32> to !ballast.ref<3xf32>
    ```
  }];
  let arguments = (ins Ballast_RefType:$source,
                       Variadic<Index>:$offset,
                       Variadic<Index>:$sizes,
                       Variadic<Index>:$strides,
                       DenseI64ArrayAttr:$static_offset,
                       DenseI64ArrayAttr:$static_sizes,
                       DenseI64ArrayAttr:$static_strides);
  let assemblyFormat = [{
    $source `` custom<DynamicIndexList>($offset, $static_offset)
    custom<DynamicIndexList>($sizes, $static_sizes)
    custom<DynamicIndexList>($strides, $static_strides)
  }] # typeFormat;
  let hasFolder = 0;
  let extraClassDeclaration = viewDeclarations # [{
    ::mlir::OpFoldResult getMixedOffset();
    ::llvm::SmallVector<::mlir::OpFoldResult> getMixedSizes();
    ::llvm::SmallVector<::mlir::OpFoldResult> getMixedStrides();
  }];
}

//===----------------------------------------------------------------------===//
// Tables
//===----------------------------------------------------------------------===//

// Keys never change during a call, so these have no effects. They may fail, so
// they are not speculatable.
class Ballast_TableOp<string mnemonic>
    : Ballast_Op<mnemonic, [NoMemoryEffect, UsesSymbols]> {
  let hasVerifier = 1;
}

def Ballast_LookupOp : Ballast_TableOp<"lookup"> {
  let summary = "The rows of a table that keys name";
  let description = [{
    With `ballast.rows`, it gathers and updates by key. Keys may repeat. It is
    an error if the table lacks one. The keys are a list of constants, or a
    tensor of one of these types:

    | Tensor | Keys |
    |---|---|
    | `Nxi64`, `Nxf64` | Numbers |
    | `NxKxi64` | Tuples of K integers |
    | `NxLxui8`, `NxLxi8` | Strings in UTF-8, padded with zeros |

    ```mlir
    %rows = ballast.lookup @cams[%ids : tensor<?xi64>] : tensor<?xi64>
    %two = ballast.lookup @cams ["left", [1, "x"]] : tensor<2xi64>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$parameter,
                       Optional<AnyRankedTensor>:$keys,
                       OptionalAttr<ArrayAttr>:$listed);
  let results = (outs 1DTensorOf<[I64]>:$rows);
  let assemblyFormat = [{
    $parameter `` custom<Keys>($keys, type($keys), $listed) attr-dict
    `:` type($rows)
  }];
}

def Ballast_KeysOp : Ballast_TableOp<"keys"> {
  let summary = "The keys that name rows of a table";
  let description = [{
    The inverse of `ballast.lookup`. The result has one of the tensor types that
    that op takes, with a static K or L. It is an error if a row does not exist,
    or if its key does not fit the result.

    ```mlir
    %names = ballast.keys @cams[%rows : tensor<3xi64>] : tensor<3x16xui8>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$parameter, 1DTensorOf<[I64]>:$rows);
  let results = (outs AnyRankedTensor:$keys);
  let assemblyFormat = [{
    $parameter `` `[` $rows `:` type($rows) `]` attr-dict `:` type($keys)
  }];
}

//===----------------------------------------------------------------------===//
// Buckets
//===----------------------------------------------------------------------===//

def Ballast_BucketOp : Ballast_Op<"bucket",
    [HasParent<"::mlir::ModuleOp">, UsesSymbols]> {
  let summary = "Lays parameters out side by side";
  let description = [{
    The members lie in one block of memory, in this order, each at the next
    multiple of 64 bytes. A tag lays them out in the same way, so neighbours
    that have both changed move in one copy. Members keep their names and types,
    and nothing else about them changes. They must have one element type and
    static shapes. A parameter that a store already has stays where it is.

    ```mlir
    ballast.bucket [@w, @b]
    ```
  }];
  let arguments = (ins FlatSymbolRefArrayAttr:$members);
  let assemblyFormat = "$members attr-dict";
}

//===----------------------------------------------------------------------===//
// Tags
//===----------------------------------------------------------------------===//

def Ballast_TagOp : Ballast_Op<"tag",
    [Symbol, HasParent<"::mlir::ModuleOp">, UsesSymbols]> {
  let summary = "Declares a named snapshot of parameters";
  let description = [{
    A tag starts empty and outlives calls. With no `covers` it holds every
    parameter of the module, those recorded later included. A `verify_only` tag
    keeps hashes and no data: `restore` and `peek` check that the parameters
    still match, and fail by name if not. A tag is a public symbol.

    Its data is in host memory, pinned on CUDA, unless it is `on "device"` or
    `on "disk"`.

    ```mlir
    ballast.tag @actor
    ballast.tag @adapters covers [@w, @b]
    ballast.tag @frozen verify_only
    ballast.tag @ref on "disk"
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name,
                       OptionalAttr<FlatSymbolRefArrayAttr>:$covers,
                       UnitAttr:$verify_only,
                       OptionalAttr<StrAttr>:$place);
  let assemblyFormat = [{
    $sym_name oilist(`covers` $covers | `verify_only` $verify_only
                     | `on` $place)
    attr-dict-with-keyword
  }];
  let hasVerifier = 1;
}

class Ballast_OneTagOp<string mnemonic, list<MemoryEffect> effects>
    : Ballast_Op<mnemonic, [UsesSymbols, MemoryEffects<effects>]> {
  let arguments = (ins FlatSymbolRefAttr:$tag);
  let assemblyFormat = "$tag attr-dict";
}

def Ballast_BackupOp : Ballast_OneTagOp<"backup", [ReadsStorage, WritesTags]> {
  let summary = "Sets a tag to the values of the parameters that it covers";
  let description = [{
    With `async`, the bytes may still be moving until the next `ballast.await`,
    and the program must not write those parameters before then.

    ```mlir
    ballast.backup @actor
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$tag, UnitAttr:$async);
  let assemblyFormat = "(`async` $async^)? $tag attr-dict";
}

def Ballast_RestoreOp : Ballast_OneTagOp<"restore",
    [ReadsTags, ReadsStorage, WritesStorage]> {
  let summary = "Sets the parameters that a tag covers to its values";
  let description = [{
    Existing references and views see them. It is an error if the tag is empty.

    The parameters after `skipping` get unspecified values instead, which costs
    nothing. With `async`, the bytes may still be moving until the next
    `ballast.await`, and the program must not access the covered parameters
    before then. `ballast-plan-backups` adds both.

    ```mlir
    ballast.restore @actor
    ballast.restore async @actor skipping [@cache]
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$tag, UnitAttr:$async,
                       OptionalAttr<FlatSymbolRefArrayAttr>:$skipped);
  let assemblyFormat = [{
    (`async` $async^)? $tag (`skipping` $skipped^)? attr-dict
  }];
}

def Ballast_AwaitOp : Ballast_OneTagOp<"await",
    [ReadsStorage, WritesStorage, WritesTags]> {
  let summary = "Waits for an `async` backup or restore";
  let description = [{
    Only one asynchronous backup or restore runs at a time. Any other tag op,
    and the end of the call, also wait for it.

    ```mlir
    ballast.await backup @actor
    ballast.await restore @ref
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$tag, UnitAttr:$restores);
  let assemblyFormat = "(`restore` $restores^):(`backup`)? $tag attr-dict";
}

def Ballast_HasBackupOp : Ballast_OneTagOp<"has_backup", [ReadsTags]> {
  let summary = "Whether a tag is not empty";
  let description = [{
    ```mlir
    %saved = ballast.has_backup @actor
    ```
  }];
  let results = (outs I1:$result);
}

def Ballast_DropOp : Ballast_OneTagOp<"drop", [WritesTags]> {
  let summary = "Empties a tag, and frees what only it held";
  let description = [{
    ```mlir
    ballast.drop @actor
    ```
  }];
}

def Ballast_CopyOp : Ballast_Op<"copy",
    [UsesSymbols, MemoryEffects<[ReadsTags, WritesTags]>]> {
  let summary = "Sets one tag to another";
  let description = [{
    The source has to cover all that the target covers, and has to keep data if
    the target does. It is an error if the source is empty.

    ```mlir
    ballast.copy @actor to @old
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$source, FlatSymbolRefAttr:$target);
  let assemblyFormat = "$source `to` $target attr-dict";
}

def Ballast_PeekOp : Ballast_Op<"peek",
    [UsesSymbols, MemoryEffects<[ReadsTags, ReadsStorage]>]> {
  let summary = "One parameter's value in a tag";
  let description = [{
    It is an error if the tag is empty.

    ```mlir
    %t = ballast.peek @ref, @w : tensor<4xf32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$tag, FlatSymbolRefAttr:$parameter);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$tag `,` $parameter attr-dict `:` type($result)";
}

include "ballast/IR/BufferOps.td"
include "ballast/IR/KernelOps.td"
include "ballast/IR/RankOps.td"

#endif // BALLAST_IR_OPS_TD
