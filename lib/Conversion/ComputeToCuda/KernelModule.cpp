//===- KernelModule.cpp - The kernels of a program ------------------------===//

#include "KernelModule.h"

#include "Conversion/LoweringDialects.h"
#include "KernelChecks.h"
#include "Runtime/API/JobTable.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace ballast;

/// NVPTX's numbers for these address spaces.
static constexpr unsigned kGlobalSpace = 1, kSharedSpace = 3;

static std::string getKernelName(size_t number) {
  return "kernel_" + std::to_string(number);
}

//===----------------------------------------------------------------------===//
// Jobs
//===----------------------------------------------------------------------===//

JobBuilder KernelModule::beginJob() const {
  return {calls, converter, isForHost ? 0 : kGlobalSpace};
}

KernelModule::Place KernelModule::add(JobBuilder &job, bool isSerial) {
  auto [entry, isNew] = places[isSerial].try_emplace(job.body.get());
  if (!isNew)
    return entry->second;
  size_t number = kernels.size();
  if (isSerial)
    number = *(serialKernel = serialKernel.value_or(number));
  if (number == kernels.size())
    kernels.push_back({isSerial, job.phases, job.sharedBytes});
  entry->second = {number, kernels[number].bodies.size()};
  kernels[number].bodies.push_back(std::move(job.body));
  return entry->second;
}

void KernelModule::queue(JobBuilder &job, Value blocks) {
  Place place = add(job, /*isSerial=*/!blocks);
  Value imageToCome = LLVM::ZeroOp::create(calls, calls.getPointerType());
  SmallVector<Value> operands = {imageToCome,
                                 calls.text(getKernelName(place.kernel)),
                                 calls.index(blocks ? runtime::jobThreads : 1),
                                 blocks ? blocks : calls.index(1)};
  operands.append(job.buildOperands(int64_t(place.selector)));
  calls.callForStatus("ballastCudaQueueJob", operands);
  kernels[place.kernel].users.push_back(*imageToCome.user_begin());
}

