//===- PlainData.cpp - Containers and scalars in a pickle -----------------===//
//
// Python has many ways to pickle the same plain value. This file reduces them
// to `Contents` for containers, and to text for scalars:
//
//   OrderedDict([("lr", numpy.float32(0.5)), ("on", torch.device("cuda", 1))])
//
// becomes the JSON {"lr":0.5,"on":"cuda:1"}. The text goes into metadata, the
// keys of tables and the attributes of tensors, all of which safetensors can
// hold.
//
//===----------------------------------------------------------------------===//

#include "PlainData.h"

#include "Checkpoint/Formats/KeyList.h"
#include "Checkpoint/Tensors/ScalarText.h"
#include "Support/ElementKind.h"
#include "Support/Escape.h"
#include "Support/Text.h"

#include <algorithm>
#include <bit>
#include <cstring>

using namespace ballast;
using namespace ballast::pickle;

using Structure = Contents::Structure;

static std::optional<Contents> contentsOfBuiltin(Value value) {
  switch (value.kind) {
  case Kind::Tuple:
  case Kind::List:
    return Contents{value.items(), Structure::Sequence};
  case Kind::Set:
    return Contents{value.items(), Structure::Set};
  case Kind::Dict:
    return Contents{value.items(), Structure::Mapping};
  default:
    return std::nullopt;
  }
}

std::optional<Contents> pickle::contentsOf(Value value) {
  if (value.kind != Kind::Call)
    return contentsOfBuiltin(value);
  std::optional<Contents> given = contentsOfBuiltin(value.arguments()[0]);
  if (!value.items().empty())
    given.reset();
  std::span<const Value> items = given ? given->items : value.items();
  switch (symbolOfCall(value)) {
  case Symbol::Sequence:
    return Contents{items, Structure::Sequence};
  case Symbol::Set:
    return Contents{items, Structure::Set};
  case Symbol::Mapping:
    return Contents{items, given && !given->hasKeys() ? Structure::Pairs
                                                      : Structure::Mapping};
  case Symbol::Namespace:
    if (value.state().isNone())
      return Contents{{}, Structure::Mapping};
    return contentsOfBuiltin(value.state());
  default:
    return std::nullopt;
  }
}

std::optional<std::vector<int64_t>> pickle::countsOf(Value value) {
  std::optional<Contents> contents = contentsOf(value);
  if (!contents || contents->structure != Structure::Sequence ||
      contents->size() > maxTensorRank)
    return std::nullopt;
  std::vector<int64_t> counts;
  counts.reserve(contents->size());
  for (Value item : contents->items) {
    if (!item.count())
      return std::nullopt;
    counts.push_back(item.integer);
  }
  return counts;
}

static Value withoutBytesCall(Value value) {
  if (symbolOfCall(value) != Symbol::Bytes)
    return value;
  if (value.arguments().items().empty())
    return {.kind = Kind::Bytes, .characters = ""};
  return value.arguments()[0];
}

Value pickle::textOfBytes(Value value) {
  value = withoutBytesCall(value);
  if (symbolOfCall(value) == Symbol::EncodedBytes &&
      value.arguments()[1].is("latin1"))
    value = value.arguments()[0];
  return value.kind == Kind::Bytes || value.kind == Kind::String ? value
                                                                 : Value();
}

std::optional<std::string> pickle::bytesOf(Value value) {
  Value source = textOfBytes(value);
  if (source.kind == Kind::Absent)
    return std::nullopt;
  std::string_view text = source.text();
  // Unless the text is wrapped in a call of `_codecs.encode`, it already is the
  // bytes: a `bytes` object, or a Python 2 `str`.
  if (withoutBytesCall(value).kind != Kind::Call)
    return std::string(text);
  // Protocol 2 has no type for bytes. It writes them as a Latin-1 string,
  // encoded in UTF-8.
  std::string bytes;
  bytes.reserve(text.size());
  while (!text.empty()) {
    std::optional<char32_t> code = takeCharacter(text);
    if (!code || *code > 0xFF)
      return std::nullopt;
    bytes += static_cast<char>(*code);
  }
  return bytes;
}

