// Rows of floats to int8, by the rule of ggml's reference quantizer: scale = max |y| / 127, and
// q = y * (1 / scale) with halves rounded away from zero.
// These are templates only so that a program without quantization does not compile them.

template <class Float>
NORMKIT_INLINE Block<Float> lane_peaks(const Float* values, Index count, Float so_far) {
  using B = Block<Float>;
  B peak = B::broadcast(so_far);
  Index i = 0;
  for (; i + tuning::lanes <= count; i += tuning::lanes)
    peak = peak.larger_magnitude(B::load(values + i));
  return i < count ? peak.larger_magnitude(B::load(values + i, lanes_in(count - i))) : peak;
}

template <class Float> Float peak_of(const Float* values, Index count, Float so_far) {
  Float lanes[tuning::lanes];
  lane_peaks(values, count, so_far).store(lanes);
  reduce_blocks<Reduction::peak>(lanes, 1, lanes);
  return lanes[0];
}

// A scale that is zero, NaN or too small to invert gets the inverse 0, and so quantizes to zeros.
template <class Float>
NORMKIT_INLINE Block<Float> scales_of(const Block<Float>& peaks, Float* inverses) {
  using B = Block<Float>;
  B scales = peaks / B::broadcast(127);
  B inverse = B::broadcast(1) / scales;
  inverse.store(inverses);
  if (const unsigned unusable = inverse.beyond(B::broadcast(largest<Float>))) {
    for (int lane = 0; lane < tuning::lanes; ++lane) {
      if (((unusable >> lane) & 1U) != 0) inverses[lane] = 0;
    }
  }
  return scales;
}

template <class Float> NORMKIT_INLINE void round_to_int8(const Float* values, Index count,
                                                         Float inverse_scale, std::int8_t* bytes) {
  using B = Block<Float>;
  B inverse = B::broadcast(inverse_scale);
  Index i = 0;
  for (; i + tuning::lanes <= count; i += tuning::lanes)
    (B::load(values + i) * inverse).store_int8(bytes + i);
  if (i < count) {
    std::int8_t last[tuning::lanes];
    (B::load(values + i, lanes_in(count - i)) * inverse).store_int8(last);
    std::memcpy(bytes + i, last, static_cast<std::size_t>(count - i));
  }
}

// Part of a row whose peak is known. Returns the scale.
template <class Float> Float quantize_int8(const Float* values, Index count, Float peak, void* to) {
  Float inverses[tuning::lanes];
  Float scales[tuning::lanes];
  scales_of<Float>(Block<Float>::broadcast(peak), inverses).store(scales);
  round_to_int8(values, count, inverses[0], static_cast<std::int8_t*>(to));
  return scales[0];
}

// Up to 16 whole rows, which share one reduction and one division.
template <class Float, class Scale>
void quantize_int8_rows(const Float* values, Index pitch, Index width, const GroupRange& range,
                        std::int8_t* to, Index to_stride, Scale* all_scales) {
  alignas(tuning::cache_line) Float peaks[tuning::lanes][tuning::lanes];
  for (int k = 0; k < range.count; ++k)
    lane_peaks(values + k * pitch, width, Float{0}).store(peaks[k]);
  Float inverses[tuning::lanes];
  Float scales[tuning::lanes];
  reduce_blocks<Reduction::peak>(peaks[0], range.count, scales);
  scales_of<Float>(Block<Float>::load(scales), inverses).store(scales);
  for (int k = 0; k < range.count; ++k) {
    round_to_int8(values + k * pitch, width, inverses[k], to + k * to_stride);
    all_scales[range[k]] = static_cast<Scale>(scales[k]);
  }
}

// Takes 16 Q8_0 blocks at a time, so that they share one reduction and one division.
template <class Float> Float quantize_q8_0(const Float* values, Index count, Float, void* to) {
  using B = Block<Float>;
  auto* bytes = static_cast<std::int8_t*>(to);
  for (Index left = count / q8_0_values; left > 0; left -= tuning::lanes) {
    const int blocks = lanes_in(left);
    alignas(tuning::cache_line) Float peaks[tuning::lanes][tuning::lanes];
    for (Index k = 0; k < blocks; ++k) {
      const Float* const block = values + k * q8_0_values;
      B::load(block).larger_magnitude(B::load(block + tuning::lanes)).store(peaks[k]);
    }
    Float inverses[tuning::lanes];
    float16 scales[tuning::lanes];
    reduce_blocks<Reduction::peak>(peaks[0], blocks, inverses);
    scales_of<Float>(B::load(inverses), inverses).store(scales);
    for (int k = 0; k < blocks; ++k, values += q8_0_values, bytes += q8_0_bytes) {
      std::memcpy(bytes, scales + k, sizeof(float16));
      round_to_int8(values, q8_0_values, inverses[k], bytes + sizeof(float16));
    }
  }
  return 0;
}
