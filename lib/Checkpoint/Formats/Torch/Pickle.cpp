//===- Pickle.cpp - A Python pickle as a graph of values ------------------===//
//
// A pickle is a program for a stack machine, which Python's `pickletools`
// documents. This file runs that machine, but records calls instead of making
// them:
//
//   GLOBAL "torch Size", BININT1 3, TUPLE1, TUPLE1, REDUCE
//
// leaves one `Call` node on the stack, whose callee is the global "torch.Size"
// and whose arguments are ((3,),).
//
// Only the first error is kept. After it, reads give zeros and pops give absent
// values until the current instruction ends, so instructions need no checks of
// their own.
//
//===----------------------------------------------------------------------===//

#include "Pickle.h"

#include "Checkpoint/Tensors/Validation.h"
#include "Support/Escape.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

using namespace ballast;
using namespace ballast::pickle;

static constexpr size_t maxLineBytes = 1000;

namespace {
// clang-format off
enum class Op : uint8_t {
  Proto = 0x80, Frame = 0x95, Stop = '.', Mark = '(', Pop = '0', PopMark = '1',
  Dup = '2', BinPut = 'q', LongBinPut = 'r', Memoize = 0x94, BinGet = 'h',
  LongBinGet = 'j', None = 'N', NewTrue = 0x88, NewFalse = 0x89, Int = 'I',
  BinInt = 'J', BinInt1 = 'K', BinInt2 = 'M', Long1 = 0x8A, Long4 = 0x8B,
  BinFloat = 'G', BinString = 'T', ShortBinString = 'U', BinUnicode = 'X',
  ShortBinUnicode = 0x8C, BinUnicode8 = 0x8D, BinBytes = 'B',
  ShortBinBytes = 'C', BinBytes8 = 0x8E, ByteArray8 = 0x96, EmptyTuple = ')',
  Tuple = 't', Tuple1 = 0x85, Tuple2 = 0x86, Tuple3 = 0x87, EmptyList = ']',
  Append = 'a', Appends = 'e', EmptyDict = '}', SetItem = 's', SetItems = 'u',
  EmptySet = 0x8F, AddItems = 0x90, FrozenSet = 0x91, Global = 'c',
  StackGlobal = 0x93, Reduce = 'R', NewObj = 0x81, NewObjEx = 0x92, Build = 'b',
  BinPersId = 'Q',
};
// clang-format on

class Parser {
public:
  Parser(const Storage &file, int64_t start) : file(file), start(start) {
    pickle.objects = std::make_unique<std::deque<Object>>();
    pickle.arena = std::make_unique<std::pmr::monotonic_buffer_resource>();
  }
  Result<Pickle> run();

private:
  void execute(Op op);

  void fail(Failure cause) {
    if (!failure)
      failure = std::move(cause);
  }
  void malformed(const std::string &cause) {
    fail({"its pickle is damaged before byte " + std::to_string(pickle.bytes) +
          ": " + cause});
  }

  bool refill(uint64_t size);
  /// Consumes `size` bytes. They stay valid as long as the pickle does.
  std::string_view take(uint64_t size) {
    if (size > window.size() && !refill(size))
      return {};
    std::string_view bytes = window.substr(0, size);
    window.remove_prefix(size);
    pickle.bytes += size;
    return bytes;
  }
  template <typename T>
  T take() {
    T number = 0;
    if (std::span<const char> bytes = take(sizeof(T)); !bytes.empty())
      std::memcpy(&number, bytes.data(), sizeof(T));
    return number;
  }
  std::string takeLine();

  void countValue() {
    if (++values > maxValues)
      fail({"its pickle has more than " + std::to_string(maxValues) +
            " values"});
  }
  void push(Value value) {
    countValue();
    stack.push_back(value);
  }
  void pushInteger(Kind kind, int64_t integer) {
    push({.kind = kind, .integer = integer});
  }
  void pushText(Kind kind, std::span<const char> text) {
    push({.kind = kind,
          .size = static_cast<uint32_t>(text.size()),
          .characters = text.data()});
  }
  void pushLong(std::string_view bytes);
  void pushDecimal(const std::string &text);
  void pushGlobal(std::string_view module, std::string_view name);
  void pushObject(Kind kind, Object object = {});