std::optional<std::string> pickle::descrOf(Value type) {
  Value code = type.arguments()[0], order = type.state()[1];
  if (symbolOfCall(type) != Symbol::NumpyType || code.kind != Kind::String ||
      code.size > 32 || order.text().size() != 1)
    return std::nullopt;
  if (code.text().starts_with('V'))
    return "";
  return std::string(order.text()) + std::string(code.text());
}

namespace {
/// A scalar as text, and its class, which decides whether JSON needs quotes
/// around it.
struct Spelling {
  enum class Class : uint8_t { Null, Boolean, Number, NotFinite, String, Name };

  Class of;
  std::string text;
};
} // namespace

using Class = Spelling::Class;

static Spelling spellNumber(uint64_t bits, BallastElement element) {
  if (element == BallastElementBool)
    return {Class::Boolean, bits ? "true" : "false"};
  Spelling spelling = {Class::Number, {}};
  if (appendNumber(spelling.text, bits, element))
    return spelling;
  std::string quoted = ballast::formatScalar(bits, element);
  return {Class::NotFinite, quoted.substr(1, quoted.size() - 2)};
}

/// Converts an integer of up to 256 bits to decimal, by long division.
static std::optional<Spelling> spellBigInt(std::string_view bytes) {
  if (bytes.size() > 32)
    return std::nullopt;
  std::vector<uint8_t> magnitude(bytes.begin(), bytes.end());
  bool negative = magnitude.back() >= 0x80;
  if (negative)
    for (unsigned carry = 1; uint8_t &byte : magnitude) {
      carry += 0xFF - byte;
      byte = std::exchange(carry, carry >> 8);
    }
  std::ranges::reverse(magnitude);
  std::string text;
  do {
    unsigned rest = 0;
    for (uint8_t &byte : magnitude) {
      rest = rest << 8 | byte;
      byte = std::exchange(rest, rest % 10) / 10;
    }
    text += static_cast<char>('0' + rest);
  } while (std::ranges::max(magnitude) > 0);
  text += negative ? "-" : "";
  std::ranges::reverse(text);
  return Spelling{Class::Number, text};
}

static std::optional<Spelling> spellNumpyScalar(Value arguments) {
  std::optional<std::string> descr = descrOf(arguments[0]);
  std::optional<std::string> bytes = bytesOf(arguments[1]);
  if (!descr || !bytes)
    return std::nullopt;
  NumpyArray array = {*descr};
  bool isString = array.code().starts_with('U');
  Result<BallastElement> element =
      isString ? BallastElementU32 : elementOf(array);
  if (!element || kindOf(*element) == ElementKind::Complex)
    return std::nullopt;
  size_t width = ballastElementBytes(*element);
  if (isString ? bytes->size() % width != 0 : bytes->size() != width)
    return std::nullopt;
  if (descr->starts_with('>'))
    for (auto at = bytes->begin(); at != bytes->end(); at += width)
      std::reverse(at, at + width);
  if (!isString) {
    uint64_t bits = 0;
    std::memcpy(&bits, bytes->data(), width);
    return spellNumber(bits, *element);
  }
  std::optional<std::string> text =
      decodeCharacters(std::as_bytes(std::span(*bytes)), *element);
  return text ? std::optional(Spelling{Class::String, *text}) : std::nullopt;
}

/// Python pickles a member of an enum as `getattr(Class, "name")` or as
/// `Class(value)`, depending on its version.
static std::optional<Spelling> spellEnum(Value call, size_t maxBytes) {
  if (std::optional<std::string> member = nameOf(call))
    return Spelling{Class::Name, std::move(*member)};
  std::optional<std::string> type = nameOf(call.callee());
  Value value = call.arguments()[0];
  if (!type || !isBareCall(call, 1) || value.kind >= Kind::Global)
    return std::nullopt;
  std::optional<std::string> text = pickle::formatScalar(value, maxBytes);
  if (!text)
    return std::nullopt;
  return Spelling{Class::Name, *type + "(" + *text + ")"};
}

