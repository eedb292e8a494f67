#include <algorithm>
#include <cmath>

#include "tests/backends/cuda/simulator/ptx.h"

// By the PTX ISA's definitions. A register holds a value in its low bits, and anything above them.
namespace simulator {
namespace {

using Word = uint64_t;
__extension__ using Wide = __int128;

bool is_real(Type type) { return type.kind == Type::Kind::Real; }

Wide integer(Word bits, Type type) {
  const Word value = extended(bits, type);
  return type.kind == Type::Kind::Signed ? Wide{static_cast<int64_t>(value)} : Wide{value};
}

float as_float(Word bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }
Word bits_of(float value) { return std::bit_cast<uint32_t>(value); }

/// The result is a unit in the last place too low, so that no code can count on its being exact.
Word approximate_power_of_two(Word exponent, Word /*unused*/, Word /*unused*/, Word /*unused*/) {
  const float x = as_float(exponent);
  const float power = std::exp2(x);
  if (x == 0 || !std::isfinite(power)) return bits_of(power);
  return std::isnormal(power) ? bits_of(power) - 1 : 0;
}

/// To nearest, and away from zero on a tie.
Word round_to_tf32(Word a, Word /*unused*/, Word /*unused*/, Word /*unused*/) {
  return (std::isnan(as_float(a)) ? 0x7FFFFFFF : a + 0x1000) & 0xFFFFE000;
}

/// The instructions that have one form, or that are frequent enough for code of their own. Null for all others.
Operation by_whole_name(const Mnemonic& mnemonic) {
  static const std::map<std::string, Operation> operations{
      {"add.rn.f32", [](Word a, Word b, Word, Word) { return bits_of(as_float(a) + as_float(b)); }},
      {"sub.rn.f32", [](Word a, Word b, Word, Word) { return bits_of(as_float(a) - as_float(b)); }},
      {"mul.rn.f32", [](Word a, Word b, Word, Word) { return bits_of(as_float(a) * as_float(b)); }},
      {"fma.rn.f32",
       [](Word a, Word b, Word c, Word) { return bits_of(std::fma(as_float(a), as_float(b), as_float(c))); }},
      {"ex2.approx.ftz.f32", &approximate_power_of_two},
      {"cvt.rna.tf32.f32", &round_to_tf32}};
  const auto found = operations.find(mnemonic.text);
  return found == operations.end() ? nullptr : found->second;
}

/// Doubles have enough digits that rounding twice changes nothing, but for a fused multiply-add.
Operation on_reals(const Mnemonic& mnemonic) {
  using Function = double (*)(double, double);
  static const std::map<std::string, Function> functions{
      {"add", [](double a, double b) { return a + b; }},
      {"sub", [](double a, double b) { return a - b; }},
      {"mul", [](double a, double b) { return a * b; }},
      {"div", [](double a, double b) { return a / b; }},
      {"rcp", [](double a, double) { return 1 / a; }},
      {"neg", [](double a, double) { return -a; }},
      {"abs", [](double a, double) { return std::abs(a); }},
      {"sqrt", [](double a, double) { return std::sqrt(a); }},
      {"min", [](double a, double b) { return std::fmin(a, b); }},
      {"max", [](double a, double b) { return std::fmax(a, b); }},
      {"copysign", [](double a, double b) { return std::copysign(b, a); }}};
  const Real type = mnemonic.types[0].real;
  require(!mnemonic.has("approx") && !mnemonic.has("ftz") && !mnemonic.has("full"), "{} is not exact", mnemonic.text);
  if (mnemonic.name == "fma") {
    return [type](Word a, Word b, Word c, Word) {
      const auto narrow = [type](Word bits) { return static_cast<float>(decode(type, bits)); };
      return encode(type, type == Real::Double ? std::fma(decode(type, a), decode(type, b), decode(type, c))
                                               : std::fma(narrow(a), narrow(b), narrow(c)));
    };
  }
  require(functions.contains(mnemonic.name), "{} is not simulated", mnemonic.text);
  return [type, function = functions.at(mnemonic.name), keeps_nan = mnemonic.has("NaN")](Word a, Word b, Word, Word) {
    const double x = decode(type, a);
    const double y = decode(type, b);
    return encode(type, keeps_nan && std::isunordered(x, y) ? NAN : function(x, y));
  };
}

Operation on_integers(const Mnemonic& mnemonic) {
  // The low bits of these do not depend on the type.
  static const std::map<std::string, Operation> on_words{{"add", [](Word a, Word b, Word, Word) { return a + b; }},
                                                         {"sub", [](Word a, Word b, Word, Word) { return a - b; }},
                                                         {"neg", [](Word a, Word, Word, Word) { return -a; }},
                                                         {"and", [](Word a, Word b, Word, Word) { return a & b; }},
                                                         {"or", [](Word a, Word b, Word, Word) { return a | b; }},
                                                         {"xor", [](Word a, Word b, Word, Word) { return a ^ b; }},
                                                         {"not", [](Word a, Word, Word, Word) { return ~a; }}};
  if (on_words.contains(mnemonic.name)) return on_words.at(mnemonic.name);
  using Function = Wide (*)(Wide, Wide);
  static const std::map<std::string, Function> functions{{"div", [](Wide a, Wide b) { return b == 0 ? -1 : a / b; }},
                                                         {"rem", [](Wide a, Wide b) { return b == 0 ? -1 : a % b; }},
                                                         {"abs", [](Wide a, Wide) { return a < 0 ? -a : a; }},
                                                         {"min", [](Wide a, Wide b) { return std::min(a, b); }},
                                                         {"max", [](Wide a, Wide b) { return std::max(a, b); }}};
  const Type type = mnemonic.types[0];
  require(functions.contains(mnemonic.name), "{} is not simulated", mnemonic.text);
  return [type, function = functions.at(mnemonic.name)](Word a, Word b, Word, Word) {
    return static_cast<Word>(function(integer(a, type), integer(b, type)));
  };
}

Operation product(const Mnemonic& mnemonic) {
  if (mnemonic.has("lo")) return [](Word a, Word b, Word addend, Word) { return (a * b) + addend; };
  return [type = mnemonic.types[0], is_high = mnemonic.has("hi")](Word a, Word b, Word addend, Word) {
    __extension__ const auto whole = static_cast<unsigned __int128>(integer(a, type)) * integer(b, type);
    return static_cast<Word>(whole >> (is_high ? type.bits : 0)) + addend;
  };
}

Operation comparison(const Mnemonic& mnemonic) {
  // The outcomes for which each holds: less, equal, greater, unordered.
  static const std::map<std::string, unsigned> outcomes{
      {"lt", 1},   {"eq", 2},   {"le", 3},   {"gt", 4},   {"ne", 5},   {"ge", 6}, {"num", 7}, {"nan", 8}, {"ltu", 9},
      {"equ", 10}, {"leu", 11}, {"gtu", 12}, {"neu", 13}, {"geu", 14}, {"lo", 1}, {"ls", 3},  {"hi", 4},  {"hs", 6}};
  return [type = mnemonic.types[0], wanted = outcomes.at(mnemonic.modifiers.at(1))](Word a, Word b, Word, Word) {
    const auto outcome = [](auto x, auto y) { return x < y ? 1U : (x == y ? 2U : (x > y ? 4U : 8U)); };
    const unsigned found = is_real(type) ? outcome(decode(type.real, a), decode(type.real, b))
                                         : outcome(integer(a, type), integer(b, type));
    return Word{(found & wanted) != 0};
  };
}

Operation conversion(const Mnemonic& mnemonic) {
  using Rounding = double (*)(double);
  Rounding round = [](double x) { return x; };
  if (mnemonic.has("rni")) round = [](double x) { return std::nearbyint(x); };
  if (mnemonic.has("rzi")) round = [](double x) { return std::trunc(x); };
  if (mnemonic.has("rmi")) round = [](double x) { return std::floor(x); };
  if (mnemonic.has("rpi")) round = [](double x) { return std::ceil(x); };
  const Type to = mnemonic.types.at(0);
  const Type from = mnemonic.types.at(1);
  if (!is_real(from) && !is_real(to)) return [=](Word a, Word, Word, Word) { return extended(extended(a, from), to); };
  const auto convert = [=](Word bits) -> Word {
    if (!is_real(from)) {
      const Wide value = integer(bits, from);
      return encode(to.real, to.real == Real::Float ? static_cast<float>(value) : static_cast<double>(value));
    }
    const double value = round(decode(from.real, bits));
    if (is_real(to)) return encode(to.real, value);
    const Wide lowest = to.kind == Type::Kind::Signed ? -(Wide{1} << (to.bits - 1)) : 0;
    const Wide whole = std::isnan(value) ? 0 : static_cast<Wide>(std::clamp(value, -0x1p65, 0x1p65));
    return static_cast<Word>(std::clamp(whole, lowest, lowest + (Wide{1} << to.bits) - 1));
  };
  if (to.is_pair) return [=](Word high, Word low, Word, Word) { return (convert(high) << to.bits) | convert(low); };
  return [=](Word a, Word, Word, Word) { return convert(a); };
}

Word permute_bytes(Word low, Word high, Word selectors, Word /*unused*/) {
  const Word bytes = (high << 32) | (low & UINT32_MAX);
  Word result = 0;
  for (int i = 0; i < 4; ++i) {
    const Word selector = selectors >> (4 * i);
    const Word byte = (bytes >> (8 * (selector & 7))) & 0xFF;
    result |= ((selector & 8) != 0 ? (byte >> 7) * 0xFF : byte) << (8 * i);
  }
  return result;
}

/// Null if it is none of those that move bits.
Operation on_bits(const Mnemonic& mnemonic) {
  const std::string& name = mnemonic.name;
  const Type type = mnemonic.types[0];
  const auto count = [](Word amount) { return std::min<Word>(amount & UINT32_MAX, 64); };
  if (name == "mov" || name == "cvta") return [](Word a, Word, Word, Word) { return a; };
  if (name == "selp") return [](Word a, Word b, Word condition, Word) { return (condition & 1) != 0 ? a : b; };
  if (name == "shl") return [=](Word a, Word b, Word, Word) { return count(b) == 64 ? 0 : a << count(b); };
  if (name == "shr") return [=](Word a, Word b, Word, Word) { return static_cast<Word>(integer(a, type) >> count(b)); };
  if (name == "prmt" && mnemonic.modifiers.size() == 2) return &permute_bytes;
  if (name == "bfe") {
    return [=](Word a, Word start, Word length, Word) {
      return extended(static_cast<Word>(integer(a, type) >> count(start)),
                      {type.kind, static_cast<int>(count(length))});
    };
  }
  if (name == "cas") {
    return [=](Word old, Word expected, Word wanted, Word) {
      return extended(old, type) == extended(expected, type) ? wanted : old;
    };
  }
  return nullptr;
}

Operation on_one_element(const Mnemonic& mnemonic) {
  if (Operation operation = on_bits(mnemonic)) return operation;
  if (mnemonic.name == "setp") return comparison(mnemonic);
  if (is_real(mnemonic.types[0])) return on_reals(mnemonic);
  return mnemonic.name == "mul" || mnemonic.name == "mad" ? product(mnemonic) : on_integers(mnemonic);
}

}  // namespace

Operation operation_for(const Mnemonic& mnemonic) {
  require(!mnemonic.types.empty(), "{} is not simulated", mnemonic.text);
  if (Operation operation = by_whole_name(mnemonic)) return operation;
  if (mnemonic.name == "cvt") return conversion(mnemonic);
  Operation operation = on_one_element(mnemonic);
  if (!mnemonic.types[0].is_pair) return operation;
  require(mnemonic.name != "setp", "{} is not simulated", mnemonic.text);
  return [operation, half = Type{.bits = mnemonic.types[0].bits}](Word a, Word b, Word c, Word) {
    const Word high = operation(a >> half.bits, b >> half.bits, c >> half.bits, 0);
    return (high << half.bits) | extended(operation(a, b, c, 0), half);
  };
}

}  // namespace simulator
