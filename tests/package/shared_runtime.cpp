// A program whose C++ runtime is older than Relight's compiler. Strings, streams and exceptions cross between the two.
#include <torch/script.h>

#include <future>
#include <iomanip>
#include <iostream>
#include <sstream>

namespace {

TORCH_LIBRARY(host, library) {
  library.def("refuse", [](const std::string& reason) -> int64_t { throw std::domain_error(reason); });
}

bool contains(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

/// The message of the exception that `action` throws, which must have this type.
template <class Exception, class Action>
std::string message_of(Action action) {
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  return "";
}

void check_streams(const torch::jit::Module& model) {
  std::ostringstream text;
  text << std::setw(4) << 1 << torch::full({2}, 1.5) << 2.25;
  TORCH_CHECK(contains(text.str(), "   1") && contains(text.str(), "1.5000") && contains(text.str(), "2.25"));

  std::stringstream file;
  model.save(file);
  const torch::IValue result = torch::jit::load(file).forward({torch::zeros({3, 1, 12, 12})});
  TORCH_CHECK(result.toGenericDict().at("digit").toTensor().size(0) == 3);
}

void check_exceptions(torch::jit::Module& model) {
  TORCH_CHECK(contains(message_of<c10::Error>([] { torch::jit::load("absent.pt"); }), "absent.pt"));

  auto call = std::async(std::launch::async, [&] { model.forward({torch::zeros({5})}); });
  TORCH_CHECK(!message_of<std::exception>([&] { call.get(); }).empty());

  std::vector<torch::IValue> stack{"a reason too long to lie within its string"};
  const c10::OperatorHandle refuse = c10::Dispatcher::singleton().findSchemaOrThrow("host::refuse", "");
  TORCH_CHECK(contains(message_of<std::exception>([&] { refuse.callBoxed(stack); }), "within its string"));

  // A second runtime would count the throws and the catches apart.
  TORCH_CHECK(std::uncaught_exceptions() == 0 && !std::current_exception());
}

}  // namespace

int main(int /*count*/, char** words) {
  try {
    torch::jit::Module model = torch::jit::load(words[1]);
    check_streams(model);
    check_exceptions(model);
    std::cout << "All crossed.\n";
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