  // These return the index on the stack of an instruction's first operand.
  size_t last(size_t count);
  size_t sinceMark();

  Value top();
  Value pop();
  void makeTuple(size_t first);
  void makeCall(bool isInstance);
  void makeCallWithKeywords();
  void extend(Kind kind, size_t first);
  void remember(size_t index);
  void recall(size_t index);

  const Storage &file;
  int64_t start;
  /// The bytes that have been read from the file and not yet consumed.
  std::string_view window;
  Pickle pickle;
  std::vector<Value> stack, memo;
  std::vector<uint32_t> marks;
  size_t values = 0;
  std::optional<Failure> failure;
};
} // namespace

Failure pickle::tooLarge() {
  return {"its pickle is over the limit of " + std::to_string(maxHeaderBytes) +
          " bytes"};
}

bool Parser::refill(uint64_t size) {
  uint64_t inFile = file.size - start - pickle.bytes;
  uint64_t allowed = maxHeaderBytes - pickle.bytes;
  if (size > inFile)
    fail({"it is truncated inside its pickle"});
  if (size > allowed)
    fail(tooLarge());
  if (failure)
    return false;
  int64_t ahead = std::clamp<int64_t>(pickle.bytes, 1 << 10, 64 << 10);
  size = std::min({size + ahead, inFile, allowed});
  auto *block = static_cast<char *>(pickle.arena->allocate(size, 1));
  std::ranges::copy(window, block);
  if (Result<> read = file.read(start + pickle.bytes + std::ssize(window),
                                std::as_writable_bytes(std::span(block, size))
                                    .subspan(window.size()));
      !read)
    fail(read.failure());
  else
    window = {block, size};
  return !failure;
}

std::string Parser::takeLine() {
  std::string line;
  for (char next = take<char>(); next != '\n' && !failure;
       next = take<char>()) {
    if (line.size() == maxLineBytes)
      malformed("a line does not end");
    line += next;
  }
  return line;
}

void Parser::pushLong(std::string_view bytes) {
  if (bytes.size() > sizeof(int64_t))
    return pushText(Kind::BigInt, bytes);
  int64_t integer = !bytes.empty() && (bytes.back() & 0x80) ? -1 : 0;
  std::ranges::copy(bytes, reinterpret_cast<char *>(&integer));
  pushInteger(Kind::Int, integer);
}

/// Python 2 wrote an `int` beyond 32 bits as text, in any protocol.
void Parser::pushDecimal(const std::string &text) {
  int64_t integer = 0;
  const char *end = text.data() + text.size();
  auto parsed = std::from_chars(text.data(), end, integer);
  if (parsed.ec != std::errc() || parsed.ptr != end)
    malformed(quoteText(text) + " is not an integer");
  pushInteger(Kind::Int, integer);
}

void Parser::pushGlobal(std::string_view module, std::string_view name) {
  size_t size = module.size() + 1 + name.size();
  if (module.empty() || name.empty() || size > maxLineBytes)
    return malformed("the name of a class is empty or too long");
  // Count the name against the limit, since a few bytes of pickle can repeat a
  // long name many times.
  values += size / sizeof(Value);
  auto *text = static_cast<char *>(pickle.arena->allocate(size, 1));
  *std::ranges::copy(module, text).out = '.';
  std::ranges::copy(name, text + module.size() + 1);
  pushText(Kind::Global, {text, size});
}

void Parser::pushObject(Kind kind, Object object) {
  if (pickle.objects->size() == maxObjects)
    fail({"its pickle has more than " + std::to_string(maxObjects) +
          " objects"});
  push({.kind = kind,
        .object = &pickle.objects->emplace_back(std::move(object))});
}

