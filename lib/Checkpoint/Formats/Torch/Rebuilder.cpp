//===- Rebuilder.cpp - Tensors from a pickle's calls ----------------------===//
//
// PyTorch pickles a tensor as a call of a function in `torch._utils` or
// `torch._tensor`. This file reads the arguments of such calls, and runs
// nothing:
//
//   _rebuild_parameter(_rebuild_tensor_v2(storage, 4, (2, 3), (1, 2)), True)
//
// becomes a `StoredTensor` of shape [2, 3] at offset 4 of that storage, with
// the strides [1, 2], `isParameter` and `requiresGrad`.
//
// Parameters, subclasses and device tensors are wrappers. `unwrap` removes them
// to reach the core, which is a dense tensor or is made of dense tensors.
//
//===----------------------------------------------------------------------===//

#include "Rebuilder.h"

#include "Checkpoint/Formats/Listing.h"
#include "Checkpoint/Tensors/Strides.h"
#include "Support/Escape.h"

using namespace ballast;
using namespace ballast::pickle;

static constexpr size_t maxDeviceBytes = 64;

/// The call that is left when a tensor's wrappers are removed.
struct Rebuilder::Core {
  Value value;
  Symbol symbol;
  Value arguments;

  // What the wrappers said about the tensor. If several disagree, the outermost
  // wins.
  std::optional<bool> requiresGrad = {};
  bool isParameter = false;
  std::optional<std::string> device = {};
  const TorchType *type = nullptr;
  std::vector<Value> states = {};
};

Failure pickle::malformed(std::string_view what) {
  return {"its " + std::string(what) + " is malformed"};
}

bool pickle::isTensor(Value value) {
  return (value.kind == Kind::Persistent && value[0].is("storage")) ||
         symbolOfCall(value) >= Symbol::NumpyArray;
}

static std::optional<bool> flagOf(Value value) {
  return value.kind == Kind::Bool ? std::optional(value.isTrue())
                                  : std::nullopt;
}

Result<StorageId> StorageId::parse(Value id) {
  const TorchType *type = torchTypeOf(id[1]);
  std::optional<int64_t> size = id[4].count();
  int64_t bytes = 0;
  if (id.kind != Kind::Persistent || !id[0].is("storage") || !type ||
      id[2].kind != Kind::String || id[2].size > maxNameBytes ||
      id[3].size > maxDeviceBytes || !isUtf8(id[3].text()) || !size ||
      __builtin_mul_overflow(*size, ballastElementBytes(type->element), &bytes))
    return malformed("reference to a storage");
  StorageId parsed = {type, id[2].text(), id[3].text(), bytes, 0, *size};
  if (id[5].isNone())
    return parsed;
  std::optional<int64_t> start = id[5][1].count(), length = id[5][2].count();
  if (!start || !length || *length > *size - *start)
    return malformed("view of a storage");
  parsed.viewStart = *start;
  parsed.viewSize = *length;
  return parsed;
}

Failure Rebuilder::unknown(std::string cause) {
  hasMetUnknown = true;
  return {std::move(cause)};
}

Result<const TorchType *> Rebuilder::typeOf(Value global) {
  if (const TorchType *type = torchTypeOf(global))
    return type;
  if (global.kind != Kind::Global)
    return malformed("type");
  return unknown("its type " + quoteText(global.text()) + " is not supported");
}

Result<StoragePtr> Rebuilder::open(const StorageId &id) {
  budget.spendOnText(id.key.size());
  StoragePtr &storage = byKey[id.key];
  if (!storage) {
    Result<StoragePtr> opened = storages.open(id.key);
    if (!opened)
      return opened;
    storage = *opened;
  }
  if (storage->size < id.bytes)
    return Failure{"its storage " + quoteText(id.key) + " takes " +
                   std::to_string(id.bytes) + " bytes, but the file has " +
                   std::to_string(storage->size)};
  return storage;
}

namespace {
/// Presents a strided tensor as contiguous bytes in row-major order.
class Gathered final : public Storage {
public:
  explicit Gathered(StoredTensor source)
      : Storage(source.bytes()), tensor(std::move(source)), reader(tensor) {}

