// Draws a 7, and has examples/digits/model.pt read it. Nothing in it is particular to Relight.
#include <torch/script.h>

#include <iostream>

int main(int count, char** words) {
  if (count != 2) {
    std::cerr << "usage: digits MODEL\n";
    return 2;
  }
  try {
    torch::jit::Module model = torch::jit::load(words[1]);
    model.eval();

    using torch::indexing::Slice;
    torch::Tensor picture = torch::zeros({12, 12});
    picture.index_put_({Slice(1, 3), Slice(3, 9)}, 1);
    picture.index_put_({Slice(3, 5), Slice(7, 9)}, 1);
    picture.index_put_({Slice(5, 11), Slice(5, 7)}, 1);

    const auto result = model.forward({picture.view({1, 1, 12, 12})}).toGenericDict();
    std::cout << result.at("digit").toTensor().item<int64_t>() << '\n';
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
