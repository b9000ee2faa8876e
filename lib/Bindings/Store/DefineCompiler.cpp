//===- DefineCompiler.cpp - The classes Module and Executable -------------===//
//
// These wrap the compiler's C API. Python parses a Module, runs passes on it,
// loads it into a store as an Executable, and calls that with Arrays.
//
// The extension module does not link the compiler. It opens
// libBallastCompiler.so on first use and looks each function up by name, so
// that the rest of the package works without MLIR.
//
//===----------------------------------------------------------------------===//

#include "CallArguments.h"
#include "PythonKernels.h"
#include "Runtime/API/Internal.h"
#include "Store.h"
#include "StoreModule.h"
#include "ballast/CAPI/Compiler.h"
#include "ballast/Runtime/Cuda.h"

#include <bit>
#include <dlfcn.h>

using namespace ballast::python;
namespace nb = nanobind;

/// Opens the compiler's library, which lies in the folder of the runtime's.
static void *openCompiler() {
  Dl_info runtime;
  if (dladdr(reinterpret_cast<void *>(ballastStatusCreate), &runtime) == 0)
    throw Error("cannot tell where Ballast's runtime library is");
  std::string path = runtime.dli_fname;
  path = path.substr(0, path.rfind('/') + 1) + "libBallastCompiler.so";
  if (access(path.c_str(), F_OK) != 0)
    throw Error("this build of Ballast has no compiler, since '" + path +
                "' does not exist; install MLIR 22 (on Debian: libmlir-22-dev, "
                "mlir-22-tools and llvm-22-dev), then build and install "
                "ballast-mlir again");
  // Compiled code finds the runtime's functions in the global scope. The
  // compiler stays local, so that its LLVM cannot clash with the copies that
  // other Python packages bring.
  void *library = dlopen(runtime.dli_fname, RTLD_NOW | RTLD_GLOBAL);
  if (library)
    library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library)
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    throw Error(std::string("cannot open Ballast's compiler: ") + dlerror() +
                "; it needs MLIR 22 (on Debian: libmlir-22)");
  return library;
}

static void *findInCompiler(const char *name) {
  static void *const library = openCompiler();
  void *function = dlsym(library, name);
  if (!function)
    throw Error(std::string("Ballast's compiler library lacks '") + name +
                "'; install ballast-mlir again");
  return function;
}