  Result<> read(int64_t offset, std::span<std::byte> target) const override {
    return reader.read(offset, target);
  }

private:
  StoredTensor tensor;
  TensorReader reader;
};
} // namespace

/// Converts a packed tensor's offset, sizes and strides to elements. PyTorch
/// counts the offset in bytes. It also counts the sizes and strides of float4
/// in bytes, but those of quint4x2 in elements.
static Result<> unpack(StoredTensor &tensor, int bits) {
  TensorData &data = tensor.data;
  if (Result<int64_t> size = checkedByteSize(tensor.element, tensor.shape);
      !size)
    return size.failure();
  bool overflows = false;
  auto scale = [&](int64_t &count) {
    overflows |= __builtin_mul_overflow(count, 8 / bits, &count);
  };
  if (tensor.element == BallastElementF4) {
    if (tensor.shape.empty())
      tensor.shape = data.strides = {1};
    // Each byte holds two elements. If the bytes of a row are not adjacent, no
    // strides can describe the elements, so gather the bytes first.
    if (data.storage && data.strides.back() != 1) {
      StoredTensor pairs = tensor;
      pairs.element = pairs.data.element = BallastElementU8;
      if (Result<> checked = checkTensor(pairs); !checked)
        return checked;
      data = {std::make_shared<Gathered>(std::move(pairs)), tensor.element};
    }
    scale(tensor.shape.back());
    for (size_t axis = 0; axis + 1 < data.strides.size(); ++axis)
      scale(data.strides[axis]);
  } else if (!isRowMajor(tensor.shape, data.strides)) {
    return Failure{"it is packed, but not contiguous"};
  }
  scale(data.offset);
  data.packedBits = data.storage ? bits : 0;
  if (overflows)
    return malformed("size, stride or offset");
  return {};
}

Result<StoredTensor> Rebuilder::view(Value arguments, const TorchType *type) {
  if (arguments[0].kind == Kind::Call)
    return unknown(describeUnknown(arguments[0]));
  if (Result<const TorchType *> known = typeOf(arguments[0][1]); !known)
    return known.failure();
  Result<StorageId> id = StorageId::parse(arguments[0]);
  if (!id)
    return id.failure();
  std::optional<int64_t> offset = arguments[1].count();
  std::optional<std::vector<int64_t>> shape = countsOf(arguments[2]),
                                      strides = countsOf(arguments[3]);
  if (!offset || !shape || !strides || shape->size() != strides->size())
    return malformed("size, stride or offset");
  Result<StoragePtr> storage = open(*id);
  if (!storage)
    return storage.failure();

  type = type ? type : id->type;
  StoredTensor tensor{"", type->element, std::move(*shape)};
  tensor.data = {*storage, type->element, *offset, std::move(*strides)};
  tensor.data.bigEndian = storages.bigEndian;
  tensor.device = id->device;
  if (!arguments[0][5].isNone()) {
    // Check the tensor against the view, but then refer to the whole storage,
    // so that sharing with other tensors is seen.
    int64_t width = ballastElementBytes(id->type->element);
    tensor.data.storage =
        sliceOf(*storage, id->viewStart * width, id->viewSize * width);
    if (Result<> inside = checkTensor(tensor); !inside)
      return inside.failure();
    tensor.data.storage = *storage;
    if (type != id->type ||
        __builtin_add_overflow(*offset, id->viewStart, &tensor.data.offset))
      return malformed("view of a storage");
  }
  if (type->packedBits)
    if (Result<> unpacked = unpack(tensor, type->packedBits); !unpacked)
      return unpacked.failure();
  return tensor;
}

Result<StoredTensor> Rebuilder::withoutData(Value dtype, Value size) {
  Result<const TorchType *> type = typeOf(dtype);
  if (!type)
    return type.failure();
  std::optional<std::vector<int64_t>> shape = countsOf(size);
  if (!shape)
    return malformed("size");
  BallastElement element = (*type)->element;
  StoredTensor tensor{"", element, std::move(*shape), {nullptr, element}};
  if ((*type)->packedBits)
    if (Result<> unpacked = unpack(tensor, (*type)->packedBits); !unpacked)
      return unpacked.failure();
  tensor.data.strides.clear();
  tensor.device = "meta";
  return tensor;
}

