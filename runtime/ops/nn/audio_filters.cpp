#include "ir/budget.h"
#include "runtime/ops/elements.h"
#include "runtime/ops/spatial.h"

/// The operators behind torchaudio's `lfilter`, its biquads and `overdrive`. Time runs along the last dimension.
namespace relight {
namespace {

Tensor feedback_shape(const Tensor& input, const Tensor& taps, const Tensor& output) {
  check(is_floating(input.dtype()) && taps.dtype() == input.dtype() && output.dtype() == input.dtype(),
        "the signals and the coefficients must have one floating-point type, but are {}, {} and {}", input, output,
        taps);
  check(input.dim() > 0 && taps.dim() > 0 && taps.size(-1) > 0 &&
            taps.sizes() == with_last_sizes(input, 1, {taps.size(-1)}) &&
            output.sizes() == with_last_sizes(input, 1, {input.size(-1) + taps.size(-1) - 1}),
        "the coefficients {} and the padded output {} do not fit the input {}", taps, output, input);
  return Tensor::meta(output.dtype(), output.sizes());
}

template <class Real>
Tensor run_feedback(const Tensor& input, const Tensor& taps, const Tensor& output) {
  const Elements<const Real> samples(input);
  const Elements<const Real> weights(taps);
  const Elements<Real> results(output);
  const int64_t length = input.size(-1);
  const int64_t order = taps.size(-1);
  for (int64_t row = 0; row < taps.numel() / order; ++row) {
    const std::span history = results.subspan(row * output.size(-1));
    for (int64_t step = 0; step < length; ++step) {
      if (step % 1024 == 0) checkpoint();
      Real value = samples[(row * length) + step];
      for (int64_t tap = 0; tap < order; ++tap) value -= history[step + tap] * weights[(row * order) + tap];
      history[step + order - 1] = value;
    }
  }
  return cast(results.tensor(), output.dtype());
}

/// A copy of `output` in which, step by step, the end of each window becomes the input less the window times `taps`.
/// The elements before the first window's end are the filter's state.
Tensor feedback_kernel(const Tensor& input, const Tensor& taps, const Tensor& output) {
  const bool is_double = feedback_shape(input, taps, output).dtype() == DType::Double;
  return is_double ? run_feedback<double>(input, taps, output) : run_feedback<float>(input, taps, output);
}

/// `taps` broadcast over the signals.
Tensor feedback(const Tensor& input, const Tensor& taps, const Tensor& output) {
  check(input.dim() > 0, "the input must have a dimension for time");
  return call<"relight::feedback">(input, expand(taps, with_last_sizes(input, 1, {taps.size(-1)})), output);
}

/// The whole filter, as versions before 2.8 call it.
Tensor lfilter(const Tensor& waveform, const Tensor& denominators, const Tensor& numerators) {
  check(waveform.dim() == 3 && denominators.dim() == 2 && numerators.sizes() == denominators.sizes() &&
            denominators.size(0) == waveform.size(1) && denominators.size(1) > 0,
        "the coefficients {} and {} do not fit the waveform {}", denominators, numerators, waveform);
  const auto as_taps = [&](const Tensor& coefficients) {
    return call<"aten::flip">(coefficients / narrow(denominators, 1, 0, 1), Dims{1});
  };
  const int64_t delay = denominators.size(1) - 1;
  const Tensor padded = constant_pad(waveform, {delay, 0}, 0);
  const Tensor moving_sums = call<"aten::conv1d">(padded, unsqueeze(as_taps(numerators), 1), Tensor(), Dims{1}, Dims{0},
                                                  Dims{1}, waveform.size(1));
  const Tensor output = feedback(moving_sums, as_taps(denominators), full(padded.sizes(), 0, padded.dtype()));
  return packed(narrow(output, 2, delay, waveform.size(2)));
}

/// Takes the constant part out of `shaped`, and mixes the rest with `waveform`.
std::tuple<Tensor, Tensor, Tensor> overdrive(const Tensor& waveform, const Tensor& shaped, const Tensor& last_in,
                                             const Tensor& last_out, const Tensor& output) {
  check(waveform.dim() == 2 && shaped.sizes() == waveform.sizes() && last_in.sizes() == Dims{waveform.size(0)} &&
            last_out.sizes() == last_in.sizes(),
        "the signal {} and the states {} and {} do not fit the waveform {}", shaped, last_in, last_out, waveform);
  const int64_t length = waveform.size(1);
  const Tensor inputs = cat({unsqueeze(last_in, 1), shaped}, 1);
  const Tensor taps = constant_pad(full(Dims{1}, -0.995, shaped.dtype()), {0, 1}, 0);
  const Tensor outputs =
      feedback(shaped - narrow(inputs, 1, 0, length), taps, constant_pad(unsqueeze(last_out, 1), {0, length}, 0));
  copy_(output, (waveform * 0.5) + (narrow(outputs, 1, 1, length) * 0.75));
  copy_(last_in, select(inputs, 1, -1));
  copy_(last_out, select(outputs, 1, -1));
  return {last_in, last_out, output};
}

const Family family("audio_filters", [](Library& library) {
  library
      .opaque("relight::feedback(Tensor input, Tensor taps, Tensor output) -> Tensor", feedback_shape, feedback_kernel)
      .batched(BatchForm::Leading);
  library.composite(
      "torchaudio::_lfilter_core_loop(Tensor input_signal_windows, Tensor a_coeff_flipped, Tensor(a!) "
      "padded_output_waveform) -> Tensor(a!)",
      [](const Tensor& input, const Tensor& taps, const Tensor& output) {
        copy_(output, feedback(input, taps, output));
        return output;
      });
  library.composite("torchaudio::_lfilter(Tensor waveform, Tensor a_coeffs, Tensor b_coeffs) -> Tensor", lfilter);
  library.composite(
      "torchaudio::_overdrive_core_loop(Tensor waveform, Tensor temp, Tensor(a!) last_in, Tensor(b!) last_out, "
      "Tensor(c!) output_waveform) -> (Tensor(a!), Tensor(b!), Tensor(c!))",
      overdrive);
});

}  // namespace
}  // namespace relight
