//===- PythonKernels.cpp - Python's callables as kernels ------------------===//
//
// Tensors cross as DLPack capsules in both directions, without a copy:
//
//   def double(x):
//       return [torch.utils.dlpack.to_dlpack(torch.from_dlpack(x) * 2)]
//
// A call of a program runs without the GIL, and each kernel takes it. The
// thread then holds the store's lock and waits for the GIL, as it does when it
// releases a kernel's result. That is safe because no thread that has the GIL
// ever waits for a store.
//
//===----------------------------------------------------------------------===//

#include "PythonKernels.h"

#include "Bindings/Interop/Errors.h"
#include "DLPackTypes.h"
#include "TensorExchange.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <unistd.h>

using namespace ballast::python;
namespace nb = nanobind;

static constexpr const char *capsuleName = "dltensor_versioned";
static constexpr uint64_t readOnlyFlag = 1;

namespace {
/// DLManagedTensor, which libraries give if they are not asked for version 1.
struct UnversionedTensor {
  nb::dlpack::dltensor tensor;
  void *context;
  void (*deleter)(UnversionedTensor *);
};
} // namespace

/// Returns what `step` does, which may wait for the GIL. Before Python 3.14, an
/// exiting interpreter unwinds the stack of a daemon thread that does so.
/// Compiled code cannot be unwound, so the thread sleeps until the exit
/// instead.
template <typename Step>
static auto unlessExiting(Step step) {
  try {
    return step();
  } catch (...) {
    for (;;)
      pause();
  }
}

static nb::object checked(PyObject *object) {
  if (!object)
    throw nb::python_error();
  return nb::steal(object);
}

/// The capsule owns its description of `value`, but not the elements.
static nb::object toCapsule(const BallastTensor &value, bool isReadOnly) {
  nb::dlpack::dtype type = toDLPack(value.element);
  void *memory =
      std::malloc(sizeof(ManagedTensor) + 2 * sizeof(int64_t) * value.rank);
  if (!memory)
    throw std::bad_alloc();
  auto *managed = new (memory)
      ManagedTensor{.deleter = [](ManagedTensor *self) { std::free(self); },
                    .flags = isReadOnly ? readOnlyFlag : 0,
                    .tensor = {}};
  nb::dlpack::dltensor &tensor = managed->tensor;
  // An empty parameter may have no address, which NumPy takes as a request to
  // allocate.
  tensor.data = value.data ? value.data : memory;
  tensor.device = {nb::device::cpu::value, 0};
  tensor.ndim = value.rank;
  tensor.dtype = type;
  tensor.shape = reinterpret_cast<int64_t *>(managed + 1);
  tensor.strides = tensor.shape + value.rank;
  // This is unsigned because an empty tensor's other sizes may overflow.
  uint64_t stride = 1;
  for (int32_t axis = value.rank; axis-- > 0;) {
    tensor.shape[axis] = value.shape[axis];
    tensor.strides[axis] = static_cast<int64_t>(stride);
    stride *= std::max<uint64_t>(value.shape[axis], 1);
  }
  // A library that takes the tensor renames the capsule.
  PyObject *capsule = PyCapsule_New(managed, capsuleName, [](PyObject *self) {
    if (PyCapsule_IsValid(self, capsuleName))
      std::free(PyCapsule_GetPointer(self, capsuleName));
  });
  if (!capsule)
    std::free(managed);
  return checked(capsule);
}

static nb::object toPython(const BallastOperand &operand) {
  const BallastTensor &value = operand.value;
  if (operand.kind != BallastOperandScalar)
    return toCapsule(value, operand.kind == BallastOperandInput);
  int64_t bits = 0;
  std::memcpy(&bits, value.data, sizeof(bits));
  if (value.element == BallastElementF64)
    return nb::float_(std::bit_cast<double>(bits));
  if (value.element == BallastElementBool)
    return nb::bool_(bits != 0);
  return nb::int_(bits);
}

static bool isDense(const nb::dlpack::dltensor &tensor) {
  if (!tensor.strides ||
      std::count(tensor.shape, tensor.shape + tensor.ndim, 0))
    return true;
  int64_t expected = 1;
  for (int32_t axis = tensor.ndim; axis-- > 0; expected *= tensor.shape[axis])
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != expected)
      return false;
  return true;
}

