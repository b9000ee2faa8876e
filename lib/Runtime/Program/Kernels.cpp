//===- Kernels.cpp - The kernels that a program invokes -------------------===//
//
// This file implements ballast/Runtime/Kernels.h and `ballastInvoke`. A result
// that a kernel allocates becomes one of the call's buffers. So compiled code
// frees it like any other, it can become a result of the call, and a failure
// cannot leak it.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"

#include "Call.h"
#include "Runtime/API/LoweredCalls.h"

#include <bit>
#include <cstring>

using namespace ballast::runtime;

namespace {
/// The source of a single allocation, which a kernel has made. It lives until
/// that allocation is released.
class AdoptedMemory final : public Memory {
public:
  AdoptedMemory(void *data, void (*free)(void *), void *owner)
      : data(static_cast<std::byte *>(data)), free(free), owner(owner) {}

  std::byte *allocate(int64_t) override { return data; }
  void release(std::byte *, int64_t) noexcept override {
    free(owner);
    delete this;
  }

private:
  std::byte *data;
  void (*free)(void *);
  void *owner;
};
} // namespace

struct BallastInvocation {
  /// Returns the address at which compiled code finds the elements of `value`.
  /// Unless they are copied, the call takes them over and `release` becomes
  /// null.
  void *take(const BallastTensor &value, int64_t bytes,
             void (*&release)(void *), void *owner);
  void addResult(const BallastTensor &value, void (*&release)(void *),
                 void *owner);

  BallastCall &call;
  const InvocationDeclaration &declared;
  std::span<const BallastOperand> operands;
  /// The words for compiled code. A scalar operand lies in the words that they
  /// will replace, so they are collected apart.
  std::vector<int64_t> &returned;
  /// The address and the bytes of each result so far.
  std::vector<std::pair<const void *, int64_t>> results = {};
};

void *BallastInvocation::take(const BallastTensor &value, int64_t bytes,
                              void (*&release)(void *), void *owner) {
  // The call tells its buffers apart by their addresses, which an empty tensor
  // need not have.
  bool isOwn = release && bytes > 0 && !call.owns(value.data);
  for (const auto &[kind, operand] : operands)
    isOwn &= !overlap(
        value.data, bytes, operand.data,
        countBytes(ballastElementBytes(operand.element), shapeOf(operand)));
  for (auto [data, size] : results)
    isOwn &= !overlap(value.data, bytes, data, size);
  if (!isOwn) {
    void *copy =
        call.allocate(call.scratchFor(bytes, /*isOnHost=*/true), bytes);
    call.store.host.copy(copy, value.data, bytes);
    return copy;
  }
  auto *memory = new AdoptedMemory(value.data, release, owner);
  release = nullptr;
  return call.allocate(*memory, bytes);
}

void BallastInvocation::addResult(const BallastTensor &value,
                                  void (*&release)(void *), void *owner) {
  size_t index = results.size();
  if (index == declared.results.size())
    fail("it gave more than its ", index, index == 1 ? " result" : " results");
  const Type &type = declared.results[index].type;
  int64_t bytes = type.check(value, [&] { return join("result ", index); });
  if (bytes > 0 && bytesToAlign(value.data, type.elementBytes()) != 0)
    fail("result ", index, " is not aligned to the ", type.elementBytes(),
         " bytes of its elements");
  void *data = take(value, bytes, release, owner);
  returned.push_back(std::bit_cast<int64_t>(data));
  for (size_t axis = 0; axis < type.shape.size(); ++axis)
    if (type.shape[axis] == dynamicSize)
      returned.push_back(value.shape[axis]);
  results.emplace_back(data, bytes);
}

void Kernels::declare(std::vector<InvocationDeclaration> declared) {
  invocations = std::move(declared);
  size_t mostSizes = 0;
  for (const InvocationDeclaration &invocation : invocations) {
    auto [entry, isNew] =
        kernelOfName.emplace(invocation.kernel, kernels.size());
    if (isNew)
      kernels.push_back({invocation.kernel.c_str()});
    kernelOfInvocation.push_back(entry->second);
    size_t count = 0;
    for (const auto *list : {&invocation.inputs, &invocation.outputs})
      for (const ValueDeclaration &operand : *list)
        count += operand.type.shape.size();
    mostSizes = std::max(mostSizes, count);
  }
  sizes.resize(mostSizes);
}