Result<NumpyArray> Rebuilder::array(Value value, Value *objects) {
  // The state is (version, shape, dtype, is Fortran, data). Protocol 5 gives
  // the arguments (data, dtype, shape, order[, order of the axes]).
  bool isBuffer = symbolOfCall(value) == Symbol::NumpyBuffer;
  Value from = isBuffer ? value.arguments() : value.state();
  Value data = from[isBuffer ? 0 : 4], type = from[isBuffer ? 1 : 2];
  if (type.arguments()[0].kind == Kind::Global)
    return unknown(describeUnknown(type.arguments()[0]));
  std::optional<std::string> descr = descrOf(type);
  std::optional<std::vector<int64_t>> shape = countsOf(from[isBuffer ? 2 : 1]);
  if (!descr || !shape)
    return malformed("NumPy array");
  NumpyArray array = {*descr, isBuffer ? from[3].is("F") : from[3].isTrue(),
                      std::move(*shape)};
  if (isBuffer && from[3].is("K"))
    array.axes = countsOf(from[4]).value_or(std::vector<int64_t>{-1});
  if (data.kind == Kind::List) {
    if (objects)
      *objects = data;
    array.data = storageOf("");
    return array;
  }
  array.data = openInline(value, data);
  if (!array.data)
    return malformed("NumPy array");
  return array;
}

StoragePtr Rebuilder::openInline(Value owner, Value data) {
  // Python pickles equal bytes only once, even for arrays that share no memory.
  // `finalize` takes tensors with one `Storage` object to share memory, so each
  // owner gets a slice of its own.
  Value text = textOfBytes(data);
  StoragePtr &whole = byIdentity[text.size ? text.identity() : nullptr];
  if (!whole) {
    std::optional<std::string> bytes = bytesOf(data);
    if (!bytes)
      return nullptr;
    whole = storageOf(std::move(*bytes));
  }
  StoragePtr &own = byIdentity[owner.identity()];
  if (!own)
    own = sliceOf(whole, 0, whole->size);
  return own;
}

Result<Rebuilder::Core> Rebuilder::unwrap(Value value) {
  Core core = {value, symbolOfCall(value), value.arguments()};
  for (size_t depth = 0; depth < maxNesting; ++depth) {
    Value arguments = core.arguments;
    budget.spend(1);
    if (core.symbol == Symbol::Subclass) {
      // (function, class, arguments, state). The class only adds behaviour.
      core.value = arguments[0];
      core.symbol = symbolOfGlobal(arguments[0]);
      core.arguments = arguments[2];
      core.states.push_back(arguments[3]);
      continue;
    }
    if (core.symbol == Symbol::Parameter) {
      // (data, requires_grad, hooks[, state])
      core.isParameter = true;
      core.requiresGrad = core.requiresGrad.value_or(arguments[1].isTrue());
      core.states.push_back(arguments[3]);
    } else if (core.symbol == Symbol::DeviceTensor) {
      // (data, dtype, device, requires_grad)
      Result<const TorchType *> type = typeOf(arguments[1]);
      if (!type)
        return type.failure();
      core.type = core.type ? core.type : *type;
      core.requiresGrad = core.requiresGrad.value_or(arguments[3].isTrue());
      if (!core.device && arguments[2].size <= maxDeviceBytes &&
          isUtf8(arguments[2].text()))
        core.device = arguments[2].text();
    } else {
      return core;
    }
    core.value = arguments[0];
    core.symbol = symbolOfCall(core.value);
    core.arguments = core.value.arguments();
  }
  return Failure{"it is wrapped more than " + std::to_string(maxNesting) +
                 " times"};
}

