//===- Dialect.td - The dialect and its type ---------------*- tablegen -*-===//

#ifndef BALLAST_IR_DIALECT_TD
#define BALLAST_IR_DIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Ballast_Dialect : Dialect {
  let name = "ballast";
  let cppNamespace = "::ballast";
  let summary = "Parameters, in-place updates, and backup and restore";
  let description = [{
    Mutable state is a reference with memory effects. A front end writes down
    what the eager program did, in order, and the passes turn that into values
    and then into buffers. [The rationale](../internals/rationale.md) gives the reasons.

    Anything may alias anything inside a module. References that come from
    outside it must not overlap each other or a parameter.

    Using an empty tag, a view out of bounds, a write of another shape and an
    access of a parameter with no value are errors, and only on paths that run.
    A view, `read`, `peek`, `lookup` or `keys` that nothing uses may vanish with
    its error.
  }];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let extraClassDeclaration = [{
    /// What `ballast-parameters-to-arguments` puts on arguments and results.
    static constexpr ::llvm::StringLiteral kNameAttr = "ballast.name";
    static constexpr ::llvm::StringLiteral kInitAttr = "ballast.init";
    static constexpr ::llvm::StringLiteral kTrainableAttr = "ballast.trainable";
    static constexpr ::llvm::StringLiteral kAliasesAttr = "ballast.aliases";
    static constexpr ::llvm::StringLiteral kShardingAttr = "ballast.sharding";
    static constexpr ::llvm::StringLiteral kKeysAttr = "ballast.keys";
    static constexpr ::llvm::StringLiteral kFillAttr = "ballast.fill";
    static constexpr ::llvm::StringLiteral kCompoundAttr = "ballast.compound";
    static constexpr ::llvm::StringLiteral kArgumentAttr = "ballast.argument";
    /// On a parameter or an argument that is a tag's flag or one of its slots.
    static constexpr ::llvm::StringLiteral kTagAttr = "ballast.tag";
    /// On a write, a parameter or a capture: a copy of that state is an error.
    static constexpr ::llvm::StringLiteral kInPlaceAttr = "ballast.in_place";
    /// Marks a function that `ballast-sparsify` is to compile.
    static constexpr ::llvm::StringLiteral kSparseAttr = "ballast.sparse";
    /// What `ballast-partition` puts on the module and on each share.
    static constexpr ::llvm::StringLiteral kRankAttr = "ballast.rank";
    static constexpr ::llvm::StringLiteral kRanksAttr = "ballast.ranks";
    static constexpr ::llvm::StringLiteral kWholeAttr = "ballast.whole";
  }];
}

def Ballast_RefType : TypeDef<Ballast_Dialect, "Ref"> {
  let mnemonic = "ref";
  let summary = "reference to mutable storage";
  let description = [{
    `!ballast.ref<2x?xf32>` refers to storage that holds a `tensor<2x?xf32>`.
    It is written like `tensor`, with the same optional encoding. A reference
    never changes shape. It passes through block arguments, region ops, calls
    and `arith.select` like any value, and keeps its storage alive.
  }];
  let parameters = (ins "::mlir::RankedTensorType":$tensorType);
  let builders = [
    TypeBuilderWithInferredContext<(ins "::mlir::Type":$tensorType), [{
      return $_get(tensorType.getContext(),
                   ::llvm::cast<::mlir::RankedTensorType>(tensorType));
    }]>
  ];
  let hasCustomAssemblyFormat = 1;
}

def Ballast_ShardingAttr : AttrDef<Ballast_Dialect, "Sharding"> {
  let mnemonic = "sharding";
  let summary = "how the ranks of a grid hold a tensor";
  let description = [{
    Names a `shard.grid`, and has a placement for each of its axes. Along an
    axis, each rank holds the same elements (`replicate`), its own range of
    dimension `D` (`split(D)`), or one term of a sum (`partial`).
    [Ranks](../guides/ranks.md) has the details.

    ```mlir
    shard.grid @grid(shape = 2x?)
    ballast.parameter @w : tensor<8x6xf32>
        attributes {sharding = #ballast.sharding<@grid, [replicate, split(1)]>}
    ```
  }];
  let parameters = (ins "::mlir::FlatSymbolRefAttr":$grid,
                        ArrayRefParameter<"int64_t">:$placements);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    /// A placement that is not negative is the dimension that it splits.
    static constexpr int64_t kReplicate = -1, kPartial = -2;

    bool replicates() const {
      return ::llvm::all_of(getPlacements(),
                            [](int64_t each) { return each == kReplicate; });
    }
  }];
}

def Ballast_Storage : Resource<"::ballast::StorageResource">;
def Ballast_Tags : Resource<"::ballast::TagResource">;
def Ballast_Ranks : Resource<"::ballast::RanksResource">;
def Ballast_Status : Resource<"::ballast::StatusResource">;

def ReadsStorage : MemRead<Ballast_Storage>;
def WritesStorage : MemWrite<Ballast_Storage>;
def ReadsTags : MemRead<Ballast_Tags>;
def WritesTags : MemWrite<Ballast_Tags>;

class Ballast_Op<string mnemonic, list<Trait> traits = []>
    : Op<Ballast_Dialect, mnemonic, traits>;

class RefersTo<string ref, string tensor> : TypesMatchWith<
    ref # " refers to the type of " # tensor, tensor, ref,
    "::ballast::RefType::get($_self)">;

def UsesSymbols : DeclareOpInterfaceMethods<SymbolUserOpInterface>;

#endif // BALLAST_IR_DIALECT_TD