/// Gives the function of this name in the compiler's library, with its declared
/// type.
#define COMPILER(name)                                                         \
  reinterpret_cast<decltype(&(name))>(findInCompiler(#name))

namespace {
struct Module {
  std::shared_ptr<BallastModule> handle;
};

struct Executable {
  std::shared_ptr<Store> store;
  std::shared_ptr<BallastExecutable> handle;
  std::shared_ptr<PythonKernels> kernels;
};
} // namespace

template <typename Handle>
static std::shared_ptr<Handle> own(Handle *handle, void (*release)(Handle *)) {
  return {handle, [release](Handle *owned) {
            WithoutGil released;
            release(owned);
          }};
}

static Module parse(const nb::bytes &source, const std::string &name) {
  const void *data = source.data();
  size_t bytes = source.size();
  WithoutGil released;
  BallastModule *module = nullptr;
  check(COMPILER(ballastModuleParse)(data, bytes, terminated(name), &module));
  return {own(module, COMPILER(ballastModuleRelease))};
}

static void runPasses(const Module &module, const std::string &passes) {
  check(COMPILER(ballastModuleRunPasses)(module.handle.get(),
                                         terminated(passes)));
}

/// Calls `write(writer, context)` without the GIL, and returns all that it
/// gives to `writer`.
template <typename Write>
static nb::bytes collect(Write write) {
  std::string output;
  {
    WithoutGil released;
    write(
        [](void *context, const char *data, size_t bytes) {
          static_cast<std::string *>(context)->append(data, bytes);
        },
        &output);
  }
  return nb::bytes(output.data(), output.size());
}

template <BallastFormat Format>
static nb::bytes writeModule(const Module &module) {
  return collect([&](BallastWriter writer, void *context) {
    check(COMPILER(ballastModuleWrite)(module.handle.get(), Format, writer,
                                       context));
  });
}

static nb::bytes writeRemarks(const Module &module) {
  return collect([&](BallastWriter writer, void *context) {
    COMPILER(ballastModuleWriteRemarks)(module.handle.get(), writer, context);
  });
}

static Executable load(const Module &module,
                       const std::shared_ptr<Store> &store) {
  auto lock = store->lock();
  BallastExecutable *executable = nullptr;
  check(COMPILER(ballastExecutableLoad)(module.handle.get(), store->get(),
                                        &executable));
  return {store, own(executable, COMPILER(ballastExecutableRelease)),
          std::make_shared<PythonKernels>(
              COMPILER(ballastExecutableProgram)(executable))};
}

static BallastProgram *programOf(const Executable &executable) {
  return COMPILER(ballastExecutableProgram)(executable.handle.get());
}

static std::vector<std::string> listKernels(const Executable &executable) {
  BallastProgram *program = programOf(executable);
  std::vector<std::string> names;
  while (const char *name =
             ballastProgramKernelName(program, std::ssize(names)))
    names.emplace_back(name);
  return names;
}

/// `address` is that of `torch_parallel_for`, from PyTorch's stable C
/// interface.
static void useTorchThreads(const Executable &executable, uintptr_t address) {
  auto run = [](void *function, int64_t count, BallastRange range, void *work) {
    using ParallelFor = int32_t (*)(int64_t begin, int64_t end, int64_t grain,
                                    BallastRange, void *);
    // It fails only if `range` throws, which that never does.
    reinterpret_cast<ParallelFor>(function)(0, count, 1, range, work);
  };
  check(ballastProgramSetThreads(programOf(executable), run,
                                 std::bit_cast<void *>(address)));
}

/// Checks an argument that the function takes as a `!ballast.ref`. The runtime
/// checks dense ones for overlap itself, but sees only a copy of a strided one.
static void checkRef(const Store &store, const std::string &function,
                     const std::vector<Array> &arguments, size_t index) {
  auto refuse = [&](const std::string &cause) {
    throw Error("argument " + std::to_string(index) + " of '" + function +
                "' is a reference and " + cause);
  };
  const Array &ref = arguments[index];
  if (ref.isReadOnly)
    refuse("is read-only");
  if (ref.isDense())
    return;
  if (ref.mayRepeat())
    refuse("may name one element twice; give it memory of its own");
  for (size_t other = 0; other < arguments.size(); ++other)
    if (other != index && ref.mayOverlap(arguments[other]))
      refuse("may overlap argument " + std::to_string(other) +
             "; give it memory of its own");
  for (const auto &[name, tensor] : store.bound)
    if (ref.mayOverlap(tensor))
      refuse("may overlap parameter '" + name + "'; give it memory of its own");
}

/// Calls a compiled function. `refs` has the positions of the arguments that it
/// may write. A strided argument is copied in, and back out if it is one of
/// them. `kernels` and `raised` are as in `PythonKernels::Loan`.
static std::vector<Array>
call(const Executable &executable, const std::string &function,
     const CallArguments &given, const std::vector<size_t> &refs,
     const nb::tuple &kernels, const nb::list &raised) {
  if (kernels.size() != executable.kernels->count())
    throw Error("the program needs one callable for each of its kernels");
  Store &store = *executable.store;
  const std::vector<Array> &arguments = given.arrays;
  std::map<size_t, Array> dense;
  std::vector<BallastTensor> tensors;
  tensors.reserve(arguments.size());
  for (const Array &argument : arguments) {
    if (argument.device != ballastStoreCudaDevice(store.get()))
      argument.requireHost();
    tensors.push_back(argument.isDense()
                          ? argument.tensor()
                          : dense.emplace(tensors.size(), argument.copy())
                                .first->second.tensor());
  }

  BallastResults *results = nullptr;
  {
    auto lock = store.lock();
    for (size_t index : refs)
      checkRef(store, function, arguments, index);
    const char *name = terminated(function);
    static auto *const run = COMPILER(ballastExecutableCall);
    // A kernel may try to call its own program, and then go on.
    PythonKernels::Loan outer =
        std::exchange(executable.kernels->loan, {kernels, raised});
    BallastStatus *status = run(executable.handle.get(), name, tensors.data(),
                                static_cast<int32_t>(tensors.size()), &results);
    executable.kernels->loan = outer;
    check(status);
  }
  std::shared_ptr<BallastResults> owner = own(results, ballastResultsRelease);
  for (size_t index : refs)
    if (!arguments[index].isDense())
      arguments[index].assign(dense.at(index));
  std::vector<Array> values;
  values.reserve(ballastResultsCount(results));
  // Each result is freed by itself, so a loss that is kept does not hold on to
  // the activations that came with it.
  for (int32_t index = 0; index < ballastResultsCount(results); ++index) {
    auto drop = [owner, index](void *) {
      WithoutGil released;
      ballastResultsDrop(owner.get(), index);
    };
    values.emplace_back(ballastResultsGet(results, index),
                        std::shared_ptr<void>(results, drop));
  }
  return values;
}

void ballast::python::defineCompiler(nb::module_ &module) {
  module.def(
      "open_compiler", [] { findInCompiler("ballastModuleParse"); },
      ReleasesGil());
  nb::class_<Module>(module, "Module")
      .def_static("parse", parse)
      .def("run_passes", runPasses, ReleasesGil())
      .def("text", writeModule<BallastFormatText>)
      .def("bytecode", writeModule<BallastFormatBytecode>)
      .def("object_code", writeModule<BallastFormatObject>)
      .def("remarks", writeRemarks)
      .def("load", load, ReleasesGil());
  nb::class_<CallArguments>(module, "CallArguments")
      .def(nb::init<const nb::tuple &, const nb::tuple &,
                    const nb::callable &>());
  nb::class_<Executable>(module, "Executable")
      .def("manifest",
           [](const Executable &executable) {
             return COMPILER(ballastExecutableManifest)(
                 executable.handle.get());
           })
      .def("kernels", listKernels)
      .def("use_torch_threads", useTorchThreads, ReleasesGil())
      .def("call", call, ReleasesGil());
}