size_t Parser::last(size_t count) {
  if (stack.size() >= count + (marks.empty() ? 0 : marks.back()))
    return stack.size() - count;
  malformed("an instruction lacks an operand");
  return stack.size();
}

size_t Parser::sinceMark() {
  if (marks.empty()) {
    malformed("an instruction lacks its mark");
    return stack.size();
  }
  size_t first = marks.back();
  marks.pop_back();
  return first;
}

Value Parser::top() { return last(1) < stack.size() ? stack.back() : Value(); }

Value Parser::pop() {
  Value value = top();
  stack.resize(last(1));
  return value;
}

void Parser::makeTuple(size_t first) {
  auto size = static_cast<uint32_t>(stack.size() - first);
  Value *items = nullptr;
  if (size > 0) {
    items = std::pmr::polymorphic_allocator<Value>(pickle.arena.get())
                .allocate(size);
    std::uninitialized_copy_n(&stack[first], size, items);
  }
  stack.resize(first);
  push({.kind = Kind::Tuple, .size = size, .values = items});
}

void Parser::makeCall(bool isInstance) {
  Value arguments = pop();
  if (arguments.kind != Kind::Tuple)
    malformed("the arguments of a call are not a tuple");
  pushObject(Kind::Call, {{}, pop(), arguments, {}, Kind::Absent, isInstance});
}

/// No class on the allowlist takes keyword arguments. If there are any, the
/// call gets the two arguments (positional, keywords), so that none is lost.
void Parser::makeCallWithKeywords() {
  bool hasKeywords = !top().items().empty();
  if (hasKeywords)
    makeTuple(last(2));
  else
    pop();
  makeCall(/*isInstance=*/true);
}

/// Moves the values from `first` on into the container below them. The
/// container may also be a call, which can stand for a subclass of any
/// container.
void Parser::extend(Kind kind, size_t first) {
  Value target = first > 0 ? stack[first - 1] : Value();
  bool isOpenCall = target.kind == Kind::Call &&
                    (target.items().empty() || target.object->itemsOf == kind);
  if (target.kind != kind && !isOpenCall)
    return malformed("items are added to the wrong kind of value");
  target.object->itemsOf = kind;
  if (kind == Kind::Dict && (stack.size() - first) % 2 != 0)
    return malformed("a key has no value");
  std::vector<Value> &items = target.object->items;
  items.insert(items.end(), stack.begin() + first, stack.end());
  stack.resize(first);
  if (!marks.empty() && marks.back() == first)
    malformed("an instruction lacks an operand");
}

void Parser::remember(size_t index) {
  // The memo is the pickle's table of values that it refers to again. Python
  // numbers its entries in order, so a valid index is never above the number of
  // values so far. Refusing a larger index bounds the memo's size.
  if (index > values || index > maxValues)
    return malformed("a memo index is out of order");
  if (index >= memo.size())
    memo.resize(index + 1);
  memo[index] = top();
}

void Parser::recall(size_t index) {
  if (index >= memo.size() || memo[index].kind == Kind::Absent)
    return malformed("it refers to a value that it has not made");
  push(memo[index]);
}