/// Hands result `index` to the runtime. `capsule` holds it under `name`.
template <typename Managed>
static void adopt(BallastInvocation *invocation, size_t index,
                  nb::handle capsule, const char *name, const char *usedName) {
  auto *managed =
      static_cast<Managed *>(PyCapsule_GetPointer(capsule.ptr(), name));
  bool isReadOnly = false;
  auto refuse = [&](const char *cause) {
    throw Error("result " + std::to_string(index) + cause);
  };
  if constexpr (std::is_same_v<Managed, ManagedTensor>) {
    if (managed->major != 1)
      refuse(" is of another version than DLPack 1");
    isReadOnly = (managed->flags & readOnlyFlag) != 0;
  }
  const nb::dlpack::dltensor &tensor = managed->tensor;
  if (tensor.device.device_type != nb::device::cpu::value &&
      tensor.device.device_type != nb::device::cuda_host::value)
    refuse(" is not in host memory");
  if (!isDense(tensor))
    refuse(" is not dense and row-major; make it contiguous");
  BallastTensor value = {fromDLPack(tensor.dtype), tensor.ndim, tensor.shape,
                         tensor.data};
  if (tensor.data)
    value.data = static_cast<std::byte *>(tensor.data) + tensor.byte_offset;
  // The runtime copies what it may not write, and the capsule stays the owner.
  if (isReadOnly)
    return check(
        ballastInvocationAddResult(invocation, &value, nullptr, nullptr));
  PyCapsule_SetName(capsule.ptr(), usedName);
  auto release = [](void *owner) {
    if (auto *owned = static_cast<Managed *>(owner); owned->deleter)
      unlessExiting([&] { owned->deleter(owned); });
  };
  check(ballastInvocationAddResult(invocation, &value, release, managed));
}

static nb::object askForCapsule(nb::handle tensor) {
  nb::object method = tensor.attr("__dlpack__");
  try {
    return method(nb::arg("max_version") = nb::make_tuple(1, 1));
  } catch (const nb::python_error &error) {
    // A library from before DLPack 1.0 has no `max_version`.
    if (!error.matches(PyExc_TypeError))
      throw;
  }
  return method();
}

static void addResult(BallastInvocation *invocation, size_t index,
                      nb::object result) {
  if (!PyCapsule_CheckExact(result.ptr()) && nb::hasattr(result, "__dlpack__"))
    result = askForCapsule(result);
  if (PyCapsule_IsValid(result.ptr(), "dltensor"))
    adopt<UnversionedTensor>(invocation, index, result, "dltensor",
                             "used_dltensor");
  else if (PyCapsule_IsValid(result.ptr(), capsuleName))
    adopt<ManagedTensor>(invocation, index, result, capsuleName,
                         "used_dltensor_versioned");
  else
    throw Error("result " + std::to_string(index) +
                " is neither an unused DLPack capsule nor a tensor with "
                "'__dlpack__'");
}

static void callKernel(nb::handle callable, const BallastOperand *operands,
                       int32_t count, BallastInvocation *invocation) {
  nb::object arguments = checked(PyTuple_New(count));
  for (int32_t index = 0; index < count; ++index)
    PyTuple_SET_ITEM(arguments.ptr(), index,
                     toPython(operands[index]).release().ptr());
  nb::object results = checked(unlessExiting(
      [&] { return PyObject_Call(callable.ptr(), arguments.ptr(), nullptr); }));
  if (results.is_none())
    return;
  if (!PyTuple_Check(results.ptr()) && !PyList_Check(results.ptr()))
    throw Error("it has to return a list or a tuple of its results");
  size_t index = 0;
  for (nb::handle result : results)
    addResult(invocation, index++, nb::borrow(result));
}

/// Returns the exception's type and message, as a traceback ends with them.
static std::string describe(nb::handle exception) {
  std::string text = Py_TYPE(exception.ptr())->tp_name;
  nb::object message = nb::steal(PyObject_Str(exception.ptr()));
  const char *words = message ? PyUnicode_AsUTF8(message.ptr()) : nullptr;
  PyErr_Clear();
  return words && *words ? text + ": " + words : text;
}

BallastStatus *PythonKernels::run(void *slot, const BallastOperand *operands,
                                  int32_t count,
                                  BallastInvocation *invocation) {
  auto [kernels, index] = *static_cast<Slot *>(slot);
  Loan loan = kernels->loan;
  PyGILState_STATE state = unlessExiting(PyGILState_Ensure);
  BallastStatus *status = nullptr;
  try {
    callKernel(PyTuple_GET_ITEM(loan.callables.ptr(), index), operands, count,
               invocation);
  } catch (const nb::python_error &error) {
    PyList_Append(loan.raised.ptr(), error.value().ptr());
    status = ballastStatusCreate(describe(error.value()).c_str());
  } catch (const std::exception &error) {
    status = ballastStatusCreate(error.what());
  }
  PyGILState_Release(state);
  return status;
}

PythonKernels::PythonKernels(BallastProgram *program)
    : slots(ballastProgramKernelCount(program)) {
  for (size_t index = 0; index < slots.size(); ++index) {
    slots[index] = {this, index};
    const char *name =
        ballastProgramKernelName(program, static_cast<int64_t>(index));
    check(ballastProgramSetKernel(program, name, run, &slots[index]));
  }
}