static std::optional<Spelling> spellCall(Value call, size_t maxBytes) {
  Value arguments = call.arguments(), first = arguments[0];
  Symbol symbol = symbolOfCall(call);
  if (symbol == Symbol::Unknown)
    return spellEnum(call, maxBytes);
  if (symbol == Symbol::NumpyScalar &&
      textOfBytes(arguments[1]).size <= maxBytes)
    return spellNumpyScalar(arguments);
  if ((symbol != Symbol::Device && symbol != Symbol::Text) ||
      first.kind != Kind::String || first.size > maxBytes)
    return std::nullopt;
  Spelling name = {Class::Name, std::string(first.text())};
  if (std::optional<int64_t> index = arguments[1].count())
    name.text += ":" + std::to_string(*index);
  return name;
}

static std::optional<Spelling> spell(Value value, size_t maxBytes) {
  if (value.text().size() > maxBytes)
    return std::nullopt;
  switch (value.kind) {
  case Kind::None:
    return Spelling{Class::Null, "null"};
  case Kind::Bool:
    return spellNumber(value.integer, BallastElementBool);
  case Kind::Int:
    return spellNumber(value.integer, BallastElementI64);
  case Kind::Float:
    return spellNumber(std::bit_cast<uint64_t>(value.real), BallastElementF64);
  case Kind::BigInt:
    return spellBigInt(value.text());
  case Kind::String:
    return Spelling{Class::String, std::string(value.text())};
  case Kind::Global:
    return Spelling{Class::Name, std::string(value.text())};
  case Kind::Call:
    return spellCall(value, maxBytes);
  default:
    return std::nullopt;
  }
}

std::optional<std::string> pickle::formatScalar(Value value, size_t maxBytes) {
  std::optional<Spelling> spelling = spell(value, maxBytes);
  if (!spelling || spelling->of == Class::Null)
    return std::nullopt;
  return std::move(spelling->text);
}

static bool appendScalar(std::string &json, Value value, Json allowed,
                         size_t maxBytes, Budget &budget) {
  // Charge for a NumPy scalar's bytes first, since decoding takes time even if
  // it fails or finds only padding.
  budget.spendOnText(
      std::min<size_t>(textOfBytes(value.arguments()[1]).size, maxBytes));
  std::optional<Spelling> spelling = spell(value, maxBytes);
  if (!spelling || !budget.spendOnText(spelling->text.size()))
    return false;
  auto &[of, text] = *spelling;
  // In Python, True and 1 are the same key.
  if (allowed == Json::Key && of == Class::Boolean)
    text = text == "true" ? "1" : "0";
  else if (allowed == Json::Key && of != Class::Number && of != Class::String)
    return false;
  if (of < Class::NotFinite)
    json += text;
  else if (isUtf8(text))
    json += quoteJson(text);
  else
    return false;
  return true;
}

bool pickle::appendJson(std::string &json, Value value, Json allowed,
                        size_t maxBytes, Budget &budget) {
  struct Open {
    Contents contents;
    size_t next = 0;
  };
  std::vector<Open> path;
  for (;;) {
    if (std::optional<Contents> contents = contentsOf(value)) {
      if (path.size() == maxNesting ||
          (allowed == Json::Key && contents->structure != Structure::Sequence))
        return false;
      json += contents->hasKeys() ? '{' : '[';
      path.push_back({*contents});
    } else if (!appendScalar(json, value, allowed, maxBytes, budget)) {
      return false;
    }
    for (; !path.empty() && path.back().next == path.back().contents.size();
         path.pop_back())
      json += path.back().contents.hasKeys() ? '}' : ']';
    if (json.size() > maxBytes || !budget.spend(1))
      return false;
    if (path.empty())
      return true;

    auto &[contents, next] = path.back();
    json += next ? "," : "";
    if (contents.hasKeys()) {
      std::optional<std::string> key =
          formatScalar(contents.key(next), maxBytes);
      if (!key || !budget.spendOnText(key->size()) || !isUtf8(*key))
        return false;
      json += quoteJson(*key) + ':';
    }
    value = contents.value(next++);
  }
}