const char *Kernels::nameAt(int64_t index) const {
  return index >= 0 && index < count() ? kernels[index].name : nullptr;
}

void Kernels::supply(std::string_view name, BallastKernel function,
                     void *context) {
  auto found = kernelOfName.find(name);
  if (found == kernelOfName.end())
    fail("the program invokes no kernel ", quote(name));
  Kernel &kernel = kernels[found->second];
  supplied += kernel.function ? 0 : 1;
  kernel.function = function;
  kernel.context = context;
}

void Kernels::requireAll() const {
  if (supplied != kernels.size())
    fail("the program invokes kernel ",
         quote(std::ranges::find(kernels, nullptr, &Kernel::function)->name),
         ", which nobody has supplied; call ballastProgramSetKernel");
}

/// A front end may spell out a whole op in a name, so messages cut it short.
static std::string describeKernel(std::string_view name) {
  constexpr size_t limit = 80;
  return join("kernel ", quote(name.substr(0, limit)),
              name.size() > limit ? "..." : "");
}

void Kernels::invoke(BallastCall &call, int64_t position, int64_t *words) {
  const InvocationDeclaration &declared = invocations[position];
  const Kernel &kernel = kernels[kernelOfInvocation[position]];
  operands.clear();
  returned.clear();
  int64_t *word = words, *size = sizes.data();
  auto addOperand = [&](const ValueDeclaration &operand,
                        BallastOperandKind kind) {
    const Type &type = operand.type;
    BallastTensor value = {
        type.element, static_cast<int32_t>(type.shape.size()), size, word++};
    if (operand.kind == ValueKind::Scalar)
      return operands.push_back({BallastOperandScalar, value});
    std::memcpy(static_cast<void *>(&value.data), word - 1, sizeof(void *));
    for (int64_t known : type.shape)
      *size++ = known == dynamicSize ? *word++ : known;
    operands.push_back({kind, value});
  };
  for (const ValueDeclaration &input : declared.inputs)
    addOperand(input, BallastOperandInput);
  for (const ValueDeclaration &output : declared.outputs)
    addOperand(output, BallastOperandOutput);

  BallastInvocation invocation{call, declared, operands, returned};
  std::unique_ptr<BallastStatus, void (*)(BallastStatus *)> status(
      kernel.function(kernel.context, operands.data(),
                      static_cast<int32_t>(operands.size()), &invocation),
      ballastStatusRelease);
  if (status)
    fail(describeKernel(kernel.name),
         " failed: ", ballastStatusMessage(status.get()));
  if (invocation.results.size() != declared.results.size())
    fail(describeKernel(kernel.name), " gave ", invocation.results.size(),
         " of its ", declared.results.size(), " results");
  std::ranges::copy(returned, words);
}

int32_t ballastInvoke(BallastCall *call, int64_t invocation, int64_t *words) {
  // Compiled code goes on after a failure of a function that has no status, and
  // a kernel must not act on what that left behind.
  if (call->failed())
    return 1;
  return call->attempt(
      [&] { call->program.kernels.invoke(*call, invocation, words); });
}

BallastStatus *ballastInvocationAddResult(BallastInvocation *invocation,
                                          const BallastTensor *value,
                                          void (*release)(void *),
                                          void *owner) {
  BallastStatus *status = toStatus([&] {
    if (!invocation || !value)
      fail("ballastInvocationAddResult needs an invocation and a value");
    invocation->addResult(*value, release, owner);
  });
  if (release)
    release(owner);
  return status;
}

int64_t ballastProgramKernelCount(const BallastProgram *program) {
  return program->kernels.count();
}

const char *ballastProgramKernelName(const BallastProgram *program,
                                     int64_t index) {
  return program->kernels.nameAt(index);
}

BallastStatus *ballastProgramSetKernel(BallastProgram *program,
                                       const char *name, BallastKernel kernel,
                                       void *context) {
  BALLAST_REFUSE_NULL(program, name);
  return toStatus([&] {
    if (!kernel)
      fail("the function for kernel ", quote(name), " is null");
    Store::Access access(*program->store, /*usesDevice=*/false);
    program->kernels.supply(name, kernel, context);
  });
}

BallastStatus *ballastProgramSetThreads(BallastProgram *program,
                                        BallastThreads threads, void *context) {
  BALLAST_REFUSE_NULL(program);
  return toStatus([&] {
    Store::Access access(*program->store, /*usesDevice=*/false);
    program->threads = {threads, context};
  });
}