void KernelModule::setImage(const Kernel &kernel,
                            function_ref<Value()> getImage) {
  for (Operation *user : kernel.users) {
    calls.moveTo(user);
    user->setOperand(1, getImage());
  }
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

namespace {
/// Builds the function of one kernel, detached. Its numbers are `i64`.
class EntryBuilder : public ImplicitLocOpBuilder {
public:
  /// The function takes the three arguments of a kernel, and then `more`.
  EntryBuilder(Location loc, StringRef name, TypeRange more,
               LLVM::Linkage linkage)
      : ImplicitLocOpBuilder(loc, loc.getContext()) {
    SmallVector<Type> inputs = {pointer, pointer, word};
    llvm::append_range(inputs, more);
    function = LLVM::LLVMFuncOp::create(
        *this, name,
        LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(getContext()),
                                    inputs),
        linkage);
    setInsertionPointToStart(function.addEntryBlock(*this));
    setInsertionPoint(LLVM::ReturnOp::create(*this, ValueRange()));
  }

  Value number(int64_t value) {
    return arith::ConstantIntOp::create(*this, value, 64);
  }

  /// Finds the job that the block with this number belongs to.
  void findJob(Value blockInLaunch) {
    Value index = function.getArgument(1);
    // The search keeps the first pair that may be the job's, and how many may.
    auto search = buildWhile(
        {index, function.getArgument(2)},
        [&](ValueRange state) {
          return compare(arith::CmpIPredicate::ugt, state[1], number(1));
        },
        [&](ValueRange state) -> SmallVector<Value> {
          Value half = arith::ShRUIOp::create(*this, state[1], number(1));
          Value middle =
              advance(state[0], arith::AddIOp::create(*this, half, half));
          Value isLater =
              compare(arith::CmpIPredicate::ugt, load(middle), blockInLaunch);
          return {LLVM::SelectOp::create(*this, isLater, state[0], middle),
                  arith::SubIOp::create(*this, state[1], half)};
        });
    Value pair = search.getResult(0);
    block = arith::SubIOp::create(*this, blockInLaunch, load(pair));
    record = load(advance(pair, number(1)));
  }

  void call(LLVM::LLVMFuncOp body, Value thread, Value phase, Value shared) {
    LLVM::CallOp::create(
        *this, body,
        ValueRange{getArguments(record), block, thread, phase, shared});
  }

  /// Runs the serial job, and each that follows it.
  void runChain(ArrayRef<LLVM::LLVMFuncOp> bodies) {
    Value zero = number(0), null = LLVM::ZeroOp::create(*this, pointer);
    // A chain may start at position 0, so the first round has no test.
    buildWhile(
        {record, arith::ConstantIntOp::create(*this, 1, 1)},
        [&](ValueRange state) { return state[1]; },
        [&](ValueRange state) -> SmallVector<Value> {
          record = state[0];
          Value next = load(advance(function.getArgument(0), record));
          Value selector = arith::IndexCastOp::create(
              *this, getIndexType(), load(getArguments(record)));
          auto cases = llvm::to_vector(llvm::seq<int64_t>(1, bodies.size()));
          auto choice = scf::IndexSwitchOp::create(*this, TypeRange(), selector,
                                                   cases, cases.size());
          // The default region is the first.
          for (auto [region, body] :
               llvm::zip_equal(choice->getRegions(), bodies)) {
            InsertionGuard restorePosition(*this);
            createBlock(&region);
            call(body, zero, zero, null);
            scf::YieldOp::create(*this);
          }
          return {next, compare(arith::CmpIPredicate::ne, next, zero)};
        });
  }

  Type pointer = LLVM::LLVMPointerType::get(getContext());
  Type word = getI64Type();
  LLVM::LLVMFuncOp function;

private:
  Value advance(Value words, Value count) {
    return LLVM::GEPOp::create(*this, pointer, word, words, ValueRange(count));
  }
  Value load(Value address) {
    return LLVM::LoadOp::create(*this, word, address, /*alignment=*/8);
  }
  Value compare(arith::CmpIPredicate predicate, Value left, Value right) {
    return arith::CmpIOp::create(*this, predicate, left, right);
  }
  Value getArguments(Value position) {
    Value start = advance(function.getArgument(0), position);
    return advance(start, number(1));
  }

  scf::WhileOp buildWhile(ValueRange initial,
                          function_ref<Value(ValueRange)> test,
                          function_ref<SmallVector<Value>(ValueRange)> step) {
    auto loop = scf::WhileOp::create(*this, initial.getTypes(), initial,
                                     nullptr, nullptr);
    InsertionGuard restorePosition(*this);
    setInsertionPointToStart(loop.getBeforeBody());
    scf::ConditionOp::create(*this, test(loop.getBeforeArguments()),
                             loop.getBeforeArguments());
    setInsertionPointToStart(loop.getAfterBody());
    scf::YieldOp::create(*this, step(loop.getAfterArguments()));
    return loop;
  }

  /// The position of the job's record, and the block's number within the job.
  Value record, block;
};
} // namespace

/// Adds a kernel for a GPU to `module`.
static void buildForGpu(gpu::GPUModuleOp module, StringRef name,
                        ArrayRef<LLVM::LLVMFuncOp> bodies, bool isSerial,
                        int64_t phases, int64_t sharedBytes) {
  EntryBuilder entry(bodies.front()->getLoc(), name, {},
                     LLVM::Linkage::External);
  entry.function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                          entry.getUnitAttr());
  module.push_back(entry.function);
  Type i32 = entry.getI32Type();
  entry.findJob(arith::ExtUIOp::create(entry, entry.word,
                                       NVVM::BlockIdXOp::create(entry, i32)));
  if (isSerial)
    return entry.runChain(bodies);

  Value shared = LLVM::ZeroOp::create(entry, entry.pointer);
  if (sharedBytes > 0) {
    auto atEnd =
        ImplicitLocOpBuilder::atBlockEnd(entry.getLoc(), module.getBody());
    auto memory = LLVM::GlobalOp::create(
        atEnd, LLVM::LLVMArrayType::get(entry.getI8Type(), sharedBytes),
        /*isConstant=*/false, LLVM::Linkage::Internal, (name + "_shared").str(),
        Attribute(), /*alignment=*/8, kSharedSpace);
    shared = LLVM::AddrSpaceCastOp::create(
        entry, entry.pointer, LLVM::AddressOfOp::create(entry, memory));
  }
  Value thread = arith::ExtUIOp::create(entry, entry.word,
                                        NVVM::ThreadIdXOp::create(entry, i32));
  for (int64_t phase : llvm::seq(phases)) {
    if (phase > 0)
      NVVM::Barrier0Op::create(entry);
    entry.call(bodies.front(), thread, entry.number(phase), shared);
  }
}

