#include "frontend/script/upgraders.h"

#include <array>

namespace relight {
namespace {

struct Upgrader {
  std::string_view op;
  int changed_in;  ///< The first version with today's meaning.
  std::string_view function;
};

constexpr std::array upgraders{
    Upgrader{"aten::div", 4, "div_tensor"},
    Upgrader{"aten::div", 4, "div_scalar"},
    Upgrader{"aten::div_", 4, "div_tensor_"},
    Upgrader{"aten::div_", 4, "div_scalar_"},
    Upgrader{"aten::full", 5, "full"},
    Upgrader{"aten::linspace", 8, "linspace"},
    Upgrader{"aten::logspace", 9, "logspace"},
    Upgrader{"aten::list_with_default", 4, "list_with_default"},
    Upgrader{"quantized::conv_prepack", 4, "conv_prepack"},
    Upgrader{"quantized::conv_unpack", 4, "conv_unpack"},
};

// `gelu` gained an argument in version 10, but its default keeps the old meaning.
constexpr std::string_view text = R"(
# Integer tensors were divided as in C.
def rounding(self: Tensor, other_is_float: bool) -> Optional[str]:
  return None if torch.is_floating_point(self) or other_is_float else "trunc"
def div_tensor(self: Tensor, other: Tensor) -> Tensor:
  return torch.div(self, other, rounding_mode=__upgraders__.rounding(self, torch.is_floating_point(other)))
def div_scalar(self: Tensor, other: number) -> Tensor:
  return torch.div(self, other, rounding_mode=__upgraders__.rounding(self, isinstance(other, float)))
def div_tensor_(self: Tensor, other: Tensor) -> Tensor:
  return torch.div_(self, other, rounding_mode=__upgraders__.rounding(self, torch.is_floating_point(other)))
def div_scalar_(self: Tensor, other: number) -> Tensor:
  return torch.div_(self, other, rounding_mode=__upgraders__.rounding(self, isinstance(other, float)))

# Without a dtype, the result was float whatever the fill value.
def full(size: List[int], fill_value: number, *, dtype: Optional[int]=None, layout: Optional[int]=None,
         device: Optional[Device]=None, pin_memory: Optional[bool]=None) -> Tensor:
  return torch.full(size, fill_value, dtype=6 if dtype is None else dtype, device=device)

# The number of steps was optional.
def linspace(start: number, end: number, steps: Optional[int]=None, *, dtype: Optional[int]=None,
             layout: Optional[int]=None, device: Optional[Device]=None, pin_memory: Optional[bool]=None) -> Tensor:
  return torch.linspace(start, end, 100 if steps is None else unchecked_cast(int, steps), dtype=dtype, device=device)
def logspace(start: number, end: number, steps: Optional[int]=None, base: float=10., *, dtype: Optional[int]=None,
             layout: Optional[int]=None, device: Optional[Device]=None, pin_memory: Optional[bool]=None) -> Tensor:
  return torch.logspace(start, end, 100 if steps is None else unchecked_cast(int, steps), base, dtype=dtype, device=device)

# Adaptive pooling had an operator check its sizes, none of which could be left open.
def list_with_default(sizes: List[int], defaults: List[int]) -> List[int]:
  return torch.list(sizes)

# Quantized convolutions had two dimensions only.
def conv_prepack(weight: Tensor, bias: Optional[Tensor], stride: List[int], padding: List[int], dilation: List[int],
                 groups: int) -> __torch__.torch.classes.quantized.Conv2dPackedParamsBase:
  return ops.quantized.conv2d_prepack(weight, bias, stride, padding, dilation, groups)
def conv_unpack(packed: __torch__.torch.classes.quantized.Conv2dPackedParamsBase) -> Tuple[Tensor, Optional[Tensor]]:
  return ops.quantized.conv2d_unpack(packed)
)";

}  // namespace

std::shared_ptr<const Source> upgrader_source() {
  static const auto source = std::make_shared<const Source>(Source{.file = "<upgraders>", .text = std::string(text)});
  return source;
}

std::vector<QualifiedName> upgrader_names(Symbol op, int version) {
  std::vector<QualifiedName> names;
  for (const Upgrader& upgrader : upgraders) {
    if (version < upgrader.changed_in && op.str() == upgrader.op) {
      names.emplace_back(QualifiedName(std::string(upgrader_module)), upgrader.function);
    }
  }
  return names;
}

}  // namespace relight
