// What all kernels share: ggml's tensor layout, portable vectors, and the split of work among threads.
// TypeScript has checked every shape and index, and every tensor is contiguous. No kernel allocates or can fail.
#pragma once
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// The leading fields of a tensor in ggml 0.23, whose version is checked at load. ne[0] is the innermost dimension.
typedef struct tensor {
  int type;
  void *buffer;
  int64_t ne[4];
  size_t nb[4];
  int op, op_params[16], flags;
  struct tensor *src[10], *view_src;
  size_t view_offs;
  void *data;
} tensor;

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif
// `argument` is not an address: it carries one 32-bit value.
#define KERNEL(name) EXPORT void name(tensor *out, int thread, int threads, void *argument)
#define INLINE static inline __attribute__((always_inline))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#ifndef LANES
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
#endif

typedef float vec __attribute__((vector_size(LANES * 4), aligned(4), may_alias));
typedef int32_t ivec __attribute__((vector_size(LANES * 4), aligned(4), may_alias));
typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));

INLINE const float *input(const tensor *t, int i) { return t->src[i]->data; }
INLINE int64_t elements(const tensor *t) { return t->ne[0] * t->ne[1] * t->ne[2] * t->ne[3]; }

INLINE float as_float(void *argument) {
  uint32_t bits = (uint32_t)(uintptr_t)argument;
  float value;
  memcpy(&value, &bits, 4);
  return value;
}

// Loops `i` over this thread's share of [0, count).
#define SHARE(i, count) for (int64_t i = (count) * thread / threads, end_ = (count) * (thread + 1) / threads; i < end_; i++)

INLINE vec splat(float x) { return x - (vec){0}; }
INLINE vec load(const float *p) { return *(const vec *)p; }
INLINE void store(float *p, vec v) { *(vec *)p = v; }
INLINE vec choose(ivec mask, vec yes, vec no) { return (vec)((mask & (ivec)yes) | (~mask & (ivec)no)); }

// Loads and stores that stop at the end of a row: `left` values remain.
INLINE vec load_up_to(const float *p, int64_t left, float fill) {
  if (left >= LANES) return load(p);
  vec v = splat(fill);
  for (int i = 0; i < left; i++) v[i] = p[i];
  return v;
}
INLINE void store_up_to(float *p, int64_t left, vec v) {
  if (left >= LANES) store(p, v);
  else for (int i = 0; i < left; i++) p[i] = v[i];
}

INLINE float total(vec v) {
  union { vec whole; quad part[LANES / 4]; } u = {v};
  quad q = u.part[0];
  for (int i = 1; i < LANES / 4; i++) q += u.part[i];
  return (q[0] + q[2]) + (q[1] + q[3]);
}

INLINE float dot(const float *a, const float *b, int64_t n) {
  vec sum = {0};
  int64_t i = 0;
  for (; i + LANES <= n; i += LANES) sum += load(a + i) * load(b + i);
  float result = total(sum);
  for (; i < n; i++) result += a[i] * b[i];
  return result;
}

// y += factor * x
INLINE void add_scaled(float *y, const float *x, float factor, int64_t n) {
  int64_t i = 0;
  for (; i + LANES <= n; i += LANES) store(y + i, load(y + i) + factor * load(x + i));
  for (; i < n; i++) y[i] += factor * x[i];
}

INLINE float largest(const float *x, int64_t n) {
  float best = -INFINITY;
  int64_t i = 0;
  if (n >= 2 * LANES) {
    vec wide = splat(best);
    for (; i + LANES <= n; i += LANES) wide = choose(load(x + i) > wide, load(x + i), wide);
    for (int lane = 0; lane < LANES; lane++) best = MAX(wide[lane], best);
  }
  for (; i < n; i++) best = MAX(x[i], best);
  return best;
}

// e^x = 2^n * e^r with |r| <= ln(2) / 2. NaN stays NaN. Below -60 the result is 0, which keeps later products out of
// the denormal range, where some processors are a hundred times slower.
INLINE vec exponential(vec x) {
  ivec tiny = x < -60.0f;
  x = choose(tiny, splat(0), choose(x > 88.0f, splat(88.0f), x));
  vec shifted = x * 1.44269504f + 12582912.0f;  // 1.5 * 2^23 pushes the rounded n into the low bits
  vec n = shifted - 12582912.0f;
  vec r = (x - n * 0.693359375f) + n * 2.12194440e-4f;
  vec series = splat(1.0f / 5040);
  series = series * r + 1.0f / 720;
  series = series * r + 1.0f / 120;
  series = series * r + 1.0f / 24;
  series = series * r + 1.0f / 6;
  series = series * r + 0.5f;
  series = (series * r + 1.0f) * r + 1.0f;
  return choose(tiny, splat(0), series * (vec)((((ivec)shifted + 127) & 0xff) << 23));
}

// A matrix with any strides: element (i, j) is at[i * row + j * column].
typedef struct { float *at; int64_t row, column; } matrix;

// c = a * b, or c += a * b, on the calling thread. a is m x k and b is k x n.
void gemm(int64_t m, int64_t n, int64_t k, matrix a, matrix b, matrix c, int add);
