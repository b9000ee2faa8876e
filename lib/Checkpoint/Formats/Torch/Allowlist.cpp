//===- Allowlist.cpp - The Python names that we understand ----------------===//
//
// Maps the names in a pickle to what Ballast does in place of calling them, and
// PyTorch's types to element types:
//
//   collections.OrderedDict           Symbol::Mapping
//   torch._utils._rebuild_tensor_v2   Symbol::Tensor
//   torch.FloatStorage                BallastElementF32
//   any name that is not listed       Symbol::Unknown
//
//===----------------------------------------------------------------------===//

#include "Allowlist.h"

#include "Support/Escape.h"

#include <algorithm>
#include <array>
#include <unordered_map>

using namespace ballast;
using namespace ballast::pickle;

/// Some names are listed twice: pickle protocol 2 writes `builtins` as
/// `__builtin__`, and NumPy 2 renamed `numpy.core` to `numpy._core`.
static const std::unordered_map<std::string_view, Symbol> symbols = {
    {"__builtin__.bytearray", Symbol::Bytes},
    {"__builtin__.bytes", Symbol::Bytes},
    {"__builtin__.complex", Symbol::Complex},
    {"__builtin__.frozenset", Symbol::Set},
    {"__builtin__.set", Symbol::Set},
    {"__builtin__.slice", Symbol::Inert},
    {"__builtin__.xrange", Symbol::Inert},
    {"_codecs.encode", Symbol::EncodedBytes},
    {"_io.BytesIO", Symbol::ByteStream},
    {"argparse.Namespace", Symbol::Namespace},
    {"builtins.bytearray", Symbol::Bytes},
    {"builtins.bytes", Symbol::Bytes},
    {"builtins.complex", Symbol::Complex},
    {"builtins.frozenset", Symbol::Set},
    {"builtins.range", Symbol::Inert},
    {"builtins.set", Symbol::Set},
    {"builtins.slice", Symbol::Inert},
    {"collections.Counter", Symbol::Mapping},
    {"collections.OrderedDict", Symbol::Mapping},
    {"collections.defaultdict", Symbol::Mapping},
    {"collections.deque", Symbol::Sequence},
    {"datetime.date", Symbol::Inert},
    {"datetime.datetime", Symbol::Inert},
    {"datetime.timedelta", Symbol::Inert},
    {"datetime.timezone", Symbol::Inert},
    {"numpy._core.multiarray._reconstruct", Symbol::NumpyArray},
    {"numpy._core.multiarray.scalar", Symbol::NumpyScalar},
    {"numpy._core.numeric._frombuffer", Symbol::NumpyBuffer},
    {"numpy.core.multiarray._reconstruct", Symbol::NumpyArray},
    {"numpy.core.multiarray.scalar", Symbol::NumpyScalar},
    {"numpy.core.numeric._frombuffer", Symbol::NumpyBuffer},
    {"numpy.dtype", Symbol::NumpyType},
    {"pathlib.PosixPath", Symbol::Inert},
    {"pathlib.WindowsPath", Symbol::Inert},
    {"pathlib._local.PosixPath", Symbol::Inert},
    {"pathlib._local.WindowsPath", Symbol::Inert},
    {"torch.ScriptObject", Symbol::Namespace},
    {"torch.Size", Symbol::Sequence},
    {"torch._tensor._rebuild_from_type", Symbol::Subclass},
    {"torch._tensor._rebuild_from_type_v2", Symbol::Subclass},
    {"torch._utils._rebuild_device_tensor_from_cpu_tensor",
     Symbol::DeviceTensor},
    {"torch._utils._rebuild_device_tensor_from_numpy", Symbol::DeviceTensor},
    {"torch._utils._rebuild_meta_tensor_no_storage", Symbol::Meta},
    {"torch._utils._rebuild_nested_tensor", Symbol::Nested},
    {"torch._utils._rebuild_parameter", Symbol::Parameter},
    {"torch._utils._rebuild_parameter_with_state", Symbol::Parameter},
    {"torch._utils._rebuild_qtensor", Symbol::Quantized},
    {"torch._utils._rebuild_sparse_csr_tensor", Symbol::Sparse},
    {"torch._utils._rebuild_sparse_tensor", Symbol::Sparse},
    {"torch._utils._rebuild_tensor", Symbol::Tensor},
    {"torch._utils._rebuild_tensor_v2", Symbol::Tensor},
    {"torch._utils._rebuild_tensor_v3", Symbol::TensorWithType},
    {"torch._utils._rebuild_wrapper_subclass", Symbol::WrapperSubclass},
    {"torch._utils._rebuild_xla_tensor", Symbol::DeviceTensor},
    {"torch.device", Symbol::Device},
    {"torch.nested._internal.nested_tensor._rebuild_njt", Symbol::Jagged},
    {"torch.nn.parameter.Parameter", Symbol::Parameter},
    {"torch.serialization._get_layout", Symbol::Text},
    {"torch.tensor._rebuild_from_type", Symbol::Subclass},
    {"torch.torch_version.TorchVersion", Symbol::Text},
    {"types.SimpleNamespace", Symbol::Namespace},
};

