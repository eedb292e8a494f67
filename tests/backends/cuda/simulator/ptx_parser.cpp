#include <algorithm>
#include <optional>
#include <sstream>

#include "tests/backends/cuda/simulator/ptx.h"

namespace simulator {
namespace {

using Kind = Instruction::Kind;
using Words = std::vector<std::string>;

Words split(std::string text, std::string_view separators) {
  std::ranges::replace_if(text, [&](char c) { return separators.find(c) != std::string_view::npos; }, ' ');
  std::istringstream stream(text);
  Words words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

/// An instruction's operands. One in braces has several words, and an address in brackets one or two.
std::vector<Words> operands_in(const std::string& text) {
  std::vector<Words> operands;
  for (size_t begin = 0; (begin = text.find_first_not_of(" \t,", begin)) != std::string::npos;) {
    const size_t end = std::min(text.find(text[begin] == '{' ? '}' : ',', begin), text.size());
    operands.push_back(split(text.substr(begin, end - begin), "{[],+"));
    begin = end + 1;
  }
  return operands;
}

/// Ranks the instructions in reverse postorder. The later of two ways is searched first, and so ranks behind the other,
/// as the way out of a loop should.
void rank_instructions(std::vector<Instruction>& instructions) {
  std::vector<bool> is_seen(instructions.size());
  size_t rank = instructions.size();
  for (std::vector<size_t> path{0}; !path.empty();) {
    const size_t index = path.back();
    Instruction& instruction = instructions.at(index);
    is_seen[index] = true;
    const bool leaves = instruction.kind == Kind::Branch || instruction.kind == Kind::Return;
    std::optional<size_t> next;
    if ((!leaves || instruction.guard >= 0) && !is_seen.at(index + 1)) next = index + 1;
    if (instruction.kind == Kind::Branch && !is_seen.at(instruction.target))
      next = std::max(next.value_or(0), instruction.target);
    if (next) {
      path.push_back(*next);
    } else {
      instruction.rank = --rank;
      path.pop_back();
    }
  }
}

Factor factor_of(const Mnemonic& mnemonic) {
  static const std::map<std::string, Factor> forms{
      {"mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32", Factor::Half},
      {"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", Factor::Half},
      {"mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", Factor::BFloat16},
      {"mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", Factor::Tf32}};
  require(forms.contains(mnemonic.text), "{} is not simulated", mnemonic.text);
  return forms.at(mnemonic.text);
}

class KernelParser {
 public:
  explicit KernelParser(Kernel& kernel) : kernel_(kernel) {
    kernel.thread_register = register_for("%tid.x");
    kernel.block_register = register_for("%ctaid.x");
  }

  void read_line(const std::string& line) {
    const Words words = split(line, ",;[]");
    if (words.empty()) return;
    if (words[0] == ".param") kernel_.parameters.push_back(register_for(words.back()));
    if (words[0] == ".shared") kernel_.shared.emplace_back(register_for(words.end()[-2]), std::stoul(words.back()));
    require(words[0] != ".local", "a kernel keeps variables in memory: {}", line);
    if (words[0].ends_with(':')) labels_[words[0].substr(0, words[0].size() - 1)] = kernel_.instructions.size();
    // A line may hold a scope with several statements.
    std::istringstream statements(line);
    for (std::string statement; line.find(';') != std::string::npos && std::getline(statements, statement, ';');) {
      statement.erase(0, statement.find_first_not_of(" \t{}"));
      if (!statement.empty() && statement[0] != '.') read_instruction(statement);
    }
  }

  void finish() {
    for (const auto& [index, label] : branches_) {
      kernel_.instructions[index].target = labels_.at(label);
      kernel_.instructions.at(labels_.at(label)).is_target = true;
    }
    rank_instructions(kernel_.instructions);
    constexpr size_t most_shared_bytes = 48 << 10;
    size_t shared_bytes = 0;
    for (const auto& [address, bytes] : kernel_.shared) shared_bytes += bytes;
    require(shared_bytes <= most_shared_bytes, "a kernel declares {} bytes of shared memory", shared_bytes);
  }

 private:
  int register_for(const std::string& word) {
    const auto [known, is_new] = registers_.try_emplace(word, static_cast<int>(registers_.size()));
    if (!is_new) return known->second;
    const bool is_real = word.starts_with("0f") || word.starts_with("0d");
    const bool is_integer = word[0] == '-' || std::isdigit(static_cast<unsigned char>(word[0])) != 0;
    constexpr uint64_t uninitialized = 0xDEADBEEFDEADBEEF;
    const uint64_t integer = is_integer && !is_real ? std::stoull(word, nullptr, 0) : uninitialized;
    kernel_.initial_registers.push_back(is_real ? std::stoull(word.substr(2), nullptr, 16) : integer);
    return known->second;
  }

  void append_registers(std::vector<int>& registers, const Words& words) {
    for (const std::string& word : words) registers.push_back(register_for(word));
  }

  void read_instruction(const std::string& statement) {
    std::istringstream stream(statement);
    Instruction instruction;
    std::string word;
    stream >> word;
    if (word[0] == '@') {
      instruction.runs_if = word[1] != '!';
      instruction.guard = register_for(word.substr(instruction.runs_if ? 1 : 2));
      stream >> word;
    }
    std::string rest;
    std::getline(stream, rest);
    decode(instruction, Mnemonic(word), operands_in(rest));
    kernel_.instructions.push_back(std::move(instruction));
  }

  Instruction::Location take_address(std::vector<Words>& operands, int position) {
    const Words address = operands.at(position);
    operands.erase(operands.begin() + position);
    return {register_for(address.at(0)), address.size() > 1 ? std::stoll(address[1]) : 0};
  }

  void decode_copy(Instruction& instruction, const Mnemonic& mnemonic, std::vector<Words>& operands) {
    if (mnemonic.text == "cp.async.wait_all") {
      instruction.kind = Kind::FinishCopies;
      return;
    }
    require(mnemonic.text == "cp.async.cg.shared.global", "{} is not simulated", mnemonic.text);
    instruction.location = take_address(operands, 0);
    instruction.source = take_address(operands, 0);
    for (const Words& size : operands) append_registers(instruction.operands, size);
  }

  void decode(Instruction& instruction, const Mnemonic& mnemonic, std::vector<Words> operands) {
    static const std::map<std::string, Kind> kinds{{"ld", Kind::Load},
                                                   {"st", Kind::Store},
                                                   {"atom", Kind::Atomic},
                                                   {"bra", Kind::Branch},
                                                   {"ret", Kind::Return},
                                                   {"bar", Kind::Barrier},
                                                   {"shfl", Kind::Shuffle},
                                                   {"cp", Kind::StartCopy},
                                                   {"ldmatrix", Kind::LoadMatrices},
                                                   {"mma", Kind::MultiplyMatrices}};
    if (const auto kind = kinds.find(mnemonic.name); kind != kinds.end()) instruction.kind = kind->second;
    if (!mnemonic.types.empty()) instruction.type = mnemonic.types[0];
    switch (instruction.kind) {
      case Kind::Branch: branches_.emplace_back(kernel_.instructions.size(), operands.at(0).at(0)); return;
      case Kind::Return:
      case Kind::Barrier: return;
      case Kind::Store:
        instruction.location = take_address(operands, 0);
        append_registers(instruction.operands, operands.at(0));
        return;
      case Kind::StartCopy: decode_copy(instruction, mnemonic, operands); return;
      case Kind::LoadMatrices: instruction.transposes = mnemonic.has("trans"); [[fallthrough]];
      case Kind::Load:
      case Kind::Atomic: instruction.location = take_address(operands, 1); break;
      case Kind::MultiplyMatrices: instruction.factor = factor_of(mnemonic); break;
      case Kind::Shuffle: require(mnemonic.has("idx"), "{} is not simulated", mnemonic.text); break;
      default: break;
    }
    append_registers(instruction.results, operands.at(0));
    for (const Words& operand : std::span(operands).subspan(1)) append_registers(instruction.operands, operand);
    choose_operation(instruction, mnemonic);
  }

  void choose_operation(Instruction& instruction, Mnemonic mnemonic) {
    if (mnemonic.has("param")) {
      require(instruction.location.displacement == 0, "a part of a parameter is read");
      instruction.kind = Kind::Compute;
      instruction.operands = {instruction.location.base};
      mnemonic.name = "mov";
    }
    if (mnemonic.name == "mov" && instruction.results.size() > 1) instruction.kind = Kind::Unpack;
    if (mnemonic.name == "mov" && instruction.operands.size() > 1) instruction.kind = Kind::Pack;
    if (instruction.kind == Kind::Atomic) mnemonic.name = mnemonic.has("cas") ? "cas" : "add";
    require(instruction.kind != Kind::Atomic || mnemonic.has(mnemonic.name), "{} is not simulated", mnemonic.text);
    if (instruction.kind != Kind::Compute && instruction.kind != Kind::Atomic) return;
    instruction.operation = operation_for(mnemonic);
    instruction.operands.resize(4, register_for("0"));
  }

  Kernel& kernel_;
  std::map<std::string, int> registers_;
  std::map<std::string, size_t> labels_;
  std::vector<std::pair<size_t, std::string>> branches_;
};

}  // namespace

Mnemonic::Mnemonic(const std::string& whole) : text(whole), modifiers(split(whole, ".")) {
  name = modifiers.at(0);
  for (const std::string& part : std::span(modifiers).subspan(1)) {
    const size_t digits = part.find_first_of("123456789");
    const std::string stem = part.substr(0, digits);
    if (part == "pred") types.push_back({.bits = 1});
    if (digits == std::string::npos || (stem != "b" && stem != "u" && stem != "s" && stem != "f" && stem != "bf"))
      continue;
    Type& type = types.emplace_back(Type{.bits = std::stoi(part.substr(digits)), .is_pair = part.ends_with("x2")});
    if (stem == "s") type.kind = Type::Kind::Signed;
    if (stem.ends_with('f')) type.kind = Type::Kind::Real;
    if (type.bits == 16) type.real = stem == "bf" ? Real::BFloat16 : Real::Half;
    if (type.bits == 64) type.real = Real::Double;
  }
}

bool Mnemonic::has(const std::string& modifier) const { return std::ranges::count(modifiers, modifier) > 0; }

std::map<std::string, Kernel> parse_ptx(const std::string& text) {
  std::map<std::string, Kernel> kernels;
  std::optional<KernelParser> parser;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    line.erase(std::min(line.find("//"), line.size()));
    // The operands of a product of matrices stand on lines of their own.
    for (std::string rest; line.starts_with("\tmma.") && !line.ends_with(';') && std::getline(lines, rest);)
      line += rest;
    require(line.find(".func") == std::string::npos, "a kernel calls a function: {}", line);
    if (line.starts_with(".visible .entry")) {
      parser.emplace(kernels[split(line, "(").at(2)]);
    } else if (parser && line.starts_with('}')) {
      parser->finish();
      parser.reset();
    } else if (parser) {
      parser->read_line(line);
    }
  }
  return kernels;
}

}  // namespace simulator
