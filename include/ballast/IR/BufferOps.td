//===- BufferOps.td - The ops that bufferization makes -----*- tablegen -*-===//

#ifndef BALLAST_IR_BUFFEROPS_TD
#define BALLAST_IR_BUFFEROPS_TD

class Ballast_BufferOpBase<string mnemonic, list<Trait> traits = []>
    : Ballast_Op<mnemonic, traits> {
  string madeByPasses = "Bufferization makes this op; front ends do not.";
}

class BufferOf<string buffer, string ref> : TypesMatchWith<
    buffer # " is a dense buffer for " # ref, ref, buffer,
    "::ballast::getBufferType(::llvm::cast<::ballast::RefType>($_self))">;

def Ballast_BufferOp : Ballast_BufferOpBase<"buffer",
    [BufferOf<"result", "ref">]> {
  let summary = "The buffer of a reference whose elements are dense";
  let description = [{
    The result is the storage itself, not a copy. It is valid while the
    reference lives, and until a `ballast.swap` of that storage.
  }] # "    " # madeByPasses;
  let arguments = (ins Arg<Ballast_RefType, "", [ReadsStorage]>:$ref);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = "$ref attr-dict `:` qualified(type($ref))";
}

def Ballast_StridedBufferOp : Ballast_BufferOpBase<"strided_buffer",
    [TypesMatchWith<"result is a strided buffer for ref", "ref", "result",
        "::ballast::getStridedBufferType("
        "::llvm::cast<::ballast::RefType>($_self))">]> {
  let summary = "The buffer of a reference whose elements are evenly spaced";
  let description = "As `ballast.buffer`, with a dynamic layout. The offset "
                    "is 0, and no stride is negative. " # madeByPasses;
  let arguments = (ins Arg<Ballast_RefType, "", [ReadsStorage]>:$ref);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = "$ref attr-dict `:` qualified(type($ref))";
}

def Ballast_MarkWrittenOp : Ballast_BufferOpBase<"mark_written",
    [MemoryEffects<[WritesTags]>]> {
  let summary = "Tells tags which elements of a storage are about to change";
  let description = [{
    `buffer` is a view of the buffer of `ref`. Each write to a parameter's buffer
    needs such a mark, with no tag op between the two.
  }] # "    " # madeByPasses;
  let arguments = (ins Ballast_RefType:$ref, AnyStridedMemRef:$buffer);
  let assemblyFormat = [{
    $buffer `of` $ref attr-dict `:` type($buffer) `of` qualified(type($ref))
  }];
}