/// Adds a kernel for the host to the module, and returns its `HostKernel`.
static LLVM::GlobalOp buildForHost(RuntimeCalls &calls,
                                   ArrayRef<LLVM::LLVMFuncOp> bodies,
                                   bool isSerial, int64_t phases,
                                   int64_t sharedBytes) {
  Location loc = bodies.front()->getLoc();
  Type word = calls.getI64Type(), pointer = calls.getPointerType();
  EntryBuilder entry(loc, "ballast.kernel", {word, word, word, pointer},
                     LLVM::Linkage::Internal);
  calls.insertSymbol(entry.function);
  ValueRange more = entry.function.getArguments().take_back(4);
  entry.findJob(more[0]);
  if (isSerial)
    entry.runChain(bodies);
  else
    entry.call(bodies.front(), more[1], more[2], more[3]);

  std::string magic = std::string(runtime::HostKernel::expectedMagic) + '\0';
  Type text = LLVM::LLVMArrayType::get(calls.getI8Type(), magic.size());
  Type type = LLVM::LLVMStructType::getLiteral(calls.getContext(),
                                               {text, pointer, word, word});
  ImplicitLocOpBuilder builder(loc, calls.getContext());
  auto image = LLVM::GlobalOp::create(builder, type, /*isConstant=*/true,
                                      LLVM::Linkage::Private, "ballast.image",
                                      Attribute());
  calls.insertSymbol(image);
  builder.createBlock(&image.getInitializerRegion());
  Value members[] = {
      LLVM::ConstantOp::create(builder, text, builder.getStringAttr(magic)),
      LLVM::AddressOfOp::create(builder, entry.function),
      LLVM::ConstantOp::create(builder, word, phases),
      LLVM::ConstantOp::create(builder, word, sharedBytes)};
  Value all = LLVM::PoisonOp::create(builder, type);
  for (auto [position, member] : llvm::enumerate(members))
    all = LLVM::InsertValueOp::create(builder, all, member, int64_t(position));
  LLVM::ReturnOp::create(builder, all);
  return image;
}

LogicalResult KernelModule::finish(
    function_ref<FailureOr<std::string>(gpu::GPUModuleOp)> compile) {
  if (kernels.empty())
    return success();
  gpu::GPUModuleOp module;
  if (!isForHost) {
    OpBuilder detached(calls.getContext());
    module =
        gpu::GPUModuleOp::create(detached, calls.getLoc(), "ballast.kernels");
    calls.insertSymbol(module);
  }

  for (auto [number, kernel] : llvm::enumerate(kernels)) {
    std::string name = getKernelName(number);
    SmallVector<LLVM::LLVMFuncOp> bodies;
    for (OwningOpRef<LLVM::LLVMFuncOp> &owned : kernel.bodies) {
      LLVM::LLVMFuncOp body = bodies.emplace_back(owned.release());
      body.setSymName("ballast_" + name + "_" + std::to_string(bodies.size()));
      body.setAlwaysInline(!isForHost);
      if (isForHost)
        calls.insertSymbol(body);
      else
        module.push_back(body);
      if (failed(returnOnFailure(body)))
        return failure();
    }
    if (!isForHost) {
      buildForGpu(module, name, bodies, kernel.isSerial, kernel.phases,
                  kernel.sharedBytes);
      continue;
    }
    LLVM::GlobalOp image = buildForHost(calls, bodies, kernel.isSerial,
                                        kernel.phases, kernel.sharedBytes);
    setImage(kernel, [&] { return LLVM::AddressOfOp::create(calls, image); });
  }
  if (isForHost)
    return success();

  FailureOr<std::string> ptx = compile(module);
  if (failed(ptx))
    return failure();
  module.erase();
  // The text is long, so it is looked up once.
  Operation *address = nullptr;
  for (const Kernel &kernel : kernels)
    setImage(kernel, [&] {
      address =
          address ? calls.clone(*address) : calls.text(*ptx).getDefiningOp();
      return address->getResult(0);
    });
  return success();
}
