#include "runtime/fallback/cursor.h"

#include <algorithm>

#include "ir/budget.h"
#include "ir/types/float8.h"

namespace relight {
namespace {

/// How elements stored as `StoredType` are computed as `WideType`.
template <class StoredType, class WideType>
struct Plain {
  using Stored = StoredType;
  using Wide = WideType;
  static Wide widen(Stored value) { return static_cast<Wide>(value); }
  static Stored narrow(Wide value) { return static_cast<Stored>(value); }
};

template <float (*Widen)(uint16_t), uint16_t (*Narrow)(float)>
struct Bits16 {
  using Stored = uint16_t;
  using Wide = float;
  static float widen(uint16_t bits) { return Widen(bits); }
  static uint16_t narrow(float value) { return Narrow(value); }
};

template <DType Type>
struct Bits8 {
  using Stored = uint8_t;
  using Wide = float;
  static float widen(uint8_t bits) { return from_float8_bits(bits, Type); }
  static uint8_t narrow(float value) { return float8_bits(value, Type); }
};

struct HalfPair {
  using Stored = std::array<uint16_t, 2>;
  using Wide = Complex;
  static Complex widen(Stored parts) { return {from_half_bits(parts[0]), from_half_bits(parts[1])}; }
  static Stored narrow(Complex value) {
    return {half_bits(static_cast<float>(value.real())), half_bits(static_cast<float>(value.imag()))};
  }
};

template <class Visit>
void with_codec(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::Bool: visit(Plain<uint8_t, bool>()); break;
    case DType::Byte: visit(Plain<uint8_t, int64_t>()); break;
    case DType::Char: visit(Plain<int8_t, int64_t>()); break;
    case DType::Short: visit(Plain<int16_t, int64_t>()); break;
    case DType::Int: visit(Plain<int32_t, int64_t>()); break;
    case DType::UInt16: visit(Plain<uint16_t, int64_t>()); break;
    case DType::UInt32: visit(Plain<uint32_t, int64_t>()); break;
    case DType::UInt64:
    case DType::Long: visit(Plain<int64_t, int64_t>()); break;
    case DType::Float8E5M2: visit(Bits8<DType::Float8E5M2>()); break;
    case DType::Float8E4M3Fn: visit(Bits8<DType::Float8E4M3Fn>()); break;
    case DType::Float8E5M2Fnuz: visit(Bits8<DType::Float8E5M2Fnuz>()); break;
    case DType::Float8E4M3Fnuz: visit(Bits8<DType::Float8E4M3Fnuz>()); break;
    case DType::Float8E8M0Fnu: visit(Bits8<DType::Float8E8M0Fnu>()); break;
    case DType::Half: visit(Bits16<from_half_bits, half_bits>()); break;
    case DType::BFloat16: visit(Bits16<from_bfloat16_bits, bfloat16_bits>()); break;
    case DType::Float: visit(Plain<float, float>()); break;
    case DType::Double: visit(Plain<double, double>()); break;
    case DType::ComplexHalf: visit(HalfPair()); break;
    case DType::ComplexFloat: visit(Plain<std::complex<float>, Complex>()); break;
    case DType::ComplexDouble: visit(Plain<Complex, Complex>()); break;
  }
}

}  // namespace

void round_to(DType dtype, void* elements, int64_t count) {
  if (dtype == compute_type(dtype)) return;
  with_codec(dtype, [&]<class Codec>(Codec) {
    for (auto& value : std::span(static_cast<Codec::Wide*>(elements), count))
      value = Codec::widen(Codec::narrow(value));
  });
}

Cursor::Cursor(const Tensor& tensor, const Geometry& geometry)
    : dtype_(tensor.dtype()), storage_(tensor.storage()->data()), sizes_{1}, strides_{0}, offset_(geometry.offset) {
  for (int64_t dim = geometry.rank() - 1; dim >= 0; --dim) {
    if (geometry.sizes[dim] == 1) continue;
    if (sizes_.back() == 1) strides_.back() = geometry.strides[dim];
    if (geometry.strides[dim] == sizes_.back() * strides_.back()) {
      sizes_.back() *= geometry.sizes[dim];
    } else {
      sizes_.push_back(geometry.sizes[dim]);
      strides_.push_back(geometry.strides[dim]);
    }
  }
  index_.assign(sizes_.size(), 0);
}

template <class Transfer>
void Cursor::advance(int64_t count, Transfer transfer) {
  checkpoint();
  const int64_t length = sizes_[0];
  for (int64_t done = 0; done < count;) {
    const int64_t run = std::min(count - done, length - index_[0]);
    // Whole lines along the next dimension, of which only the last can carry.
    const int64_t lines =
        run == length && sizes_.size() > 1 ? std::min((count - done) / length, sizes_[1] - index_[1]) : 1;
    const int64_t line_step = lines > 1 ? strides_[1] : 0;
    for (int64_t line = 0, first = offset_; line < lines; ++line)
      transfer(done + (line * run), first + (line * line_step), run);
    if (lines > 1) index_[1] += lines - 1;
    offset_ += (lines - 1) * line_step;
    done += lines * run;
    index_[0] += run;
    offset_ += run * strides_[0];
    for (size_t dim = 0; dim + 1 < sizes_.size() && index_[dim] == sizes_[dim]; ++dim) {
      offset_ += strides_[dim + 1] - (sizes_[dim] * strides_[dim]);
      index_[dim] = 0;
      ++index_[dim + 1];
    }
  }
}

void Cursor::read(void* chunk, int64_t count) {
  with_codec(dtype_, [&]<class Codec>(Codec) {
    advance(count, [&, storage = storage_, stride = strides_[0]](int64_t done, int64_t offset, int64_t run) {
      const auto* from = reinterpret_cast<const Codec::Stored*>(storage) + offset;
      auto* to = static_cast<Codec::Wide*>(chunk) + done;
      if (stride == 0) {
        std::fill_n(to, run, Codec::widen(*from));
      } else if (stride == 1) {
        std::transform(from, from + run, to, Codec::widen);
      } else {
        for (int64_t i = 0; i < run; ++i) to[i] = Codec::widen(from[i * stride]);
      }
    });
  });
}

void Cursor::write(const void* chunk, int64_t count) {
  with_codec(dtype_, [&]<class Codec>(Codec) {
    advance(count, [&, storage = storage_, stride = strides_[0]](int64_t done, int64_t offset, int64_t run) {
      const auto* from = static_cast<const Codec::Wide*>(chunk) + done;
      auto* to = reinterpret_cast<Codec::Stored*>(storage) + offset;
      if (stride == 1) {
        std::transform(from, from + run, to, Codec::narrow);
      } else {
        for (int64_t i = 0; i < run; ++i) to[i * stride] = Codec::narrow(from[i]);
      }
    });
  });
}

}  // namespace relight