def Ballast_RowsFromOp : Ballast_BufferOpBase<"rows_from"> {
  let summary = "A `ballast.rows` whose indices are in a buffer";
  let description = "The buffer is read once, when the op runs. " #
                    madeByPasses;
  let arguments = (ins Ballast_RefType:$source,
      Arg<MemRefRankOf<[Index, I32, I64], [1]>, "", [MemRead]>:$indices);
  let results = (outs Ballast_RefType:$result);
  let assemblyFormat = [{
    $source `` `[` $indices `:` type($indices) `]` attr-dict
    `:` qualified(type($source)) `to` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Ballast_AllocOp : Ballast_BufferOpBase<"alloc"> {
  let summary = "Fresh storage with unspecified elements";
  let description = "The operands are its dynamic sizes. " # madeByPasses;
  let arguments = (ins Variadic<Index>:$sizes);
  let results = (outs
      Res<Ballast_RefType, "", [MemAlloc<Ballast_Storage>]>:$result);
  let assemblyFormat = "`(` $sizes `)` attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Ballast_LoadOp : Ballast_BufferOpBase<"load", [BufferOf<"buffer", "ref">]> {
  let summary = "Copies a reference's elements into a buffer";
  let description = "The buffer must have the sizes of what is copied. " #
                    madeByPasses;
  let arguments = (ins Arg<Ballast_RefType, "", [ReadsStorage]>:$ref,
                       Arg<AnyMemRef, "", [MemWrite]>:$buffer);
  let assemblyFormat = [{
    $ref `into` $buffer attr-dict `:` qualified(type($ref))
  }];
}

def Ballast_StoreOp : Ballast_BufferOpBase<"store",
    [BufferOf<"buffer", "ref">]> {
  let summary = "Copies a buffer's elements through a reference";
  let description = "The buffer must have the sizes of what is copied. " #
                    madeByPasses;
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$buffer,
                       Arg<Ballast_RefType, "", [WritesStorage]>:$ref);
  let assemblyFormat = [{
    $buffer `into` $ref attr-dict `:` qualified(type($ref))
  }];
}

def Ballast_HandOverOp : Ballast_Op<"hand_over", [BufferOf<"buffer", "ref">]> {
  let summary = "Makes a buffer the storage of a variable";
  let description = [{
    Does what `ballast.store` does, but moves no bytes. `ref` comes from a
    `ballast.alloc` whose buffer has not been asked for. `buffer` is a whole
    allocation, which afterwards may only be deallocated, or an argument of an
    entry, and then the variable is never written. `ballast-reuse-buffers` makes
    this op; front ends do not.
  }];
  let arguments = (ins Arg<AnyMemRef, "", [MemRead, MemWrite]>:$buffer,
                       Arg<Ballast_RefType, "", [WritesStorage]>:$ref);
  let assemblyFormat = "$buffer `to` $ref attr-dict `:` qualified(type($ref))";
}

def Ballast_PeekIntoOp : Ballast_BufferOpBase<"peek_into",
    [UsesSymbols, MemoryEffects<[ReadsTags, ReadsStorage]>]> {
  let summary = "Copies one parameter's value in a tag into a buffer";
  let description = "The buffer must have the sizes of what is copied. " #
                    madeByPasses;
  let arguments = (ins FlatSymbolRefAttr:$tag, FlatSymbolRefAttr:$parameter,
                       Arg<AnyMemRef, "", [MemWrite]>:$buffer);
  let assemblyFormat = [{
    $tag `,` $parameter `,` $buffer attr-dict `:` type($buffer)
  }];
}

def Ballast_LookupIntoOp : Ballast_BufferOpBase<"lookup_into", [UsesSymbols]> {
  let summary = "A `ballast.lookup` on buffers";
  let description = "The buffers must be dense, with one row for each key. " #
                    madeByPasses;
  let arguments = (ins FlatSymbolRefAttr:$parameter,
                       Arg<Optional<AnyMemRef>, "", [MemRead]>:$keys,
                       OptionalAttr<ArrayAttr>:$listed,
                       Arg<MemRefRankOf<[I64], [1]>, "", [MemWrite]>:$rows);
  let assemblyFormat = [{
    $parameter `` custom<Keys>($keys, type($keys), $listed) `,` $rows attr-dict
    `:` type($rows)
  }];
  let hasVerifier = 1;
}

def Ballast_KeysIntoOp : Ballast_BufferOpBase<"keys_into", [UsesSymbols]> {
  let summary = "A `ballast.keys` on buffers";
  let description = "The buffers must be dense, with one row for each key. " #
                    madeByPasses;
  let arguments = (ins FlatSymbolRefAttr:$parameter,
                       Arg<MemRefRankOf<[I64], [1]>, "", [MemRead]>:$rows,
                       Arg<AnyMemRef, "", [MemWrite]>:$keys);
  let assemblyFormat = [{
    $parameter `` `[` $rows `:` type($rows) `]` `,` $keys attr-dict
    `:` type($keys)
  }];
  let hasVerifier = 1;
}

def Ballast_PickOp : Ballast_Op<"pick", [NoMemoryEffect, UsesSymbols]> {
  let summary = "One column of a table of parameters";
  let description = [{
    Each result has a list, and is the entry of that list at `position`: the
    reference to a parameter, or an index. The lists are equally long, and a
    position outside them is an error. No parameter is in two lists at one
    position, so the results never overlap. `ballast-roll-repeats` makes this
    op; front ends do not.

    ```mlir
    %w, %g = ballast.pick %i [[@w0, @w1], [@g0, @g1]]
        : !ballast.ref<4xf32>, !ballast.ref<4xf32>
    ```
  }];
  let arguments = (ins Index:$position,
      TypedArrayAttrBase<ArrayAttr, "array of arrays">:$lists);
  let results = (outs Variadic<AnyTypeOf<[Ballast_RefType, Index]>>:$results);
  let assemblyFormat = "$position $lists attr-dict `:` type($results)";
}

#endif // BALLAST_IR_BUFFEROPS_TD
