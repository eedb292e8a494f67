#include "frontend/pickle/pickled_sparse.h"

#include "frontend/pickle/pickled_tensors.h"
#include "ir/values/sparse.h"

namespace relight {

IValue rebuild_sparse(Args args) {
  constexpr auto argument = constructor_argument;
  const std::optional<Parts::Kind> kind = sparse_kind(argument(args, 0).to_int());
  check(kind.has_value(), "a sparse tensor has the layout {}", args[0]);
  const size_t count = kind == Parts::Kind::Coo ? 2 : 3;
  const bool is_from_script = args.size() > 2;
  const Args data = is_from_script ? args.subspan(3) : Args(argument(args, 1).items());

  Parts parts{*kind};
  for (size_t i = 0; i < count; ++i) {
    const Tensor& part = parts.tensors.emplace_back(argument(data, i).to_tensor());
    if (!part.has_data() && !part.is_wrapper()) refuse_meta_tensor();
  }
  parts.is_coalesced = !is_from_script && data.size() > count + 1 && identical(data[count + 1], true);
  const Tensor sparse = make_sparse(std::move(parts), (is_from_script ? args[1] : argument(data, count)).to_dims());
  sparse.set_requires_grad(is_from_script && args[2].to_bool());
  return sparse;
}

IValue layout_from_name(Args args) {
  constexpr std::string_view prefix = "torch.";
  const std::string_view name = constructor_argument(args, 0).to_str();
  const std::optional<Parts::Kind> kind = kind_from_name(name.substr(name.starts_with(prefix) ? prefix.size() : 0));
  check(kind || name == "torch.strided", "it has the unknown layout {}", quoted(name));
  return kind ? layout_code(*kind) : 0;
}

}  // namespace relight