Result<StoredTensor> Rebuilder::dense(const Core &core) {
  Value arguments = core.arguments;
  switch (core.symbol) {
  case Symbol::Tensor:
  case Symbol::TensorWithType: {
    // (storage, offset, size, stride[, requires_grad, hooks[, dtype][, bits]])
    bool hasType = core.symbol == Symbol::TensorWithType;
    Result<const TorchType *> type = hasType ? typeOf(arguments[6]) : nullptr;
    if (!type)
      return type.failure();
    Result<StoredTensor> tensor = view(arguments, *type);
    if (!tensor)
      return tensor;
    tensor->requiresGrad = flagOf(arguments[4]);
    Value bits = arguments[hasType ? 7 : 6];
    budget.spend(bits.items().size());
    tensor->data.conjugate = bits.find("conj").isTrue();
    tensor->data.negative = bits.find("neg").isTrue();
    return tensor;
  }
  case Symbol::Meta: {
    // (dtype, size, stride, requires_grad)
    Result<StoredTensor> tensor = withoutData(arguments[0], arguments[1]);
    if (tensor)
      tensor->requiresGrad = flagOf(arguments[3]);
    return tensor;
  }
  case Symbol::WrapperSubclass:
    // (class, dtype, size, ...)
    return withoutData(arguments[1], arguments[2]);
  case Symbol::NumpyArray:
  case Symbol::NumpyBuffer: {
    Result<NumpyArray> held = array(core.value);
    if (!held)
      return held.failure();
    if (Result<BallastElement> element = elementOf(*held); !element)
      return unknown(element.error());
    return tensorOf(*held);
  }
  case Symbol::ByteStream: {
    // The state is (bytes, position, attributes).
    StoragePtr bytes = openInline(core.value, core.value.state()[0]);
    if (!bytes)
      return malformed("BytesIO");
    return tensorOfBytes(bytes);
  }
  default:
    break;
  }
  if (core.value.kind == Kind::Persistent) {
    // A storage that was saved by itself is read as a vector.
    Value size = core.value[5].isNone() ? core.value[4] : core.value[5][2];
    Value one = {.kind = Kind::Int, .integer = 1};
    auto tupleOf = [](std::span<const Value> items) {
      return Value{.kind = Kind::Tuple,
                   .size = static_cast<uint32_t>(items.size()),
                   .values = items.data()};
    };
    return view(tupleOf({{core.value,
                          {.kind = Kind::Int, .integer = 0},
                          tupleOf({&size, 1}),
                          tupleOf({&one, 1})}}),
                nullptr);
  }
  if (core.symbol == Symbol::Unknown &&
      (core.value.kind == Kind::Call || core.value.kind == Kind::Global))
    return unknown(describeUnknown(core.value));
  return Failure{"it has something else where a dense tensor belongs"};
}

Result<StoredTensor> Rebuilder::dense(Value value) {
  Result<Core> core = unwrap(value);
  if (!core)
    return core.failure();
  return dense(*core);
}

Result<Rebuilt> Rebuilder::rebuild(Value value) {
  hasMetUnknown = false;
  Result<Core> core = unwrap(value);
  if (!core)
    return core.failure();
  Result<Rebuilt> rebuilt = [&]() -> Result<Rebuilt> {
    switch (core->symbol) {
    case Symbol::Sparse:
      return sparse(core->arguments);
    case Symbol::Quantized:
      return quantized(core->arguments);
    case Symbol::Nested:
      return nested(core->arguments);
    case Symbol::Jagged:
      // The attributes of a jagged tensor only repeat its arguments.
      core->states.clear();
      return jagged(core->arguments[0]);
    default:
      Result<StoredTensor> tensor = dense(*core);
      if (!tensor)
        return tensor.failure();
      if (core->type)
        tensor->element = core->type->element;
      Rebuilt one;
      one.parts.push_back(std::move(*tensor));
      one.isWrapper = core->symbol == Symbol::WrapperSubclass;
      return one;
    }
  }();
  if (!rebuilt)
    return rebuilt;

  for (Value state : core->states) {
    // An object with `__slots__` has a pair of dictionaries.
    if (state.kind == Kind::Tuple && state.size == 2 &&
        state[1].kind == Kind::Dict)
      rebuilt->states.insert(rebuilt->states.end(), {state[0], state[1]});
    else if (!state.isNone())
      rebuilt->states.push_back(state);
  }
  for (StoredTensor &part : rebuilt->valueParts()) {
    part.isParameter = core->isParameter;
    if (core->requiresGrad)
      part.requiresGrad = core->requiresGrad;
    if (core->device)
      part.device = *core->device;
  }
  return rebuilt;
}

std::span<StoredTensor> Rebuilt::valueParts() {
  if (!compound || compound->layout == Layout::Nested)
    return parts;
  return {compound->layout == Layout::Quantized ? &parts.front()
                                                : &parts.back(),
          1};
}