void Parser::execute(Op op) {
  switch (op) {
  case Op::Frame:
    take<uint64_t>();
    return;
  case Op::Mark:
    countValue();
    return marks.push_back(stack.size());
  case Op::Pop:
    pop();
    return;
  case Op::PopMark:
    return stack.resize(sinceMark());
  case Op::Dup:
    return push(top());
  case Op::BinPut:
    return remember(take<uint8_t>());
  case Op::LongBinPut:
    return remember(take<uint32_t>());
  case Op::Memoize:
    return remember(memo.size());
  case Op::BinGet:
    return recall(take<uint8_t>());
  case Op::LongBinGet:
    return recall(take<uint32_t>());
  case Op::None:
    return pushInteger(Kind::None, 0);
  case Op::NewTrue:
  case Op::NewFalse:
    return pushInteger(Kind::Bool, op == Op::NewTrue);
  case Op::Int:
    return pushDecimal(takeLine());
  case Op::BinInt:
    return pushInteger(Kind::Int, take<int32_t>());
  case Op::BinInt1:
    return pushInteger(Kind::Int, take<uint8_t>());
  case Op::BinInt2:
    return pushInteger(Kind::Int, take<uint16_t>());
  case Op::Long1:
    return pushLong(take(take<uint8_t>()));
  case Op::Long4:
    return pushLong(take(take<uint32_t>()));
  case Op::BinFloat:
    return push(
        {.kind = Kind::Float,
         .real = std::bit_cast<double>(__builtin_bswap64(take<uint64_t>()))});
  case Op::ShortBinString:
  case Op::ShortBinUnicode:
    return pushText(Kind::String, take(take<uint8_t>()));
  case Op::BinString:
  case Op::BinUnicode:
    return pushText(Kind::String, take(take<uint32_t>()));
  case Op::BinUnicode8:
    return pushText(Kind::String, take(take<uint64_t>()));
  case Op::ShortBinBytes:
    return pushText(Kind::Bytes, take(take<uint8_t>()));
  case Op::BinBytes:
    return pushText(Kind::Bytes, take(take<uint32_t>()));
  case Op::BinBytes8:
  case Op::ByteArray8:
    return pushText(Kind::Bytes, take(take<uint64_t>()));
  case Op::EmptyTuple:
    return makeTuple(last(0));
  case Op::Tuple1:
    return makeTuple(last(1));
  case Op::Tuple2:
    return makeTuple(last(2));
  case Op::Tuple3:
    return makeTuple(last(3));
  case Op::Tuple:
    return makeTuple(sinceMark());
  case Op::EmptyList:
    return pushObject(Kind::List);
  case Op::EmptyDict:
    return pushObject(Kind::Dict);
  case Op::EmptySet:
    return pushObject(Kind::Set);
  case Op::Append:
    return extend(Kind::List, last(1));
  case Op::Appends:
    return extend(Kind::List, sinceMark());
  case Op::SetItem:
    return extend(Kind::Dict, last(2));
  case Op::SetItems:
    return extend(Kind::Dict, sinceMark());
  case Op::AddItems:
    return extend(Kind::Set, sinceMark());
  case Op::FrozenSet: {
    size_t first = sinceMark();
    Object set = {{stack.begin() + first, stack.end()}, {}, {}, {}};
    stack.resize(first);
    return pushObject(Kind::Set, std::move(set));
  }
  case Op::Global: {
    std::string module = takeLine();
    return pushGlobal(module, takeLine());
  }
  case Op::StackGlobal: {
    Value name = pop();
    return pushGlobal(pop().text(), name.text());
  }
  case Op::NewObjEx:
    return makeCallWithKeywords();
  case Op::NewObj:
  case Op::Reduce:
    return makeCall(op == Op::NewObj);
  case Op::Build: {
    Value state = pop();
    if (top().kind != Kind::Call)
      return malformed("a state is given to a plain value");
    top().object->state = state;
    return;
  }
  case Op::BinPersId:
    if (top().kind != Kind::Tuple)
      return malformed("a persistent id is not a tuple");
    stack.back().kind = Kind::Persistent;
    return pickle.persistents.push_back(stack.back());
  default:
    malformed("torch.save never writes the instruction " +
              quoteText(std::string(1, static_cast<char>(op))));
  }
}

Result<Pickle> Parser::run() {
  int protocol = Op{take<uint8_t>()} == Op::Proto ? take<uint8_t>() : 0;
  if (protocol < 2 || protocol > 5)
    fail({"its pickle is not of protocol 2 to 5; save it again with the "
          "default pickle_protocol"});
  for (Op op{take<uint8_t>()}; op != Op::Stop && !failure;
       op = Op{take<uint8_t>()})
    execute(op);
  pickle.root = top();
  if (failure)
    return *failure;
  return std::move(pickle);
}

Result<Pickle> pickle::parse(const Storage &file, int64_t start) {
  return Parser(file, start).run();
}