static constexpr auto torchTypes = std::to_array<TorchType>({
    {"float32", "FloatStorage", BallastElementF32},
    {"bfloat16", "BFloat16Storage", BallastElementBF16},
    {"float16", "HalfStorage", BallastElementF16},
    {"float64", "DoubleStorage", BallastElementF64},
    {"int64", "LongStorage", BallastElementI64},
    {"int32", "IntStorage", BallastElementI32},
    {"int16", "ShortStorage", BallastElementI16},
    {"int8", "CharStorage", BallastElementI8},
    {"uint8", "ByteStorage", BallastElementU8},
    {"bool", "BoolStorage", BallastElementBool},
    {"complex64", "ComplexFloatStorage", BallastElementC64},
    {"complex128", "ComplexDoubleStorage", BallastElementC128},
    {"qint8", "QInt8Storage", BallastElementI8},
    {"quint8", "QUInt8Storage", BallastElementU8},
    {"qint32", "QInt32Storage", BallastElementI32},
    {"quint4x2", "QUInt4x2Storage", BallastElementU8, 4},
    {"quint2x4", "QUInt2x4Storage", BallastElementU8, 2},
    {"", "storage.UntypedStorage", BallastElementU8},
    {"uint16", "", BallastElementU16},
    {"uint32", "", BallastElementU32},
    {"uint64", "", BallastElementU64},
    {"complex32", "", BallastElementC32},
    {"float8_e4m3fn", "", BallastElementF8E4M3},
    {"float8_e5m2", "", BallastElementF8E5M2},
    {"float8_e4m3fnuz", "", BallastElementF8E4M3FNUZ},
    {"float8_e5m2fnuz", "", BallastElementF8E5M2FNUZ},
    {"float8_e8m0fnu", "", BallastElementF8E8M0},
    {"float4_e2m1fn_x2", "", BallastElementF4, 4},
    // PyTorch's "bits" types are raw bits with no numeric meaning, so they are
    // read as unsigned integers.
    {"bits8", "", BallastElementU8},
    {"bits1x8", "", BallastElementU8},
    {"bits2x4", "", BallastElementU8},
    {"bits4x2", "", BallastElementU8},
    {"bits16", "", BallastElementU16},
});

Symbol pickle::symbolOfGlobal(Value global) {
  if (global.kind != Kind::Global)
    return Symbol::Unknown;
  auto found = symbols.find(global.text());
  return found == symbols.end() ? Symbol::Unknown : found->second;
}

const TorchType *pickle::torchTypeOf(Value global) {
  std::string_view name = global.text();
  if (global.kind != Kind::Global || !name.starts_with("torch."))
    return nullptr;
  name.remove_prefix((name.starts_with("torch.cuda.") ? sizeof("torch.cuda")
                                                      : sizeof("torch")));
  if (!name.empty())
    for (const TorchType &type : torchTypes)
      if (name == type.storage || name == type.name)
        return &type;
  return nullptr;
}

bool pickle::isKnownGlobal(Value global) {
  for (std::string_view scheme :
       {"torch.per_tensor_affine", "torch.per_tensor_symmetric",
        "torch.per_channel_affine", "torch.per_channel_symmetric",
        "torch.per_channel_affine_float_qparams"})
    if (global.text() == scheme)
      return true;
  return torchTypeOf(global) || symbolOfGlobal(global) != Symbol::Unknown;
}

std::optional<std::string> pickle::nameOf(Value value) {
  constexpr size_t maxMembers = 4, maxMemberBytes = 256;
  std::string members;
  for (size_t depth = 0; depth <= maxMembers; ++depth) {
    if (value.kind == Kind::Global)
      return std::string(value.text()) + members;
    std::string_view callee = value.callee().text();
    Value member = value.arguments()[1];
    if ((callee != "builtins.getattr" && callee != "__builtin__.getattr") ||
        !isBareCall(value, 2) || member.kind != Kind::String ||
        member.size > maxMemberBytes)
      break;
    members.insert(0, "." + std::string(member.text()));
    value = value.arguments()[0];
  }
  return std::nullopt;
}

bool pickle::isModule(Value value) {
  // "_parameters" is among the first attributes of every `nn.Module`.
  std::span<const Value> attributes = value.state().items();
  return std::ranges::any_of(
      attributes.first(std::min<size_t>(attributes.size(), 16)),
      [](Value key) { return key.is("_parameters"); });
}

std::string pickle::describeUnknown(Value value) {
  Value named = value.kind == Kind::Call ? value.callee() : value;
  // A legacy file wraps the class of a module in a persistent id, along with
  // its source code.
  if (named.kind == Kind::Persistent && named[0].is("module"))
    named = named[1];
  std::optional<std::string> name = nameOf(named);
  if (!name)
    name = nameOf(named.callee());
  if (!name)
    return "it needs a class that has no name";
  if (isModule(value))
    return "it is a whole module of the class " + quoteText(*name) +
           ", which needs its code; save its state_dict() instead";
  return "it needs " + quoteText(*name) + ", which is not on the allowlist";
}
