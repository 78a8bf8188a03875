// Kernels that treat each row by itself: RMS norm, SwiGLU, rotary positions and softmax statistics.
#include "common.h"

INLINE float inverse_rms(const float *x, int64_t n, float epsilon) { return 1 / sqrtf(dot(x, x, n) / n + epsilon); }

// (x, weight)
KERNEL(rc_rms_norm) {
  int64_t n = out->ne[0];
  const float *restrict weight = input(out, 1);
  SHARE(row, elements(out) / n) {
    const float *restrict x = input(out, 0) + row * n;
    float *restrict y = (float *)out->data + row * n, scale = inverse_rms(x, n, as_float(argument));
    for (int64_t i = 0; i < n; i++) y[i] = x[i] * scale * weight[i];
  }
}

// (x, weight, dy) -> dx
KERNEL(rc_rms_norm_back) {
  int64_t n = out->ne[0];
  const float *restrict weight = input(out, 1);
  SHARE(row, elements(out) / n) {
    const float *restrict x = input(out, 0) + row * n, *restrict dy = input(out, 2) + row * n;
    float *restrict dx = (float *)out->data + row * n, scale = inverse_rms(x, n, as_float(argument));
    for (int64_t i = 0; i < n; i++) dx[i] = dy[i] * weight[i] * scale;
    add_scaled(dx, x, -dot(dx, x, n) * scale * scale / n, n);
  }
}

// (x, dy) -> partial sums of the weight's gradient, one row for each group of input rows.
KERNEL(rc_rms_norm_weight_back) {
  int64_t n = out->ne[0], groups = out->ne[1], rows = elements(out->src[0]) / n;
  SHARE(group, groups) {
    float *restrict sum = memset((float *)out->data + group * n, 0, n * sizeof(float));
    for (int64_t row = rows * group / groups; row < rows * (group + 1) / groups; row++) {
      const float *restrict x = input(out, 0) + row * n, *restrict dy = input(out, 1) + row * n;
      float scale = inverse_rms(x, n, as_float(argument));
      for (int64_t i = 0; i < n; i++) sum[i] += dy[i] * x[i] * scale;
    }
  }
}

INLINE vec sigmoid(vec x) { return 1.0f / (1.0f + exponential(-x)); }

// (gate, up)
KERNEL(rc_swiglu) {
  int64_t n = elements(out);
  const float *gates = input(out, 0), *ups = input(out, 1);
  float *y = out->data;
  SHARE(block, (n + LANES - 1) / LANES) {
    int64_t i = block * LANES;
    vec gate = load_up_to(gates + i, n - i, 0);
    store_up_to(y + i, n - i, gate * sigmoid(gate) * load_up_to(ups + i, n - i, 0));
  }
}

// (gate, up, dy) -> the gradient of gate, then that of up.
KERNEL(rc_swiglu_back) {
  int64_t n = elements(out) / 2;
  const float *gates = input(out, 0), *ups = input(out, 1), *dys = input(out, 2);
  float *dx = out->data;
  SHARE(block, (n + LANES - 1) / LANES) {
    int64_t i = block * LANES;
    vec gate = load_up_to(gates + i, n - i, 0), dy = load_up_to(dys + i, n - i, 0), s = sigmoid(gate);
    store_up_to(dx + i, n - i, dy * load_up_to(ups + i, n - i, 0) * s * (1.0f + gate * (1.0f - s)));
    store_up_to(dx + n + i, n - i, dy * gate * s);
  }
}

// (x [tokens, heads, size], table [positions, size] of cosines then sines, each token's row in the table).
// The argument is 1 to rotate and -1 to rotate back.
KERNEL(rc_rope) {
  int64_t size = out->ne[0], half = size / 2, heads = out->ne[1];
  const int32_t *rows = out->src[2]->data;
  float sign = as_float(argument);
  SHARE(token, out->ne[2]) {
    const float *restrict cosine = input(out, 1) + rows[token] * size, *restrict sine = cosine + half;
    for (int64_t head = token * heads; head < (token + 1) * heads; head++) {
      const float *restrict x = input(out, 0) + head * size;
      float *restrict y = (float *)out->data + head * size;
      for (int64_t i = 0; i < half; i += LANES) {
        vec low = load_up_to(x + i, half - i, 0), high = load_up_to(x + half + i, half - i, 0);
        vec c = load_up_to(cosine + i, half - i, 0), s = sign * load_up_to(sine + i, half - i, 0);
        store_up_to(y + i, half - i, low * c - high * s);
        store_up_to(y + half + i, half - i, high * c + low * s);
      }
    }
  }
}

// (logits) -> each row's log-sum-exp, then each row's entropy.
KERNEL(rc_softmax_stats) {
  int64_t n = out->src[0]->ne[0], rows = out->ne[0];
  float *stats = out->data;
  SHARE(row, rows) {
    const float *x = input(out, 0) + row * n;
    float top = largest(x, n);
    double mass = 0, moment = 0;  // in blocks, so that a long tail of small terms is not rounded away
    for (int64_t start = 0; start < n; start += 64 * LANES) {
      vec masses = {0}, moments = {0};
      for (int64_t i = start; i < MIN(n, start + 64 * LANES); i += LANES) {
        vec shifted = load_up_to(x + i, n - i, -1e30f) - top, e = exponential(shifted);
        masses += e;
        moments += e * shifted;
      }
      mass += total(masses);
      moment += total(moments);
    }
    stats[row] = top + log(mass);
    stats[rows + row] = log(mass) - moment / mass;
  }
}

// (logits, stats, the gradient of stats) -> the gradient of logits.
KERNEL(rc_softmax_stats_back) {
  int64_t n = out->ne[0], rows = out->ne[1];
  const float *stats = input(out, 1), *dy = input(out, 2);
  SHARE(row, rows) {
    const float *x = input(out, 0) + row * n;
    float *dx = (float *)out->data + row * n;
    float lse = stats[row], entropy = stats[rows + row], d_lse = dy[row], d_entropy = dy[rows + row];
    for (int64_t i = 0; i < n; i += LANES) {
      vec logp = load_up_to(x + i, n - i, 0) - lse;
      store_up_to(dx + i, n - i, exponential(logp) * (d_lse - d_entropy * (logp + entropy)));
    }
  }
}
